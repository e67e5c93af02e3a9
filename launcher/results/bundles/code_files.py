"""The code in a bundle: the files that its jobs ran, and those that declare the study."""

import io
import os
import tokenize
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from ...errors import SweepError
from ...store.code import read_copy, read_version
from ...store.folder import RunFolder
from ..sweeps import ReportJob
from .anonymity import Anonymiser

Sources = Mapping[str, str | None]
"""This has each file's text by its name in the bundle, or None if it cannot be packed."""


def recorded_files(jobs_by_folder: Mapping[RunFolder, Iterable[ReportJob]]) -> Sources:
    """Return the files of each version that these jobs ran, under `code/STAGE/LABEL/`.

    Versions with one label share that folder, unless they differ in a file, as by a comment.
    """
    sources: dict[str, str | None] = {}
    for folder, jobs in jobs_by_folder.items():
        versions = {item: None for job in jobs if job.code for item in job.code.versions.items()}
        for version_id, label in sorted(versions):
            version = read_version(folder, version_id)
            files = {
                file.name.replace("../", "outside/"): _as_text(read_copy(folder, file.content))
                for file in (version.files if version else ())
            }
            _add(sources, f"code/{folder.name}/{label}", files)
    return sources


def experiment_files(paths: Iterable[Path]) -> Sources:
    """Return the files that declare the study and its sweeps, under `experiments/`."""
    sources: dict[str, str | None] = {}
    for path in dict.fromkeys(path.resolve() for path in paths):
        _add(sources, "experiments", {path.name: _as_text(path.read_bytes())})
    return sources


def _add(sources: dict[str, str | None], stem: str, files: Sources) -> None:
    """Add files to the first of the folders `stem`, `stem-2` and so on where none is in the way."""
    folder = stem
    number = 1
    while any(sources.get(f"{folder}/{name}", text) != text for name, text in files.items()):
        number += 1
        folder = f"{stem}-{number}"
    sources.update({f"{folder}/{name}": text for name, text in files.items()})


def _as_text(content: bytes | None) -> str | None:
    if content is None or b"\0" in content:  # a compiled program cannot be made anonymous
        return None
    return content.decode(errors="surrogateescape")


def anonymous_code(name: str, source: str, anonymiser: Anonymiser, is_experiment: bool) -> str:
    """Return a file without names or secrets, and refuse if Python would then do anything else."""
    is_python = os.path.splitext(name)[1] == ".py"
    if is_experiment:
        source = anonymiser.experiment(source)
    rewritten = anonymiser.code(source, is_python)
    if not is_python or rewritten == source:
        return rewritten
    hidden = [word.casefold() for word in anonymiser.hidden]
    # Once either stops making sense as Python, the rest can no longer be compared.
    for before, after in zip(_program(source), _program(rewritten), strict=False):
        is_asked_for = any(word in before.string.casefold() for word in hidden)
        if before.string != after.string and not is_asked_for:
            raise SweepError(
                f"line {before.start[0]} of {name} has {before.string!r} in its code, which holds "
                "a name, a variable's value or a secret. Replacing it may break the program, so no "
                "bundle was written. Pass that word to --hide to replace it anyway, or to --allow "
                "if it names nobody."
            )
    return rewritten


def _program(source: str) -> Iterator[tokenize.TokenInfo]:
    """Yield a file's names and numbers, which are all of it but texts, comments and signs."""
    try:
        for token in tokenize.generate_tokens(io.StringIO(source).readline):
            if token.type in (tokenize.NAME, tokenize.NUMBER):
                yield token
    except (tokenize.TokenError, SyntaxError):
        return
