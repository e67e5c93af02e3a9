"""The backend that starts workers here. A host's agent uses it too."""

import os
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from ...errors import ActionFailed, SweepError
from ...gpus.devices import Devices, as_cards, parallel_here, usable_devices
from ...gpus.torch_check import check_jobs_torch
from ...gpus.visibility import GPU_LISTS
from ...launch.drafts import Draft
from ...launch.environment import carried, job_environment
from ...launch.grants import grant_attempts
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
    folder: RunFolder
    options: Options
    _plan: Plan | None = None
    _new_workers: int = 0
    _started_at: float = 0
    _foreground: Foreground | None = None

    def check(self, draft: Draft) -> None:
        options = self.options
        problem = missing_program(draft.plan) if draft.experiment else None
        if options.dry_run:  # the jobs may be meant for another machine
            if problem := problem or missing_script(draft.plan):
                log.warning(draft.error(problem))
        elif problem:
            raise draft.error(problem)
        elif options.tmux:
            self._check_tmux()
            if options.output:
                check_workspace_path(options.output)
            try:
                check_typeable(self.folder, draft.plan.session.typed_lines)
            except SweepError as error:
                raise draft.error(str(error)) from None
        if options.writes_file and not options.dry_run:  # steering must work whatever torch does
            self._check_torch(draft)

    def start(self, draft: Draft) -> None:
        draft, devices = self._fitted(draft)
        granted = grant_attempts(draft, open_study(), self._size)
        self._plan = plan = granted.plan
        write_worker_script(self.folder, plan)
        live = Slots(self.folder, plan.worker_group).count_holders()  # they take these jobs too
        self._new_workers = new = max(0, plan.workers - live) if granted.count else 0
        facts = {"Workers": self._describe_workers(plan, live), "GPUs": str(devices)}
        started = Started(
            "local",
            granted.count,
            facts if granted.count else {},
            granted.notes,
            workers=new + live,
            new_workers=new,
            session=self._open_session(plan) if self.options.tmux else None,
            output=self.options.output,
            before=granted.before,
            draft=draft,
        )
        self._started_at = time.monotonic()
        self.options.progress(started)
        if not self.options.tmux:
            script = script_path(self.folder, plan.id)
            self._foreground = Foreground(script, new, self.options.echo, not plan.tmux_session)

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
        return await_stop(open_study(), self.folder, job_ids, "local") if now else []

    def attach(self, chosen: Sequence[JobStatus], to_pane: bool) -> list[str]:
        from . import tmux  # libtmux and tmuxp are slow to import

        return tmux_attach(tmux.find_target(self.folder, chosen, to_pane))

    def diagnose(self, draft: Draft | None) -> list[Finding]:
        from .machine import findings

        return list(findings(self.folder, draft))

    def leftovers(self) -> list[Leftover]:
        from . import tmux

        return tmux.finished_sessions(self.folder) if shutil.which("tmux") else []

    def close(self, failed: bool) -> None:
        if self._foreground:
            self._foreground.close(stop=failed)

    def _check_tmux(self) -> None:
        if self.options.only_plan:  # the file may be loaded on another machine
            if shutil.which("tmux") and (problem := tmux_problem()):
                log.warning("%s, so `tmuxp load` will fail here.", problem)
            elif shutil.which("tmux") and destroys_unattached():
                log.warning(
                    "tmux has destroy-unattached on, which ends what `tmuxp load` makes. Use `run`."
                )
        elif self.options.writes_file and (problem := tmux_problem()):  # steering may need none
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
        """The draft with this machine's GPUs and `parallel`, which all of its plans share."""
        options, newest = self.options, draft.newest
        # An array's throttle says nothing of this machine.
        stored = newest.resources.parallel if newest.backend == "local" else None
        gpus = newest.resources.gpus if options.gpus is None else options.gpus
        newest = newest.with_resources(gpus, options.parallel or stored)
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
        groups = {group for group in groups if Slots(self.folder, group).count_holders()}
        live = [plan for plan in reversed(plans) if plan.worker_group in groups]
        job_ids = set(draft.job_ids)
        for plan in live:
            if not job_ids.isdisjoint(job.id for job in read_jobs(self.folder, plan.id)):
                return plan.worker_group
        for plan in live:
            if plan.default_group(plan.host) == default:
                return plan.worker_group
        return default

    def _size(self, plan: Plan, packs: list[list[str]], others: int) -> tuple[Plan, dict[str, int]]:
        """No more workers than there is work for."""
        work = len(packs) + others + Slots(self.folder, plan.worker_group).count_holders()
        return replace(plan, workers=max(1, min(work, plan.resources.parallel or 1))), {}

    def _open_session(self, plan: Plan) -> str | None:
        starts_now, output = self._new_workers and not self.options.only_plan, self.options.output
        # By the time that a file is loaded, live workers may have gone. Spare panes stand by.
        panes = self._new_workers if starts_now else plan.workers
        workspace = make_workspace(self.folder, plan, panes)
        if output:  # even with nothing to run, or the file of some earlier launch would be loaded
            write_workspace(output, workspace)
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

    def _describe_workers(self, plan: Plan, live: int) -> str:
        new, earlier = self._new_workers, f"{live} already running"
        if not new:
            return earlier
        earlier = f"{earlier}, and " if live else ""
        if not self.options.tmux:
            return f"{earlier}{new} in the foreground"
        windows = len(worker_windows(self.folder, plan, range(new)))
        monitors = ", then monitors" if plan.session.monitors or plan.session.windows else ""
        return f"{earlier}{count(new, 'pane')} in {count(windows, 'window')}{monitors}"
