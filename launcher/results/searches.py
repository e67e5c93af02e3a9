"""What each search has done: its rungs, its candidates, and its best score against its cost."""

import bisect
import functools
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..parameters.conditions import sort_key, varying_keys
from ..planning.grid import Grid
from ..records.plans import Plan, PlannedJob, plan_order
from ..state.states import JobStatus
from ..text import number_text, printable
from ..tuning.importance import Importance, importances
from ..tuning.records import step_of, stored_step
from ..tuning.rules import rule_for
from ..tuning.settings import Tuning
from ..tuning.standings import WORST, Standings

_MOST_BINS = 8


@dataclass(frozen=True)
class RungSummary:
    """How one rung of a search stands, or in a forecast how it is expected to go."""

    name: str
    step: float | None
    """Candidates are scored at this step. It is None for a rung of full-length runs."""
    seeds: int
    candidates: int | None
    """This many candidates have a score here. In a forecast, this many will, if that is known."""
    cost: float | None = None
    """The search had spent this by the rung's last score. In a forecast, the rung costs this."""
    running: int = 0
    best: float | None = None
    records: Sequence[tuple[float, float]] = ()
    """This has the cost so far and the score, for each time that the rung's best was beaten."""


@dataclass(frozen=True)
class Candidate:
    """One setting that a search has tried, and how far it has come."""

    settings: dict[str, Any]
    rung: int
    """This is the highest rung at which the candidate has a score, counted from 0."""
    score: float
    """This is its score at that rung. Across tasks, it is the mean of scores scaled from 0 to 1."""
    first_score: float | None
    scores: Sequence[float] = field(repr=False)
    """This has each job's score at that rung."""
    scores_by_task: Sequence[Sequence[float]] = field(repr=False)
    jobs: Sequence[str] = field(repr=False)
    fresh_jobs: Sequence[str] = field(repr=False)
    """These jobs confirm the candidate on fresh seeds, if it has won."""


class Tried(NamedTuple):
    """A candidate that has a score at the first rung, or has failed or diverged."""

    number: int
    """This is its place among the search's draws, from 0."""
    settings: dict[str, Any]
    merit: float
    """This is its first score, signed so that higher is better. It is -inf if it has lost."""


class Effect(NamedTuple):
    """A parameter's values in order, or ranges of them, with the median first score of each."""

    key: str
    bins: list[tuple[Any, Any, float]]
    """Each bin has its lowest value, its highest value, and its median score."""


@dataclass(frozen=True)
class Search:
    """What one search has done so far.

    Its scores have chosen among the candidates, so the best of them overstate their worth.
    """

    task: str
    """This is the task's text. It is empty for a search over all tasks."""
    metric: str
    minimize: bool
    budget: float
    spent: float
    """This is counted in full-length runs for each task."""
    is_over: bool
    rungs: list[RungSummary]
    candidates: list[Candidate]
    """These are the candidates that have a score, with the leader first."""
    lost: int
    """This many candidates have failed or diverged."""
    notes: list[str]
    tuning: Tuning = field(repr=False)
    tried: Sequence[Tried] = field(default=(), repr=False)
    """These are in the order in which their first results came."""

    @functools.cached_property
    def importances(self) -> list[Importance]:
        """The searched parameters, with the most important first, judged by the first rung.

        The list is empty until ten candidates have been tried.
        """
        # A search that has skipped some of its draws has chosen among them by their scores.
        is_adaptive = any(each.number >= len(self.tried) for each in self.tried)
        settings = [each.settings for each in self.tried]
        return importances(settings, [each.merit for each in self.tried], is_adaptive)

    @property
    def has_winner(self) -> bool:
        return self.is_over and any(rung.candidates for rung in self.rungs if rung.step is None)

    def effects(self) -> Iterator[Effect]:
        """Yield how the score varies with each searched parameter.

        This uses the first rung, since only there do all candidates have a score. Candidates that
        lack a conditional parameter play no part in its effect.
        """
        scored = [candidate for candidate in self.candidates if candidate.first_score is not None]
        for key in varying_keys(candidate.settings for candidate in scored):
            points = [
                (candidate.settings[key], candidate.first_score or 0)
                for candidate in scored
                if key in candidate.settings
            ]
            yield Effect(key, _bins(points))


