"""`--hosts`: the machines of a launch, by name or from a file."""

import os
import re
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..errors import SweepError, suggest
from ..parameters import checks
from ..parameters.values import as_list
from ..planning.hosts import Host
from ..text import split_names

_FILE_ENDINGS = (".yaml", ".yml", ".json", ".txt")


def read_hosts(given: str | os.PathLike[str] | Sequence[str]) -> list[Host]:
    """Read `--hosts`, which is a file's path, a list of names, or names with commas between."""
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _is_file_name(given)):
        hosts = _read_file(Path(given))
    else:
        hosts = [Host(name) for name in split_names(given)]
    if not hosts:
        raise SweepError(f"--hosts {given} names no host. Write --hosts gpu1,gpu2.")
    names = [host.name for host in hosts]
    for name in names:
        if names.count(name) > 1:
            raise SweepError(f"--hosts names {name} twice. To give it more jobs, raise its slots.")
    return hosts


def _is_file_name(text: str) -> bool:
    return "/" in text or text.lower().endswith(_FILE_ENDINGS) or os.path.isfile(text)


def _read_file(path: Path) -> list[Host]:
    """Read a file of plain names, a YAML list of names, or a mapping from names to settings."""
    # This import is here because it brings in yaml, which is slow to import.
    from .documents import DocumentError, Entries, read_document, read_text

    without_comments = re.sub(r"#.*", "", read_text(path))
    is_yaml = re.search(r"""[:\[{"']|^\s*-""", without_comments, re.MULTILINE)
    if is_yaml:
        document = read_document(path)
    else:
        document = split_names(without_comments)
    entries: list[tuple[Any, Any, int | None]]
    if isinstance(document, Entries):
        entries = [(name, document[name], document.lines.get(name)) for name in document]
    else:
        entries = [(name, None, None) for name in as_list(document)]

    hosts = []
    for name, settings, line in entries:
        try:
            hosts.append(_read_host(name, settings))
        except DocumentError as error:
            raise error.in_file(path) from None
        except SweepError as error:
            raise DocumentError(line, str(error)).in_file(path) from None
    return hosts


def _read_host(name: Any, settings: Any) -> Host:
    from .documents import DocumentError

    if isinstance(name, list | dict):
        raise SweepError("give each host's settings under its name, as in `gpu1: {slots: 4}`.")
    if settings is None:
        settings = {}
    checks.check_type(str(name), settings, dict, "its settings, such as {slots: 4}")
    known = [setting.name for setting in fields(Host) if setting.name != "name"]
    for key in settings:
        if key not in known:
            problem = f"a host has no setting {key!r}. {suggest(str(key), known)}"
            raise DocumentError(settings.lines[key], problem)
    return Host(str(name), **settings)
