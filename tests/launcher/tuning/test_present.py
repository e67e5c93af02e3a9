"""Tuning tries the settings that a script runs with today before any draw."""

import json

import pytest

import gen_sweep.launcher as gs

LR = {"from": 1e-5, "to": 1e-1, "log": True}
SCRIPT = """import argparse, json, math, os
parser = argparse.ArgumentParser()
parser.add_argument("--lr", type=float, default=3e-05)
parser.add_argument("--width", type=int, default=64)
parser.add_argument("--opt", default="adam")
parser.add_argument("--momentum", type=float)
parser.add_argument("--task")
args = parser.parse_args()
with open(os.environ["GEN_SWEEP_JOB_DIR"] + "/log.jsonl", "w") as log:
    json.dump({"step": 1, "score": -abs(math.log(args.lr / 3e-5))}, log)
"""


@pytest.fixture
def script(here):
    path = here.directory / "train.py"
    path.write_text(SCRIPT)
    return path


def tuned(**settings):
    own = {"search": {"lr": LR, "width": [32, 64]}, "metric": "score", "tune": {"budget": 3}}
    return gs.Sweep("tuned", "{python} -S train.py", **own | settings)


def first(sweep, **flags):
    return gs.jobs(sweep, **flags)[0].params


def test_the_scripts_defaults_are_tried_first_and_stay_a_candidate_when_edited(script):
    assert first(tuned()) == {"lr": 3e-5, "width": 64}
    assert gs.run(tuned(), tmux=False).counts == {"done": 3}
    script.write_text(SCRIPT.replace("default=3e-05", "default=0.01"))
    gs.accept(tuned())
    assert gs.best(tuned())[0].params == {"lr": 3e-5, "width": 64}
    assert not gs.run(tuned(), tmux=False).granted


@pytest.mark.parametrize("shuffle_seed", [0, 1, 2, None])
def test_they_start_on_the_same_seed_as_their_rivals(script, shuffle_seed):
    sweep = tuned(exclusive={"task": ["a", "b"], "seed": [5, 6, 7]}, shuffle_seed=shuffle_seed)
    jobs = gs.plan(sweep, dry_run=True).request.jobs
    assert {(job.role.seed, job.params["seed"]) for job in jobs} == {(0, 5), (1, 6), (2, 7)}


def test_the_experiments_own_values_go_over_the_scripts(script):
    sweep = tuned(
        exclusive={"task": ["a", "b"]}, base={"lr": 0.002}, good_config={"b": {"width": 32}}
    )
    assert first(sweep, where="task=a") == {"lr": 0.002, "task": "a", "width": 64}
    assert first(sweep, where="task=b") == {"lr": 0.002, "task": "b", "width": 32}
    assert first(tuned(defaults={"lr": 0.1}), set={"width": 7}) == {"lr": 0.1, "width": 7}


@pytest.mark.parametrize(
    "search",
    [
        {"lr": {"from": 0.001, "to": 0.1}},
        {"lr": LR, "width": [128, 256]},
        {"lr": LR, "width": {"from": 10, "to": 100, "step": 10}},
        {"lr": LR, "momentum": {"from": 0.0, "to": 1.0}},
        {"lr": LR, "undeclared": [1, 2]},
    ],
)
def test_settings_that_are_unknown_or_outside_the_search_are_not_tried(script, search):
    assert len(gs.jobs(tuned(search=search))) == 3


def test_an_inactive_parameter_needs_no_present_value(script):
    momentum = {"from": 0.0, "to": 1.0, "when": {"opt": "sgd"}}
    search = {"lr": LR, "opt": ["sgd", "adam"], "momentum": momentum}
    assert first(tuned(search=search)) == {"lr": 3e-5, "opt": "adam"}


def test_settings_that_were_drawn_too_are_one_candidate(script):
    jobs = gs.jobs(tuned(search={"width": [16, 32, 64]}))
    assert len(jobs) == 3 and jobs[0].params == {"width": 64}


def test_across_tasks_they_must_be_the_same_for_all(script):
    settings = {"exclusive": {"task": ["a", "b"]}, "tune": {"budget": 3, "across_tasks": True}}
    assert len(gs.jobs(tuned(**settings))) == 8
    assert len(gs.jobs(tuned(**settings, good_config={"b": {"width": 32}}))) == 6


def test_they_change_no_id_of_a_later_stage(script):
    final = gs.Sweep("final", "{python} -S train.py", needs=[tuned()])
    with_defaults = gs.jobs(final)[-1]
    assert with_defaults.stage == "final"
    script.write_text("")
    assert len(gs.jobs(tuned())) == 3 and gs.jobs(final)[-1] == with_defaults


def test_a_search_that_began_without_them_gets_none(script, here):
    script.write_text(SCRIPT.replace("default=3e-05", "default=float('3e-05')"))
    gs.run(tuned(), tmux=False)
    record = here.directory / "runs/tuned/present.json"
    assert json.loads(record.read_text()) == {"": {"lr": None, "width": 64}}
    script.write_text(SCRIPT)
    assert len(gs.jobs(tuned())) == 3
    record.unlink()  # as in a folder of an earlier release
    assert len(gs.jobs(tuned())) == 3
