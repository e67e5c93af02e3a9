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
from ..protocol import ssh_timeout
from .connection import HostFailed, Unreachable, last_error_line, on_each, run_unattended, ssh_words

_VANISHED = 24  # a running job has replaced a file meanwhile
_CONNECTION_FAILURES = (30, 35, 255)
_COMPLAINT = re.compile(
    r"^(rsync|ssh|sh|mkdir|protocol version)\b|: (\w+ )?not found|Permission denied"
)


def code_files(directory: str) -> list[str]:
    """Return the project's files that git does not ignore, except for runs and environments.

    Git reads the ignore rules, because rsync reads some of them differently.
    """
    return [
        name
        for name in _unignored(directory)
        if not name.startswith("runs/")
        and name not in ("runs", "run_all.json")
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
            raise ActionFailed(f"git cannot list {directory}: {last_error_line(errors, code)}")
    for name in dict.fromkeys(filter(None, names.split("\0"))):
        path = f"{directory}/{name.rstrip('/')}"
        if os.path.isdir(path) and not os.path.islink(path):  # a repository within this one
            for inner in _unignored(path):
                yield f"{name.rstrip('/')}/{inner}"
        else:
            yield name


def _git(*arguments: str) -> tuple[int, str, str]:
    return run_unattended(["git", *arguments], "", None)


def send_code(directory: str, names: Sequence[str], known: KnownHost) -> None:
    """Send these files to a host. A file that this replaces is kept under runs/.replaced/ there."""
    backups = f"--backup-dir=runs/.replaced/{time.strftime('%Y%m%d-%H%M%S')}"
    options = ["--links", "--perms", "--keep-dirlinks", "--backup", backups]
    source = f"{directory}/"
    destination = f"{known.name}:."
    rsync(known, known.host.directory or "", names, *options, "--", source, destination)


def sync_code(directory: str, hosts: Sequence[KnownHost]) -> dict[str, list[str]]:
    """Send the code to each host with a disk of its own, and return each failure's cause."""
    unshared = [known for known in hosts if not known.shared]
    if not unshared:
        return {}
    send = functools.partial(send_code, directory, code_files(directory))
    failures = {}
    for known, result in zip(unshared, on_each(send, unshared), strict=True):
        # Two hosts may share one disk and get in each other's way, so try again alone.
        if result and not isinstance(result, Unreachable):
            [result] = on_each(send, [known])
        if isinstance(result, HostFailed):
            failures[known.name] = [str(result)]
    return failures


def rsync(known: KnownHost, there: str, names: Iterable[str], *arguments: str) -> None:
    """Copy the named files to or from the folder `there` on a host, or raise HostFailed.

    `arguments` end with the source and the destination. In them, `HOST:.` is that folder.
    """
    # rsync would expand wildcards in a remote path, so the far side starts in its folder instead.
    folder = _octal(there)
    program = _octal(known.rsync or "rsync")
    enter = f'd=$(printf "{folder}"); mkdir -p "$d" && cd "$d" && exec "$(printf "{program}")" "$@"'
    command = [
        "rsync",
        "--times",
        "--compress",
        "--from0",
        "--files-from=-",
        f"--timeout={int(15 * ssh_timeout())}",
        f"--rsh={' '.join(ssh_words())}",
        f"--rsync-path=sh -c '{enter}' rsync",
        *arguments,
    ]
    # With ./ in front, a name that starts with # or ; is not a comment.
    code, _, errors = run_unattended(command, "".join(f"./{name}\0" for name in names), None)
    if code in (0, _VANISHED):
        return
    message = f"rsync failed: {_cause(errors, code)[:300]}"
    if code in _CONNECTION_FAILURES:
        raise Unreachable(message)
    raise HostFailed(message)


def _octal(text: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in os.fsencode(text))


def _cause(errors: str, code: int) -> str:
    """Return rsync's first complaint. A login banner may come before it."""
    complaints = (line for line in errors.splitlines() if _COMPLAINT.search(line))
    cause = next(complaints, last_error_line(errors, code))
    if "protocol version mismatch" in cause:
        return "the host's shell prints something as it starts. Keep that to interactive shells."
    return cause
