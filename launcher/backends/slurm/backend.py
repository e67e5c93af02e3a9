"""The backend that submits what is neither done nor queued as a job array."""

import math
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...errors import ActionFailed, SweepError
from ...launch.drafts import Draft
from ...launch.grants import check_grantable, grant_attempts
from ...launch.packing import packs_of
from ...launch.programs import missing_program
from ...launch.stops import await_stop
from ...planning.slurm import Slurm, read_slurm
from ...records.plans import Plan
from ...state.states import JobStatus
from ...store.folder import RunFolder
from ...text import count
from ..protocol import Backend, Finding, Options, Silence, Started
from ..registry import open_study
from ..waking import ask_to_be_woken
from .arrays import ask_slurm, cancel_idle_tasks, submit
from .commands import DEFAULT_MAX_ARRAY_SIZE, call, most_tasks
from .holds import release_patiently, release_ready
from .script import batch_script, slurm_settings
from .steering import steered
from .tasks import JobArray, array_of, slurm_folder, with_array

_TASKS_TO_TUNE = 8
_SET_UP_BY = ("SLURM_CONF", "SLURM_CONF_SERVER")
_CONFIGS = ("/etc/slurm/slurm.conf", "/etc/slurm-llnl/slurm.conf", "/run/slurm/conf/slurm.conf")


