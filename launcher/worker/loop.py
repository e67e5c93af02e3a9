"""The worker: claim the next attempt, run it, record how it ended, and repeat."""

import contextlib
import dataclasses
import os
import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple, NoReturn, TypeVar

from ..gpus.nvidia_smi import Gpu
from ..gpus.pool import FixedGpus, GpuPool
from ..launch.environment import job_environment
from ..launch.provenance import Code
from ..parameters.checks import MAX_WORKERS
from ..state.idleness import PAUSED, note_waiting, why_halted
from ..store.attempts import Attempt, Claim, Outcome
from ..store.clock import disk_time
from ..store.events import (
    TAKES_NO_PACKS,
    is_halted,
    note_failure,
    note_packing,
    note_seconds,
    takes_packs,
)
from ..store.files import NO_ROOM
from ..store.folder import RunFolder
from ..store.plans import Plan, command_of
from ..store.processes import MARKER_VARIABLE, identify, this_host
from ..store.stops import request_stop
from ..store.workers import Slots, register_worker, slot_group
from ..text import describe, duration, short_id
from .added import AddedWorkers
from .anchor import Anchor
from .attempts import code_of, finish_if_last, make_command, outcome_of_process, outcome_of_result
from .child import Cause, Command, Exit, Hooks, run_child
from .leftovers import adopt_orphans
from .packs import Pack
from .pane import Pane
from .queue import Grant, Queue
from .signals import SECOND_CTRL_C_SECONDS, Signals

_POLL_SECONDS = 0.25
# An outcome is forced to disk only where losing it in a power cut would cost more than that does.
_WORTH_AN_FSYNC_SECONDS = 1.0

Result = TypeVar("Result")
Wake = Callable[[RunFolder], list[str]]
"""Tells the stages that need this one of its progress. Returns what has gone wrong."""


class _Claimed(NamedTuple):
    pack: Pack
    claim: Claim
    command: Command
    gpus: Sequence[Gpu]


class _Adrift(Exception):
    """The run folder is no longer at its path, so nothing more may be written there."""


