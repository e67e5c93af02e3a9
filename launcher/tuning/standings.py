"""The state of one search: each job's scores and cost, and each candidate's rung.

In this module a higher score is always better, whatever the metric's goal.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

from ..parameters.jobs import Role
from .comparisons import Trace
from .records import Result, Trial, step_of
from .settings import END, Tuning

WORST = -math.inf
"""The score of a job that has diverged."""

_Member = TypeVar("_Member")
_FAILURES = ("failed", "retrying")
_UNSCORED = (*_FAILURES, "discarded")


class Setup(NamedTuple):
    """The settings by which one launch judges its searches."""

    tuning: Tuning
    measure: str
    """This names the metric and the steps. A score by another measure does not count."""
    minimize: bool
    launch: int
    """This is the launch's number. A failure in an earlier launch does not count."""

    @property
    def sign(self) -> int:
        """A score is multiplied by this, so that a higher one is always better."""
        return -1 if self.minimize else 1


class SearchJob(Protocol):
    """What a search must know of each of its jobs."""

    @property
    def id(self) -> str: ...

    @property
    def role(self) -> Role | None: ...

    @property
    def coordinates(self) -> Mapping[str, Any]: ...


class Standing(NamedTuple):
    """The state of one job in a search, summarised from the results of its attempts."""

    asked: float = 0
    """The step that the job has been asked to reach."""
    scores: Mapping[float, float] = {}
    """The job's score at each rung's step that it has reached."""
    smoothed: Mapping[float, float] = {}
    """The job's smoothed score at those steps."""
    best: float = WORST
    cost: float = 0
    reached: float = 0
    """How far the job has run, as a share of a full run."""
    is_lost: bool = False
    """Whether the job has failed or diverged."""
    is_open: bool = False
    """Whether the job has further to run, or is running."""
    has_ended: bool = False
    restarted: bool = False
    """Whether a later attempt began again from nothing."""
    has_resumed: bool = False
    """Whether a later attempt went on from an earlier one."""
    doubt: float = 0
    """How strongly the job's attempts suggest that its script cannot resume. See `_doubt`."""
    last_step: float = 0
    seconds: float = 0
    """The time taken by the attempts that have a cost."""
    unmeasured_seconds: float = 0
    """The time taken by the attempts that failed before they had logged anything."""
    overshoot: float | None = None
    """How far past its rung the job ran before it paused or ended, as a share of a full run."""
    trace: Trace | None = None
    """This describes the job's whole curve, once it is done."""


def standing_of(trial: Trial, setup: Setup) -> Standing:
    """Summarise a job's results.

    A failure counts only for its own launch: the next one tries again, as for any job.
    """
    results = [trial.results[attempt] for attempt in sorted(trial.results)]
    cost = sum(result.cost for result in results)
    comparable = [result for result in results if result.measure == setup.measure]
    if not comparable:
        return Standing(asked=trial.asked, cost=cost, is_open=trial.asked > 0)

    last = comparable[-1]
    scores = {
        step: _signed(score, setup.sign) for step, score in scores_by_step(comparable).items()
    }
    has_failed = last.state == "failed" and last.launch >= setup.launch
    is_lost = has_failed or WORST in scores.values()
    # A job that has ended is settled even if it was asked for a rung that this search lacks.
    is_settled = is_lost or trial.asked in scores or END in scores or last.state == "dropped"
    last_step = last.step
    reached = setup.tuning.share(last_step)
    overshoot = None
    if last.fault:
        last_step = reached = 0
    elif last.cost and last.asked and last.asked in scores and last.state != "running":
        overshoot = max(0, reached - setup.tuning.share(last.asked))
    if last.state == "done":
        reached = 1
    return Standing(
        asked=trial.asked,
        scores=scores,
        smoothed={
            step_of(step): setup.sign * mean
            for result in comparable
            if result.state not in _UNSCORED
            for step, mean in result.smoothed
        },
        best=_signed(last.best, setup.sign),
        cost=cost,
        reached=reached,
        is_lost=is_lost,
        is_open=last.state == "running" or not is_settled,
        has_ended=has_failed or last.state in ("done", "dropped"),
        restarted=any(result.restarted or result.fault for result in results),
        has_resumed=any(itertools.starmap(_went_on, itertools.pairwise(results))),
        doubt=_doubt(results),
        last_step=last_step,
        seconds=sum(result.seconds for result in results if result.cost),
        unmeasured_seconds=sum(
            result.seconds for result in results if result.state in _UNSCORED and not result.cost
        ),
        overshoot=overshoot,
        trace=last.trace,
    )


