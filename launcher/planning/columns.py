"""`settle`: sorting a grid's jobs into columns, and finding the baseline of each column."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from ..errors import SweepError, suggest
from ..parameters.conditions import varying_keys
from ..parameters.jobs import Job, Role
from ..parameters.metric import read_metrics
from ..parameters.seeds import without
from ..parameters.values import plain_value
from ..text import count, describe, value_text
from ..tuning.roles import Keys, seed_followers
from ..tuning.sequential import FIRST_LOOK
from ..tuning.settings import END, Rung, Tuning
from ..tuning.settling import Pair, Settling, read_settle
from .needs import comparable, in_short
from .sweep import FULL, Sweep

_Columns = Mapping[int, Sequence[Job]]
"""These are one task's columns by their numbers, each with its jobs in the order of their seeds."""

_MOST_NAMED = 20


def settled(
    sweep: Sweep, jobs: Sequence[Job], keys: Keys, variant_key: str | None
) -> tuple[list[Job], Tuning]:
    """Give each job its role. Return the jobs, seed by seed, and the settings for a plan."""
    in_order = sorted(jobs, key=lambda job: job.position)
    if not any(key in job.params for key in keys.seeds for job in in_order):
        raise SweepError(
            "settle needs a seed axis, which is the most that it may run. Add one, as in "
            "exclusive={'seed': range(20)}, or name yours in seed_key."
        )
    replicate_keys = {keys.task, *keys.seeds, *seed_followers(in_order, keys)}
    column_keys = [key for key in keys.axes if key not in replicate_keys]
    numbers: dict[str, int] = {}
    labels: list[str] = []
    tasks: dict[str, dict[int, list[Job]]] = defaultdict(lambda: defaultdict(list))
    with_roles = []
    for job in in_order:
        column = numbers.setdefault(without(replicate_keys, job.coordinates), len(numbers))
        if column == len(labels):
            labels.append(_label(job, column_keys, variant_key))
        task = value_text(job.params.get(keys.task, ""))
        fellows = tasks[task][column]
        with_roles.append(job._replace(role=Role(task, column, task=0, seed=len(fellows))))
        fellows.append(job)

    asked = read_settle(sweep.settle)
    baseline = _baseline_values(asked.baseline, sweep, variant_key)
    _check_keys(baseline, in_order, replicate_keys)
    pairs = {task: _pairs(task, columns, baseline, labels) for task, columns in tasks.items()}
    if not any(pairs.values()):
        raise SweepError(
            "settle['baseline'] fits every column, so there is nothing to compare with it. Give "
            "the grid another column, or the baseline another value."
        )
    metric = read_metrics(sweep.metric)[0]
    settling = Settling(
        columns=labels,
        pairs=pairs,
        margin=asked.margin,
        allows_short=metric.early_stop or metric.at is not None,
        pack=sweep.pack,
    )
    with_roles.sort(key=lambda job: job.role.seed if job.role else 0)
    return with_roles, Tuning(rungs=[Rung(END, 1)], keys=column_keys, settle=settling)


def settling_warnings(settling: Settling) -> Iterator[str]:
    """Yield a warning if the seeds are too few for a verdict."""
    fewest = min(pair.seeds for pairs in settling.pairs.values() for pair in pairs)
    if fewest < FIRST_LOOK:
        yield (
            f"settle gives no verdict on fewer than {FIRST_LOOK} seeds, and a comparison has only "
            f"{count(fewest, 'seed')}. Lengthen the seed axis."
        )


def _label(job: Job, keys: Sequence[str], variant_key: str | None) -> str:
    """Return a column's name, as a report would show it."""
    values = {key: in_short(key, value) for key, value in job.coordinates.items()}
    variant = str(values.pop(variant_key or "", ""))
    return " ".join(filter(None, [variant, describe(values, keys)]))


def _baseline_values(
    given: Mapping[str, Any] | str | None, sweep: Sweep, variant_key: str | None
) -> dict[str, Any]:
    """Return the values that the baseline has. With `ablate`, a variant's name is enough."""
    if isinstance(given, Mapping):
        return {key: plain_value(given[key], f"settle['baseline'][{key!r}]", True) for key in given}
    if variant_key is None:
        raise SweepError(
            "settle['baseline'] must be a dict of the baseline's values, such as {'algo': 'sac'}."
        )
    names = [FULL, *sweep.ablate]
    if given is not None and given not in names:
        raise SweepError(f"settle['baseline'] is no variant of ablate. {suggest(given, names)}")
    return {variant_key: given or FULL}


def _check_keys(
    baseline: Mapping[str, Any], jobs: Sequence[Job], replicate_keys: Collection[str]
) -> None:
    known = {parameter.key: None for job in jobs for parameter in (*job.point, *job.parameters)}
    for key in baseline:
        if key not in known:
            raise SweepError(
                f"settle['baseline'] has {key!r}, which is no parameter. {suggest(key, known)}"
            )
        if key in replicate_keys:
            raise SweepError(
                f"settle['baseline'] has {key!r}, which is a task or a seed. Remove it: the "
                "baseline is a column, and each task is settled by itself."
            )


def _pairs(
    task: str, columns: _Columns, baseline: Mapping[str, Any], labels: Sequence[str]
) -> list[Pair]:
    """Return a task's comparisons.

    If the baseline's values fit several columns, some other axis tells those apart. Then each
    column is compared with the one that agrees with it on that axis.
    """
    where = ""
    if task:
        where = f" of {task}"
    points = {number: jobs[0].coordinates for number, jobs in columns.items()}
    baselines = [number for number, jobs in columns.items() if _fits(jobs[0], baseline)]
    if not baselines:
        names = ", ".join(labels[number] or "one" for number in list(columns)[:_MOST_NAMED])
        raise SweepError(
            f"settle['baseline'] is {describe(baseline, list(baseline))}, which is no "
            f"column{where}. The grid, with any --set, has: {names}."
        )
    other_axes = varying_keys(points[number] for number in baselines)

    def place(number: int) -> tuple[object, ...]:
        return tuple(comparable(points[number].get(key)) for key in other_axes)

    by_place = {place(number): number for number in baselines}
    pairs = []
    for number in columns:
        if number in baselines:
            continue
        match = by_place.get(place(number))
        if match is None:
            raise SweepError(
                f"settle['baseline'] fits {len(baselines)} columns{where}, and none agrees with "
                f"{labels[number]} on {' and '.join(other_axes)}. Add that to the baseline, so "
                "that it fits one."
            )
        pairs.append(Pair(number, match, min(len(columns[number]), len(columns[match]))))
    return pairs


def _fits(job: Job, baseline: Mapping[str, Any]) -> bool:
    """Return whether a job has these values, as the grid writes them or as the job gets them."""
    params = job.params
    point = job.coordinates
    for key, wanted in baseline.items():
        values = [source[key] for source in (point, params) if key in source]
        values += [in_short(key, value) for value in values]
        if comparable(wanted) not in map(comparable, values):
            return False
    return True
