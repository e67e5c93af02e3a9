"""How each comparison of a sweep with `settle` stands, and what to do about one that is open."""

import shlex
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from ..code.study import JobCode, disagreement
from ..launch.settling import is_spare
from ..parameters.jobs import Job
from ..records.plans import PlannedJob, plan_order
from ..state.states import JobStatus
from ..text import number_text, printable, short_id
from ..tuning.comparisons import DIVERGED, SHORT, TWIN, Seed, judge
from ..tuning.rules.settle import seed_of
from ..tuning.sequential import FIRST_LOOK, MOST_SEEDS_FORECAST, Verdict
from ..tuning.settling import Settling
from ..tuning.standings import standing_of

OTHER_CODE = "Its jobs ran different code. `gen-sweep changes` shows how, and what to do."

_RERUN = "gen-sweep rerun {sweep} {job}"
_LAUNCH_AGAIN = "Launch again to run it."
_PROBLEMS = {
    "failed": f"has failed. {_LAUNCH_AGAIN}",
    "stopped": f"was stopped. {_LAUNCH_AGAIN}",
    "lost": f"was lost. {_LAUNCH_AGAIN}",
    "stale": f"is stale. {_LAUNCH_AGAIN}",
    DIVERGED: (
        "has diverged, or has no score. Have the script end such a run with the score that it "
        f"deserves, `accept` that edit, and then: {_RERUN}"
    ),
    SHORT: (
        "ended far short of the other seeds. If that is on purpose, set early_stop in the metric "
        f"and launch again. If not: {_RERUN}"
    ),
    TWIN: (
        "logged the very same curve as an earlier seed, so it is no evidence. Have the script use "
        "its seed, and then: gen-sweep rerun {sweep}"
    ),
}


@dataclass(frozen=True)
class Comparison:
    """How one column of one task stands against its baseline."""

    task: str
    """This is the task's text. It is empty if the sweep has no tasks."""
    column: str
    baseline: str
    verdict: Verdict
    seeds: int
    """The verdict took this many seeds of each side. An open one has used this many so far."""
    most_seeds: int
    """The seed axis has this many."""
    margin: float | None
    seeds_needed: int | None = None
    """For an open verdict, this estimates how many more seeds each side needs, if that can be."""
    blocked: str | None = None
    """This says what keeps the comparison from going on, and how to free it."""
    is_live: bool = False
    """More of its seeds are running, or are going to."""

    @property
    def summary(self) -> str:
        """This is what a table's cell says of the comparison, such as `better at 5 seeds`."""
        if self.verdict != "open":
            return f"{self.verdict} at {self.seeds} seeds"
        if self.blocked:
            return "open, blocked"
        if self.seeds_needed:
            return f"open, needs about {self.seeds_needed:,} more"
        if self.seeds < FIRST_LOOK:
            return f"open, needs {FIRST_LOOK - self.seeds} more at least"
        return f"open, needs over {MOST_SEEDS_FORECAST:,} more"

    @property
    def name(self) -> str:
        """This names the task and both sides."""
        return printable(f"{self.task} {self.column} against {self.baseline}".strip())

    @property
    def advice(self) -> str | None:
        """This says what the user can do about an open verdict, unless it only takes waiting."""
        if self.verdict != "open" or self.blocked:
            return self.blocked
        if self.seeds < self.most_seeds:
            if self.is_live:
                return None
            return "Launch again to go on."
        advice = "The seed axis is used up. Add seeds at its end"
        if self.margin is None:
            advice += ", or give settle a margin"
        return f"{advice}, and launch again."


class Sides(NamedTuple):
    """The jobs of one comparison, by seed. A job that no launch has listed is None."""

    task: str
    column: str
    baseline: str
    job_ids: Sequence[str | None]
    baseline_ids: Sequence[str | None]
    most_seeds: int
    settling: Settling

    def compare(self, seeds: Mapping[str, Seed], live: Collection[str], typed: str) -> Comparison:
        """Judge the comparison. `typed` is how a command that we suggest should name the sweep."""
        margin = self.settling.margin
        ours, theirs = (
            [seeds.get(job_id or "", Seed()) for job_id in job_ids[: self.most_seeds]]
            for job_ids in (self.job_ids, self.baseline_ids)
        )
        verdict, evidence, blocker = judge(ours, theirs, margin, self.settling.allows_short)
        needed = None
        blocked = None
        if blocker:
            job_ids = self.baseline_ids if blocker.is_baseline else self.job_ids
            job = short_id(job_ids[blocker.seed] or "")
            text = _PROBLEMS.get(blocker.problem, _PROBLEMS[DIVERGED])
            text = text.format(sweep=shlex.quote(typed or "EXP"), job=job)
            blocked = printable(f"No seed is skipped, and job {job} {text}")
        elif verdict == "open":
            needed = evidence.seeds_needed(margin)
        return Comparison(
            task=self.task,
            column=self.column,
            baseline=self.baseline,
            verdict=verdict,
            seeds=evidence.seeds,
            most_seeds=self.most_seeds,
            margin=margin,
            seeds_needed=needed,
            blocked=blocked,
            is_live=any(job_id in live for job_id in (*self.job_ids, *self.baseline_ids)),
        )


