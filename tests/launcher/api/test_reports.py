"""Scores and curves from Python."""

import dataclasses
import json
import sys
from pathlib import Path

import pandas as pd
import pytest
from support.results import SCORER

import gen_sweep.launcher as gs
from gen_sweep.launcher.cli.main import main

METRIC = {"metric": "eval/return"}


@pytest.fixture
def study(here):
    """A job ends on its score, plus a tenth of its seed."""
    (here.directory / "scorer.py").write_text(SCORER)
    axes = {"task": ["a", "b"], "score": [10, 20], "seed": [10, 30]}
    here.experiment(command="{python} -S scorer.py", exclusive=axes)
    assert gs.run("exp.py", tmux=False).ok
    return here


def test_groups_and_winners_are_what_the_command_prints(study, capfd):
    report, winners = gs.report("exp.py", **METRIC), gs.best("runs/study", **METRIC)
    assert [group.mean for group in report.groups] == [12, 22, 12, 22]
    assert (winners[1].task, winners[1].mean, len(winners)) == ("b", 22, 2)
    assert winners.good_config == {"a": {"score": 20}, "b": {"score": 20}}
    assert capfd.readouterr() == ("", "")
    for command, found in (("report", report.groups), ("best", winners)):
        main([command, "exp.py", "--metric", "eval/return", "--json"])
        lines = capfd.readouterr().out.splitlines()
        assert list(map(dataclasses.asdict, found)) == list(map(json.loads, lines))

    lowest = gs.report("exp.py", best=True, minimize=True, where={"task": "a"}, **METRIC)
    assert [(group.mean, group.best) for group in lowest.groups] == [(8, True), (18, False)]
    gs.report("exp.py", output=Path("out/table.tex"), digits=1, **METRIC)
    assert r"$\mathbf{22.0}$\split $\mathbf{\pm\,1.4}$" in Path("out/table.tex").read_text()
    assert "| a | 12.00 ± 1.41 (2) |" in report.text("markdown")


def test_both_tables_are_tidy_and_agree(study):
    table = gs.report("exp.py", **METRIC).to_pandas()
    figures = [
        "sweep",
        "metric",
        "n",
        "mean",
        "std",
        "iqm",
        "ci_low",
        "ci_high",
        "best",
        "diverged",
    ]
    assert list(table.columns) == ["task", "score", *figures]

    curves = gs.curves("exp.py", **METRIC)
    points = curves.to_pandas()
    assert list(points.columns) == ["task", "score", "seed", "sweep", "id", "step", "value"]
    assert len(points) == len(curves) == 8 * 4
    assert [(point.step, point.value) for point in curves[:4]] == [
        (10, 7),
        (20, 13),
        (30, 9),
        (40, 11),
    ]
    assert list(points["value"]) == list(pd.DataFrame(curves)["value"])
    last = points[points["step"] == 40].groupby(["task", "score"])["value"]
    assert list(last.mean()) == list(table["mean"])
    assert list(last.std()) == pytest.approx(list(table["std"]))


def test_curves_are_whole_and_what_is_left_out_is_said(here):
    sweep = gs.Sweep("long", "true", exclusive={"value": [[1, 2], [3]], "n": [1]})
    gs.run(sweep, where={"value": [[3]]}, tmux=False)
    rows = (json.dumps({"step": step, "r": step / 2}) + "\n" for step in range(1000))
    Path(gs.status(sweep)[0].dir, "metrics.jsonl").write_text("".join(rows))
    curves = gs.curves(sweep, metric="r")
    assert [point.value for point in curves] == [step / 2 for step in range(1000)]
    assert curves.notes == ["Not counted: 1 not launched."]
    assert set(curves.to_pandas()["param_value"]) == {(3,)}
    table = gs.report(sweep, metric="r").to_pandas()
    assert (list(table["n"]), list(table["mean"].isna())) == ([0, 1], [True, False])
    assert list(table["param_n"]) == [1, 1]

    winners = gs.best(sweep, metric="r")
    assert winners[0].params == {"value": [3]}
    with pytest.raises(gs.SweepError, match="has no tasks"):
        winners.good_config  # noqa: B018

    other = gs.report(sweep, set={"n": 2}, metric="r")
    assert "leaving out 1 launched job" in other.notes[-1]
    assert gs.curves(sweep, set={"n": 2}, metric="r").to_pandas().empty
    with pytest.raises(gs.SweepError, match="The jobs have: r"):
        gs.curves(sweep, metric="reward")


def test_without_pandas_only_the_frame_is_refused(study, monkeypatch):
    monkeypatch.setitem(sys.modules, "pandas", None)
    curves = gs.curves("exp.py", **METRIC)
    assert curves[0].params["task"] == "a"
    with pytest.raises(gs.ActionFailed, match=r"\[pandas\]"):
        curves.to_pandas()
