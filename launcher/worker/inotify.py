"""Noticing that a file has been opened, with Linux's inotify."""

import ctypes
import os
import struct

import psutil

_IN_OPEN = 0x20
_EVENT = struct.Struct("iIII")  # a watch, a mask, a cookie, and the length of a name: 0 for a file
_LOCAL_DISKS = ("btrfs", "ext2", "ext3", "ext4", "f2fs", "overlay", "tmpfs", "xfs", "zfs")


class OpenWatch:
    """A watch that notices when a file is opened.

    It sees every process of this machine, in a container or not, and none of another machine.
    """

    def __init__(self, path: str) -> None:
        libc = ctypes.CDLL(None)
        self._events: int = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        self.is_blind = libc.inotify_add_watch(self._events, os.fsencode(path), _IN_OPEN) < 0
        """The watch could not be set, because the user's quota of watches is used up."""
        self._was_opened = False

    def was_opened(self) -> bool:
        """Return whether the file has been opened since the watch was set."""
        if not (self._was_opened or self.is_blind):
            try:
                events = os.read(self._events, 256 * _EVENT.size)
            except BlockingIOError:
                return False
            self._was_opened = any(mask & _IN_OPEN for _, mask, *_ in _EVENT.iter_unpack(events))
        return self._was_opened

    def close(self) -> None:
        if self._events >= 0:
            os.close(self._events)


def is_on_local_disk(path: str) -> bool:
    """Return whether inotify sees every reader. On NFS, another machine can open a file unseen."""
    real_path = os.path.realpath(path) + "/"
    mounts = {
        mount.mountpoint.rstrip("/") + "/": mount for mount in psutil.disk_partitions(all=True)
    }
    enclosing = [mount_point for mount_point in mounts if real_path.startswith(mount_point)]
    if not enclosing:
        return False
    return mounts[max(enclosing, key=len)].fstype in _LOCAL_DISKS
