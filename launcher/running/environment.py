"""The environment variables that travel from the caller, through a plan, to a job."""

import fnmatch
import os
import re
from collections.abc import Mapping, Sequence

from ..planning.checks import looks_secret
from ..state.plans import Plan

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
    "OMP_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MUJOCO_GL",
    "D4RL_DATASET_DIR",
    "NEORL_DATASET_DIR",
    "MINARI_DATASETS_PATH",
    "SC2PATH",
)


def carried(environment: Mapping[str, str], patterns: Sequence[str]) -> dict[str, str]:
    pattern = re.compile("|".join(map(fnmatch.translate, patterns)))
    return {k: v for k, v in environment.items() if pattern.match(k) and not looks_secret(k)}


def job_environment(plan: Plan, planned_here: bool) -> dict[str, str]:
    """This process's variables, with the caller's in place of stale ones, and then the sweep's."""
    if (
        plan.slurm is not None
    ):  # sbatch has brought the caller's, and set-up lines have the last word
        cores = os.environ.get("SLURM_CPUS_ON_NODE", "1")
        return {"OMP_NUM_THREADS": cores, **os.environ, **plan.env}
    stale = carried(os.environ, plan.carried_patterns)
    environment = {k: v for k, v in os.environ.items() if k not in stale} | plan.carried_env
    if not planned_here:  # the planning host's GPU numbers say nothing about this host's
        environment.pop("CUDA_VISIBLE_DEVICES", None)
        if "CUDA_VISIBLE_DEVICES" in os.environ:
            environment["CUDA_VISIBLE_DEVICES"] = os.environ["CUDA_VISIBLE_DEVICES"]
    # Or each job would start a thread on every core, and all would crawl.
    threads = len(os.sched_getaffinity(0)) // plan.workers
    environment.setdefault("OMP_NUM_THREADS", str(max(1, threads)))
    return environment | plan.env
