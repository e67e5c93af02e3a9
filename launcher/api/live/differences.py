"""How the code that two jobs ran differs."""

import difflib
from collections.abc import Iterator

from ...code.study import versions_of
from ...code.usage import Versions
from ...records.code import CodeFile, Version
from ...store.code import read_copy
from ...text import short_id
from .snapshots import KnownJob


def code_difference(first: KnownJob, second: KnownJob) -> str | None:
    """Return a unified diff of the code that each job last ran, or None if one has no record."""
    old, new = _version(first), _version(second)
    if old is None or new is None:
        return None
    old_files, new_files = ({file.part: file for file in each.files} for each in (old, new))
    lines: list[str] = []
    for part in sorted(old_files.keys() | new_files.keys()):
        old_file, new_file = old_files.get(part), new_files.get(part)
        if old_file is None or new_file is None:
            user = first if old_file else second
            lines.append(f"Only {short_id(user.id)} used {part}.")
        elif old_file.content != new_file.content:
            lines += _file_difference(first, old_file, second, new_file)
    for name in sorted(old.variables.keys() | new.variables.keys()):
        if old.variables.get(name) != new.variables.get(name):
            lines.append(f"env differs in {name}.")  # its value may be a secret
    return "\n".join(lines)


def _version(job: KnownJob) -> Version | None:
    if job.stage is None or job.status is None or job.status.last.claim is None:
        return None
    versions = Versions(job.stage.folder)
    version_ids = versions_of(job.stage.folder, job.status, versions)
    if not version_ids:
        return None
    return versions.get(version_ids[-1])


def _file_difference(
    first: KnownJob, old_file: CodeFile, second: KnownJob, new_file: CodeFile
) -> Iterator[str]:
    assert first.stage and second.stage
    old = read_copy(first.stage.folder, old_file.content)
    new = read_copy(second.stage.folder, new_file.content)
    if old is None or new is None or b"\0" in old + new:
        yield f"{old_file.name} differs. There is no copy of it that can be shown."
        return
    yield from difflib.unified_diff(
        old.decode(errors="replace").splitlines(),
        new.decode(errors="replace").splitlines(),
        f"{old_file.name} ({short_id(first.id)})",
        f"{new_file.name} ({short_id(second.id)})",
        lineterm="",
    )