def searches_of(statuses: Iterable[JobStatus]) -> list[Search]:
    """Return a run folder's searches. One that a later launch has replaced counts only if live."""
    groups = defaultdict(list)
    newest_untuned = (0, "")
    for status in statuses:
        if status.search and status.job.role:
            groups[status.job.role.search, plan_order(status.plan.id)].append(status)
        elif not status.is_remote:
            newest_untuned = max(newest_untuned, plan_order(status.plan.id))
    newest = {name: max(order, newest_untuned) for name, order in sorted(groups)}
    searches = []
    for (name, order), group in sorted(groups.items()):
        if order == newest[name] or any(status.is_live for status in group):
            searches.append(_search(name, group))
    return searches


def why_no_winner(name: str, searches: Iterable[Search]) -> Iterator[str]:
    """Yield an explanation for each search of the named sweep that has ended with no winner."""
    for search in searches:
        if search.is_over and not search.has_winner:
            yield (
                f"{printable(search.task or name)}: the search has ended with no winner, as no "
                f"candidate has finished a run. {search.lost:,} failed or diverged, and "
                f"{search.spent:,.1f} of {number_text(search.budget)} runs are used."
            )


def searches_of_grid(grid: Grid, statuses: Iterable[JobStatus]) -> list[Search]:
    """Return the searches by the roles that jobs have in this grid.

    A launch with `--set` may have given the same jobs other roles.
    """
    roles = {job.id: job.role for job in grid.jobs}
    by_search = defaultdict(list)
    for status in statuses:
        role = roles.get(status.job.id)
        if status.search and role:
            entry = status.entry._replace(job=replace(status.job, role=role))
            by_search[role.search].append(status._replace(entry=entry))
    searches = []
    for name, group in sorted(by_search.items()):
        # The first job gives the search its plan, so prefer one with the grid's present tuning.
        group.sort(
            key=lambda status: (status.plan.tuning == grid.tuning, plan_order(status.plan.id)),
            reverse=True,
        )
        searches.append(_search(name, group))
    return searches


def forecast(plan: Plan, jobs: Sequence[PlannedJob]) -> list[RungSummary]:
    """Return the rungs that the plan's first search is expected to have.

    This assumes that it starts from nothing, that its script resumes, and that no job fails.
    """
    assert plan.tuning
    name = jobs[0].role and jobs[0].role.search
    search_jobs = [job for job in jobs if job.role and job.role.search == name]
    standings = Standings(plan.search_setup, search_jobs)
    rungs = []
    for rung, expected in zip(plan.tuning.rungs, rule_for(standings).forecast(), strict=True):
        candidates, cost = expected or (None, None)
        rungs.append(
            RungSummary(
                name=plan.tuning.rung_name(rung),
                step=stored_step(rung.step),
                seeds=rung.seeds,
                candidates=candidates,
                cost=cost,
            )
        )
    any_candidate = next(iter(standings.candidates))
    seeds = len(standings.fresh_jobs(any_candidate)) // standings.tasks
    if seeds:
        title = f"confirm on {seeds} fresh"
        rungs.append(RungSummary(title, step=None, seeds=seeds, candidates=1, cost=seeds))
    return rungs


