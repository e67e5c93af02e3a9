"""The environment variables that travel from the caller, through a plan, to a job."""

import fnmatch
import os
import re
from collections.abc import Mapping, Sequence

from ..gpus.visibility import GPU_LISTS
from ..parameters.checks import looks_secret
from ..records.plans import Plan
from ..store.processes import this_host

# A tmux server keeps the environment it was started in, so without these a job would lose the
# caller's virtualenv, conda environment or loaded modules.
KNOWN_SAFE = (
    "PATH",
    "PYTHONPATH",
    "PYTHONHOME",
    "PYTHONUSERBASE",
    "PYTHONNOUSERSITE",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "LIBRARY_PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CONDA_DEFAULT_ENV",
    "PYENV_VERSION",
    "CUDA_*",
    "HIP_VISIBLE_DEVICES",
    "ROCR_VISIBLE_DEVICES",
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MASTER_PORT",
    "MUJOCO_GL",
    "D4RL_DATASET_DIR",
    "NEORL_DATASET_DIR",
    "MINARI_DATASETS_PATH",
    "SC2PATH",
)


def carried(environment: Mapping[str, str], patterns: Sequence[str]) -> dict[str, str]:
    """Return the variables whose names match one of the glob patterns, except for secrets."""
    pattern = re.compile("|".join(map(fnmatch.translate, patterns)))
    return {
        name: value
        for name, value in environment.items()
        if pattern.match(name) and not looks_secret(name)
    }


def job_environment(plan: Plan, workers: int) -> dict[str, str]:
    """Return the variables of a plan's jobs, when `workers` of them run at once.

    They start as this process's variables. Those carried from the launch replace their stale
    counterparts, and the sweep's own `env` overrides both.
    """
    program = plan.program
    stale = carried(os.environ, program.carried_patterns)
    environment = {name: value for name, value in os.environ.items() if name not in stale}
    environment |= carried_to_this_host(program.carried_env, plan)
    # Without a limit, each job would start a thread on every core, and all would crawl.
    threads = len(os.sched_getaffinity(0)) // workers
    environment.setdefault("OMP_NUM_THREADS", str(max(1, threads)))
    return environment | program.env


def carried_to_this_host(variables: Mapping[str, str], plan: Plan) -> dict[str, str]:
    """Return the variables, with the lists of visible GPUs that apply on this host.

    Those are the plan's if it was made here, and otherwise this process's, because another
    host's GPU numbers say nothing of ours.
    """
    gpu_lists: Mapping[str, str] = os.environ
    if plan.host == this_host():
        gpu_lists = plan.program.carried_env
    others = {name: value for name, value in variables.items() if name not in GPU_LISTS}
    return others | {name: gpu_lists[name] for name in GPU_LISTS if name in gpu_lists}
