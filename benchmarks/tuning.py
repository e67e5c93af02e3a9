"""Replays tuning on recorded learning curves: our rule, random search, and Optuna.

    python benchmarks/tuning.py FOLDER [--repeats 150] [--budgets 16 32 64]

Each .npz in FOLDER is one task, with `returns` (settings, seeds, evaluations), `steps` and
`settings` (settings, columns). Settings and seeds are shuffled for each repeat. A rule sees half of
the seeds. Its winner is worth its mean final return on the others, scaled so that the average
setting is 0 and the best is 1. Also times one decision with 10,000 jobs in a run folder.
"""

import argparse
import bisect
import dataclasses
import functools
import math
import statistics
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import optuna
from scipy.stats import rankdata

from gen_sweep.launcher import Sweep
from gen_sweep.launcher.backends.registry import read_allocations
from gen_sweep.launcher.launch.drafts import from_request
from gen_sweep.launcher.loading.request import Choice, make_request
from gen_sweep.launcher.metrics.curves import Curve
from gen_sweep.launcher.metrics.rungs import smoothed_score
from gen_sweep.launcher.parameters.jobs import Role
from gen_sweep.launcher.parameters.metric import Metric
from gen_sweep.launcher.records.attempts import Claim, Outcome
from gen_sweep.launcher.records.plans import planned
from gen_sweep.launcher.store.plans import write_plan
from gen_sweep.launcher.store.processes import identify
from gen_sweep.launcher.tuning.choosing import chooser_for
from gen_sweep.launcher.tuning.records import Result, Trial, step_of, stored_step
from gen_sweep.launcher.tuning.rules import rule_for
from gen_sweep.launcher.tuning.rules.base import in_order
from gen_sweep.launcher.tuning.sampler import Sampler
from gen_sweep.launcher.tuning.settings import END
from gen_sweep.launcher.tuning.standings import Standings
from gen_sweep.launcher.worker.queue import Queue
from gen_sweep.launcher.worker.view import View


class Table(NamedTuple):
    returns: np.ndarray
    steps: np.ndarray
    points: np.ndarray
    """Each setting's columns as ranks from 0 to 1. One that does not apply is 0.5."""
    settings: list[dict]
    """Each setting's parameters, without those that do not apply."""


class Job(NamedTuple):
    id: tuple[int, int]
    """The setting's row, and the seed."""
    role: Role
    coordinates: dict


def draft_of(**settings):
    sweep = Sweep("replay", "true", metric="return", shuffle_seed=None, **settings)
    draft = from_request(make_request(sweep, Choice(None, None, None, None, False)))
    return (
        draft,
        replace(draft.plan, id="1-0"),
        [planned(job, None) for job in draft.batches[0].jobs],
    )


@functools.cache
def search_setup(seeds: int, budget: int, steps: int):
    axes = {"x": [0, 1], "seed": range(seeds)}
    _, plan, _ = draft_of(exclusive=axes, tune={"budget": budget, "steps": steps})
    return plan.search_setup


def ours(table: Table, budget: int, resumes=True, chooser=chooser_for, all_settings=False) -> int:
    """One worker, whose jobs pause at their first evaluation from the rung on.

    The rule chooses among as many settings as `search` would draw for this budget.
    """
    count, seeds, _ = table.returns.shape
    steps = table.steps.tolist()
    setup = search_setup(seeds, budget, steps[-1])
    if not all_settings:
        count = min(count, setup.tuning.draws_needed(None))
    jobs = (
        Job((row, seed), Role("", row, 0, seed), table.settings[row])
        for row in range(count)
        for seed in range(seeds)
    )
    search, trials = Standings(setup, jobs), defaultdict(Trial)
    rule = rule_for(search, chooser(search))
    ranking = []
    while ask := rule.next():
        for job_id in ask.jobs:
            trial = trials[job_id]
            trial.asked = step_of(ask.step)
            if trial.asked not in search.of_job[job_id].scores:
                run_job(job_id, trial, setup, steps, table.returns[job_id].tolist(), resumes)
        search.update(trials, ask.jobs)
        if budget - 3 < search.spent <= budget + 1e-6:
            ranking = search.ranking()
    # Failures may take the rule a little past its budget. What it learns there does not count.
    if search.spent <= budget + 1e-6:
        ranking = search.ranking()
    return ranking[0][0] if ranking else 0


