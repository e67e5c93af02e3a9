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
from .tasks import FORGOTTEN, ArrayState, ArrayTask, array_of, read_array, slurm_folder, write_array

_SUBMITTING_SECONDS = 120  # a plan that Slurm has not heard of by then was never submitted
_LOOKS_AFTER_SECONDS = (0, 1, 2)
_DOUBTFUL = re.compile(
    r"timed? ?out|no answer|no job id|socket|connection|temporarily|zero bytes", re.I
)
_TOO_LATE = re.compile("already finished|no longer pending|Invalid job id|No error")
_FIELDS = ("Name", "ArrayJobID", "ArrayTaskID", "State", "RestartCnt", "Reason")


def submit(folder: RunFolder, plan: Plan) -> str:
    """Return the array's job id."""
    try:
        script = batch_script(folder, plan)
        files.replace(f"{slurm_folder(folder)}/{plan.id}.sh", [script], private=True)
        # Repeated here, because variables such as SBATCH_PARTITION go over a script's own options.
        options = slurm_settings(plan).sbatch_words()
        answer = call("sbatch", "--parsable", f"--chdir={folder.path}", *options, script=script)
        if not (found := re.search(r"([0-9]+)(?:;(\S+))?\s*\Z", answer)):
            raise ActionFailed(f"sbatch gave no job id: {answer.strip()!r:.80}.")
    except SweepError:
        discard_plan(folder, plan.id)
        raise
    except (ActionFailed, KeyboardInterrupt) as error:
        job_id = _submitted_after_all(folder, plan, error)
        if isinstance(error, KeyboardInterrupt):
            raise
        if job_id:
            return job_id
        hint = "\nRaise slurm's jobs_per_task, for fewer tasks." if "Submit" in str(error) else ""
        raise ActionFailed(f"nothing was submitted. {error}{hint}") from None
    write_array(folder, plan.id, ArrayState(found[1], {}, found[2]))
    return found[1]


def _submitted_after_all(folder: RunFolder, plan: Plan, error: BaseException) -> str | None:
    """sbatch may time out, or be interrupted, with the array already in the queue."""
    is_refusal = isinstance(error, ActionFailed) and not _DOUBTFUL.search(str(error))
    for pause in () if is_refusal else _LOOKS_AFTER_SECONDS:
        time.sleep(pause)
        try:
            rows = squeue(
                ["ArrayJobID"], f"--name={session_name(folder, plan.id)}", f"--user={os.getuid()}"
            )
        except ActionFailed:
            raise ActionFailed(
                f"{error}\nIt may have been submitted. `status` will tell, once Slurm answers."
            ) from None
        if rows:
            write_array(folder, plan.id, ArrayState(rows[0][0], {}))
            return rows[0][0]
    discard_plan(folder, plan.id)
    return None


def live_arrays(folder: RunFolder) -> list[tuple[Plan, ArrayState]]:
    """The arrays with a task that had not ended when Slurm was last asked."""
    if not os.path.isdir(slurm_folder(folder)):
        return []
    arrays = [
        (plan, read_array(folder, plan.id))
        for plan in read_plans(folder)
        if plan.backend == "slurm"
    ]
    return [
        (plan, array)
        for plan, array in arrays
        if sum(task.has_ended for task in array.tasks.values()) < array_of(plan).size
    ]


def ask_slurm(folder: RunFolder) -> None:
    """One call of squeue for all of a sweep's arrays, and none once they have ended."""
    live = live_arrays(folder)
    for cluster in {array.cluster for _, array in live}:
        _ask(folder, [(plan, array) for plan, array in live if array.cluster == cluster], cluster)


def _ask(folder: RunFolder, live: Sequence[tuple[Plan, ArrayState]], cluster: str | None) -> None:
    names = {session_name(folder, plan.id): (plan, array) for plan, array in live}
    users = ",".join({str(array_of(plan).user) for plan, _ in live})
    filters = f"--name={','.join(names)}", f"--user={users}", *on(cluster)
    rows = squeue(_FIELDS, *filters)
    if names.keys() - {row[0] for row in rows}:
        rows = squeue(_FIELDS, *filters) or rows
    job_ids: dict[str, str] = {}
    listed: dict[str, dict[int, ArrayTask]] = defaultdict(dict)
    for name, job_id, index, state, restarts, reason in rows:
        job_ids[name] = job_id
        if index.isdecimal():
            listed[name][int(index)] = ArrayTask(
                state, "" if reason == "None" else reason, int(restarts)
            )
    logs = set(files.names(slurm_folder(folder)))
    for name, (plan, old) in names.items():
        if name not in job_ids and old.job_id:
            _confirm_gone(old.job_id, name, cluster)
        job_id = job_ids.get(name) or old.job_id or ""
        if job_id or time.time() - plan.created > _SUBMITTING_SECONDS:
            ended = {index: task for index, task in old.tasks.items() if task.has_ended}
            # A task that is cancelled before it starts leaves no record, and no log.
            tasks = {
                index: ArrayTask(FORGOTTEN if f"{plan.id}.{index}.log" in logs else "CANCELLED")
                for index in range(array_of(plan).size)
            }
            tasks |= ended | listed[name]
            if tasks != old.tasks:
                write_array(folder, plan.id, ArrayState(job_id or None, tasks, cluster))


def _confirm_gone(job_id: str, name: str, cluster: str | None) -> None:
    """A busy squeue may list nothing and exit 0. Only "Invalid job id" means that it is gone."""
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
    """scontrol, on some of an array's tasks or with None on all. In `words`, {} stands for them."""
    tasks = "" if indices is None else f"_[{','.join(map(str, sorted(set(indices))))}]"
    try:
        if array.job_id and tasks != "_[]":
            call("scontrol", *on(array.cluster), *(w.format(array.job_id + tasks) for w in words))
    except ActionFailed as error:
        if not all(map(_TOO_LATE.search, str(error).splitlines()[1:] or [""])):
            raise


def cancel(array: ArrayState, indices: Iterable[int]) -> None:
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
        claim, grant = status.last.claim, status.entry.grant
        if status.job.id in given_up:
            continue
        if status.is_running and claim and claim.allocation is not None:
            needed.add((claim.plan, claim.allocation))
        elif status.is_queued and grant:  # a job of a search has no task of its own
            needed.add((grant.plan.id, grant.allocation))
    return needed
