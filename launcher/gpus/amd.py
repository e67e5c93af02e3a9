"""Counting AMD GPUs from the files of their kernel driver. Their load and memory are not read."""

import contextlib
import os
import re
from pathlib import Path

AMD = "AMD"
"""This is the name of every AMD GPU that jobs are placed on."""
DRIVER_DEVICE = "/dev/kfd"
NODES_FOLDER = "/sys/class/kfd/kfd/topology/nodes"

# The driver also lists each CPU as a node, with a simd_count of 0.
_IS_GPU = re.compile(r"^simd_count [1-9]", re.M)


def count_amd_gpus() -> int:
    """Return how many AMD GPUs the driver shows to this process."""
    if not os.path.exists(DRIVER_DEVICE):  # a container lists the host's nodes even without it
        return 0
    gpus = 0
    for path in Path(NODES_FOLDER).glob("*/properties"):
        with contextlib.suppress(OSError):  # a cgroup hides the GPUs that it does not grant
            if _IS_GPU.search(path.read_text()):
                gpus += 1
    return gpus
