"""How one search stands: each job's scores and cost, and each candidate's rung."""

import math
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ..parameters.jobs import Role
from .records import Trial, step_of
from .settings import END, Tuning

WORST = -math.inf

_FAILURES = ("failed", "retrying")


class Setup(NamedTuple):
    """How one launch judges its searches."""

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
    """A job's. Here a higher score is better, whatever the metric's goal."""

    asked: float = 0
    scores: Mapping[float, float] = {}
    """By step."""
    best: float = WORST
    cost: float = 0
    reached: float = 0
    """As a share of a full run."""
    is_lost: bool = False
    """It has failed or diverged."""
    is_open: bool = False
    """It has further to run, or is running."""
    has_ended: bool = False
    restarted: bool = False
    has_resumed: bool = False
    seconds: float = 0
    """Of the attempts that have a cost."""
    unmeasured_seconds: float = 0
    """Of those that failed before they had logged anything."""
    overshoot: float | None = None
    """How far past its rung it ran before it paused or ended, as a share of a full run."""


def standing_of(trial: Trial, setup: Setup) -> Standing:
    """A failure counts only for its own launch: the next one tries again, as for any job."""
    tuning, measure, sign = setup.tuning, setup.measure, setup.sign
    results = [trial.results[attempt] for attempt in sorted(trial.results)]
    cost, own = sum(one.cost for one in results), [r for r in results if r.measure == measure]
    if not own:
        return Standing(trial.asked, cost=cost, is_open=trial.asked > 0)
    last = own[-1]
    scores = {
        step_of(step): WORST if score is None else sign * score
        for result in own
        if result.state not in _FAILURES
        for step, score in result.scores
    }
    has_failed = last.state == "failed" and last.launch >= setup.launch
    is_lost = has_failed or WORST in scores.values()
    is_met = is_lost or trial.asked in scores or last.state == "dropped"
    reached = 1 if last.state == "done" else tuning.share(last.step)
    was_paused = last.cost and last.asked and last.asked in scores and last.state != "running"
    return Standing(
        trial.asked,
        scores,
        WORST if last.best is None else sign * last.best,
        cost,
        reached,
        is_lost,
        last.state == "running" or not is_met,
        has_failed or last.state in ("done", "dropped"),
        any(one.restarted for one in results),
        any(one.cost and not one.restarted for one in results[1:]),
        sum(one.seconds for one in results if one.cost),
        sum(one.seconds for one in results if one.state in _FAILURES and not one.cost),
        max(0, reached - tuning.share(step_of(last.asked))) if was_paused else None,
    )