class _History:
    """A search's results in the order that they came, with what had been spent by each."""

    def __init__(self, plan: Plan, statuses: Sequence[JobStatus]) -> None:
        self._trials = {status.job.id: status.search.trial for status in statuses if status.search}
        self._running = {status.job.id for status in statuses if status.is_running}
        standings = Standings(plan.search_setup, (status.job for status in statuses))
        asked = [job_id for job_id, trial in self._trials.items() if trial.asked]
        standings.update(self._trials, asked)
        self.standings = standings
        self.results = sorted(
            (result for trial in self._trials.values() for result in trial.results.values()),
            key=lambda result: result.time,
        )
        self._times = [result.time for result in self.results]
        costs = [result.cost / standings.tasks for result in self.results]
        self._spent = list(itertools.accumulate(costs))
        # In the standings, higher is always better. One task's scores get their own sign back.
        self._sign = standings.sign if standings.tasks == 1 else 1
        self._settings = _settings(standings, plan)
        self._scores = [standings.scores(number) for number in range(len(standings.rungs))]

    def candidates(self) -> list[Candidate]:
        """Return the candidates that have a score, with the leader first."""
        standings = self.standings
        candidates = []
        for candidate, rung in standings.ranking():
            first_score = None
            if candidate in self._scores[0]:
                first_score = self._in_own_sign(self._scores[0][candidate])
            job_ids = standings.jobs_at(candidate, rung)
            step = standings.rungs[rung].step
            by_task: list[list[float]] = [[] for _ in range(standings.tasks)]
            for job_id in job_ids:
                by_task[standings.roles[job_id].task].append(standings.of_job[job_id].scores[step])
            candidates.append(
                Candidate(
                    settings=self._settings[candidate],
                    rung=rung,
                    score=self._in_own_sign(self._scores[rung][candidate]),
                    first_score=first_score,
                    scores=[standings.of_job[job_id].scores[step] for job_id in job_ids],
                    scores_by_task=by_task,
                    jobs=job_ids,
                    fresh_jobs=standings.fresh_jobs(candidate),
                )
            )
        return candidates

    def tried(self) -> list[Tried]:
        """Return the candidates that have a first score or have lost, in order of arrival."""
        merits = {**self._scores[0], **dict.fromkeys(self.standings.lost, WORST)}

        def arrival(candidate: int) -> tuple[float, int]:
            trials = [self._trials[job_id] for job_id in self.standings.candidates[candidate]]
            times = [result.time for trial in trials for result in trial.results.values()]
            return min(times), candidate

        return [
            Tried(candidate, self._settings[candidate], merits[candidate])
            for candidate in sorted(merits, key=arrival)
        ]

    def rung(self, number: int) -> RungSummary:
        """Return the summary of one rung."""
        points = sorted(
            (self._spent_when_scored(candidate, number), score)
            for candidate, score in self._scores[number].items()
        )
        records: list[tuple[float, float]] = []
        best = None
        last_cost = None
        for cost, score in points:
            last_cost = cost
            if best is None or score > self._sign * best:
                best = self._in_own_sign(score)
                records.append((cost, best))
        rung = self.standings.rungs[number]
        return RungSummary(
            name=self.standings.tuning.rung_name(rung),
            step=stored_step(rung.step),
            seeds=rung.seeds,
            candidates=len(points),
            cost=last_cost,
            running=self._count_running(number),
            best=best,
            records=records,
        )

    def _in_own_sign(self, score: float) -> float:
        return self._sign * score + 0.0  # Adding 0 turns -0.0 into 0.0.

    def _count_running(self, rung: int) -> int:
        """Count the candidates that have a job running towards this rung."""
        standings = self.standings
        waiting = standings.sent[rung] - self._scores[rung].keys()
        if rung + 1 < len(standings.rungs):
            waiting -= standings.sent[rung + 1]
        return sum(
            not self._running.isdisjoint(standings.jobs_at(candidate, rung))
            for candidate in waiting
        )

    def _spent_when_scored(self, candidate: int, rung: int) -> float:
        """Return what the search had spent when the candidate's last job reached the rung."""
        step = self.standings.rungs[rung].step
        arrivals = []
        for job_id in self.standings.jobs_at(candidate, rung):
            times = [
                result.time
                for result in self._trials[job_id].results.values()
                if any(step_of(scored_at) == step for scored_at, _ in result.scores)
            ]
            arrivals.append(min(times))
        return self._spent[bisect.bisect_right(self._times, max(arrivals)) - 1]


