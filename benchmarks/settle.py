"""Replays `settle` on recorded scores, beside fixed numbers of seeds and naive peeking.

    python benchmarks/settle.py FILE [--margin 50] [--repeats 200]

FILE is CSV with the columns method, task, seed, step and score. The final scores of a method on a
task stand for its population, and seeds are drawn from them with replacement. The rule's constants
were chosen on every other task in alphabetical order, from the first. The rest are "held out".
A last table gives the error rates for known distributions, on a seed axis of 200.
"""

import argparse
import csv
import heapq
import itertools
import random
from collections import defaultdict
from statistics import fmean, median

from gen_sweep.launcher import Sweep
from gen_sweep.launcher.planning.grid import expand
from gen_sweep.launcher.tuning.comparisons import Seed, judge
from gen_sweep.launcher.tuning.records import Result, Trial
from gen_sweep.launcher.tuning.rules import rule_for
from gen_sweep.launcher.tuning.sequential import batch_end, looks
from gen_sweep.launcher.tuning.settings import END
from gen_sweep.launcher.tuning.standings import Setup, Standings

LEVEL = 0.05
LONGEST_AXIS = 30
PEEKS = (3, 5, 10, 15, 20)


def read_populations(path):
    """Return each method's final scores, by task."""
    finals = {}
    with open(path, newline="") as file:
        for row in sorted(csv.DictReader(file), key=lambda row: float(row["step"])):
            finals[row["task"], row["method"], row["seed"]] = float(row["score"])
    tasks = defaultdict(lambda: defaultdict(list))
    for (task, method, _), score in sorted(finals.items()):
        tasks[task][method].append(score)
    return {task: list(methods.values()) for task, methods in tasks.items()}


def plain_verdict(evidence, margin):
    """Return what Welch's test at 5% finds, with two one-sided tests at 5% for the margin."""
    size = abs(evidence.difference)
    if margin and evidence.is_beyond_noise(margin - size, 2 * LEVEL):
        return "same"
    if not evidence.is_beyond_noise(size, LEVEL):
        return "open"
    if evidence.difference > 0:
        return "better"
    return "worse"


def looking_at(*sizes):
    """Return a method that tests at 5% after each of these numbers of seeds."""

    def method(history, margin):
        for size in sizes:
            verdict = plain_verdict(history[size - 1], margin)
            if verdict != "open":
                return verdict, size
        return "open", sizes[-1]

    return method


def settle(axis, whole_batches=False):
    """Return our method on an axis of this length. One worker stops at the verdict's own seed."""

    def method(history, margin):
        for evidence in history[:axis]:
            verdict = evidence.verdict(margin)
            if verdict != "open" and whole_batches:
                return verdict, min(axis, batch_end(evidence.seeds - 1))
            if verdict != "open":
                return verdict, evidence.seeds
        return "open", axis

    return method


METHODS = {
    **{f"{size} fixed seeds": looking_at(size) for size in (10, 15, 16, 17, 18, 19, 20, 30)},
    "peeking at 5%": looking_at(*PEEKS),
    "settle, up to 20": settle(20),
    "  in whole batches": settle(20, whole_batches=True),
    "settle, up to 30": settle(30),
    "  in whole batches ": settle(30, whole_batches=True),
}


def sample(draw, ours, theirs, seeds, shift=0):
    return [(draw.choice(ours) + shift, draw.choice(theirs)) for _ in range(seeds)]


def is_wrong(verdict, difference, margin):
    """Return whether a verdict is untrue of the populations."""
    wrong = {"better": difference <= 0, "worse": difference >= 0, "same": abs(difference) >= margin}
    return wrong.get(verdict, False)


def replay(populations, margin, repeats, draw):
    """Return every outcome on one task, by method and figure."""
    outcomes = defaultdict(list)
    for _ in range(repeats):
        for scores in populations:
            history = list(looks(sample(draw, scores, scores, LONGEST_AXIS)))
            for name, method in METHODS.items():
                outcomes[name, "false"].append(method(history, None)[0] != "open")
        for ours, theirs in itertools.combinations(populations, 2):
            difference = fmean(ours) - fmean(theirs)
            pairs = sample(draw, ours, theirs, LONGEST_AXIS)
            history = list(looks(pairs))
            shifted = list(looks((score - difference, other) for score, other in pairs))
            for name, method in METHODS.items():
                verdict, seeds = method(history, None)
                outcomes[name, "decided"].append(verdict != "open")
                outcomes[name, "seeds"].append(seeds)
                verdict, seeds = method(history, margin)
                outcomes[name, "decided+m"].append(verdict != "open")
                outcomes[name, "seeds+m"].append(seeds)
                outcomes[name, "wrong+m"].append(is_wrong(verdict, difference, margin))
                outcomes[name, "shapes"].append(method(shifted, None)[0] != "open")
    return outcomes


def print_table(title, by_task):
    formats = {
        "false": ".1%",
        "decided": ".3f",
        "seeds": ".1f",
        "decided+m": ".3f",
        "seeds+m": ".1f",
        "wrong+m": ".1%",
        "shapes": ".1%",
    }
    print(f"\n{title:<22}" + "".join(f"{figure:>11}" for figure in formats))
    for name in METHODS:
        row = f"{name:<22}"
        for figure, spec in formats.items():
            mean = fmean(value for outcomes in by_task for value in outcomes[name, figure])
            row += f"{format(mean, spec):>11}"
        print(row)