class Standings:
    """Kept up to date job by job, so that a decision never goes through all jobs."""

    def __init__(self, setup: Setup, jobs: Iterable[SearchJob]) -> None:
        self._setup = setup
        self.tuning = setup.tuning
        self.rungs = setup.tuning.rungs
        self.sign = setup.sign
        self.jobs = {job.id: job for job in jobs}
        self.roles = {job.id: job.role for job in self.jobs.values() if job.role}
        self.candidates: dict[int, list[str]] = defaultdict(list)
        for job_id, role in sorted(self.roles.items(), key=lambda item: item[1]):
            self.candidates[role.candidate].append(job_id)
        self.tasks = 1 + max(role.task for role in self.roles.values())
        self.of_job: dict[str, Standing] = defaultdict(Standing)
        self.barred: Collection[str] = ()
        """Jobs that the user has stopped."""
        self.open: dict[str, None] = {}
        self.untried: dict[int, None] = dict.fromkeys(self.candidates)
        self.lost: set[int] = set()
        self.sent: list[set[int]] = [set() for _ in self.rungs]
        """By rung, the candidates that have been sent there and are still in the search."""
        self.scored: list[dict[int, tuple[float, ...]]] = [{} for _ in self.rungs]
        """By rung, each such candidate's mean on each task."""
        self.stopped_candidates: set[int] = set()
        """Candidates with a barred job, which go no further."""
        self.restarted: set[str] = set()
        self.overshoots: dict[str, float] = {}
        self.has_resumed = False
        self._cost = self._seconds = self._unmeasured_seconds = 0.0

    @property
    def spent(self) -> float:
        """In full-length runs for each task. Where a job has logged no step, its time tells."""
        more = self._unmeasured_seconds / self._seconds if self._seconds > 0 else 0
        return round(self._cost * (1 + more) / self.tasks, 9)

    def update(self, trials: Mapping[str, Trial], job_ids: Iterable[str]) -> None:
        changed = set()
        for job_id in filter(self.jobs.__contains__, job_ids):
            standing = standing_of(trials[job_id], self._setup)
            before = self.of_job[job_id]
            self._cost += standing.cost - before.cost
            self._seconds += standing.seconds - before.seconds
            self._unmeasured_seconds += standing.unmeasured_seconds - before.unmeasured_seconds
            self.has_resumed |= standing.has_resumed
            self.of_job[job_id] = standing
            self.open.pop(job_id, None)
            if standing.is_open and job_id not in self.barred:
                self.open[job_id] = None
            if standing.restarted:
                self.restarted.add(job_id)
            if standing.overshoot is not None:
                self.overshoots[job_id] = standing.overshoot
            changed.add(self.roles[job_id].candidate)
        for candidate in changed:
            self._place(candidate)

    def bar(self, job_ids: Collection[str]) -> None:
        self.barred = job_ids
        self.open = {job_id: None for job_id in self.open if job_id not in job_ids}
        for candidate in {self.roles[job_id].candidate for job_id in job_ids}:
            self._place(candidate)

    def jobs_at(self, candidate: int, rung: int) -> list[str]:
        seeds = self.rungs[rung].seeds
        return [job for job in self.candidates[candidate] if 0 <= self.roles[job].seed < seeds]

    def fresh_jobs(self, candidate: int) -> list[str]:
        return [job for job in self.candidates[candidate] if self.roles[job].seed < 0]

    def scores(self, rung: int) -> Mapping[int, float]:
        """Several tasks are averaged, each scaled by the range of its scores up to this rung."""
        if self.tasks == 1:
            return {candidate: own[0] for candidate, own in self.scored[rung].items()}
        every = [own for scored in self.scored[: rung + 1] for own in scored.values()]
        scales = [(min(task), max(task) - min(task) or 1) for task in zip(*every, strict=True)]
        return {
            candidate: sum((x - low) / span for x, (low, span) in zip(own, scales, strict=True))
            / self.tasks
            for candidate, own in self.scored[rung].items()
        }

    def ranking(self) -> list[tuple[int, int]]:
        """Each candidate that has a score, with its highest rung. The leader comes first."""
        highest = {own: rung for rung, scored in enumerate(self.scored) for own in scored}
        ranked: dict[int, None] = {}
        for rung in reversed(range(len(self.rungs))):
            order = sorted((-score, candidate) for candidate, score in self.scores(rung).items())
            if order[1:] or rung <= self.first_full_rung:  # to be alone with more seeds is no win
                ranked |= {candidate: None for _, candidate in order}
        return [(candidate, highest[candidate]) for candidate in ranked]

    def winning_jobs(self) -> list[str]:
        """The leader's, that have a score at their end."""
        own = (self.candidates[candidate] for candidate, _ in self.ranking()[:1])
        return [job for job in next(own, []) if self.of_job[job].scores.get(END, WORST) > WORST]

    @property
    def first_full_rung(self) -> int:
        return next(number for number, rung in enumerate(self.rungs) if rung.step == END)

    def _place(self, candidate: int) -> None:
        job_ids = self.candidates[candidate]
        searching = [self.of_job[job] for job in job_ids if self.roles[job].seed >= 0]
        is_lost = any(standing.is_lost for standing in searching)
        is_held = any(job in self.barred and not self.of_job[job].has_ended for job in job_ids)
        (self.lost.add if is_lost else self.lost.discard)(candidate)
        (self.stopped_candidates.add if is_held else self.stopped_candidates.discard)(candidate)
        if is_held or any(standing.asked for standing in searching):
            self.untried.pop(candidate, None)
        for number, (step, seeds) in enumerate(self.rungs):
            own = [self.of_job[job] for job in self.jobs_at(candidate, number)]
            is_in = len(own) == seeds * self.tasks and not is_lost
            is_scored = is_in and all(step in one.scores for one in own)
            is_sent = is_in and all(one.asked >= step for one in own) and (is_scored or not is_held)
            (self.sent[number].add if is_sent else self.sent[number].discard)(candidate)
            if is_scored:
                self.scored[number][candidate] = _means([one.scores[step] for one in own], seeds)
            else:
                self.scored[number].pop(candidate, None)


def _means(scores: Sequence[float], seeds: int) -> tuple[float, ...]:
    return tuple(sum(scores[at : at + seeds]) / seeds for at in range(0, len(scores), seeds))
