"""How seeds that diverged bear on scores, marks and winners."""

import math

import pytest
from support.figures import write_csv, write_runs

import gen_sweep.launcher as gs

pytestmark = pytest.mark.usefixtures("here")


@pytest.fixture
def runs():
    """`fast` scores ten times what `slow` does, but its third seed ends in NaN at step 40."""
    for seed in (1, 2, 3):
        last = math.nan if seed == 3 else 400
        write_runs({f"old/fast/{seed}": [100 + seed, 200 + seed, 300 + seed, last]})
        write_runs({f"old/slow/{seed}": [10 + seed, 20 + seed, 30 + seed, 40 + seed]})
    return "old/{algo}/{seed}"


def final_scores(levels, tasks, diverged):
    rows = [
        (method, task, seed, "nan" if diverged(method, task, seed) else level + seed / 10)
        for method, level in levels.items()
        for task in tasks
        for seed in (1, 2, 3, 4)
    ]
    return write_csv(rows, header="method,task,seed,score")


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"at": 20}, (202, 0, True)),
        ({"at": 30, "best": True}, (302, 0, True)),
        ({"window": "10:30"}, (202, 0, True)),
        ({"at": 35}, (301.5, 1, False)),
        ({"window": (30, None)}, (350.75, 1, False)),
        ({}, (400, 1, False)),
    ],
)
def test_a_nan_counts_only_if_it_comes_within_the_scored_steps(runs, keywords, expected):
    fast, _ = gs.report(runs, metric="r", **keywords).groups
    assert (fast.mean, fast.diverged, fast.best) == expected


def test_best_does_not_call_a_lower_mean_clearly_ahead(runs):
    assert "It diverges less often than algo=fast" in gs.best(runs, metric="r").text()


def test_best_across_tasks_names_a_better_iqm_that_it_has_passed_over():
    scores = final_scores({"a": 10, "b": 1}, "uvwxyz", lambda *job: job[:2] == ("a", "z"))
    winners = gs.best(scores, shared_scale=True, across_tasks=True)
    assert {winner.params["method"] for winner in winners} == {"b"}
    assert "a has a better IQM" in winners.text()


def test_an_endless_interval_does_not_mark_a_column_that_another_clearly_beats():
    scores = final_scores({"a": 100, "b": 50, "c": 1}, "uv", lambda *job: job == ("a", "u", 4))
    [line] = [x for x in gs.report(scores, shared_scale=True).text().splitlines() if "IQM" in x]
    assert ["**" in cell for cell in line.split("|")[2:5]] == [True, True, False]