@dataclass
class SlurmBackend(Backend):
    """Runs jobs as the tasks of a Slurm job array. See `Backend`."""

    folder: RunFolder
    options: Options
    _silence: Silence = field(default_factory=Silence)

    def check(self, draft: Draft) -> None:
        if self.options.gpus is not None:
            raise SweepError("Slurm chooses the GPUs, so drop --gpus. Ask with slurm={'gpus': 1}.")
        clusters = os.environ.get("SLURM_CLUSTERS", "")
        if "," in clusters or clusters == "all":
            raise SweepError(
                f"SLURM_CLUSTERS is {clusters}, and scontrol can reach only one cluster. "
                "Set it to the name of one."
            )
        if draft.plan.paused_jobs:
            raise SweepError(
                "under Slurm, a search can only be paused whole. Choose by its task, or `stop` "
                "these jobs."
            )
        if draft.experiment:
            if not _settings(draft, draft.plan).setup:  # a setup may be what provides the program
                problem = missing_program(draft.plan)
                if problem:
                    raise draft.error(problem)
            if not self.options.dry_run:
                ask_slurm(self.folder)  # with no answer, we could not tell what is still queued

    def script(self, draft: Draft) -> str:
        limit = DEFAULT_MAX_ARRAY_SIZE
        if shutil.which("scontrol"):
            limit = most_tasks()
        [batch] = draft.batches
        plan = replace(self._as_array(draft, batch.plan, limit), id="PLAN")
        packs = packs_of(plan, batch.jobs) or [[]]
        plan, _ = _size(plan, packs, 0)
        return batch_script(self.folder, plan)

    @classmethod
    def arrange(cls, stages: "Sequence[tuple[SlurmBackend, Draft]]") -> None:
        if len(stages) == 1:
            return
        # `start` would find these faults only once earlier stages had been submitted.
        for backend, draft in stages:
            check_grantable(draft)
            if draft.request and draft.plan.study and draft.job_ids:
                backend._try_submitting(draft)
        options = stages[-1][0].options
        if options.parallel and stages[-1][1].plan.study:
            options.warn(
                f"Slurm throttles each array alone, so --parallel {options.parallel} lets the "
                f"study's {len(stages)} arrays run up to {options.parallel * len(stages)} jobs."
            )

    def start(self, draft: Draft) -> None:
        """Submit an array for each of the draft's plans, since an array has one set of options."""
        for batch in draft.batches:
            batch = batch._replace(plan=self._as_array(draft, batch.plan, most_tasks()))
            to_submit = steered(replace(draft, batches=[batch]))
            self._submit(to_submit)
            if to_submit.plan.withdrawn:
                cancel_idle_tasks(self.folder)
        release_ready(self.folder, again=True)

    def wake(self) -> bool:
        return release_patiently(self.folder)

    def refresh(self) -> list[str]:
        try:
            ask_slurm(self.folder)
            release_ready(self.folder)  # a worker that died may have left this undone
        except ActionFailed as error:
            self._silence.note(has_answered=False)
            return [f"Slurm's last known word is used. {' '.join(str(error).split())}"]
        self._silence.note(has_answered=True)
        return []

    def is_at_work(self, advancing: Sequence[JobStatus]) -> bool:
        ours = [status for status in advancing if status.allocation and not status.host]
        if self._silence.is_too_long:  # only heartbeats can then tell
            return any(status.is_running for status in ours)
        return bool(ours)

    def stop(self, job_ids: Sequence[str], now: bool) -> list[str]:
        cancel_idle_tasks(self.folder)
        if not now:
            return []
        unended = await_stop(open_study(), self.folder, job_ids, "slurm")
        if unended:
            cancel_idle_tasks(self.folder, given_up=unended)
            self.refresh()
        return unended

    def diagnose(self, draft: Draft | None) -> list[Finding]:
        if not self._may_be_used(draft):
            return []
        try:
            limit = most_tasks()
            if draft and draft.request:
                self._try_submitting(draft)
        except ActionFailed as error:
            fix = "Use a login node, and check the sweep's slurm against `sinfo`."
            return [Finding("Slurm", " ".join(str(error).split()), fix)]
        return [Finding("Slurm", f"arrays of up to {limit:,} tasks")]

    def attach(self, chosen: Sequence[JobStatus], to_pane: bool) -> list[str]:
        raise ActionFailed("jobs under Slurm have no tmux pane. `logs -f` follows their output.")

    def _try_submitting(self, draft: Draft) -> None:
        """Raise ActionFailed if Slurm would refuse the draft's array. Nothing is submitted."""
        options = _settings(draft, draft.plan).sbatch_words()
        call("sbatch", "--test-only", *options, script=self.script(draft))

    def _may_be_used(self, draft: Draft | None) -> bool:
        """Return whether the sweep asks for Slurm or has used it, or this machine has a cluster."""
        if draft and draft.request and draft.request.experiment.sweep.slurm:
            return True
        if os.path.isdir(slurm_folder(self.folder)):
            return True
        # Many a desktop has the programs, and no cluster for them to look for.
        has_variable = any(os.environ.get(name) for name in _SET_UP_BY)
        has_config = has_variable or any(os.path.exists(path) for path in _CONFIGS)
        return has_config and shutil.which("sbatch") is not None

    def _as_array(self, draft: Draft, plan: Plan, most: int) -> Plan:
        array = JobArray(settings=vars(_settings(draft, plan)), size=most, user=os.getuid())
        parallel = self.options.parallel or plan.resources.parallel
        plan = replace(with_array(plan, array), tmux_session=None, workers=1)
        return plan.with_resources(plan.resources.gpus, parallel)

    def _submit(self, draft: Draft) -> None:
        granted = grant_attempts(draft, open_study(), _size)
        plan = granted.plan
        facts = {}
        if array_of(plan).size:
            ask_to_be_woken(self.folder, plan)
            job_id = submit(self.folder, plan)
            facts["Slurm"] = f"job {job_id}: {count(array_of(plan).size, 'task')}"
            if plan.resources.parallel:
                facts["Slurm"] += f", {plan.resources.parallel} at once"
            options = slurm_settings(plan).sbatch_words()
            facts["Each"] = " ".join(options) or "the cluster's defaults"
        started = Started(
            backend="slurm",
            granted=granted.count,
            facts=facts,
            notes=granted.notes,
            before=granted.before,
            draft=draft,
        )
        self.options.progress(started)


def _settings(draft: Draft, plan: Plan) -> Slurm:
    """Return the experiment's `slurm` settings, or without an experiment those that were stored."""
    if not draft.experiment:
        return slurm_settings(plan)
    slurm = read_slurm(draft.experiment.sweep.slurm)
    if slurm.gpus is None and plan.resources.gpus_per_job > 1:
        return replace(slurm, gpus=plan.resources.gpus_per_job)
    return slurm


def _size(plan: Plan, packs: list[list[str]], _others: int) -> tuple[Plan, dict[str, int]]:
    """Shrink the array to fit its work. Return the plan, and the index of each job's task.

    The array comes with the most tasks that it may have. Past that, each task takes more jobs.
    """
    array = array_of(plan)
    if plan.tuning:  # each task takes whatever the search asks for next
        size = min(array.size, len(packs), plan.resources.parallel or _TASKS_TO_TUNE)
        return with_array(plan, replace(array, size=size)), {}
    size = min(array.size, math.ceil(len(packs) / slurm_settings(plan).jobs_per_task))
    indices = {job_id: number % size for number, pack in enumerate(packs) for job_id in pack}
    return with_array(plan, replace(array, size=size)), indices
