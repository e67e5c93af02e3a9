"""The page of a sweep that runs on a host with its own disk, or under Slurm."""

import json

from support.lab import wait_until
from support.web import TRAINER, Page


def write_sweep(lab, **settings):
    (lab.directory / "train.py").write_text(TRAINER)
    base = {"task": "endless", "lr": 0.1}
    lab.experiment(command="{python} train.py", base=base, metric="return", **settings)


def running_job(lab):
    """Return what the overview says of the one job, once its curve and its log are shown too."""
    page = Page(lab, "exp.py")
    try:
        wait_until(lambda: page.data("curves", source="exp.py")["charts"][0]["panels"])
        [sweep] = page.data("overview", source="exp.py")["sweeps"]
        [job] = sweep["running"]
        assert "started" in page.data("job", source="exp.py", job=job["address"])["log"]
        order = json.dumps({"source": "exp.py", "action": "stop", "jobs": [job["address"]]})
        answer = page.request("/api/act", {"Origin": page.origin}, "POST", order)
        assert json.loads(answer.body) == {"message": "Stopped 1 job."}
        assert page.data("job", source="exp.py", job=job["address"])["state"] == "stopped"
        return job
    finally:
        page.close()


def test_a_hosts_job_is_shown_and_stopped(lab, fleet):
    host = fleet.add("a")
    write_sweep(lab, exclusive={"seed": [0]})
    lab.gen_sweep("run", "exp.py", "--hosts", fleet.hosts_file(), "--sync")
    wait_until(lambda: list(host.directory.glob("runs/*/*/metrics.jsonl")))
    assert running_job(lab)["host"] == "a"


def test_a_slurm_job_is_shown_and_stopped(lab, slurm):
    write_sweep(lab, exclusive={"seed": [0]}, slurm={"gpus": 1})
    lab.gen_sweep("run", "exp.py", "--slurm")
    job = running_job(lab)
    assert job["allocation"] and job["gpu"]


def test_a_host_that_hangs_holds_up_no_view(lab, fleet):
    host = fleet.add("a")
    write_sweep(lab, exclusive={"seed": [0]})
    lab.gen_sweep("run", "exp.py", "--hosts", fleet.hosts_file(), "--sync")
    wait_until(lambda: list(host.directory.glob("runs/*/*/metrics.jsonl")))
    host.login(f"until [ -e {host.home}/gate ]; do sleep 0.1; done")
    lab.env["GEN_SWEEP_SSH_TIMEOUT"] = "3600"
    page = Page(lab, "exp.py")
    try:
        overview = page.data("overview", source="exp.py")
        assert "not all answered yet" in overview["warnings"][0]
        (host.home / "gate").touch()
        wait_until(lambda: not page.data("overview", source="exp.py")["warnings"])
        assert page.data("curves", source="exp.py")["charts"][0]["panels"]
    finally:
        page.close()