def _search(name: str, statuses: Sequence[JobStatus]) -> Search:
    """Summarise one search. Its plan is that of the first of its jobs."""
    plan = statuses[0].plan
    assert plan.tuning
    is_over = not statuses[0].is_undecided
    history = _History(plan, statuses)
    standings = history.standings
    candidates = history.candidates()
    rungs = [history.rung(number) for number in range(len(standings.rungs))]
    if plan.tuning.early_terminate:  # W&B's bands go on without end, so drop the unreached ones
        while len(rungs) > 1 and not rungs[-2].candidates:
            del rungs[-2]
    return Search(
        task=name,
        metric=plan.metric.name,
        minimize=plan.metric.minimize,
        budget=plan.tuning.budget or 0,
        spent=standings.spent,
        is_over=is_over,
        rungs=rungs,
        candidates=candidates,
        lost=len(standings.lost),
        notes=_notes(history, plan, is_over),
        tuning=plan.tuning,
        tried=history.tried(),
    )


def _settings(standings: Standings, plan: Plan) -> dict[int, dict[str, Any]]:
    """Return each candidate's settings as they ran, since `good_config` may have pinned an axis."""
    keys = standings.tuning.keys
    settings = {}
    for candidate, job_ids in standings.candidates.items():
        job = standings.jobs[job_ids[0]]
        pinned = plan.origin.good_config.get(standings.roles[job.id].search, {})
        values = {**job.coordinates, **pinned}
        settings[candidate] = {key: values[key] for key in keys if key in job.coordinates}
    return settings


def _notes(history: _History, plan: Plan, is_over: bool) -> list[str]:
    standings = history.standings
    notes = []
    if standings.restarted:
        notes.append(
            "The tuned script starts again after a pause. The budget pays for repeated steps."
        )
    last = _wrong_length(history, plan)
    if last is not None:
        steps = number_text(standings.tuning.steps or 0)
        notes.append(
            f"tune's steps is {steps}, but jobs end at step {number_text(last)}, "
            "so the rungs are misplaced. Correct it, or name the metric's step."
        )
    measure = plan.search_setup.measure
    if any(result.measure != measure and result.cost for result in history.results):
        notes.append("Some of the budget went on another metric or goal. Raise it for this one.")
    if is_over and not standings.scored[standings.first_full_rung]:
        notes.append("No candidate has finished a run, so there is no winner.")
    return notes


def _wrong_length(history: _History, plan: Plan) -> float | None:
    """Return the step at which jobs end, if that shows that tune's `steps` is wrong."""
    standings = history.standings
    steps = standings.tuning.steps
    ends: dict[int, float] = {}
    for result in history.results:
        if result.state == "done":
            candidate = standings.roles[result.job].candidate
            ends[candidate] = max(result.step, ends.get(candidate, 0))
    if not (steps and ends):
        return None
    last = max(ends.values())
    if last >= 1.25 * steps:
        return last
    if last > 0.75 * steps or plan.metric.early_stop or standings.furthest_step > last:
        return None
    # One candidate that ends short may have stopped itself.
    is_shared = sum(end >= 0.95 * last for end in ends.values()) > 1
    if is_shared or last < standings.rungs[0].step < steps:
        return last
    return None


def _bins(points: Iterable[tuple[Any, float]]) -> list[tuple[Any, Any, float]]:
    """Group (value, score) points by value, or into equal ranges if there are too many values."""

    def by_value(point: tuple[Any, float]) -> Any:
        return sort_key(point[0])

    ordered = sorted(points, key=by_value)
    parts = [list(same) for _, same in itertools.groupby(ordered, by_value)]
    if len(parts) > _MOST_BINS:
        ends = [len(ordered) * number // _MOST_BINS for number in range(_MOST_BINS + 1)]
        parts = [ordered[start:end] for start, end in itertools.pairwise(ends)]
    bins = []
    for part in parts:
        values = [value for value, _ in part]
        bins.append((values[0], values[-1], _median(score for _, score in part)))
    return bins


def _median(scores: Iterable[float]) -> float:
    ordered = sorted(scores)
    lower = ordered[(len(ordered) - 1) // 2]
    upper = ordered[len(ordered) // 2]
    return math.fsum((lower, upper)) / 2
