"""The clock that stamps files. On a network disk it is the file server's, and may not be ours.

A file's time must only ever be compared with a time from this module.
"""

import functools
import os
import tempfile
import time

_SECONDS_BETWEEN_CHECKS = 60


def disk_time(folder: str) -> float:
    """Return the time that a file would get if it were written in this folder now."""
    period = int(time.monotonic() // _SECONDS_BETWEEN_CHECKS)
    return time.time() + _disk_lead(folder, period)


@functools.lru_cache(maxsize=128)
def _disk_lead(folder: str, _period: int) -> float:
    """Return how many seconds the disk's clock is ahead of ours, or 0 if we cannot write there."""
    try:
        with tempfile.TemporaryFile(dir=folder, prefix=".", suffix=".tmp") as probe:
            # Our clock is read last, so that a slow server makes disk_time early and never late.
            return os.fstat(probe.fileno()).st_mtime - time.time()
    except OSError:
        return 0.0
