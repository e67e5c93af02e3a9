"""Submitting a plan's array, asking how it fares, and cancelling what has no more to do."""

import contextlib
import os
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from ...errors import ActionFailed, SweepError
from ...records.plans import Plan
from ...store import files
from ...store.folder import RunFolder
from ...store.plans import discard_plan, read_plans, session_name
from ..registry import open_study
from .commands import call, on, squeue
from .script import batch_script, slurm_settings
from .tasks import FORGOTTEN, ArrayState, ArrayTask, array_of, own_array, slurm_folder, write_array

_SUBMITTING_SECONDS = 120  # a plan that Slurm has not heard of by then was never submitted
_LOOKS_AFTER_SECONDS = (0, 1, 2)
_DOUBTFUL = re.compile(
    r"timed? ?out|no answer|no job id|socket|connection|temporarily|zero bytes", re.I
)
_TOO_LATE = re.compile("already finished|no longer pending|Invalid job id|No error")
_FIELDS = ("Name", "ArrayJobID", "ArrayTaskID", "State", "RestartCnt", "Reason")


def submit(folder: RunFolder, plan: Plan) -> str:
    """Submit the plan's array, and return its job id. If Slurm refuses it, discard the plan."""
    try:
        array = _sbatch(folder, plan)
    except SweepError:
        discard_plan(folder, plan.id)
        raise
    except (ActionFailed, KeyboardInterrupt) as error:
        job_id = _submitted_after_all(folder, plan, error)
        if isinstance(error, KeyboardInterrupt):
            raise
        if job_id:
            return job_id
        message = f"nothing was submitted. {error}"
        if "Submit" in str(error):
            message += "\nRaise slurm's jobs_per_task, for fewer tasks."
        raise ActionFailed(message) from None
    write_array(folder, plan.id, ArrayState(array["job_id"], tasks={}, cluster=array["cluster"]))
    return array["job_id"]


def _sbatch(folder: RunFolder, plan: Plan) -> re.Match[str]:
    """Store and submit the batch script. Return sbatch's `job_id` and `cluster` as a match."""
    script = batch_script(folder, plan)
    files.replace(f"{slurm_folder(folder)}/{plan.id}.sh", [script], private=True)
    # The options are repeated here, because variables such as SBATCH_PARTITION override a script's.
    options = slurm_settings(plan).sbatch_words()
    answer = call("sbatch", "--parsable", f"--chdir={folder.path}", *options, script=script)
    match = re.search(r"(?P<job_id>[0-9]+)(?:;(?P<cluster>\S+))?\s*\Z", answer)
    if not match:
        raise ActionFailed(f"sbatch gave no job id: {answer.strip()!r:.80}.")
    return match


def _submitted_after_all(folder: RunFolder, plan: Plan, error: BaseException) -> str | None:
    """Return the array's job id if it is in the queue, and otherwise discard the plan.

    sbatch may time out, or be interrupted, after Slurm has taken the array.
    """
    is_refusal = isinstance(error, ActionFailed) and not _DOUBTFUL.search(str(error))
    if not is_refusal:
        try:
            job_id = _find_in_queue(folder, plan)
        except ActionFailed:
            raise ActionFailed(
                f"{error}\nIt may have been submitted. `status` will tell, once Slurm answers."
            ) from None
        if job_id is not None:
            write_array(folder, plan.id, ArrayState(job_id, tasks={}))
            return job_id
    discard_plan(folder, plan.id)
    return None


def _find_in_queue(folder: RunFolder, plan: Plan) -> str | None:
    for pause in _LOOKS_AFTER_SECONDS:
        time.sleep(pause)
        name = session_name(folder.name, plan.id)
        rows = squeue(["ArrayJobID"], f"--name={name}", f"--user={os.getuid()}")
        if rows:
            return rows[0][0]
    return None


def live_arrays(folder: RunFolder) -> list[tuple[Plan, ArrayState]]:
    """Return the arrays with a task that had not ended when Slurm was last asked."""
    if not os.path.isdir(slurm_folder(folder)):
        return []
    live = []
    for plan in read_plans(folder):
        if plan.backend == "slurm":
            array = own_array(folder, plan)
            ended_tasks = sum(task.has_ended for task in array.tasks.values())
            if ended_tasks < array_of(plan).size:
                live.append((plan, array))
    return live


def ask_slurm(folder: RunFolder) -> None:
    """Store the state of the sweep's arrays.

    One call of squeue covers all the arrays on a cluster, and none is made once they have ended.
    """
    live = live_arrays(folder)
    for cluster in {array.cluster for _, array in live}:
        _ask(folder, [(plan, array) for plan, array in live if array.cluster == cluster], cluster)


def _ask(folder: RunFolder, live: Sequence[tuple[Plan, ArrayState]], cluster: str | None) -> None:
    by_name = {session_name(folder.name, plan.id): (plan, array) for plan, array in live}
    users = {str(array_of(plan).user) for plan, _ in live}
    job_ids, listed = _list_queue(by_name, users, cluster)
    logs = set(files.names(slurm_folder(folder)))
    for name, (plan, stored) in by_name.items():
        if name not in job_ids and stored.job_id:
            _confirm_gone(stored.job_id, name, cluster)
        job_id = job_ids.get(name) or stored.job_id or None
        if job_id or time.time() - plan.created > _SUBMITTING_SECONDS:
            tasks = _unlisted_tasks(plan, stored, logs) | listed[name]
            if tasks != stored.tasks:
                write_array(folder, plan.id, ArrayState(job_id, tasks, cluster))


