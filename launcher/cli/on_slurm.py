"""`gen-sweep run EXP --slurm`: submit what is neither done nor queued as one job array."""

import dataclasses
import os
import shutil
import sys
from argparse import Namespace

from ..backends.slurm.arrays import ask_slurm, cancel_idle_tasks, submit
from ..backends.slurm.commands import DEFAULT_MAX_ARRAY_SIZE, most_tasks
from ..backends.slurm.script import batch_script
from ..errors import SweepError
from ..planning.slurm import read_slurm
from ..running.drafts import make_draft
from ..running.launch import Launch, launch, share_among_tasks
from ..running.request import Request
from ..state.folder import RunFolder
from ..state.plans import Plan
from ..text import count
from .awaiting import conclude
from .dry_run import dry_run
from .flags import check_program
from .launching import withdraw_elsewhere
from .selecting import current_statuses
from .summary import show_launch


def run_on_slurm(request: Request, arguments: Namespace) -> int:
    refuse_gpus(arguments)
    sweep, folder = request.experiment.sweep, RunFolder(request.experiment.run_folder)
    slurm = read_slurm(sweep.slurm)
    if slurm.gpus is None and sweep.gpus_per_job > 1:
        slurm = dataclasses.replace(slurm, gpus=sweep.gpus_per_job)
    if not slurm.setup:  # which may be what provides the program
        check_program(request.experiment)

    def for_array(plan: Plan, tasks: int) -> Plan:
        return dataclasses.replace(plan, slurm=vars(slurm), tasks=tasks, user=os.getuid())

    if arguments.dry_run:
        if arguments.json:
            return dry_run(request, as_json=True)
        limit = most_tasks() if shutil.which("scontrol") else DEFAULT_MAX_ARRAY_SIZE
        plan = for_array(make_draft(request, [], arguments.parallel, None).plan, limit)
        tasks = len(set(share_among_tasks(request.jobs, plan).values()))
        script = batch_script(folder, dataclasses.replace(plan, id="PLAN", tasks=tasks or 1))
        sys.stdout.buffer.write(os.fsencode(script))
        return 0

    limit = most_tasks()
    ask_slurm(folder)  # with no answer, we could not tell what is still queued
    statuses = current_statuses(folder, slurm=False)
    draft = make_draft(request, statuses, arguments.parallel, None)
    withdraw_elsewhere(draft, statuses)
    launched = launch(dataclasses.replace(draft, plan=for_array(draft.plan, limit)))
    submit_and_show(request, launched)
    if draft.plan.withdrawn:
        cancel_idle_tasks(folder)
    return conclude(folder, list(launched.before), arguments)


def refuse_gpus(arguments: Namespace) -> None:
    if arguments.gpus is not None:
        raise SweepError("Slurm chooses the GPUs, so drop --gpus. Ask with slurm={'gpus': 1}.")


def submit_and_show(request: Request | None, launched: Launch) -> None:
    plan, facts = launched.plan, {}
    if plan.tasks:
        slurm = read_slurm(plan.slurm)
        throttle = f", {plan.parallel} at once" if plan.parallel else ""
        facts["Slurm"] = (
            f"job {submit(launched.folder, plan)}: {count(plan.tasks, 'task')}{throttle}"
        )
        facts["Each"] = " ".join(slurm.sbatch_words()) or "the cluster's defaults"
    show_launch(request, launched, facts)
