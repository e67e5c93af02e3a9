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
    return read_slurm(array_of(plan).settings)


def batch_script(folder: RunFolder, plan: Plan) -> str:
    slurm = slurm_settings(plan)
    warning = min(math.ceil(plan.policy.grace) + _RECORDING_SECONDS, _LONGEST_WARNING)
    if slurm.time_limit:
        warning = min(warning, slurm.time_limit // 3)
    throttle = f"%{plan.resources.parallel}" if plan.resources.parallel else ""
    options: SbatchOptions = {
        "job-name": session_name(folder, plan.id),
        "array": f"0-{array_of(plan).size - 1}{throttle}",
        **slurm.sbatch_options(),
        "output": _log_pattern(folder, plan),
        "open-mode": "append",
        "requeue": None,
        **({"hold": None} if plan.is_paused or plan.needs else {}),
        "signal": f"B:USR1@{max(1, warning)}",
    }
    lines = [
        "#!/bin/bash",
        *(_directive(name, value) for name, value in options.items()),
        f"cd {shlex.quote(plan.program.directory)} || exit",
        "# These arrive even where the cluster exports nothing.",
        *(f"export {name}={shlex.quote(value)}" for name, value in _carried(plan).items()),
        *([_requeue_trap(slurm), "trap exit ERR", *slurm.setup] if slurm.setup else []),
        f"cd {shlex.quote(folder.path)} || exit",
        "trap '' USR1",
        "# With exec, the worker itself gets Slurm's signals.",
        f"exec {shlex.quote(sys.executable)} -m gen_sweep.launcher worker . {plan.id}",
    ]
    return "".join(f"{line}\n" for line in lines)


def _carried(plan: Plan) -> dict[str, str]:
    carried = plan.program.carried_env.items()
    return {k: v for k, v in carried if k not in GPU_LISTS and re.fullmatch(r"\w+", k)}


def _requeue_trap(slurm: Slurm) -> str:
    """For time that runs out before the worker has started."""
    may = f"[ ${{SLURM_RESTART_COUNT:-0}} -lt {slurm.max_requeues} ]"
    return (
        f"trap '{may} && scontrol requeue ${{SLURM_ARRAY_JOB_ID}}_$SLURM_ARRAY_TASK_ID; exit' USR1"
    )


def _log_pattern(folder: RunFolder, plan: Plan) -> str:
    if not folder.path.isprintable() or "\\" in folder.path:  # a backslash turns patterns off
        raise SweepError(f"Slurm cannot write logs under {folder.path!r}. Rename that folder.")
    return f"{slurm_folder(folder).replace('%', '%%')}/{plan.id}.%a.log"


def _directive(name: str, value: str | None) -> str:
    """sbatch reads these lines itself: it knows quotes, backslashes and comments."""
    if value is None:
        return f"#SBATCH --{name}"
    escaped = re.sub(r"""["'\\#]""", r"\\\g<0>", value)
    return f'#SBATCH --{name}="{escaped}"' if " " in value else f"#SBATCH --{name}={escaped}"
