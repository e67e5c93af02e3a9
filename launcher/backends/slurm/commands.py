"""Calling Slurm's programs. sacct is not among them, because many clusters turn it off."""

import os
import re
import subprocess
from collections.abc import Sequence

from ...errors import ActionFailed

_ANSWER_SECONDS = 60
DEFAULT_MAX_ARRAY_SIZE = 1001
# These would override the script's own options, or filter what squeue and scancel see.
_INTERFERING = re.compile(
    r"SBATCH_(ARRAY_INX|JOB_NAME|OUTPUT|ERROR|OPEN_MODE|SIGNAL|(NO_)?REQUEUE|WAIT)"
    r"|SQUEUE_.*|SCANCEL_.*|SLURM_TIME_FORMAT|SLURM_RESTART_COUNT|(CUDA|HIP|ROCR)_VISIBLE_DEVICES"
)


def call(program: str, *arguments: str, script: str = "") -> str:
    """Run one of Slurm's programs on `script` and return its output, or raise ActionFailed."""
    environment = {
        name: value for name, value in os.environ.items() if not _INTERFERING.fullmatch(name)
    }
    try:
        result = subprocess.run(
            [program, *arguments],
            input=os.fsencode(script),
            capture_output=True,
            env=environment,
            timeout=_ANSWER_SECONDS,
        )
    except FileNotFoundError:
        raise ActionFailed(f"{program} is not installed here. Use a login node.") from None
    except subprocess.TimeoutExpired:
        raise ActionFailed(f"{program} gave no answer in {_ANSWER_SECONDS} s.") from None
    if result.returncode:
        said = os.fsdecode(result.stderr).strip() or f"exit code {result.returncode}"
        raise ActionFailed(f"Slurm said:\n{said}")
    return os.fsdecode(result.stdout)


def on(cluster: str | None) -> list[str]:
    """Return the flag that sends a Slurm command to a cluster, or none for the default cluster."""
    if not cluster:
        return []
    return [f"--clusters={cluster}"]


def squeue(fields: Sequence[str], *filters: str) -> list[list[str]]:
    """Return a row of these fields for each array task, including those that have ended.

    Only the last field may hold a |, so put free text there.
    """
    layout = ",".join(f"{field}:.0|" for field in fields)
    flags = ["--noheader", "--all", "--array", "--states=all", f"--Format={layout}"]
    lines = call("squeue", *flags, *filters).splitlines()
    return [line[:-1].split("|", len(fields) - 1) for line in lines if line.endswith("|")]


def most_tasks() -> int:
    """Return the size of the largest array that the cluster takes."""
    config = call("scontrol", "show", "config")
    limits = re.findall(r"(?:^MaxArraySize *= *|max_array_tasks=)([0-9]+)", config, re.MULTILINE)
    limit = min(map(int, limits), default=DEFAULT_MAX_ARRAY_SIZE)
    if not limit:
        raise ActionFailed("this cluster takes no job arrays: its MaxArraySize is 0.")
    # Each task also counts against the jobs that the whole cluster may hold.
    max_job_count = re.search(r"^MaxJobCount *= *([0-9]+)", config, re.MULTILINE)
    if max_job_count:
        limit = min(limit, max(1, int(max_job_count[1]) // 4))
    return limit
