"""The bundled experiment files."""

import hashlib
import importlib
import json
import re

import pytest
from support.lab import REPOSITORY

from gen_sweep.launcher.loading.sources import load_source

EXPERIMENTS = REPOSITORY / "experiments"


def jobs(name):
    return load_source(EXPERIMENTS / name).grid({}).jobs


@pytest.mark.parametrize("name", sorted(path.name for path in EXPERIMENTS.glob("*.py")))
def test_its_trainer_takes_every_jobs_flags(name):
    experiment = load_source(EXPERIMENTS / name)
    trainer = re.fullmatch(r"\{python\} -m (\S+)", experiment.sweep.command)[1]
    parse_flags = importlib.import_module(f"{trainer}.config").parse_flags
    grid = experiment.grid({})
    assert not grid.warnings
    tiny = experiment.grid({key: [value] for key, value in experiment.sweep.smoke.items()}).jobs[0]
    assert parse_flags(tiny.arguments).eval_episodes == 1
    assert all("{job_dir}" in tiny.params[key] for key in tiny.params if key.endswith("_path"))
    for job in grid.jobs:
        if job.params.get("seed", 1) == 1:
            assert parse_flags(job.arguments).task == job.params["task"]


def test_morec_mopo_has_the_original_launchers_arguments_in_its_order():
    """The digest is of what polixir/morec's own launcher gives its 21 jobs, as one JSON list."""
    arguments = [job.arguments for job in jobs("morec_mopo.py")]
    digest = hashlib.sha256(json.dumps(arguments).encode()).hexdigest()
    assert digest == "a9d2f8b8d017b0c858e0d6109ef95a1e307b8d1e243d54630e8980b745a8f884", arguments


def test_the_headline_command_plans_three_jobs_on_two_panes(lab):
    lab.program("htop", "")
    lab.program("watch", "")
    summary = lab.gen_sweep(EXPERIMENTS / "morec_mopo.py", "-idx", "0", "-tn", "8").stderr
    assert "OfflineRL: 3 of 21 jobs (share 0 of 8)" in summary
    assert "Walker2d-v3-M" in summary
    workers, monitors = lab.workspace()["windows"]
    assert (workers["layout"], len(workers["panes"])) == ("even-horizontal", 2)
    assert [pane["shell_command"] for pane in monitors["panes"][1:]] == [
        ["htop"],
        ["watch -n 1 nvidia-smi"],
    ]


def test_the_ppo_study_is_3_tasks_by_7_seeds():
    grid = {(job.params["task"], job.params["seed"]) for job in jobs("ppo.py")}
    assert grid == {(task, s) for task in ("pendulum", "lunar", "walker") for s in range(1, 8)}


def test_mobile_has_the_mopo_tasks_with_5_seeds_and_a_cache_for_each_setting():
    mobile = [job.params for job in jobs("morec_mobile.py")]
    mopo = [job.params for job in jobs("morec_mopo.py")]
    assert len(mobile) == 105
    assert {job["task"] for job in mobile} == {job["task"] for job in mopo}
    caches = {(job["load_dynamics_path"], job.get("dynamics_max_epochs")) for job in mobile + mopo}
    assert len(dict(caches)) == len(caches)