def sides_of(settling: Settling, jobs: Iterable[Job | PlannedJob]) -> list[Sides]:
    """Return the comparisons of each task that has some of these jobs."""
    columns: dict[tuple[str, int], dict[int, str]] = defaultdict(dict)
    for job in jobs:
        if job.role:
            columns[job.role.search, job.role.candidate][job.role.seed] = job.id
    tasks = {task for task, _ in columns}

    def by_seed(task: str, column: int, seeds: int) -> list[str | None]:
        listed = columns[task, column]
        return [listed.get(seed) for seed in range(max(seeds, 1 + max(listed, default=0)))]

    return [
        Sides(
            task=task,
            column=settling.columns[pair.column],
            baseline=settling.columns[pair.baseline],
            job_ids=by_seed(task, pair.column, pair.seeds),
            baseline_ids=by_seed(task, pair.baseline, pair.seeds),
            most_seeds=pair.seeds,
            settling=settling,
        )
        for task, pairs in settling.pairs.items()
        if task in tasks
        for pair in pairs
    ]


def launched_sides(statuses: Iterable[JobStatus]) -> list[Sides]:
    """Return the comparisons of each task, as the newest launch that settles it has them."""
    settling = [status for status in statuses if status.job.role and status.plan.settling]
    settling.sort(key=lambda status: plan_order(status.plan.id))
    newest = {status.job.role.search: status.plan for status in settling if status.job.role}
    jobs = defaultdict(list)
    for status in settling:
        if status.job.role and status.plan.id == newest[status.job.role.search].id:
            jobs[status.job.role.search].append(status.job)
    sides = []
    for task, plan in newest.items():
        assert plan.settling
        sides += sides_of(plan.settling, jobs[task])
    # Tasks may come from several launches, and keep the order that the newest gives them.
    order = {}
    if settling and settling[-1].plan.settling:
        order = {task: place for place, task in enumerate(settling[-1].plan.settling.pairs)}
    return sorted(sides, key=lambda each: order.get(each.task, -1))


def comparisons_of(
    statuses: Sequence[JobStatus], codes: Mapping[str, JobCode], typed: str
) -> list[Comparison]:
    """Return a run folder's comparisons as its workers have measured them. No metric is read."""
    seeds = {status.job.id: _recorded_seed(status) for status in statuses if status.plan.settling}
    live = live_ids(statuses)
    comparisons = []
    for sides in launched_sides(statuses):
        job_ids = filter(None, [*sides.job_ids, *sides.baseline_ids])
        if disagreement(codes.get(job_id) for job_id in job_ids if seeds[job_id].trace):
            comparison = replace(sides.compare({}, live, typed), blocked=OTHER_CODE)
        else:
            comparison = sides.compare(seeds, live, typed)
        comparisons.append(comparison)
    return comparisons


def live_ids(statuses: Iterable[JobStatus]) -> set[str]:
    """Return the ids of the jobs that can bring a comparison further without another launch."""
    return {status.job.id for status in statuses if status.can_advance or status.awaits_decision}


def _recorded_seed(status: JobStatus) -> Seed:
    if status.search is None or status.is_live or is_spare(status):
        return Seed()
    if not status.is_done:
        return Seed(problem=status.state.name)
    seed = seed_of(standing_of(status.search.trial, status.plan.search_setup))
    if seed.problem:  # it is done, so only a rerun can give it a score
        return Seed(problem=DIVERGED)
    return seed


def without_settling(statuses: Iterable[JobStatus]) -> Iterator[JobStatus]:
    """Yield the statuses as tuning's summaries should see them, for which `settle` is no search."""
    for status in statuses:
        if status.plan.settling:
            status = status._replace(search=None)
        yield status


def meaning(margin: float | None) -> str:
    """Return a sentence on what the verdicts mean."""
    text = "Seeds are added until each column is better or worse than its baseline"
    if margin is not None:
        text += f", or the same to within {number_text(margin)}"
    return f"{text}."