def _went_on(before: Result, result: Result) -> bool:
    """Say whether an attempt has gone on from the one before it."""
    had_something = before.step > 0 and not before.fault
    return had_something and result.cost > 0 and not result.restarted and _is_sound(result)


def _is_sound(result: Result) -> bool:
    return result.state not in _UNSCORED and all(score is not None for _, score in result.scores)


def _doubt(results: Sequence[Result]) -> float:
    """Weigh a job's evidence that its script cannot resume. Each job that has resumed weighs 1.

    A failure may come of one broken checkpoint, so it weighs least. If it comes again in an empty
    folder, it weighs nothing. A script that runs on past its end does seem to resume until then, so
    nothing outweighs that.
    """
    doubt = 0.0
    for number, result in enumerate(results):
        if result.fault == "ran on":
            return math.inf
        if result.fault in ("went back", "jumped"):
            doubt += 2
        elif result.fault:
            doubt += any(map(_is_sound, results[number + 1 : number + 2]))
        elif result.restarted and not (number and results[number - 1].fault):
            doubt += 2
    return doubt


def scores_by_step(results: Iterable[Result]) -> dict[float, float | None]:
    """Merge the scores of the attempts that have not failed. A later attempt's score wins."""
    scores = {}
    for result in results:
        if result.state not in _UNSCORED:
            for step, score in result.scores:
                scores[step_of(step)] = score
    return scores


def _signed(score: float | None, sign: int) -> float:
    if score is None:
        return WORST
    return sign * score