def _list_queue(
    names: Collection[str], users: Iterable[str], cluster: str | None
) -> tuple[dict[str, str], dict[str, dict[int, ArrayTask]]]:
    """Return each named array's job id, and its tasks by their index, as squeue lists them."""
    filters = [f"--name={','.join(names)}", f"--user={','.join(users)}", *on(cluster)]
    rows = squeue(_FIELDS, *filters)
    if set(names) - {row[0] for row in rows}:  # a busy squeue may leave arrays out
        rows = squeue(_FIELDS, *filters) or rows
    job_ids = {}
    tasks: dict[str, dict[int, ArrayTask]] = defaultdict(dict)
    for name, job_id, index, state, restarts, reason in rows:
        job_ids[name] = job_id
        if reason == "None":
            reason = ""
        if index.isdecimal():
            tasks[name][int(index)] = ArrayTask(state, reason, int(restarts))
    return job_ids, tasks


def _unlisted_tasks(plan: Plan, stored: ArrayState, logs: Collection[str]) -> dict[int, ArrayTask]:
    """Return the state that each of an array's tasks is taken to have if squeue omits it."""
    tasks = {}
    for index in range(array_of(plan).size):
        if f"{plan.id}.{index}.log" in logs:
            tasks[index] = ArrayTask(FORGOTTEN)
        else:  # a task that is cancelled before it starts leaves no record, and no log
            tasks[index] = ArrayTask("CANCELLED")
    return tasks | {index: task for index, task in stored.tasks.items() if task.has_ended}


def _confirm_gone(job_id: str, name: str, cluster: str | None) -> None:
    """Raise ActionFailed unless scontrol confirms that an array which squeue omits has ended.

    A busy squeue may list nothing and exit 0. Only "Invalid job id" means that the array is gone.
    """
    try:
        shown = call("scontrol", *on(cluster), "--oneliner", "show", "job", job_id)
    except ActionFailed as error:
        if "Invalid job id" in str(error):
            return
        raise
    states = re.findall(rf"JobName={re.escape(name)} .*?JobState=(\w+)", shown)
    if not shown.strip() or not all(ArrayTask(state).has_ended for state in states):
        raise ActionFailed(
            f"squeue does not list job {job_id}, and Slurm has not said that it ended."
        )


def control(array: ArrayState, indices: Iterable[int] | None, *words: str) -> None:
    """Run scontrol on some of an array's tasks, or on all of them if `indices` is None.

    In `words`, {} stands for the tasks. It is no error if they have already started or ended.
    """
    if not array.job_id:
        return
    tasks = array.job_id
    if indices is not None:
        chosen = sorted(set(indices))
        if not chosen:
            return
        tasks += f"_[{','.join(map(str, chosen))}]"
    try:
        call("scontrol", *on(array.cluster), *(word.format(tasks) for word in words))
    except ActionFailed as error:
        complaints = str(error).splitlines()[1:]  # the first line is our own
        if not complaints or not all(_TOO_LATE.search(line) for line in complaints):
            raise


def cancel(array: ArrayState, indices: Iterable[int]) -> None:
    """Cancel some of an array's tasks."""
    # This names each task, because scancel --state takes an array's whole pending range as one job.
    call("scancel", *on(array.cluster), f"{array.job_id}_[{','.join(map(str, indices))}]")


def cancel_idle_tasks(folder: RunFolder, given_up: Collection[str] = ()) -> None:
    """Cancel waiting array tasks whose jobs are all stopped or withdrawn.

    A running one is left to end by itself, so that its job can save, unless that is `given_up`.
    """
    with contextlib.suppress(ActionFailed):  # a task that does start finds nothing to do
        ask_slurm(folder)
        _cancel_idle_tasks(folder, given_up)


def _cancel_idle_tasks(folder: RunFolder, given_up: Collection[str]) -> None:
    live = live_arrays(folder)
    if not live:
        return
    needed = _needed_tasks(folder, given_up)
    for plan, array in live:
        idle = [
            index
            for index, task in array.tasks.items()
            if (plan.id, index) not in needed
            and (task.state == "PENDING" or (given_up and not task.has_ended))
        ]
        if idle and array.job_id and (plan.id, None) not in needed:
            cancel(array, idle)


def _needed_tasks(folder: RunFolder, given_up: Collection[str]) -> set[tuple[str, int | None]]:
    """Return the plan and index of each task with a live job. None stands for all of a plan's."""
    needed: set[tuple[str, int | None]] = set()
    for status in open_study().look().at(folder).statuses:
        claim = status.last.claim
        grant = status.entry.grant
        if status.job.id in given_up:
            continue
        if status.is_running and claim and claim.allocation is not None:
            needed.add((claim.plan, claim.allocation))
        elif status.is_queued and grant:  # a job of a search has no task of its own
            needed.add((grant.plan.id, grant.allocation))
    return needed
