"""How much memory this process may still take."""

import contextlib
from pathlib import Path

import psutil


def available_bytes() -> int:
    """What the machine has free, within any limit of a container or a Slurm job."""
    limits = [psutil.virtual_memory().available]
    group = Path(Path("/proc/self/cgroup").read_text().rpartition("::")[2].strip())
    for ancestor in (group, *group.parents):
        with contextlib.suppress(OSError, ValueError):  # no such controller, or "max"
            limits.append(int(Path(f"/sys/fs/cgroup/{ancestor}/memory.max").read_text()))
    return int(min(limits))