class Standings:
    """The state of one search, from which a rule decides what to run next.

    It is kept up to date job by job, so that a decision never goes through all jobs. Candidates and
    rungs are identified by their numbers, from 0.
    """

    def __init__(self, setup: Setup, jobs: Iterable[SearchJob]) -> None:
        self._setup = setup
        self.tuning = setup.tuning
        self.rungs = setup.tuning.rungs
        self.sign = setup.sign
        self.jobs = {job.id: job for job in jobs}
        self.roles = {job.id: job.role for job in self.jobs.values() if job.role}
        self.candidates: dict[int, list[str]] = defaultdict(list)
        """The ids of each candidate's jobs, ordered by task and then by seed."""
        for job_id, role in sorted(self.roles.items(), key=lambda item: item[1]):
            self.candidates[role.candidate].append(job_id)
        self.tasks = 1 + max(role.task for role in self.roles.values())
        """The number of tasks, which is 1 unless the search is across tasks."""
        self.of_job: dict[str, Standing] = defaultdict(Standing)
        self.barred: Collection[str] = ()
        """The jobs that the user has stopped."""
        self.open: dict[str, None] = {}
        """The jobs that are running or have further to run, as an ordered set."""
        self.untried: dict[int, None] = dict.fromkeys(self.candidates)
        """The candidates that have not been asked for, in the order of trying."""
        self.partly_tried: set[int] = set()
        """The candidates that lack some of the first rung's jobs, as when a task has been added."""
        self.lost: set[int] = set()
        """The candidates that have failed or diverged."""
        self.sent: list[set[int]] = [set() for _ in self.rungs]
        """For each rung, the candidates that have been sent there and are still in the search."""
        self.scored: list[dict[int, tuple[float, ...]]] = [{} for _ in self.rungs]
        """For each rung, the candidates that have a score there, with their mean on each task."""
        self._smoothed: list[dict[int, tuple[float, ...]]] = [{} for _ in self.rungs]
        self.stopped_candidates: set[int] = set()
        """The candidates with a barred job, which go no further."""
        self.overshoots: dict[str, float] = {}
        self.furthest_step = 0.0
        """The highest step that any job has logged."""
        self.cannot_resume = False
        """Whether the script is known not to resume, so that a promoted job starts from nothing."""
        self._restarted: set[str] = set()
        self._resumed: set[str] = set()
        self._doubts: dict[str, float] = {}
        self._cost = 0.0
        self._seconds = 0.0
        self._unmeasured_seconds = 0.0

    @property
    def spent(self) -> float:
        """The budget used so far, in full-length runs for each task.

        An attempt that has logged no step is charged by its time.
        """
        unmeasured_ratio = 0.0
        if self._seconds > 0:
            unmeasured_ratio = self._unmeasured_seconds / self._seconds
        return round(self._cost * (1 + unmeasured_ratio) / self.tasks, 9)

    @property
    def restarted(self) -> set[str]:
        """The jobs that have begun again from nothing, if every promoted job has to."""
        if self.cannot_resume:
            return self._restarted
        return set()

    @property
    def has_resumed(self) -> bool:
        """Whether a job has gone on from a pause, and the next one can be expected to."""
        return bool(self._resumed) and not self.cannot_resume

    @property
    def first_full_rung(self) -> int:
        """The number of the first rung at which jobs run to their end."""
        return next(number for number, rung in enumerate(self.rungs) if rung.step == END)

    def update(self, trials: Mapping[str, Trial], job_ids: Iterable[str]) -> None:
        """Take in the new records of these jobs. Jobs of other searches are ignored."""
        changed = set()
        for job_id in job_ids:
            if job_id in self.jobs:
                self._update_job(job_id, standing_of(trials[job_id], self._setup))
                changed.add(self.roles[job_id].candidate)
        self.cannot_resume = sum(self._doubts.values()) > 1 + len(self._resumed)
        for candidate in changed:
            self._update_candidate(candidate)

    def bar(self, job_ids: Collection[str]) -> None:
        """Note which jobs the user has stopped, so that the search goes on without them."""
        self.barred = job_ids
        self.open = {job_id: None for job_id in self.open if job_id not in job_ids}
        for candidate in {self.roles[job_id].candidate for job_id in job_ids}:
            self._update_candidate(candidate)

    def jobs_at(self, candidate: int, rung: int) -> list[str]:
        """Return the ids of the jobs by which a candidate is scored at a rung."""
        seeds = self.rungs[rung].seeds
        return [job for job in self.candidates[candidate] if 0 <= self.roles[job].seed < seeds]

    def fresh_jobs(self, candidate: int) -> list[str]:
        """Return the ids of the jobs that confirm a candidate on fresh seeds, if it wins."""
        return [job for job in self.candidates[candidate] if self.roles[job].seed < 0]

    def scores(self, rung: int) -> Mapping[int, float]:
        """Return the score of each candidate that has one at this rung.

        Several tasks are averaged, each scaled by the range of its scores up to this rung.
        """
        return self._across_tasks(self.scored, rung)

    def smoothed_scores(self, rung: int) -> Mapping[int, float]:
        """Return scores that pool the later half of each curve, and so are less noisy.

        If some candidate has no such score, the plain ones are returned, since the two differ.
        """
        if len(self._smoothed[rung]) < len(self.scored[rung]):
            return self.scores(rung)
        return self._across_tasks(self._smoothed, rung)

    def ranking(self) -> list[tuple[int, int]]:
        """Return each candidate that has a score, with its highest rung. The leader comes first."""
        highest_rung = {}
        for rung, scored in enumerate(self.scored):
            for candidate in scored:
                highest_rung[candidate] = rung
        ranked: dict[int, None] = {}
        for rung in reversed(range(len(self.rungs))):
            order = sorted((-score, candidate) for candidate, score in self.scores(rung).items())
            # To be the only candidate with more seeds is no win.
            if len(order) > 1 or rung <= self.first_full_rung:
                ranked |= {candidate: None for _, candidate in order}
        return [(candidate, highest_rung[candidate]) for candidate in ranked]

    def winning_jobs(self) -> list[str]:
        """Return the ids of the leader's jobs that have a score at their end."""
        ranking = self.ranking()
        if not ranking:
            return []
        leader, _ = ranking[0]
        job_ids = self.candidates[leader]
        return [job for job in job_ids if self.of_job[job].scores.get(END, WORST) > WORST]

    def _across_tasks(
        self, by_rung: Sequence[Mapping[int, tuple[float, ...]]], rung: int
    ) -> dict[int, float]:
        if self.tasks == 1:
            return {candidate: means[0] for candidate, means in by_rung[rung].items()}
        all_means = [means for scored in by_rung[: rung + 1] for means in scored.values()]
        by_task = zip(*all_means, strict=True)
        scales = [(min(means), (max(means) - min(means)) or 1) for means in by_task]
        scores = {}
        for candidate, means in by_rung[rung].items():
            scaled = [(mean - low) / span for mean, (low, span) in zip(means, scales, strict=True)]
            scores[candidate] = sum(scaled) / self.tasks
        return scores

    def _update_job(self, job_id: str, standing: Standing) -> None:
        before = self.of_job[job_id]
        self._cost += standing.cost - before.cost
        self._seconds += standing.seconds - before.seconds
        self._unmeasured_seconds += standing.unmeasured_seconds - before.unmeasured_seconds
        self.furthest_step = max(self.furthest_step, standing.last_step)
        self.of_job[job_id] = standing
        self.open.pop(job_id, None)
        if standing.is_open and job_id not in self.barred:
            self.open[job_id] = None
        _set_membership(self._restarted, job_id, standing.restarted)
        _set_membership(self._resumed, job_id, standing.has_resumed)
        self._doubts.pop(job_id, None)
        if standing.doubt:
            self._doubts[job_id] = standing.doubt
        if standing.overshoot is not None:
            self.overshoots[job_id] = standing.overshoot

    def _update_candidate(self, candidate: int) -> None:
        job_ids = self.candidates[candidate]
        searching = [self.of_job[job] for job in job_ids if self.roles[job].seed >= 0]
        is_lost = any(standing.is_lost for standing in searching)
        is_stopped = any(job in self.barred and not self.of_job[job].has_ended for job in job_ids)
        _set_membership(self.lost, candidate, is_lost)
        _set_membership(self.stopped_candidates, candidate, is_stopped)
        if is_stopped or any(standing.asked for standing in searching):
            self.untried.pop(candidate, None)

        for rung, (step, seeds) in enumerate(self.rungs):
            standings = [self.of_job[job] for job in self.jobs_at(candidate, rung)]
            is_eligible = len(standings) == seeds * self.tasks and not is_lost
            is_scored = is_eligible and all(step in standing.scores for standing in standings)
            is_asked = is_eligible and all(standing.asked >= step for standing in standings)
            _set_membership(self.sent[rung], candidate, is_asked and (is_scored or not is_stopped))
            if is_scored:
                scores = [standing.scores[step] for standing in standings]
                self.scored[rung][candidate] = _task_means(scores, seeds)
            else:
                self.scored[rung].pop(candidate, None)
            if is_scored and all(step in standing.smoothed for standing in standings):
                smoothed = [standing.smoothed[step] for standing in standings]
                self._smoothed[rung][candidate] = _task_means(smoothed, seeds)
            else:
                self._smoothed[rung].pop(candidate, None)
        is_in_hand = candidate in self.sent[0] or candidate in self.scored[0]
        is_partial = candidate not in self.untried and not (is_in_hand or is_lost or is_stopped)
        _set_membership(self.partly_tried, candidate, is_partial)


def _set_membership(members: set[_Member], member: _Member, is_member: bool) -> None:
    if is_member:
        members.add(member)
    else:
        members.discard(member)


def _task_means(scores: Sequence[float], seeds: int) -> tuple[float, ...]:
    """Average scores that are ordered by task, with `seeds` of them for each."""
    starts = range(0, len(scores), seeds)
    return tuple(sum(scores[start : start + seeds]) / seeds for start in starts)
