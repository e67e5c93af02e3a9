"""What each search has done: its rungs, its candidates, and its best score against its cost."""

import bisect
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
from ..tuning.records import step_of, stored_step
from ..tuning.rules import rule_for
from ..tuning.settings import Tuning
from ..tuning.standings import Standings

_MOST_BINS = 8


@dataclass(frozen=True)
class RungSummary:
    name: str
    step: float | None
    """None at full length."""
    seeds: int
    candidates: int | None
    """That have a score here. In a forecast, that will, if it is known."""
    cost: float | None = None
    """In a forecast, of this rung. Otherwise all that was spent by the time of its last score."""
    running: int = 0
    best: float | None = None
    records: Sequence[tuple[float, float]] = ()
    """The cost so far and the score, each time that its best was beaten."""


@dataclass(frozen=True)
class Candidate:
    settings: dict[str, Any]
    rung: int
    """The highest at which it has a score, from 0."""
    score: float
    """There. Across tasks, the mean of scores that are scaled from 0 to 1."""
    first_score: float | None
    scores: Sequence[float] = field(repr=False)
    """Each job's at that rung."""
    jobs: Sequence[str] = field(repr=False)
    fresh_jobs: Sequence[str] = field(repr=False)
    """Those that confirm it, if it has won."""


class Effect(NamedTuple):
    """A parameter's values in order, or stretches of them, with the median first score of each."""

    key: str
    bins: list[tuple[Any, Any, float]]
    """The lowest value, the highest, and the median."""


