"""Figures across tasks, and which scores may be compared."""

import json
import random
from pathlib import Path

import pytest
from support.tuning import tuned

import gen_sweep.launcher as gs
from gen_sweep.launcher.loading.sources import load_source
from gen_sweep.launcher.parameters.metric import read_metrics
from gen_sweep.launcher.results.sheets import summary_lines
from gen_sweep.launcher.tuning.roles import search_ids

AXES = {"task": ["a", "b", "c"], "algo": ["x", "y", "z"], "seed": [1, 2, 3]}


def free_of_units(sweep):
    """Return every default figure and mark that is not in the units of one task."""
    report = gs.report(sweep, sort="mean", baseline="algo=x")
    figures = [
        (g.settings, g.best, g.within_noise, g.across_tasks, g.win_rate, g.improvement)
        for g in report.groups
    ]
    profiles = [
        [round(number, 6) for point in points for number in point]
        for points in report.profiles().values()
    ]
    common = [(w.params, w.within_noise) for w in gs.best(sweep, across_tasks=True, top=3)]
    return figures, report.table.columns, summary_lines(report.table), profiles, common


def test_no_default_figure_depends_on_the_units_of_a_task(study):
    sweep = study(lambda job: 0, exclusive=AXES)
    jobs = gs.status(sweep)

    def write(scores):
        for job, score in zip(jobs, scores, strict=True):
            Path(job.dir, "log.jsonl").write_text(json.dumps({"r": score}))

    for seed in range(6):
        rng = random.Random(seed)
        worth = {(task, algo): rng.randrange(8) for task in "abc" for algo in "xyz"}
        scores = [worth[job.params["task"], job.params["algo"]] + rng.randrange(4) for job in jobs]
        write(scores)
        before = free_of_units(sweep)
        units = {task: (10 ** rng.uniform(-1, 3), rng.uniform(-50, 50)) for task in "abc"}
        pairs = zip((units[job.params["task"]] for job in jobs), scores, strict=True)
        write([factor * score + shift for (factor, shift), score in pairs])
        assert free_of_units(sweep) == before


def test_the_iqm_needs_a_shared_scale(study):
    def score(job):
        """`x` wins on the task with large numbers, and `y` on the two others."""
        if job["task"] == "a":
            return 1000 * "zyx".index(job["algo"]) + job["seed"]
        return "xzy".index(job["algo"]) + job["seed"] / 10

    sweep = study(score, exclusive=AXES)
    report = gs.report(sweep, sort="mean")
    assert report.table.columns[0] == "algo=y" and "IQM" not in report.text()
    rates = {g.settings["algo"]: g.win_rate["probability"] for g in report.groups}
    assert rates == pytest.approx({"x": 1 / 3, "y": 5 / 6, "z": 1 / 3})
    assert [entry.is_best for entry in summary_lines(report.table)[0][1]] == [True, False, False]
    assert "IQM" in gs.report(sweep, normalize="range").text()
    declared = study(score, exclusive=AXES, metric={"name": "r", "shared_scale": True})
    assert gs.report(declared, sort="mean").table.columns[0] == "algo=x"
    assert gs.best(declared, across_tasks=True)[0].params == {"algo": "x"}


def test_a_winner_on_its_tuning_seeds_is_in_no_comparison(here, study):
    tuned(
        here,
        budget=3,
        tune={"steps": None},
        exclusive={"task": ["a", "b"], "x": [0.3], "seed": [1, 2]},
    )
    assert gs.run("exp.py", tmux=False).ok
    axes = {"task": ["a", "b"], "lr": [1, 2], "seed": [1, 2]}
    plain = study(lambda job: 0, "plain", exclusive=axes, metric="score")
    for job in gs.status(plain):
        Path(job.dir, "log.jsonl").write_text(json.dumps({"score": job.params["lr"]}))
    report = gs.report("exp.py", plain, baseline="lr=1")
    winner, worse, better = report.groups[:3]
    assert winner.mean > better.mean and "tuning seeds)" in report.text()
    assert not (winner.best or winner.within_noise or winner.improvement or winner.win_rate)
    assert (worse.best, better.best, better.win_rate["probability"]) == (False, True, 1)
    with pytest.raises(gs.SweepError, match="Set confirm"):
        gs.report("exp.py", plain, baseline="study")


def test_the_keys_that_only_reports_read_change_no_search(here):
    tuned(here)
    grid = load_source(here.directory / "exp.py").grid({})
    plain, declared = read_metrics(["r", {"name": "r", "early_stop": True, "shared_scale": True}])
    assert search_ids(grid.jobs, grid.tuning, plain) == search_ids(grid.jobs, grid.tuning, declared)
