"""What the views say, beside what the library and the command say."""

import json
import socket
import statistics
import sys

import pytest
from support.lab import wait_until
from support.web import Page

from gen_sweep.launcher.api.live.curves import LiveCurves
from gen_sweep.launcher.api.live.sources import LiveSource
from gen_sweep.launcher.api.questions import Question
from gen_sweep.launcher.cli.main import main
from gen_sweep.launcher.parameters.secrets import Secrets

pytestmark = pytest.mark.slow


def lines(page, **query):
    [chart] = page.data("curves", source="grid.py", **query)["charts"]
    return {
        (each["task"], line["name"]): line for each in chart["panels"] for line in each["lines"]
    }


def test_the_table_its_export_and_the_curves_ends_are_the_reports(page):
    def report(*flags):
        return page.lab.gen_sweep("report", "grid.py", *flags).stdout

    exported = page.get("export", source="grid.py", format="csv").body.decode()
    assert exported.splitlines() == report("--format=csv").splitlines()
    [table] = page.data("table", source="grid.py")["tables"]
    rows = {
        row["name"]: dict(zip(table["headers"], row["cells"], strict=True)) for row in table["rows"]
    }
    drawn = lines(page)
    groups = list(map(json.loads, report("--json").splitlines()))
    assert len(groups) == len(drawn) == 4
    for group in groups:
        task, name = group["task"], f"lr={group['settings']['lr']}"
        line = drawn[task, name]
        assert rows[name][task]["mean"] == line["y"][-1] == group["mean"]
        assert line["seeds"] == group["n"]
        if group["std"]:
            assert line["high"][-1] == pytest.approx(group["mean"] + group["std"])


def test_short_diverged_and_outdated_jobs_are_marked(page):
    drawn = lines(page, where="task=walker")
    assert drawn["walker", "lr=0.01"]["marks"] == ["1 short", "3 outdated"]
    assert drawn["walker", "lr=0.1"]["marks"] == ["1 diverged", "1 failed", "3 outdated"]
    assert [job["mark"] for line in drawn.values() for job in line["singles"]] == [
        "short",
        "diverged",
    ]


def test_curves_can_be_grouped_and_smoothed(page):
    [pooled] = lines(page, where="task=hopper", group="task", seeds=1).values()
    assert pooled["seeds"] == len(pooled["singles"]) == 6
    [smooth] = lines(page, where="task=hopper", group="task", smooth=5).values()
    assert smooth["y"][10] == pytest.approx(statistics.mean(pooled["y"][8:13]))


def test_a_sweep_without_tune_has_candidates_and_no_rungs(page):
    hopper, _ = page.data("search", source="grid.py")["searches"]
    assert hopper["rungs"] == []
    assert [each["settings"] for each in hopper["candidates"]] == [{"lr": 0.1}, {"lr": 0.01}]


def test_a_zoom_shows_the_points_that_were_thinned_away(tmp_path):
    (tmp_path / "seed0").mkdir()
    rows = "".join(f"{step},{step % 7}\n" for step in range(5000))
    (tmp_path / "seed0" / "log.csv").write_text(f"step,return\n{rows}")
    source = LiveSource([f"{tmp_path}/seed{{seed}}"], Secrets())
    question = Question(metric="return", window=(100, 120))
    with source.current() as snapshot:
        [(table, _)] = LiveCurves(source.readings).tables(snapshot, question, seconds=60)
    drawn = table.cells[0].scored[0].drawn
    assert list(drawn.steps) == list(range(99, 122))
    assert list(drawn.values) == [step % 7 for step in range(99, 122)]


def test_looking_writes_nothing(page):
    def files():
        paths = (path for name in ("grid", "tuned") for path in page.folder(name).rglob("*"))
        return {path: path.lstat().st_mtime_ns for path in paths}

    before = files()
    fresh = Page(page.lab, "grid.py", "runs/tuned")
    try:
        for source in ("grid.py", "runs/tuned"):
            for view in ("overview", "curves", "table", "search", "jobs"):
                fresh.data(view, source=source)
            fresh.data("job", source=source, job=fresh.job(source))
    finally:
        fresh.close()
    assert files() == before


def test_with_no_source_it_finds_sweeps_as_they_appear_and_guesses_their_metric(lab):
    page = Page(lab)
    try:
        assert json.loads(page.get("sources").body) == []
        lab.experiment(command="true", exclusive={"seed": [0]})
        lab.run()
        assert json.loads(page.get("sources").body) == ["runs/study"]
        assert page.data("curves", source="runs/study")["charts"] == []
        folder = page.folder(page.job("runs/study"))
        (folder / "log.csv").write_text("step,loss,eval_return\n1,5,2\n2,4,3\n")
        [chart] = wait_until(lambda: page.data("curves", source="runs/study")["charts"])
        assert (chart["metric"], chart["panels"][0]["lines"][0]["y"]) == ("eval_return", [2, 3])
    finally:
        page.close()


def test_a_study_shows_its_sweeps_beside_a_csv_file(page):
    project = page.lab.directory
    (project / "paper.csv").write_text("method,task,mean,std,n\nsac,hopper,70,5,4\n")
    (project / "study.py").write_text(
        "from gen_sweep.launcher import Study\n"
        "study = Study(['grid.py', 'runs/tuned', 'paper.csv'])"
    )
    study = Page(page.lab, "study.py", "paper.csv")
    try:
        assert "grid" in [
            each["name"] for each in study.data("overview", source="study.py")["sweeps"]
        ]
        for source in ("study.py", "paper.csv"):
            panel = study.data("curves", source=source)["charts"][0]["panels"][0]
            levels = [line["level"] for line in panel["lines"] if "level" in line]
            assert levels == [{"mean": 70, "low": 65, "high": 75}]
            assert study.data("job", source=source, job=study.job(source))["settings"]
    finally:
        study.close()


def test_a_mean_is_held_back_until_all_its_seeds_are_read(page, monkeypatch):
    monkeypatch.chdir(page.lab.directory)
    source = LiveSource(["old/{algo}/seed{seed}"], Secrets())
    curves = LiveCurves(source.readings)
    with source.current() as snapshot:
        curves.tables(snapshot, Question(metric="return", where="seed=0"), seconds=60)
        [(table, unread)] = curves.tables(snapshot, Question(metric="return"), seconds=0)
        assert (unread, [cell.n for cell in table.cells]) == (2, [0, 0])
        [(table, unread)] = curves.tables(snapshot, Question(metric="return"), seconds=60)
        assert (unread, [cell.n for cell in table.cells]) == (0, [2, 2])


def test_a_bad_source_or_port_is_refused_at_once(here, capsys):
    assert main(["web", "missing.py"]) == main(["web", "--port", "70000"]) == 2
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert main(["web", "--port", str(taken.getsockname()[1])]) == 1
    printed = capsys.readouterr()
    assert printed.out == "" and "is in use. --port 0" in printed.err


def test_without_the_extra_it_says_what_to_install(here, monkeypatch, capsys):
    monkeypatch.delitem(sys.modules, "gen_sweep.launcher.web.server", raising=False)
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert main(["web"]) == 1
    assert 'pip install ".[web]"' in capsys.readouterr().err
