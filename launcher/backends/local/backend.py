"""The backend that starts workers here. A host's agent uses it too."""

import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...errors import ActionFailed, SweepError
from ...gpus.devices import Devices, as_cards, parallel_here, usable_devices
from ...gpus.sharing import describe_limit
from ...gpus.torch_check import check_jobs_torch
from ...gpus.visibility import GPU_LISTS
from ...launch.drafts import Draft
from ...launch.environment import carried, job_environment
from ...launch.grants import check_grantable, grant_attempts
from ...launch.programs import missing_program, missing_script
from ...launch.stops import await_stop
from ...launch.torch_jobs import needs_torch_check
from ...records.plans import Plan
from ...runtime import log
from ...state.states import JobStatus
from ...store.folder import RunFolder
from ...store.plans import plans_of_this_host, read_jobs, tmux_session
from ...store.processes import this_host
from ...store.workers import SHELL_START_SECONDS, Slots
from ...text import count
from ..protocol import Backend, Finding, Leftover, Options, Started
from ..registry import LOCAL, open_study
from .foreground import Foreground
from .workspace import (
    check_typeable,
    check_workspace_path,
    destroys_unattached,
    make_workspace,
    script_path,
    tmux_attach,
    tmux_problem,
    worker_windows,
    write_worker_script,
    write_workspace,
)