def run_rule(grid, pairs, workers, draw):
    """Return how many jobs the rule runs with so many workers, whose jobs vary in length by 20%."""
    standings = Standings(Setup(grid.tuning, "", minimize=False, launch=1), grid.jobs)
    rule = rule_for(standings)
    trials = defaultdict(Trial)
    running = []
    now = 0
    while True:
        while len(running) < workers:
            ask = rule.next()
            if ask is None:
                break
            [job_id] = ask.jobs
            trials[job_id].asked = END
            standings.update(trials, [job_id])
            heapq.heappush(running, (now + draw.uniform(0.8, 1.2), job_id))
        if not running:
            return len(trials)
        now, job_id = heapq.heappop(running)
        role = standings.roles[job_id]
        score = pairs[role.seed][role.candidate]
        trials[job_id].results[1] = Result(
            job=job_id,
            attempt=1,
            plan="1",
            measure="",
            state="done",
            cost=1,
            step=1,
            asked=None,
            scores=[(None, score)],
            best=score,
            restarted=False,
            time=now,
        )
        standings.update(trials, [job_id])


def print_workers(tasks, margin, repeats, draw):
    """Print the seeds that the rule runs when several workers share one comparison."""
    sweep = Sweep(
        "replay",
        "true",
        exclusive={"algo": ["ours", "theirs"], "seed": range(20)},
        metric="score",
        settle={"baseline": {"algo": "theirs"}, "margin": margin},
    )
    grid = expand(sweep, ".")
    samples = [
        sample(draw, ours, theirs, 20)
        for populations in tasks
        for ours, theirs in itertools.combinations(populations, 2)
        for _ in range(repeats)
    ]
    print("\nSeeds that the rule runs, with the margin and up to 20, on the held-out tasks")
    for workers in (1, 4, 8, 40):
        seeds = fmean(run_rule(grid, pairs, workers, draw) / 2 for pairs in samples)
        print(f"{workers:>3} workers {seeds:6.1f}")


def print_estimates(tasks, margin, repeats, draw):
    """Print how the estimate for a verdict that is open at 10 seeds compares with what it takes."""
    ratios = []
    for populations in tasks:
        for ours, theirs in itertools.combinations(populations, 2):
            for _ in range(repeats):
                scores = zip(*sample(draw, ours, theirs, 300), strict=True)
                column, baseline = (list(map(Seed, side)) for side in scores)
                verdict, evidence, _ = judge(column[:10], baseline[:10], margin, True)
                needed = evidence.seeds_needed(margin)
                if verdict == "open" and needed and needed < 100:
                    taken = judge(column, baseline, margin, True).evidence.seeds
                    ratios.append((taken - 10) / needed)
    within = fmean(0.5 <= ratio <= 2 for ratio in ratios)
    print(
        f"\nOf {len(ratios):,} estimates under 100 at 10 seeds, the seeds taken were a median of "
        f"{median(ratios):.2f} times the estimate, and {within:.0%} within a factor of two."
    )


def print_known_distributions(repeats, draw):
    def normal():
        return draw.gauss(0, 1)

    def skewed():
        return draw.expovariate(1) - 1

    def lognormal():
        return draw.lognormvariate(0, 1)

    def two_modes(share):
        return lambda: (draw.random() < share) + draw.gauss(0, 0.02)

    cases = {
        "normal": (normal, normal, None),
        "normal, spreads 1:3": (normal, lambda: 3 * normal(), None),
        "normal, spreads 1:10": (normal, lambda: 10 * normal(), None),
        "exponential": (skewed, skewed, None),
        "log-normal": (lognormal, lognormal, None),
        "two modes, 50:50": (two_modes(0.5), two_modes(0.5), None),
        "two modes, 20:80": (two_modes(0.2), two_modes(0.2), None),
        "exponential, spreads 1:3": (skewed, lambda: 3 * skewed(), None),
        "a margin of 0.5 apart": (lambda: normal() + 0.5, normal, 0.5),
        "a margin of 2 apart": (lambda: normal() + 2, normal, 2),
    }
    axes = (7, 12, 20, 100, 200)
    print(f"\n{'False verdicts, by axis':<26}" + "".join(f"{axis:>7}" for axis in axes))
    for name, (ours, theirs, margin) in cases.items():
        errors_at = []
        for _ in range(repeats):
            for evidence in looks((ours(), theirs()) for _ in range(axes[-1])):
                verdict = evidence.verdict(margin)
                if verdict != "open":
                    if margin is None or verdict != "better":
                        errors_at.append(evidence.seeds)
                    break
        rates = [sum(seeds <= axis for seeds in errors_at) / repeats for axis in axes]
        print(f"{name:<26}" + "".join(f"{rate:>7.1%}" for rate in rates), flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--margin", type=float, default=50)
    parser.add_argument("--repeats", type=int, default=200)
    arguments = parser.parse_args()
    margin, repeats = arguments.margin, arguments.repeats
    draw = random.Random(0)
    tasks = list(read_populations(arguments.file).values())
    outcomes = [replay(populations, margin, repeats, draw) for populations in tasks]
    print("false: a method is told from itself. +m: with the margin. wrong: any untrue verdict.")
    print("shapes: two methods are told apart, after one is shifted to the other's mean.")
    held_out = tasks[1::2] or tasks
    print_table("Held-out tasks", outcomes[1::2] or outcomes)
    print_table("All tasks", outcomes)
    print_workers(held_out, margin, max(1, repeats // 10), draw)
    print_estimates(held_out, margin, max(1, repeats // 10), draw)
    print_known_distributions(25 * repeats, random.Random(0))


if __name__ == "__main__":
    main()
