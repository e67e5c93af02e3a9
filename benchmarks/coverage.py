"""How often a report's intervals and marks are right, on seeds drawn from real scores.

python benchmarks/coverage.py FILE [--half first|second|both] [--interval percentile] [--draws N]

FILE is a CSV with the columns method, task, seed, score and, optionally, step. Each method's final
scores on a task stand for the population, and seeds are drawn from them with replacement. The
tasks, in alphabetical order, go to the two halves in turn. The methods were chosen on the first.
"""

import argparse
import csv
import math
import random
import statistics
from collections import defaultdict
from collections.abc import Iterator, Sequence

from gen_sweep.launcher.results import significance
from gen_sweep.launcher.results.across_tasks import Method
from gen_sweep.launcher.results.stats import (
    Estimate,
    ProfilePoint,
    Strata,
    interquartile_mean,
    sample_of,
    welch_p_value,
    win_rate,
)
from gen_sweep.launcher.results.table import METHODS

Scores = dict[str, dict[str, list[float]]]
"""The final scores of each method, by task."""

SEEDS = (2, 3, 4, 5, 7, 10)
TASKS = (1, 2, 3, 5, 9)
EQUAL_COLUMNS = 8


def read_scores(path: str) -> Scores:
    """Return each run's last score, for the tasks on which every method has several runs."""
    last = {}
    with open(path, newline="") as file:
        rows = sorted(csv.DictReader(file), key=lambda row: float(row.get("step") or 0))
    ends = {}
    for row in rows:
        ends[row["method"], row["task"]] = row.get("step")
        last[row["method"], row["task"], row["seed"]] = row
    scores: Scores = defaultdict(lambda: defaultdict(list))
    for (method, task, _), row in last.items():
        if row.get("step") == ends[method, task]:  # a run that was cut short has no final score
            scores[task][method].append(float(row["score"]))
    methods = {method for method, _ in ends}
    return {
        task: scores[task]
        for task in sorted(scores)
        if all(len(scores[task][method]) > 1 for method in methods)
    }


def true_iqm(populations: Strata) -> float:
    """Return the IQM of endless runs, with as many on each task."""
    size = 4 * math.lcm(*map(len, populations))
    return interquartile_mean(run for runs in populations for run in [*runs] * (size // len(runs)))


def covers(interval: Estimate | ProfilePoint, truth: float) -> bool:
    assert interval.ci_low is not None and interval.ci_high is not None
    return interval.ci_low - 1e-9 <= truth <= interval.ci_high + 1e-9


def width(interval: Estimate | ProfilePoint) -> float:
    assert interval.ci_low is not None and interval.ci_high is not None
    return interval.ci_high - interval.ci_low


def marks(columns: Sequence[Strata]) -> Iterator[tuple[str, bool]]:
    """Yield whether each kind of mark goes to the first column, whose rivals are the others."""
    first = columns[0]
    if len(first) == 1:
        best = max(columns, key=lambda column: statistics.fmean(column[0]))
        level = significance.significance_among(len(columns))
        yield "mark", welch_p_value(sample_of(first[0]), sample_of(best[0])) >= level
        return

    def wins(column: Strata) -> float:
        others = [other for other in columns if other is not column]
        return sum(
            win_rate(runs, other[task]) for other in others for task, runs in enumerate(column)
        )

    yield "mark", significance.wins_within_noise(first, max(columns, key=wins), len(columns))
    best = max(columns, key=lambda column: interquartile_mean(r for runs in column for r in runs))
    yield "IQM mark", significance.iqm_within_noise(first, best)


def one_study(
    scores: Scores, tasks: int, seeds: int, method: Method, rng: random.Random
) -> Iterator[tuple[str, float]]:
    """Draw one study, and yield whether each interval and mark is right, and the widths."""
    rows = rng.sample(list(scores.values()), tasks)
    names = rng.sample(sorted(rows[0]), len(rows[0]))
    populations = [[row[name] for row in rows] for name in names]

    def draw(population: Strata) -> Strata:
        return [rng.choices(runs, k=seeds) for runs in population]

    samples = [draw(population) for population in populations]
    population, sample = populations[0], samples[0]

    iqm = method.estimate(sample)
    yield "IQM", covers(iqm, true_iqm(population))
    yield "IQM width", width(iqm)
    if tasks == 1:
        yield "mean", covers(iqm, statistics.fmean(population[0]))

    threshold = rng.choice(rng.choice(population))
    [point] = method.profile(sample, [threshold])
    above = [statistics.fmean(run > threshold for run in runs) for runs in population]
    yield "profile", covers(point, statistics.fmean(above))

    # Where all columns are equal, each is truly the best, and should be marked.
    for name, is_marked in marks([draw(population) for _ in range(EQUAL_COLUMNS)]):
        yield f"{name}, {EQUAL_COLUMNS} equal", is_marked
    if len(names) == 1:
        return

    def true_chance(first: Strata, second: Strata) -> float:
        return statistics.fmean(map(win_rate, first, second))

    chance = method.improvement(list(zip(sample, samples[1], strict=True)))
    yield "P(beats)", covers(chance, true_chance(population, populations[1]))
    yield "P width", width(chance)
    if tasks > 1:
        others = [[run for other in samples[1:] for run in other[task]] for task in range(tasks)]
        rate = method.improvement(list(zip(sample, others, strict=True)))
        truth = statistics.fmean(true_chance(population, other) for other in populations[1:])
        yield "P(beats others)", covers(rate, truth)

    def worth(number: int, mark: str) -> float:
        own = populations[number]
        if tasks == 1:
            return statistics.fmean(own[0])
        if mark == "IQM mark":
            return true_iqm(own)
        return sum(true_chance(own, other) for other in populations)

    for mark in ("mark", "IQM mark")[: min(tasks, 2)]:
        order = sorted(range(len(names)), key=lambda number: -worth(number, mark))
        yield f"{mark} on the best", dict(marks([samples[n] for n in order]))[mark]


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the coverage of a report's intervals.")
    parser.add_argument("file")
    parser.add_argument("--half", choices=["first", "second", "both"], default="second")
    parser.add_argument("--interval", choices=list(METHODS), default="student")
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--tasks", type=int, nargs="+", default=TASKS)
    parser.add_argument("--seeds", type=int, nargs="+", default=SEEDS)
    arguments = parser.parse_args()

    items = list(read_scores(arguments.file).items())
    halves = {"first": items[::2], "second": items[1::2] or items, "both": items}
    scores = dict(halves[arguments.half])
    rng = random.Random(0)
    for tasks in arguments.tasks:
        if tasks > len(scores):
            continue
        figures: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
        for seeds in arguments.seeds:
            for _ in range(arguments.draws):
                for name, value in one_study(
                    scores, tasks, seeds, METHODS[arguments.interval], rng
                ):
                    figures[name][seeds].append(value)
        title = f"Tasks: {tasks}. Seeds:"
        print(f"\n{title:<22}" + "".join(f"{seeds:>8}" for seeds in arguments.seeds))
        for name, by_seeds in figures.items():
            means = [statistics.fmean(values) for values in by_seeds.values()]
            print(f"{name:<22}" + "".join(f"{mean:>8.2f}" for mean in means), flush=True)


if __name__ == "__main__":
    main()