@dataclass(frozen=True)
class Search:
    """These scores have chosen among the candidates, so the best of them overstate their worth."""

    task: str
    """Its text, or nothing for a search over all tasks."""
    metric: str
    minimize: bool
    budget: float
    spent: float
    """In full-length runs for each task."""
    is_over: bool
    rungs: list[RungSummary]
    candidates: list[Candidate]
    """Those with a score, the leader first."""
    lost: int
    """How many have failed or diverged."""
    notes: list[str]
    tuning: Tuning = field(repr=False)

    @property
    def has_winner(self) -> bool:
        return self.is_over and any(rung.candidates for rung in self.rungs if rung.step is None)

    def effects(self) -> Iterator[Effect]:
        """By the first rung, since only there do all candidates have a score."""
        scored = [one for one in self.candidates if one.first_score is not None]
        for key in varying_keys(one.settings for one in scored):
            pairs = sorted(
                ((one.settings.get(key), one.first_score or 0) for one in scored),
                key=lambda pair: sort_key(pair[0]),
            )
            parts = [list(same) for _, same in itertools.groupby(pairs, lambda p: sort_key(p[0]))]
            if len(parts) > _MOST_BINS:
                ends = [len(pairs) * number // _MOST_BINS for number in range(_MOST_BINS + 1)]
                parts = [pairs[start:end] for start, end in itertools.pairwise(ends)]
            yield Effect(key, [(own[0][0], own[-1][0], _median(own)) for own in parts])


def searches_of(statuses: Iterable[JobStatus]) -> list[Search]:
    """Of those that an edit has replaced, only any that are still live."""
    groups, plain = defaultdict(list), (0, "")
    for status in statuses:
        if status.search and status.job.role:
            groups[status.job.role.search, plan_order(status.plan.id)].append(status)
        elif not status.is_remote:
            plain = max(plain, plan_order(status.plan.id))
    newest = {name: max(order, plain) for name, order in sorted(groups)}
    return [
        _search(name, own)
        for (name, order), own in sorted(groups.items())
        if order == newest[name] or any(status.is_live for status in own)
    ]


def why_no_winner(name: str, searches: Iterable[Search]) -> Iterator[str]:
    for search in searches:
        if search.is_over and not search.has_winner:
            yield (
                f"{printable(search.task or name)}: the search has ended with no winner, as no "
                f"candidate has finished a run. {search.lost:,} failed or diverged, and "
                f"{search.spent:,.1f} of {number_text(search.budget)} runs are used."
            )


def searches_of_grid(grid: Grid, statuses: Iterable[JobStatus]) -> list[Search]:
    """By the roles that jobs have in this grid. A launch with `--set` may have given others."""
    roles, by_search = {job.id: job.role for job in grid.jobs}, defaultdict(list)
    for status in statuses:
        if status.search and (role := roles.get(status.job.id)):
            by_search[role.search].append(
                status._replace(entry=status.entry._replace(job=replace(status.job, role=role)))
            )
    found = []
    for name, own in sorted(by_search.items()):
        # One that was launched as it stands comes first, and gives its plan.
        own.sort(key=lambda s: (s.plan.tuning == grid.tuning, plan_order(s.plan.id)), reverse=True)
        found.append(_search(name, own))
    return found


def forecast(plan: Plan, jobs: Sequence[PlannedJob]) -> list[RungSummary]:
    """For the first of the searches, from nothing, if its script resumes and no job fails."""
    assert plan.tuning
    name, tuning = jobs[0].role and jobs[0].role.search, plan.tuning
    search = Standings(
        plan.search_setup, (job for job in jobs if job.role and job.role.search == name)
    )
    rungs = [
        RungSummary(tuning.rung_name(rung), stored_step(rung.step), rung.seeds, *(known or (None,)))
        for rung, known in zip(tuning.rungs, rule_for(search).forecast(), strict=True)
    ]
    fresh = len(search.fresh_jobs(next(iter(search.candidates)))) // search.tasks
    return rungs + [RungSummary(f"confirm on {fresh} fresh", None, fresh, 1, fresh)] * bool(fresh)


def _search(name: str, statuses: Sequence[JobStatus]) -> Search:
    plan, trials = statuses[0].plan, {s.job.id: s.search.trial for s in statuses if s.search}
    assert plan.tuning
    is_over = not statuses[0].is_undecided
    search = Standings(plan.search_setup, (status.job for status in statuses))
    search.update(trials, (job_id for job_id, trial in trials.items() if trial.asked))
    results = sorted((r for t in trials.values() for r in t.results.values()), key=lambda r: r.time)
    times = [result.time for result in results]
    costs = list(itertools.accumulate(result.cost / search.tasks for result in results))
    sign = search.sign if search.tasks == 1 else 1
    scores = [search.scores(number) for number in range(len(search.rungs))]
    running = {s.job.id for s in statuses if s.is_running}

    def cost_at(candidate: int, rung: int) -> float:
        step, own = (
            search.rungs[rung].step,
            (trials[job] for job in search.jobs_at(candidate, rung)),
        )
        when = max(
            min(r.time for r in trial.results.values() if step in (step_of(s) for s, _ in r.scores))
            for trial in own
        )
        return costs[bisect.bisect_right(times, when) - 1]

    def rung_of(number: int) -> RungSummary:
        points = sorted((cost_at(candidate, number), s) for candidate, s in scores[number].items())
        records: list[tuple[float, float]] = []
        for cost, score in points:
            if not records or score > sign * records[-1][1]:
                records.append((cost, sign * score))
        waiting = search.sent[number] - scores[number].keys()
        waiting -= search.sent[number + 1] if number + 1 < len(scores) else set()
        rung = search.rungs[number]
        return RungSummary(
            search.tuning.rung_name(rung),
            stored_step(rung.step),
            rung.seeds,
            len(points),
            points[-1][0] if points else None,
            sum(not running.isdisjoint(search.jobs_at(candidate, number)) for candidate in waiting),
            records[-1][1] if records else None,
            records,
        )

    settings = _settings(search, plan)
    candidates = [
        Candidate(
            settings[candidate],
            rung,
            sign * scores[rung][candidate],
            sign * scores[0][candidate] if candidate in scores[0] else None,
            [
                search.of_job[j].scores[search.rungs[rung].step]
                for j in search.jobs_at(candidate, rung)
            ],
            search.jobs_at(candidate, rung),
            search.fresh_jobs(candidate),
        )
        for candidate, rung in search.ranking()
    ]
    rungs = list(map(rung_of, range(len(scores))))
    while plan.tuning.early_terminate and rungs[1:] and not rungs[-2].candidates:
        del rungs[-2]  # W&B's bands go on without end
    notes = _notes(search, [result.step for result in results if result.state == "done"])
    if any(result.measure != plan.search_setup.measure and result.cost for result in results):
        notes.append("Some of the budget went on another metric or goal. Raise it for this one.")
    if is_over and not search.scored[search.first_full_rung]:
        notes.append("No candidate has finished a run, so there is no winner.")
    facts = (
        plan.metric.name,
        plan.metric.minimize,
        plan.tuning.budget or 0,
        search.spent,
        is_over,
    )
    return Search(name, *facts, rungs, candidates, len(search.lost), notes, plan.tuning)


def _settings(search: Standings, plan: Plan) -> dict[int, dict[str, Any]]:
    """As they ran: `good_config` may have pinned an axis."""
    origin, keys = plan.origin, search.tuning.keys
    found = {}
    for candidate, job_ids in search.candidates.items():
        job = search.jobs[job_ids[0]]
        values = {**job.coordinates, **origin.good_config.get(search.roles[job.id].search, {})}
        found[candidate] = {key: values[key] for key in keys if key in job.coordinates}
    return found


def _notes(search: Standings, last_steps: Sequence[float]) -> list[str]:
    notes, steps = [], search.tuning.steps
    if search.restarted:
        notes.append("The script starts again after a pause, and those steps count too.")
    if steps and last_steps and not 0.75 < (last := max(last_steps)) / steps < 1.25:
        notes.append(
            f"tune's steps is {number_text(steps)}, but jobs end at step {number_text(last)}, "
            "so the rungs are misplaced. Correct it, or name the metric's step."
        )
    return notes


def _median(pairs: Sequence[tuple[Any, float]]) -> float:
    scores = sorted(score for _, score in pairs)
    return math.fsum((scores[len(scores) // 2], scores[~(len(scores) // 2)])) / 2
