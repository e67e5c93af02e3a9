"""How much memory this process may still take, and refusing a replay that needs more."""

import contextlib
from pathlib import Path

import psutil

from .exits import BadInput


def available_bytes() -> int:
    """Return the machine's free memory, capped by any limit of a container or a Slurm job."""
    limits = [psutil.virtual_memory().available]
    group = Path(Path("/proc/self/cgroup").read_text().rpartition("::")[2].strip())
    for ancestor in (group, *group.parents):
        with contextlib.suppress(OSError, ValueError):  # no such controller, or "max"
            limits.append(int(Path(f"/sys/fs/cgroup/{ancestor}/memory.max").read_text()))
    return int(min(limits))


def require_replay_room(replay: str, needed: int, item_bytes: int) -> None:
    """Raise BadInput if a replay buffer of `needed` bytes would not fit in memory.

    `replay` names it in the message, and `item_bytes` is what each unit of --buffer_size takes.
    """
    room = 0.9 * available_bytes()
    if needed > room:
        raise BadInput(
            f"{replay} can take {needed / 1e9:.1f} GB, and {room / 1e9:.1f} GB is free. "
            f"--buffer_size {int(room / item_bytes)} fits."
        )
