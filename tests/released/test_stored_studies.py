"""Tuned and staged run folders of format 1. Each study_*.json also has what commands then said."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from support.lab import REPOSITORY

import gen_sweep.launcher as gs
from gen_sweep.launcher.cli.main import main


def unpack(lab, monkeypatch, name):
    text = Path(__file__).with_name(f"study_{name}.json").read_text()
    text = text.replace("/usr/bin/python3", sys.executable).replace("/project", str(lab.directory))
    stored = json.loads(text)
    for path, content in stored["files"].items():
        file = lab.directory / "runs" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content)
    (lab.directory / "exp.py").write_text(stored["exp.py"])
    for script in ("learner.py", "maker.py"):
        shutil.copy(REPOSITORY / "tests/support" / script, lab.directory)
    monkeypatch.setenv("GEN_SWEEP_HOST", "node1")
    return stored


def formats(lab):
    markers = lab.directory.glob("runs/*/gen-sweep.json")
    return {path.parent.name: json.loads(path.read_text())["format"] for path in markers}


@pytest.mark.parametrize("name", ["tuned", "staged"])
def test_commands_say_what_they_said_and_leave_the_format_alone(here, monkeypatch, capfd, name):
    for command, lines in unpack(here, monkeypatch, name)["commands"].items():
        assert main(command.split()) == 0
        today = capfd.readouterr().out.splitlines()
        assert lines
        for old, new in zip(lines, today, strict=True):
            old, new = json.loads(old), json.loads(new)
            twins = new.get("not_counted", {}).get("twin", 0)
            if twins:  # the stored learner ignored its seed, and such seeds now count as one
                old |= {"n": old["n"] - twins, "not_counted": {"twin": twins}}
                old |= {key: None for key in ("std", "ci_low", "ci_high") if key in old}
                assert new.get("scores", {}).items() <= old.pop("scores", {}).items()
            assert {key: new[key] for key in old} == old
    assert set(formats(here).values()) == {1}


def test_a_finished_search_and_the_stage_after_it_do_not_run_again(here, monkeypatch):
    unpack(here, monkeypatch, "tuned")
    assert gs.run("exp.py", tmux=False).ok
    assert not (here.directory / "ran").exists()


def test_a_launch_runs_only_what_is_unfinished_and_raises_the_format(here, monkeypatch):
    unpack(here, monkeypatch, "staged")
    assert gs.run("exp.py", tmux=False).ok
    started = [job for job in gs.status("exp.py") if Path(job.dir, "starts.jsonl").exists()]
    assert sorted((job.stage, job.params["task"]) for job in started) == [
        ("model", "c"),  # it had failed
        ("policy", "b"),  # it was stale
        ("policy", "c"),
    ]
    assert formats(here) == {"model": 2, "policy": 2}


def test_a_search_that_goes_on_scores_its_old_jobs_as_it_scores_new_ones(here, monkeypatch):
    unpack(here, monkeypatch, "tuned")
    log = Path("runs/tuned/485e8eb3158430eb/log.jsonl")
    rows = log.read_text().splitlines()
    # Of two values at one step, the stored score is the last. It is now their mean.
    log.write_text("\n".join([*rows[:-1], '{"step": 60, "score": 0}', rows[-1], ""]))
    Path("exp.py").write_text(Path("exp.py").read_text().replace('"budget": 3', '"budget": 3.5'))
    assert gs.run("exp.py", stage="tuned", tmux=False).ok
    decisions = sorted(Path("runs/tuned/decisions").glob("*.json"), key=lambda path: int(path.stem))
    records = [json.loads(path.read_text()) for path in decisions]
    scores = [dict(r["scores"]).get(60) for r in records if r.get("job") == log.parent.name]
    assert scores[-2:] == [42, 21]


def test_a_report_says_when_it_takes_old_jobs_to_agree_with_new_ones(here, monkeypatch):
    unpack(here, monkeypatch, "tuned")
    assert "Taken to agree" not in gs.report("exp.py").text()
    Path("exp.py").write_text(Path("exp.py").read_text().replace("11, 12", "11, 12, 13"))
    assert gs.run("exp.py", tmux=False).ok
    assert "Taken to agree with any code: 2 jobs" in gs.report("exp.py").text()
