"""Code out to a host, and results back. Nothing is ever deleted."""

import os
import re
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence

from ...errors import ActionFailed
from ...launch.snapshot import in_environment
from ...state.status import Inspector, JobStatus
from ...store import files
from ...store.folder import RunFolder
from ...store.hosts import KnownHost, host_troubles, known_hosts
from ..protocol import patience
from .connection import HostFailed, Unreachable, last_words, on_each, run_unattended, ssh_words

CHECKPOINTS = (
    *("*.pt", "*.pth", "*.th", "*.ckpt", "*.safetensors", "*.pkl", "*.pickle", "*.npz", "*.npy"),
    *("*.h5", "*.hdf5", "*.zip", "*.msgpack", "*.bin", "checkpoint*", "ckpt*"),
)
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
    _rsync(
        known, known.host.directory or "", names, *options, "--", f"{directory}/", f"{known.name}:."
    )


def _pull(
    folder: RunFolder, known: KnownHost, statuses: Iterable[JobStatus], checkpoints: bool = False
) -> int:
    """Copy the folders of this host's jobs. Returns how many are here now."""
    here = Inspector(folder)
    names = set()
    jobs = [s for s in statuses if s.host == known.name and s.is_remote and s.last.number]
    for status in jobs:
        job_id, own = status.job.id, here.last_attempt(status.job.id)
        if own.state == "running" or not re.fullmatch(r"[0-9a-f]+", job_id):
            continue
        # The output of another host, or of a run since set aside, must not mix with this one's.
        origin = f"{known.name} {status.times_set_aside} {own.number}\n"
        marker = f"{folder.job_dir(job_id)}/.pulled"
        if not _reads(marker, origin):
            folder.set_aside(job_id, status.last.number - 1)
            files.replace(marker, [origin])
        names.add(job_id)
    if names:
        left_out = () if checkpoints else CHECKPOINTS
        options = ["--recursive", "--links", "--safe-links", "--ignore-missing-args"]
        options += [f"--exclude={pattern}" for pattern in (*left_out, ".*.tmp", ".pulled")]
        there = f"{known.host.directory}/runs/{folder.name}"
        _rsync(
            known, there, [*names, "diffs"], *options, "--", f"{known.name}:.", f"{folder.path}/"
        )
    return sum(files.names(folder.job_dir(job_id)) != [".pulled"] for job_id in names)


def _reads(path: str, text: str) -> bool:
    try:
        with open(path) as file:
            return file.read() == text
    except FileNotFoundError:
        return False


def _rsync(known: KnownHost, there: str, names: Iterable[str], *arguments: str) -> None:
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


def pull_outputs(
    folder: RunFolder, statuses: Sequence[JobStatus], checkpoints: bool = False
) -> dict[str, int | HostFailed]:
    """From each host that has just answered: how many jobs' folders came, or why none did."""
    wanted = {status.host for status in statuses if status.is_remote} - host_troubles(folder).keys()
    hosts = [known for name, known in known_hosts(folder).items() if name in wanted]
    results = on_each(lambda known: _pull(folder, known, statuses, checkpoints), hosts)
    return {known.name: result for known, result in zip(hosts, results, strict=True)}
