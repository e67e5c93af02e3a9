import re
import time
import types
from pathlib import Path

import pytest
from support.lab import PROBE, wait_until

from gen_sweep.launcher.records.plans import PlannedJob
from gen_sweep.launcher.state.facts import Entry
from gen_sweep.launcher.state.states import Ended, JobStatus, LastAttempt, Ready, Running
from gen_sweep.launcher.state.timing import seconds_left


def test_json_has_the_promised_keys(lab):
    lab.gpus(0)
    lab.experiment(base={"exit": 3})
    lab.run(code=1, env={"GEN_SWEEP_HOST": "node1"})
    (job,) = lab.jobs()
    expected = {"state": "failed", "attempts": 1, "exit_code": 3, "host": "node1", "gpu": "0"}
    assert job.items() >= {"params": {"exit": 3}, **expected}.items()
    assert Path(job["dir"]) == lab.directory / "runs" / "study" / job["id"]


def test_failures_are_grouped_by_their_last_error_line(lab):
    says = [f"\x1b[31mOutOfMemoryError: tried {n} MiB\x1b[0m\nwandb: bye" for n in (20, 512)]
    lab.experiment(aligned={"say": [*says, "KeyError: 'x'", None], "exit": [1, 1, 1, 0]})
    lab.run(code=1)
    table = lab.gen_sweep("status", "runs/study").stdout
    assert "study: 4 jobs. 1 done, 3 failed" in table
    assert re.search(r"2 failed \(\w+, \.\.\.\): OutOfMemoryError: tried \d+ MiB\n", table)
    assert re.search(r"1 failed \(\w+\): KeyError: 'x'\n", table)
    assert " \n" not in table


def test_a_training_return_is_told_from_an_evaluation(lab):
    lab.experiment(exclusive={"seed": [1, 2]})
    lab.run()
    for job, row in zip(lab.jobs(), ('{"train/return": 3}', '{"eval/return": 7}'), strict=True):
        Path(job["dir"], "metrics.jsonl").write_text(row)
    table = lab.gen_sweep("status", "exp.py").stdout
    assert " train/return 3 " in table and " return 7 " in table


def test_a_sweep_that_was_never_launched_is_no_error(lab):
    lab.experiment()
    assert "Nothing has been launched" in lab.gen_sweep("status", "exp.py").stderr
    assert "runs" not in lab.files()


def test_a_folder_of_a_newer_format_is_refused(lab):
    lab.experiment()
    lab.run()
    (lab.directory / "runs/study/gen-sweep.json").write_text('{"format": 99}')
    assert "Upgrade gen-sweep" in lab.gen_sweep("status", "exp.py", code=2).stderr


def test_with_no_experiment_it_lists_the_sweeps_here(lab):
    for name, code in (("first", 0), ("second", 1)):
        lab.experiment(name=name, base={"exit": code})
        lab.run(code=code)
    listing = lab.gen_sweep("status").stdout
    assert re.search(r"runs/first +1 done\nruns/second +1 failed\n", listing)


def test_the_first_monitor_pane_watches_a_large_sweep_at_80_columns(lab):
    lab.gpus(0)
    tasks = ["halfcheetah-medium-replay-v2", "halfcheetah-medium-expert-v2"]
    lab.write(
        f"sweep = Sweep('study', {PROBE!r}, exclusive={{'task': {tasks}, 'seed': range(200)}},"
        "base={'wait_for': 'go'}, parallel=1, monitors=['cat'], layout='even-vertical')"
    )
    lab.plan_and_load(env={"GEN_SWEEP_HOST": "node1"})
    lab.tmux("resize-window", "-t", ":monitors", "-x", "80", "-y", "40")
    first = Path(lab.wait_for_starts(1)[0]["env"]["GEN_SWEEP_JOB_DIR"])
    (first / "go").touch()
    (second,) = {Path(s["env"]["GEN_SWEEP_JOB_DIR"]) for s in lab.wait_for_starts(2)} - {first}
    (second / "metrics.jsonl").write_text('{"step": 1, "eval/return": 123.5}\n{"loss": 1}\n{"cut')

    def board():
        return lab.tmux("capture-pane", "-p", "-t", ":monitors.0")

    header, top, *rest = wait_until(lambda: "123.5" in (text := board()) and text).splitlines()
    assert header.split() == ["id", "state", "task", "seed", "time", "return", "host", "gpu"]
    assert re.fullmatch(rf"{second.name[:8]} +running +halfch\S+-v2 .* 123\.5 +\S+ +0", top)
    assert "study: 400 jobs. 398 pending, 1 running, 1 done. ETA" in "\n".join(rest)


def test_the_eta_goes_by_each_jobs_other_seeds():
    plan = types.SimpleNamespace(group_of=lambda job: job.coordinates["task"])

    def job(task, state, seconds=0):
        claim = types.SimpleNamespace(started=time.time() - seconds)
        outcome = types.SimpleNamespace(ended=time.time()) if state == "done" else None
        planned = PlannedJob("id", 1, {}, {"task": task, "seed": time.time_ns()}, [])
        typed = {"done": Ended("done"), "running": Running(), "pending": Ready(2)}[state]
        return JobStatus(Entry(planned, plan, None), LastAttempt(1, "done", claim, outcome), typed)

    done = [job("long", "done", 100), job("short", "done", 10)]
    running = [job("long", "running", 40), job("short", "running", 0)]
    pending = [job("long", "pending"), job("short", "pending"), job("new", "pending")]
    assert seconds_left(done + running + pending) == pytest.approx((60 + 10 + 165) / 2, abs=1)
    assert seconds_left(running + pending) is None
    assert seconds_left([*done, job("new", "running", 500)]) is None
    overdue = [job("new", "running", 500), job("new", "pending")]
    assert seconds_left(done + overdue) == pytest.approx(500, abs=1)
