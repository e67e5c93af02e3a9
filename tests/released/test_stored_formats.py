"""What release 0.1.0 wrote. Each folder_*.json holds a run folder, and what `status` made of it."""

import dataclasses
import json
import os
import shutil
import sys
from pathlib import Path

import pytest
from support.lab import wait_until
from support.results import report, scored_sweep

from gen_sweep.launcher.store.encoding import as_json
from gen_sweep.launcher.store.folder import RunFolder
from gen_sweep.launcher.store.plans import read_plans
from gen_sweep.launcher.store.processes import identify

HERE = Path(__file__).parent


def relocated(lab, text):
    text = text.replace("/usr/bin/python3", sys.executable).replace("/opt/lib", str(lab.home))
    return text.replace("/home/a/project", "/project").replace("/project", str(lab.directory))


def unpack(lab, name):
    stored = json.loads(relocated(lab, (HERE / f"folder_{name}.json").read_text()))
    for path, text in stored["files"].items():
        file = lab.directory / "runs/study" / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
    lab.env["GEN_SWEEP_HOST"] = "node1"
    lab.program("ssh", "exit 255")
    return stored


def records(lab, *words):
    return [json.loads(line) for line in lab.gen_sweep(*words, "--json").stdout.splitlines()]


@pytest.mark.parametrize("name", ["packs", "hosts", "slurm", "lost"])
def test_a_run_folder_has_the_status_that_it_had(lab, name):
    then = map(json.loads, unpack(lab, name)["status --json"])
    now = records(lab, "status", "runs/study", "--no-ssh")
    for old, new in zip(then, now, strict=True):
        assert new.items() >= old.items()


@pytest.mark.parametrize(("name", "mean"), [("hosts", 1.5), ("slurm", 1)])
def test_its_results_are_read(lab, name, mean):
    unpack(lab, name)
    assert records(lab, "report", "runs/study", "--metric", "r", "--no-ssh")[0]["mean"] == mean


def test_a_rerun_keeps_every_stored_setting_runs_the_snapshot_and_writes_the_same_pack(lab):
    files = unpack(lab, "packs")["files"]
    lab.gpus(0)
    (lab.bin / "processes").touch()
    (lab.directory / "job.py").write_text("raise SystemExit('not the snapshot')")
    lab.gen_sweep("rerun", "runs/study", "--no-tmux", code=1)
    assert [job["error"] for job in records(lab, "status", "runs/study")] == [
        None,
        None,
        "diverged",
    ]

    old = json.loads(
        files[
            max(path for path in files if path.startswith("plans/") and path.endswith(".jsonl"))
        ].splitlines()[0]
    )
    plan = read_plans(RunFolder(lab.directory / "runs/study"))[-1]
    new = as_json(plan) | {"min_free_mib": plan.resources.min_free_mib, "slurm": None, "tasks": 0}
    for group in ("origin", "program", "resources", "policy", "session", "measure"):
        new |= new[group]
    assert {key for key in old if old[key] != new.get(key)} <= {"id", "created", "user"}
    [then] = (json.loads(text) for path, text in files.items() if path.endswith(".pack"))
    [now] = lab.directory.glob("runs/study/attempts/*.2.pack")
    assert json.loads(now.read_text().replace(".2.told", ".1.told")) == then


def test_a_tmuxp_file_and_its_worker_script_start_their_plan(lab):
    unpack(lab, "packs")
    lab.gpus(0)
    (lab.bin / "processes").touch()
    (lab.directory / "job.py").touch()
    for folder in ("attempts", "events"):
        shutil.rmtree(lab.directory / "runs/study" / folder)
    (lab.directory / "runs/study/attempts").mkdir()
    (lab.directory / "run_all.json").write_text(relocated(lab, (HERE / "run_all.json").read_text()))
    lab.load()
    wait_until(lambda: "2 done, 1 failed." in lab.screen())


def test_a_gpu_lease_of_an_old_worker_counts(lab):
    lease = json.loads((HERE / "lease.json").read_text())
    lease["worker"][1:] = dataclasses.astuple(identify(os.getpid()))[1:]
    folder = Path(lab.env["TMPDIR"], f"gen-sweep-{os.getuid()}-node2")
    folder.mkdir()
    (folder / "1.json").write_text(json.dumps(lease))
    lab.gpus(0, 9000)
    lab.experiment()
    lab.run(env={"GEN_SWEEP_HOST": "node2"})
    assert lab.starts()[0]["env"]["CUDA_VISIBLE_DEVICES"] == "1"


def test_a_file_of_bests_is_read_and_may_be_replaced(lab):
    shutil.copy(HERE / "tuned.yaml", lab.directory)
    (lab.directory / "a.yaml").write_text("{name: a, command: echo, good_config: tuned.yaml}")
    assert len(records(lab, "a.yaml", "--dry-run")) == 1
    scored_sweep(lab)
    assert "Wrote tuned.yaml" in report(lab, "-o", "tuned.yaml", command="best").stderr


def test_a_folder_of_format_1_opens_whole(lab):
    shutil.copytree(HERE / "format_1", lab.directory / "runs/study")
    lab.experiment(command="sh -c 'echo $2; exit $2' sh", exclusive={"code": [0, 3, 4]})
    jobs = {job["params"]["code"]: job for job in lab.jobs()}
    found = {code: (job["state"], job["attempts"], job["exit_code"]) for code, job in jobs.items()}
    assert found == {0: ("done", 2, 0), 3: ("failed", 2, 3), 4: ("stopped", 0, None)}
    assert lab.gen_sweep("logs", "exp.py", jobs[0]["id"], "--attempt", "1").stdout == "0\n"
    assert "1 already done" in lab.run(code=1).stderr
