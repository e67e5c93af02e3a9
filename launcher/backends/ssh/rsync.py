"""Running rsync, and sending the project's code to hosts with it. Nothing is ever deleted."""

import functools
import os
import re
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence

from ...errors import ActionFailed
from ...launch.snapshot import in_environment
from ...records.hosts import KnownHost
from ..protocol import patience
from .connection import HostFailed, Unreachable, last_words, on_each, run_unattended, ssh_words

_VANISHED = 24  # a running job has replaced a file meanwhile
_LINE_FAILURES = (30, 35, 255)
_COMPLAINT = re.compile(
    r"^(rsync|ssh|sh|mkdir|protocol version)\b|: (\w+ )?not found|Permission denied"
)


def code_files(directory: str) -> list[str]:
    """What git does not ignore. Git reads the rules, because rsync reads some differently."""
    names = (name for name in _unignored(directory) if not name.startswith("runs/"))
    return [
        name
        for name in names
        if name not in ("runs", "run_all.json")
        and os.path.lexists(f"{directory}/{name}")
        and not in_environment(directory, name)
    ]


def _unignored(directory: str) -> Iterator[str]:
    listing = ["ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    code, names, _ = _git("-C", directory, *listing)
    if code or not names:  # no repository, or one that ignores this whole folder
        with tempfile.TemporaryDirectory() as empty:
            _git("init", "--bare", empty)
            code, names, errors = _git(
                "-C", directory, f"--git-dir={empty}", "--work-tree=.", *listing
            )
        if code:
            raise ActionFailed(f"git cannot list {directory}: {last_words(errors, code)}")
    for name in dict.fromkeys(filter(None, names.split("\0"))):
        path = f"{directory}/{name.rstrip('/')}"
        if os.path.isdir(path) and not os.path.islink(path):  # a repository within this one
            yield from (f"{name.rstrip('/')}/{inner}" for inner in _unignored(path))
        else:
            yield name


def _git(*arguments: str) -> tuple[int, str, str]:
    return run_unattended(["git", *arguments], "", None)


def send_code(directory: str, names: Sequence[str], known: KnownHost) -> None:
    """A file that this replaces is kept, under runs/.replaced/ there."""
    backups = f"--backup-dir=runs/.replaced/{time.strftime('%Y%m%d-%H%M%S')}"
    options = ["--links", "--perms", "--keep-dirlinks", "--backup", backups]
    rsync(
        known, known.host.directory or "", names, *options, "--", f"{directory}/", f"{known.name}:."
    )


def sync_code(directory: str, hosts: Sequence[KnownHost]) -> dict[str, list[str]]:
    """Send the code to each host with a disk of its own, and return each failure's cause."""
    apart = [known for known in hosts if not known.shared]
    if not apart:
        return {}
    send = functools.partial(send_code, directory, code_files(directory))
    failures = {}
    for known, result in zip(apart, on_each(send, apart), strict=True):
        if result and not isinstance(result, Unreachable):  # two hosts may share one disk
            [result] = on_each(send, [known])
        if isinstance(result, HostFailed):
            failures[known.name] = [str(result)]
    return failures


def rsync(known: KnownHost, there: str, names: Iterable[str], *arguments: str) -> None:
    # rsync would expand wildcards in a remote path, so the far side starts in its folder instead.
    folder, program = (
        "".join(f"\\{byte:03o}" for byte in os.fsencode(path))
        for path in (there, known.rsync or "rsync")
    )
    enter = f'd=$(printf "{folder}"); mkdir -p "$d" && cd "$d" && exec "$(printf "{program}")" "$@"'
    command = [
        *("rsync", "--times", "--compress", "--from0", "--files-from=-"),
        f"--timeout={int(15 * patience())}",
        f"--rsh={' '.join(ssh_words())}",
        f"--rsync-path=sh -c '{enter}' rsync",
        *arguments,
    ]
    # With ./ in front, a name that starts with # or ; is not a comment.
    code, _, errors = run_unattended(command, "".join(f"./{name}\0" for name in names), None)
    if code not in (0, _VANISHED):
        # rsync's first complaint is the cause, and a login banner may come before it.
        said = next(filter(_COMPLAINT.search, errors.splitlines()), last_words(errors, code))
        if "protocol version mismatch" in said:
            said = (
                "the host's shell prints something as it starts. Keep that to interactive shells."
            )
        raise (Unreachable if code in _LINE_FAILURES else HostFailed)(f"rsync failed: {said[:300]}")
