"""`--hosts`: the machines of a launch, by name or from a file."""

import os
import re
from collections.abc import Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any

from ..errors import SweepError, suggest
from ..parameters import checks
from ..planning.hosts import Host
from ..text import split_names

_FILE_ENDINGS = (".yaml", ".yml", ".json", ".txt")


def read_hosts(given: str | os.PathLike[str] | Sequence[str]) -> list[Host]:
    """From a file's path, a list of names, or names with commas between."""
    if isinstance(given, os.PathLike) or (isinstance(given, str) and _names_file(given)):
        hosts = _read_file(Path(given))
    else:
        hosts = [Host(name) for name in split_names(given)]
    if not hosts:
        raise SweepError(f"--hosts {given} names no host. Write --hosts gpu1,gpu2.")
    names = [host.name for host in hosts]
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise SweepError(f"--hosts names {repeated} twice. To give it more jobs, raise its slots.")
    return hosts


def _names_file(text: str) -> bool:
    return "/" in text or text.lower().endswith(_FILE_ENDINGS) or os.path.isfile(text)


def _read_file(path: Path) -> list[Host]:
    from .documents import DocumentError, read_document, read_text  # yaml is slow to import

    bare = re.sub(r"#.*", "", read_text(path))
    is_yaml = re.search(r"""[:\[{"']|^\s*-""", bare, re.MULTILINE)
    document = read_document(path) if is_yaml else split_names(bare)
    if not isinstance(document, dict | list):
        document = [document]
    lines = getattr(document, "lines", {})
    hosts = []
    for name in document:
        settings = document[name] if isinstance(document, dict) else None
        try:
            hosts.append(_host(name, settings))
        except DocumentError as error:
            raise error.in_file(path) from None
        except SweepError as error:
            raise DocumentError(lines.get(name) if lines else None, str(error)).in_file(
                path
            ) from None
    return hosts


def _host(name: Any, settings: Any) -> Host:
    from .documents import DocumentError

    if isinstance(name, list | dict):
        raise SweepError("give each host's settings under its name, as in `gpu1: {slots: 4}`.")
    settings = {} if settings is None else settings
    checks.check_type(str(name), settings, dict, "its settings, such as {slots: 4}")
    known = [setting.name for setting in fields(Host)[1:]]
    for key in settings:
        if key not in known:
            problem = f"a host has no setting {key!r}. {suggest(str(key), known)}"
            raise DocumentError(settings.lines[key], problem)
    return Host(str(name), **settings)
