"""The batch script of a plan's array."""

import math
import re
import shlex
import sys

from ...errors import SweepError
from ...gpus.visibility import GPU_LISTS
from ...planning.slurm import SbatchOptions, Slurm, read_slurm
from ...records.plans import Plan
from ...store.folder import RunFolder
from ...store.plans import session_name
from .tasks import array_of, slurm_folder

_RECORDING_SECONDS = 5  # after the job has saved: to write its outcome, and to requeue
_LONGEST_WARNING = 65_535


def slurm_settings(plan: Plan) -> Slurm:
    """Return the `slurm` settings that were stored with the plan."""
    return read_slurm(array_of(plan).settings)


def batch_script(folder: RunFolder, plan: Plan) -> str:
    """Return the script that each array task runs: the user's setup, and then a worker."""
    slurm = slurm_settings(plan)
    lines = ["#!/bin/bash"]
    for name, value in _sbatch_options(folder, plan, slurm).items():
        lines.append(_directive(name, value))
    lines.append(f"cd {shlex.quote(plan.program.directory)} || exit")
    lines.append("# These arrive even where the cluster exports nothing.")
    for name, value in plan.program.carried_env.items():
        if name not in GPU_LISTS and re.fullmatch(r"\w+", name):
            lines.append(f"export {name}={shlex.quote(value)}")
    if slurm.setup:
        lines += [_requeue_trap(slurm), "trap exit ERR", *slurm.setup]
    lines += [
        f"cd {shlex.quote(folder.path)} || exit",
        "trap '' USR1",
        "# With exec, the worker itself gets Slurm's signals.",
        f"exec {shlex.quote(sys.executable)} -m gen_sweep.launcher worker . {plan.id}",
    ]
    return "".join(f"{line}\n" for line in lines)


def _sbatch_options(folder: RunFolder, plan: Plan, slurm: Slurm) -> SbatchOptions:
    indices = f"0-{array_of(plan).size - 1}"
    if plan.resources.parallel:
        indices += f"%{plan.resources.parallel}"
    options: SbatchOptions = {
        "job-name": session_name(folder.name, plan.id),
        "array": indices,
        **slurm.sbatch_options(),
        "output": _log_pattern(folder, plan),
        "open-mode": "append",
        "requeue": None,
    }
    if plan.is_paused or plan.needs:
        options["hold"] = None
    options["signal"] = f"B:USR1@{_warning_seconds(plan, slurm)}"
    return options


def _warning_seconds(plan: Plan, slurm: Slurm) -> int:
    """Return how long before the time limit Slurm is to warn the worker."""
    seconds = min(math.ceil(plan.policy.grace) + _RECORDING_SECONDS, _LONGEST_WARNING)
    if slurm.time_limit:
        seconds = min(seconds, slurm.time_limit // 3)
    return max(1, seconds)


def _requeue_trap(slurm: Slurm) -> str:
    """Return a line that requeues the task if its time runs out before the worker has started."""
    may_requeue = f"[ ${{SLURM_RESTART_COUNT:-0}} -lt {slurm.max_requeues} ]"
    requeue = "scontrol requeue ${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"
    return f"trap '{may_requeue} && {requeue}; exit' USR1"


def _log_pattern(folder: RunFolder, plan: Plan) -> str:
    if not folder.path.isprintable() or "\\" in folder.path:  # a backslash turns patterns off
        raise SweepError(f"Slurm cannot write logs under {folder.path!r}. Rename that folder.")
    return f"{slurm_folder(folder).replace('%', '%%')}/{plan.id}.%a.log"


def _directive(name: str, value: str | None) -> str:
    """Return an #SBATCH line, escaped for sbatch, which reads quotes, backslashes and comments."""
    if value is None:
        return f"#SBATCH --{name}"
    escaped = re.sub(r"""["'\\#]""", r"\\\g<0>", value)
    if " " in value:
        return f'#SBATCH --{name}="{escaped}"'
    return f"#SBATCH --{name}={escaped}"
