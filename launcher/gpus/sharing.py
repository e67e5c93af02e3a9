"""How the sweeps of one study share a machine: their jobs count together against each limit."""

import os
from collections.abc import Sequence

from ..records.plans import Plan
from ..text import count
from .leases import Lease
from .nvidia_smi import Gpu


def study_of(plan: Plan) -> str | None:
    """Return the name that all plans of one study have in common on this machine."""
    if plan.study is None:
        return None
    return os.path.normpath(os.path.join(plan.program.directory, plan.study))


def is_at_limit(plan: Plan, gpus: Sequence[Gpu], leases: Sequence[Lease]) -> bool:
    """Return whether the plan's study already runs `parallel` jobs on these GPUs, or on none.

    Jobs on other GPUs are not counted, and those on the CPU are counted apart. Otherwise one sweep
    would keep another from hardware that nothing is using.
    """
    parallel, gpus_per_job = plan.resources.parallel, plan.resources.gpus_per_job
    study = study_of(plan)
    if study is None or parallel is None:
        return False
    ours = [lease for lease in leases if lease.study == study]
    if not gpus:
        return sum(not lease.gpus for lease in ours) >= parallel
    uuids = {gpu.uuid for gpu in gpus}
    held = [len(uuids.intersection(lease.gpus)) for lease in ours]
    # A job that holds two GPUs also takes the place of two jobs that would hold one each.
    return sum(map(bool, held)) >= parallel or sum(held) > (parallel - 1) * gpus_per_job


def describe_limit(plan: Plan) -> str:
    """Return text such as "2 jobs, counting all of the study's on these GPUs"."""
    place = "these GPUs" if plan.cards else "the CPU"
    return f"{count(plan.resources.parallel or 1, 'job')}, counting all of the study's on {place}"