class Worker:
    """An `extra` one was started by hand, and does not count against `parallel`.

    A backend whose workers live differently overrides some of the small methods, as Slurm's does.
    """

    _place_in_array: tuple[int | None, int] = (None, 0)

    def __init__(self, folder: RunFolder, plan: Plan, pane: Pane, extra: bool, wake: Wake) -> None:
        self._folder, self._pane, self._extra, self._wake = folder, pane, extra, wake
        self._has_news = True
        self._signals, self._anchor = Signals(), Anchor(folder)
        self._process = identify(os.getpid())
        self._slots = Slots(folder, slot_group(plan, this_host()))
        self._queue = self._make_queue(plan)
        self._adopt(plan)
        self._tally: Counter[str] = Counter()
        self._rested_at = 0.0
        self._waiting_for = ""
        self._added = AddedWorkers(folder)

    def run(self) -> bool:
        """Return whether every job that this worker saw to its end is done."""
        adopt_orphans()
        try:
            with self._pane.flowing():
                return self._work()
        except (_Adrift, FileNotFoundError):
            if not self._anchor.has_slipped():
                raise
            self._added.stop()
            self._pane.warn(f"{self._folder.path} was moved or deleted, so this worker stops.")
            return False

    def _work(self) -> bool:
        signals = self._signals
        self._when_there_is_room(lambda: self._join(self._plan))
        self._when_there_is_room(
            lambda: register_worker(self._folder, self._plan.id, self._process)
        )
        self._pane.opening(f"GPUs: {self._pool.devices}.")
        while not signals.stop_worker:
            grant = self._when_there_is_room(self._queue.take)
            self._pass_on_news()  # after `take`, which is what closes a search
            if grant:
                self._try(grant)
            elif self._queue.has_retries():
                self._wait("Waiting to retry.")
            elif self._queue.awaits_a_decision():
                self._await_a_decision()
            elif self._queue.awaits_needs():
                self._wait(f"Waiting for {', '.join(self._queue.waitlist.stages)}.", is_news=False)
            else:
                # A launch that counted us in has written its plan by now.
                self._when_there_is_room(self._slots.leave)
                if not self._queue.has_later_plans():
                    break
        self._slots.leave()
        self._note_waiting("")
        self._pass_on_news()
        while self._added.running():
            if signals.stop_worker:
                self._added.stop()
                time.sleep(_POLL_SECONDS)
            else:
                self._wait("Waiting for the workers that share this pane.", is_news=False)
        if is_halted(self._folder, self._plan):
            self._pane.warn(why_halted(self._folder, self._plan))
        self._pane.leaving(self._tally, signals.stop_worker)
        if not signals.stop_worker:
            self._finish()
        return not signals.stop_worker and self._tally.keys() <= {"done", "retried", "paused"}

    def _make_queue(self, plan: Plan) -> Queue:
        return Queue(self._folder, plan, self._slots.name)

    def _pass_on_news(self) -> None:
        if self._has_news:
            self._has_news = False
            for trouble in self._wake(self._folder):
                self._pane.warn(trouble)

    def _await_a_decision(self) -> None:
        self._wait("Waiting for other workers' jobs, whose scores may bring more.", is_news=False)

    def _finish(self) -> None:
        finish_if_last(self._folder, self._plan, self._env, self._pane)

    def _adopt(self, plan: Plan) -> None:
        self._plan, self._may_be_crowded = plan, not self._extra
        self._env = self._environment(plan)
        self._pool = self._make_pool(plan)

    def _environment(self, plan: Plan) -> dict[str, str]:
        return job_environment(plan, self._slot_count(plan))

    def _make_pool(self, plan: Plan) -> FixedGpus:
        return GpuPool(self._folder, plan, self._env, self._process)

    def _slot_count(self, plan: Plan) -> int:
        """How many workers may run: one for each pack, or more if the program cannot pack."""
        if plan.resources.pack > 1 and takes_packs(self._folder, plan.id) is False:
            return plan.resources.parallel or plan.workers
        return plan.workers

    def _join(self, plan: Plan) -> bool:
        """After `parallel` is lowered, those with no job stand by until few enough have one."""
        slots, most = self._slots, 2 * MAX_WORKERS if self._extra else self._slot_count(plan)
        if self._may_be_crowded and len(slots.members()) - slots.is_held >= most:
            slots.leave()
        elif slots.join(self._process, most):
            self._may_be_crowded = False
        return slots.is_held

    def _try(self, grant: Grant) -> None:
        if grant.plan is not self._plan:
            self._adopt(grant.plan)
        try:
            if claimed := self._when_there_is_room(lambda: self._claim(grant)):
                with contextlib.closing(claimed.pack):
                    self._run(*claimed)
        finally:
            self._pool.release()
        if self._signals.stop_job:  # leave time for the second Ctrl-C before the next job
            self._signals.pause(SECOND_CTRL_C_SECONDS)
            self._signals.stop_job = False

    def _claim(self, grant: Grant) -> _Claimed | None:
        """Wait for a slot and a GPU if need be. None once the attempt is no longer to be had."""
        plan, queue, pool = grant.plan, self._queue, self._pool
        while not self._signals.stop_worker and queue.is_open(grant):
            if queue.is_overtaken(grant):
                break
            if not self._join(plan):
                self._wait(f"Standing by: {plan.workers} other workers are on these jobs.", False)
            elif plan.is_paused:
                self._wait(PAUSED)
            elif time.monotonic() < self._rested_at:
                self._wait(f"Pausing for {duration(plan.policy.pause)}.")
            elif not pool.has_room(grant):
                self._wait(f"Waiting for a GPU. {pool.why_none}.")
            else:
                code = code_of(self._folder, plan, self._env)  # git may be slow
                with pool.leasing(grant) as gpus:
                    if gpus is not None:
                        return self._try_claim(grant, gpus, code)
        return None

    def _try_claim(self, grant: Grant, gpus: Sequence[Gpu], code: Code) -> _Claimed | None:
        self._check_anchor()
        if not (supplied := self._queue.supplied(grant)):
            self._queue.put_back(grant)
            return None
        grant = supplied
        if not gpus and self._pool.devices.trouble:
            self._pane.waiting(f"GPUs: {self._pool.devices}.")
        command = make_command(self._folder, grant, self._env, self._pool.variables(gpus))
        claim = Claim(
            *self._process,
            grant.plan.id,
            ",".join(gpu.device for gpu in gpus) or None,
            time.time(),
            command.env[MARKER_VARIABLE],
            list(command.argv),
            *code,
            os.environ.get("TMUX_PANE"),
            *self._place_in_array,
            *(grant.inputs[1:] if grant.inputs else ()),
        )
        claim = dataclasses.replace(claim, started_on_disk=disk_time(self._folder.path))
        companions = self._queue.companions(grant)  # first, so that no worker comes between
        if not grant.attempt.try_claim(claim):
            self._pool.release()  # before another worker can count the lease
            return None
        grants = [grant]
        with contextlib.suppress(OSError):  # a smaller pack is no loss
            for other in companions:
                argv = command_of(self._folder, other.plan, other.as_run)
                _, made_from, given = other.inputs or (None, None, None)
                own = dataclasses.replace(claim, argv=argv, made_from=made_from, given=given)
                if other.attempt.try_claim(own):
                    grants.append(other)
        return _Claimed(Pack(self._folder, grants), claim, command, gpus)

    def _run(self, pack: Pack, claim: Claim, command: Command, gpus: Sequence[Gpu]) -> None:
        plan, signals = (first := pack.grants[0]).plan, self._signals
        self._note_waiting("")
        for grant in pack.grants:
            self._pane.starting(_label(grant), claim.gpu, grant.attempt.number)

        def give_notice() -> None:
            """Give up the slot while the job saves, so that a launch does not count on us."""
            if signals.stop_worker:
                self._added.stop()
                with contextlib.suppress(OSError):
                    self._slots.leave()

        env = {**command.env, **self._when_there_is_room(pack.prepare)}
        watch = self._queue.watch(first, claim.first_file_time)
        hooks = Hooks(
            lambda: self._look(pack, claim, gpus), give_notice, self._added.running, watch
        )
        ending = run_child(dataclasses.replace(command, env=env), pack, signals, self._pane, hooks)
        if self._anchor.has_slipped():
            self._record_where_it_is_now(pack, ending, command.log)
        if watch and signals.stop_job and not signals.stop_worker:
            # Ctrl-C. Otherwise the search would take the job up again at once.
            request_stop(self._folder, [grant.job.id for grant in pack.open], now=False)
        if ending.cause is None and self._was_signalled_from_outside():
            ending = dataclasses.replace(ending, cause="stop")
        if pack.is_unread():
            others = pack.keep_first_only(is_running=False)
            if ending.cause != "stop":
                # A program that fails before it reads says nothing of whether it would have.
                self._hand_back(pack, claim, others, not (ending.cause or ending.exit_code))
        for grant in list(pack.open):
            if ending.cause is None and (result := pack.result(grant, has_exited=True)):
                note_packing(self._folder, plan.id, True)
                outcome = outcome_of_result(grant, result, ending.peak_memory_mb)
            else:
                outcome = outcome_of_process(grant, ending, command.log, len(pack.grants) == 1)
            if watch and grant is first:
                outcome = dataclasses.replace(outcome, first_step=watch.first_step)
            if ending.cause == "stop" and not (signals.stop_job or self._is_stopped(grant)):
                outcome = dataclasses.replace(outcome, retry_at=outcome.ended)  # a bystander
            outcome = self._amend(grant, self._pool.judged(grant, outcome, command.log))
            self._record(pack, grant, claim, outcome)
        self._rested_at = time.monotonic() + plan.policy.pause

    def _look(self, pack: Pack, claim: Claim, gpus: Sequence[Gpu]) -> Cause | None:
        """Why to end the process, if at all. Also records a pack's ended jobs, all but the last."""
        if self._anchor.has_slipped():
            return "moved"
        plan, is_evicted = (first := pack.grants[0]).plan, False
        with contextlib.suppress(OSError):  # a file server's hiccup must not end the job
            self._queue.stops.refresh()
            if pack.has_started:
                is_evicted = any(self._queue.evicts(grant, gpus) for grant in pack.open)
                self._pool.look(first)
            if pack.is_overdue() and not takes_packs(self._folder, plan.id):
                self._hand_back(pack, claim, pack.keep_first_only(is_running=True), True)
        for grant in list(pack.open):
            result = pack.result(grant) if len(pack.open) > 1 else None
            if result and not self._was_signalled_from_outside():
                note_packing(self._folder, plan.id, True)
                outcome = self._pool.judged(
                    grant, outcome_of_result(grant, result), pack.log(grant)
                )
                self._record(pack, grant, claim, outcome)
                self._pass_on_news()
        return "stop" if is_evicted or any(map(self._is_stopped, pack.open)) else None

    def _is_stopped(self, grant: Grant) -> bool:
        return self._queue.stops.end(grant.job.id, grant.plan.id) or grant.attempt.is_void()

    def _record_where_it_is_now(self, pack: Pack, ending: Exit, log: str) -> NoReturn:
        if folder := self._anchor.found_again():
            if ending.exit_code or len(pack.grants) > 1:  # it will have lost its files
                ending = dataclasses.replace(ending, cause="moved")
            for grant in pack.open:
                outcome = outcome_of_process(grant, ending, log, True)
                Attempt(folder, grant.job.id, grant.attempt.number).write_outcome(outcome, True)
        raise _Adrift

    def _hand_back(self, pack: Pack, claim: Claim, others: list[Grant], is_proof: bool) -> None:
        """Requeue the jobs of a pack that went unread. `is_proof` if the program cannot pack."""
        plan = pack.grants[0].plan
        if others and is_proof:
            note_packing(self._folder, plan.id, False)
            self._pane.warn(TAKES_NO_PACKS)
        for grant in others:
            now = time.time()
            self._record(pack, grant, claim, Outcome("stopped", 0, now, retry_at=now))
        if others and is_proof:
            self._env = self._environment(plan)
            missing = self._slot_count(plan) - len(self._slots.members())
            self._added.add(plan.id, min(len(others), missing))

    def _record(self, pack: Pack, grant: Grant, claim: Claim, outcome: Outcome) -> None:
        plan, job, attempt, *_ = grant
        if tuner := self._queue.tuner_of(plan):
            outcome = tuner.checked(job.id, attempt.number, claim.first_file_time, outcome)
        seconds = outcome.ended - claim.started
        durable = seconds > _WORTH_AN_FSYNC_SECONDS
        self._when_there_is_room(lambda: attempt.write_outcome(outcome, durable))
        pack.open.remove(grant)
        self._has_news = True
        if outcome.retry_at:
            self._queue.retry_later(
                grant, outcome.retry_at, outcome.state == "failed" and not outcome.is_excused
            )
        elif outcome.state == "failed" and plan.policy.max_failures:
            self._when_there_is_room(lambda: note_failure(self._folder, plan.id, job.id))
        elif outcome.state == "done" and not job.coordinates.keys().isdisjoint(plan.seed_keys):
            note_seconds(self._folder, plan, job, seconds)
        self._pane.ended(_label(grant), outcome, seconds, pack.log(grant))
        word = "paused" if outcome.is_paused else "retried" if outcome.retry_at else outcome.state
        self._tally[word] += 1

    def _was_signalled_from_outside(self) -> bool:
        """Only a cluster's scheduler signals a job without going through its worker."""
        return False

    def _amend(self, grant: Grant, outcome: Outcome) -> Outcome:
        return outcome

    def _check_anchor(self) -> None:
        if self._anchor.has_slipped():
            raise _Adrift

    def _note_waiting(self, why: str) -> None:
        if why != self._waiting_for:
            self._waiting_for = why
            note_waiting(self._folder, self._process, why)

    def _wait(self, why: str, is_news: bool = True) -> None:
        """`status` passes on what is news."""
        self._check_anchor()
        self._pane.waiting(why)
        self._note_waiting(why if is_news else "")
        self._signals.pause(_POLL_SECONDS)
        self._signals.stop_worker |= self._signals.stop_job  # with no job, Ctrl-C means the worker

    def _when_there_is_room(self, write: Callable[[], Result]) -> Result:
        """Retry a write while the disk is full. Losing an outcome would run a done job again."""
        while True:
            try:
                return write()
            except OSError as error:
                if error.errno not in NO_ROOM or self._signals.stop_worker:
                    raise
                self._wait(f"Waiting for room in {self._folder.path}: {error.strerror}.")


def _label(grant: Grant) -> str:
    axes = describe(grant.job.params, grant.plan.origin.label_keys)
    return f"{short_id(grant.job.id)} {axes}".rstrip()
