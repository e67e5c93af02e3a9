"""Jobs' folders can be found by readable names."""

import json
import os
import shutil
from pathlib import Path

import pytest

import gen_sweep.launcher as gs

pytestmark = pytest.mark.usefixtures("here")


def run(**settings):
    sweep = gs.Sweep("s", "true", **settings)
    gs.run(sweep, tmux=False, parallel=1)
    return sweep


def links(top="runs/s/by-name"):
    """Return the parameters that each link leads to, by its path without the job's id."""
    found = []
    for parent, folders, names in os.walk(top):
        for path in (Path(parent, name) for name in folders + names):
            if path.is_symlink():
                params = json.loads((path / "params.json").read_text())
                found.append((str(path.relative_to(top))[:-8], params))
    return sorted(found, key=repr)


def test_links_go_by_task_then_settings_then_seed_and_move_with_the_project():
    run(exclusive={"seed": [1, 2], "dims": [[8, 8], [4]], "task": ["a", "b"]})
    shutil.move("runs", "moved")
    found = dict(links("moved/s/by-name"))
    assert len(found) == 8
    assert found["task=b/dims=8,8/seed=2_"] == {"seed": 2, "dims": [8, 8], "task": "b"}


def test_a_link_names_the_value_that_the_job_ran_with():
    run(exclusive={"task": ["a", "b"], "lr": [1, 2]}, good_config={"b": {"lr": 3}})
    assert {name: params["lr"] for name, params in links()} == {
        "task=a/lr=1_": 1,
        "task=a/lr=2_": 2,
        "task=b/lr=3_": 3,
    }


def test_any_value_gives_a_link_of_its_own_inside_the_tree():
    values = ["../../x", "a/b", "a b", "a\nb", "\udcff", "é" * 300, ""]
    run(exclusive={"x": values, "seed": [1, 2]})
    assert sorted(params["x"] for _, params in links()) == sorted(values * 2)
    assert {name.count("/") for name, _ in links()} == {1}


def test_jobs_from_before_and_after_an_edit_both_have_links():
    for steps in (1, 2):
        run(base={"steps": steps}, exclusive={"seed": [1, 2]})
    assert [name for name, _ in links()] == ["seed=1_"] * 2 + ["seed=2_"] * 2


def test_a_launch_gives_an_older_folder_its_links():
    run(exclusive={"seed": [1, 2]})
    shutil.rmtree("runs/s/by-name")
    run(exclusive={"seed": [1, 2]})
    assert len(links()) == 2


def test_clean_removes_the_links_of_what_it_removes(here):
    shutil.copy(Path(__file__).parents[1] / "support/learner.py", here.directory)
    grid = {"x": [0.1, 0.3, 0.6, 0.9], "seed": [1]}
    tune = {"budget": 2, "steps": 100}
    sweep = gs.Sweep("s", "{python} -S learner.py", exclusive=grid, metric="score", tune=tune)
    gs.run(sweep, tmux=False)
    before = len(links())
    assert gs.clean(sweep, remove=True)
    assert len(links()) == len(gs.status(sweep, state="done")) < before


def test_tensorboard_names_runs_by_their_links():
    from tensorboard.backend.event_processing.plugin_event_multiplexer import EventMultiplexer

    for job in gs.status(run(exclusive={"lr": [1, 2]})):
        Path(job.dir, "events.out.tfevents.1.host").touch()
    runs = EventMultiplexer().AddRunsFromDirectory("runs/s/by-name").Runs()
    assert sorted(name[:-8] for name in runs) == ["lr=1_", "lr=2_"]


def test_status_says_where_the_folders_are(here):
    job = gs.status(run(exclusive={"seed": [1, 2]}))[0]
    assert "Folders: runs/s/by-name\n" in here.gen_sweep("status", "runs/s").stdout
    assert f"Folder: runs/s/{job.id}\n" in here.gen_sweep("status", "runs/s", job.id[:8]).stdout
