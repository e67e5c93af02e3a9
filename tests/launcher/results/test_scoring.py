"""The mean over a window of steps, and the score at the step that another metric selects."""

import pytest
from support.paper import log_rows

import gen_sweep.launcher as gs
from gen_sweep.launcher.cli.main import main

RUNS = "runs/seed{seed}"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def log(name, by_step, key="step"):
    rows = [{key: step, name: value} for step, value in by_step.items()]
    log_rows("runs/seed1", rows, f"{name}.jsonl")


@pytest.mark.parametrize(
    ("steps", "window", "expected"),
    [
        ([10, 20, 30, 40], "20:30", 25),
        ([10, 20, 30, 40], (15, None), 30),
        ([10, 20, 30, 40], ":2e1", 15),
        ([10, 20, 30, 40], [0, 45], 25),
        ([10, 20, 30, 40], [30, 50], None),
        ([10, 20, 30, 40], [21, 29], None),
        ([700, 850, 930, 990], [800, 1000], 2770 / 3),
    ],
)
def test_the_mean_over_a_window(steps, window, expected):
    log("r", {step: step for step in steps})
    assert gs.report(RUNS, metric="r", window=window).groups[0].mean == pytest.approx(expected)


@pytest.mark.parametrize(
    ("keywords", "expected"),
    [
        ({"select_by": "valid"}, 2),
        ({"select_by": "valid:min"}, 4),
        ({"select_by": "valid", "last": 2}, 1.5),
        ({"select_by": "valid", "at": 10}, 1),
        ({"select_by": "chosen", "labels": {"valid": "chosen"}}, 2),
    ],
)
def test_a_job_is_scored_where_another_metric_was_first_best(keywords, expected):
    log("test", {10: 1, 20: 2, 30: 9, 40: 4})
    log("valid", {10: 5, 20: 8, 30: 8, 40: 0})
    assert gs.report(RUNS, metric="test", **keywords).groups[0].mean == expected
    assert gs.best(RUNS, metric="test", select_by="valid")[0].mean == 2


def test_a_selected_step_with_no_value_is_noted():
    log("test", {10: 1, 20: 2, 30: 9})
    log("valid", {15: 1, 25: 2})
    report = gs.report(RUNS, metric="test", select_by="valid")
    assert report.groups[0].mean == 2
    assert "no value at the selected step" in report.notes[0]


def test_steps_of_another_kind_select_nothing():
    log("test", {1: 1, 2: 2, 3: 9})
    log("valid", {1: 1, 2: 2, 3: 0}, key="epoch")
    [group] = gs.report(RUNS, metric="test", select_by="valid").groups
    assert group.not_counted == {"with valid at steps of another kind": 1}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--select-by", "vaild"], "Did you mean 'valid'"),
        (["--select-by", "valid", "--best"], "two ways to score"),
        (["--window", "1:2", "--at", "2"], "two ways to score"),
        (["--window", "5"], "needs two steps"),
        (["--window", "5:1"], "to a later one"),
    ],
)
def test_unclear_scores_are_refused(flags, message, capsys):
    log("test", {10: 1})
    log("valid", {10: 1})
    assert main(["report", RUNS, "--metric", "test", *flags]) == 2
    assert message in capsys.readouterr().err