@dataclass
class LocalBackend(Backend):
    """Runs jobs on this machine, in tmux panes or in the foreground. See `Backend`."""

    folder: RunFolder
    options: Options
    _plan: Plan | None = None
    _new_workers: int = 0
    _started_at: float = 0
    _foreground: Foreground | None = None

    def check(self, draft: Draft) -> None:
        options = self.options
        problem = None
        if draft.experiment:
            problem = missing_program(draft.plan)
        if options.dry_run:
            problem = problem or missing_script(draft.plan)
            if problem:  # only a warning, because the jobs may be meant for another machine
                log.warning(draft.error(problem))
            return
        if problem:
            raise draft.error(problem)
        if options.tmux:
            self._check_tmux()
            if options.output:
                check_workspace_path(options.output)
            try:
                check_typeable(self.folder, draft.plan.session.typed_lines)
            except SweepError as error:
                raise draft.error(str(error)) from None
        if options.writes_file:  # steering must work whatever torch does
            self._check_torch(draft)

    @classmethod
    def arrange(cls, stages: "Sequence[tuple[LocalBackend, Draft]]") -> None:
        if len(stages) > 1:  # `start` would find these faults only once earlier stages had started
            for backend, draft in stages:
                check_grantable(backend._fitted(draft)[0])

    def start(self, draft: Draft) -> None:
        draft, devices = self._fitted(draft)
        granted = grant_attempts(draft, open_study(), self._size)
        plan = granted.plan
        self._plan = plan
        write_worker_script(self.folder, plan)
        live_workers = Slots(self.folder, plan.worker_group).count_holders()
        self._new_workers = 0
        facts = {}
        if granted.count:
            self._new_workers = max(0, plan.workers - live_workers)  # live ones take these jobs too
            facts = {"Workers": self._describe_workers(plan, live_workers), "GPUs": str(devices)}
            if plan.study:
                facts["At once"] = describe_limit(plan)
        session = None
        if self.options.tmux:
            session = self._open_session(plan)
        started = Started(
            backend="local",
            granted=granted.count,
            facts=facts,
            notes=granted.notes,
            workers=self._new_workers + live_workers,
            new_workers=self._new_workers,
            session=session,
            output=self.options.output,
            before=granted.before,
            draft=draft,
        )
        self._started_at = time.monotonic()
        self.options.progress(started)
        if not self.options.tmux:
            self._foreground = Foreground(
                script_path(self.folder, plan.id),
                count=self._new_workers,
                echo=self.options.echo,
                is_alone=not plan.tmux_session,
            )

    def is_at_work(self, advancing: Sequence[JobStatus]) -> bool:
        if self._foreground and self._foreground.is_interrupted:
            self._foreground.close()
        is_expected = False
        for status in advancing:
            if status.is_remote:
                continue
            is_ours = status.entry.granting_plan.host == this_host() and not status.allocation
            if status.is_running or (is_ours and status.workers == "present"):
                return True
            is_expected = is_expected or is_ours
        return is_expected and self._is_starting_workers()

    def stop(self, job_ids: Sequence[str], now: bool) -> list[str]:
        if not now:
            return []
        return await_stop(open_study(), self.folder, job_ids, "local")

    def attach(self, chosen: Sequence[JobStatus], to_pane: bool) -> list[str]:
        from . import tmux  # libtmux and tmuxp are slow to import

        return tmux_attach(tmux.find_target(self.folder, chosen, to_pane))

    def diagnose(self, draft: Draft | None) -> list[Finding]:
        from .machine import findings

        return list(findings(self.folder, draft))

    def leftovers(self) -> list[Leftover]:
        from . import tmux

        if not shutil.which("tmux"):
            return []
        return tmux.finished_sessions(self.folder)

    def close(self, failed: bool) -> None:
        if self._foreground:
            self._foreground.close(stop=failed)

    def _check_tmux(self) -> None:
        if self.options.only_plan:  # the file may be loaded on another machine, so only warn
            if shutil.which("tmux"):
                _warn_if_load_would_fail()
        elif self.options.writes_file:  # steering may need no tmux
            problem = tmux_problem()
            if problem:
                raise ActionFailed(
                    f"{problem}. Install it (sudo apt install tmux, or conda install -c "
                    "conda-forge tmux), or add --no-tmux to run in the foreground."
                )

    def _check_torch(self, draft: Draft) -> None:
        """Refuse jobs that would hold a GPU which their torch cannot use."""
        plan = draft.newest
        if not needs_torch_check(draft, open_study()):
            return
        _, devices = self._fitted(draft)
        check = check_jobs_torch(plan.program, devices, job_environment(plan, 1), runs_kernel=False)
        if check.fault:
            raise draft.error(check.refusal)
        if check.is_inconclusive:
            self.options.warn(f"{check.text}. `gen-sweep doctor` tries again.")

    def _fitted(self, draft: Draft) -> tuple[Draft, Devices]:
        """Return the draft with this machine's GPUs and `parallel` in every plan, and the GPUs."""
        newest = draft.newest
        wanted_parallel = self.options.parallel or None
        # A Slurm array's `parallel` says nothing of this machine.
        if not wanted_parallel and newest.backend == "local":
            wanted_parallel = newest.resources.parallel
        gpus = newest.resources.gpus if self.options.gpus is None else self.options.gpus
        newest = newest.with_resources(gpus, wanted_parallel)
        visible = carried(newest.program.carried_env, GPU_LISTS)
        environment = {**os.environ, **visible, **newest.program.env}
        devices = usable_devices(newest, environment)
        parallel = parallel_here(newest.resources, devices, environment)
        slots = self._live_group(draft, newest.default_group(this_host()))

        def fitted(plan: Plan) -> Plan:
            plan = replace(
                plan, backend=LOCAL, scheduler=None, cards=as_cards(devices), slots=slots
            )
            return plan.with_resources(gpus, parallel)

        return draft.with_plans(fitted), devices

    def _live_group(self, draft: Draft, default: str) -> str:
        """Return the group of the live workers that have some of these jobs, or else these GPUs."""
        plans = plans_of_this_host(self.folder, LOCAL)
        groups = {plan.worker_group for plan in plans}
        live_groups = {group for group in groups if Slots(self.folder, group).count_holders()}
        live = [plan for plan in reversed(plans) if plan.worker_group in live_groups]
        job_ids = set(draft.job_ids)
        for plan in live:
            if not job_ids.isdisjoint(job.id for job in read_jobs(self.folder, plan.id)):
                return plan.worker_group
        for plan in live:
            if plan.default_group(plan.host) == default:
                return plan.worker_group
        return default

    def _size(self, plan: Plan, packs: list[list[str]], others: int) -> tuple[Plan, dict[str, int]]:
        """Give the plan no more workers than there is work for."""
        work = len(packs) + others + Slots(self.folder, plan.worker_group).count_holders()
        return replace(plan, workers=max(1, min(work, plan.resources.parallel or 1))), {}

    def _open_session(self, plan: Plan) -> str | None:
        """Write the tmuxp file if one is wanted. Start the session if it is due, and name it."""
        starts_now = self._new_workers and not self.options.only_plan
        # By the time that a file is loaded, live workers may have gone. Spare panes stand by.
        panes = self._new_workers if starts_now else plan.workers
        workspace = make_workspace(self.folder, plan, panes)
        # The file is written even with nothing to run, or an earlier launch's would be loaded.
        if self.options.output:
            write_workspace(self.options.output, workspace)
        if not starts_now:
            return None
        from . import tmux

        tmux.start_session(workspace)
        return tmux_session(self.folder, plan)

    def _is_starting_workers(self) -> bool:
        """Say whether the workers that this launch has started may still come."""
        if self._foreground:
            return self._foreground.is_running()
        is_recent = time.monotonic() - self._started_at < SHELL_START_SECONDS
        if self._plan is None or not self._new_workers or not is_recent:
            return False
        from . import tmux

        return tmux.session_exists(tmux_session(self.folder, self._plan))

    def _describe_workers(self, plan: Plan, live_workers: int) -> str:
        new_workers = self._new_workers
        if not new_workers:
            return f"{live_workers} already running"
        if self.options.tmux:
            windows = worker_windows(self.folder, plan, range(new_workers))
            text = f"{count(new_workers, 'pane')} in {count(len(windows), 'window')}"
            if plan.session.monitors or plan.session.windows:
                text += ", then monitors"
        else:
            text = f"{new_workers} in the foreground"
        if live_workers:
            return f"{live_workers} already running, and {text}"
        return text


def _warn_if_load_would_fail() -> None:
    problem = tmux_problem()
    if problem:
        log.warning("%s, so `tmuxp load` will fail here.", problem)
    elif destroys_unattached():
        log.warning(
            "tmux has destroy-unattached on, which ends what `tmuxp load` makes. Use `run`."
        )