def run_job(job_id, trial: Trial, setup, steps: list, values: list, resumes: bool) -> None:
    """Add the result of one more attempt, as a worker would measure it."""

    def index(step: float) -> int:
        return min(bisect.bisect_left(steps, step), len(steps) - 1)

    attempt, reached = len(trial.results) + 1, steps[index(trial.asked)]
    before = trial.results[attempt - 1].step if resumes and attempt > 1 else 0
    rungs = {step for step, _ in setup.tuning.rungs if step <= reached or reached == steps[-1]}
    logged = [point for point in zip(steps, values, strict=True) if math.isfinite(point[1])]
    curve = Curve([step for step, _ in logged], [value for _, value in logged])
    scores = {step: finite(values[index(step)]) for step in rungs}
    trial.results[attempt] = Result(
        job=job_id,
        attempt=attempt,
        plan="1-0",
        measure=setup.measure,
        state="done" if END in rungs else "paused",
        cost=(reached - before) / steps[-1],
        step=reached,
        asked=stored_step(trial.asked),
        scores=[(stored_step(step), score) for step, score in scores.items()],
        smoothed=[
            (stored_step(step), smoothed_score(curve, Metric("return"), step))
            for step, score in scores.items()
            if score is not None
        ],
        best=None,
        restarted=attempt > 1 and not resumes,
        time=0,
    )


def finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def random_search(table: Table, budget: int, seeds: int = 1) -> int:
    return int(np.nanargmax(table.returns[: budget // seeds, :seeds, -1].mean(1)))


def optuna_hyperband(table: Table, budget: int) -> int:
    """TPE on one seed, moved to the nearest untried setting. Nothing is pruned before 30%."""
    count, _, evaluations = table.returns.shape
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    seed = int(table.points[0].sum() * 1e6)
    study = optuna.create_study(
        study_name=str(seed),  # from which Hyperband picks each trial's bracket
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed),
        pruner=optuna.pruners.HyperbandPruner(round(0.3 * evaluations), evaluations),
    )
    space = {
        str(n): optuna.distributions.FloatDistribution(0, 1) for n in range(table.points.shape[1])
    }
    untried, finals, spent = np.ones(count, bool), {}, 0.0
    while spent + 1 <= budget + 1e-6 and untried.any():
        proposal = study.ask(space)
        distances = ((table.points - [proposal.params[name] for name in space]) ** 2).sum(1)
        untried[row := int(np.where(untried, distances, np.inf).argmin())] = False
        study.tell(proposal, state=optuna.trial.TrialState.FAIL)  # it learns of the one that ran
        study.enqueue_trial(dict(zip(space, table.points[row].tolist(), strict=True)))
        trial = study.ask(space)
        for number, value in enumerate(table.returns[row, 0].tolist(), 1):
            trial.report(value, number)
            if number < evaluations and trial.should_prune():
                study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                break
        else:
            study.tell(trial, value)
            finals[row] = np.nan_to_num(value, nan=-np.inf)
        spent += table.steps[number - 1] / table.steps[-1]
    return max(finals, key=finals.__getitem__)


RULES = {
    "gen-sweep": ours,
    "gen-sweep, choosing among all settings": functools.partial(ours, all_settings=True),
    "gen-sweep, a script that cannot resume": functools.partial(ours, resumes=False),
    "gen-sweep, trying draws in order": functools.partial(ours, chooser=lambda _: in_order),
    "Random search, 1 seed": random_search,
    "Random search, 3 seeds": functools.partial(random_search, seeds=3),
    "Optuna's TPE with Hyperband": optuna_hyperband,
}
WITH_SAMPLER = {"gen-sweep with TPE": functools.partial(ours, chooser=Sampler, all_settings=True)}


def worth(path: Path, name: str, budget: int, repeats: int) -> list[float]:
    """Every rule meets the same shuffles."""
    stored, generator, worths = np.load(path), np.random.default_rng(list(path.name.encode())), []
    returns, ranks = (
        stored["returns"].astype(float),
        rankdata(stored["settings"], axis=0, nan_policy="omit"),
    )
    points = np.nan_to_num((ranks - 0.5) / np.isfinite(ranks).sum(0).clip(1), nan=0.5)
    settings = [
        {str(column): value for column, value in enumerate(row) if not math.isnan(value)}
        for row in stored["settings"].tolist()
    ]
    steps = stored["steps"]
    count, seeds, _ = returns.shape
    for _ in range(repeats):
        order = generator.permutation(count)
        shuffled = returns[order][:, generator.permutation(seeds)]
        table = Table(shuffled[:, : seeds // 2], steps, points[order], [settings[n] for n in order])
        held_out = shuffled[:, seeds // 2 :, -1].mean(1)
        held_out = np.nan_to_num(held_out, nan=np.nanmin(held_out))
        winner = (RULES | WITH_SAMPLER)[name](table, budget)
        worths.append((held_out[winner] - held_out.mean()) / (held_out.max() - held_out.mean()))
    return worths


def time_decisions(jobs: int = 10_000) -> None:
    """A worker's own choice of the next job, on real files, until every job has run."""
    with tempfile.TemporaryDirectory() as directory:
        grid = {"exclusive": {"x": range(jobs // 2), "seed": [1, 2]}, "directory": directory}
        draft, plan, lines = draft_of(**grid, tune={"budget": jobs, "steps": 10})
        folder, worker, seconds = draft.folder, identify(1), []
        folder.create()
        write_plan(folder, plan, lines)
        queue = Queue(View(folder, plan, read_allocations), plan)
        while True:
            began = time.perf_counter()
            found = queue.next()
            seconds.append(time.perf_counter() - began)
            if not found:
                break
            job, attempt = found.job, found.attempt
            attempt.try_claim(Claim(*dataclasses.astuple(worker), plan.id, None, 0, ""))
            (path := Path(folder.job_dir(job.id))).mkdir()
            (path / "log.csv").write_text(f"step,return\n10,{hash(job.id) % 1000}\n")
            attempt.write_outcome(Outcome("done", 0, 0), durable=False)
        began = time.perf_counter()
        Queue(View(folder, plan, read_allocations), plan).next()
        first = time.perf_counter() - began
    median, slow = 1000 * np.quantile(seconds[-1000:], [0.5, 0.99])
    print(f"\nChoosing the last 1,000 of {len(seconds) - 1:,} jobs:", end=" ")
    print(f"{median:.1f} ms in the median, and {slow:.1f} ms at the 99th percentile.")
    print(f"A new worker then takes {first:.1f} s to read the folder.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("--repeats", type=int, default=150)
    parser.add_argument("--peer-repeats", type=int, default=30, help="for Optuna, which is slow")
    parser.add_argument("--budgets", type=int, nargs="+", default=[16, 32, 64])
    parser.add_argument("--sampler", action="store_true", help="also our rule with tune's sampler")
    parser.add_argument(
        "--only", nargs="+", choices=[*RULES, "decisions"], metavar="RULE", help="of the rows"
    )
    arguments = parser.parse_args()
    if not (paths := sorted(arguments.folder.glob("*.npz"))):
        parser.error(f"{arguments.folder} has no .npz files")
    print(f"{'rule':40}{'budget':>7}{'mean':>7}{'± se':>7}   by task")
    with ProcessPoolExecutor() as pool:
        for name in RULES | (WITH_SAMPLER if arguments.sampler else {}):
            if arguments.only and name not in arguments.only:
                continue
            is_slow = "Optuna" in name or name in WITH_SAMPLER
            repeats = (
                min(arguments.peer_repeats, arguments.repeats) if is_slow else arguments.repeats
            )
            larger = [4 * budget for budget in arguments.budgets] * (
                RULES.get(name) is random_search
            )
            for budget in sorted({*arguments.budgets, *larger}):
                tasks = [pool.submit(worth, path, name, budget, repeats) for path in paths]
                worths = np.array([task.result() for task in tasks])
                error = statistics.pstdev(worths.mean(0)) / repeats**0.5
                by_task = " ".join(f"{value:.2f}" for value in worths.mean(1))
                print(
                    f"{name:40}{budget:7}{worths.mean():7.3f}{error:7.3f}   {by_task}", flush=True
                )
    if not arguments.only or "decisions" in arguments.only:
        time_decisions()


if __name__ == "__main__":
    main()
