"""Parameters of `search` that exist only `when` a condition holds."""

import dataclasses
import json
import re
import runpy
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gen_sweep.launcher as gs
from gen_sweep.launcher.planning.grid import expand

LR = {"from": 1e-5, "to": 1e-1, "log": True}
UNIT = {"from": 0.0, "to": 1.0}
OPTIMIZERS = ["adam", "sgd"]
MOMENTUM = {**UNIT, "when": {"optimizer": "sgd"}}
SEARCH = {"optimizer": OPTIMIZERS, "momentum": MOMENTUM, "lr": LR}

# It refuses a momentum for Adam, and scores best with the optimizer that the task names.
TRAINER = """
import json, os, sys
given = dict(zip(sys.argv[1::2], sys.argv[2::2]))
folder = os.environ["GEN_SWEEP_JOB_DIR"]
with open(folder + "/params.json") as file:
    assert ("momentum" in json.load(file)) == ("--momentum" in given)
assert ("--momentum" in given) == (given["--optimizer"] == "sgd")
score = 10 * (given["--optimizer"] == given["--task"]) + float(given.get("--momentum", 0))
with open(folder + "/metrics.jsonl", "w") as file:
    print(json.dumps({"step": 1, "score": score}), file=file)
"""


def sweep_of(search, trials=16, **settings):
    return gs.Sweep("s", "true", search=search, trials=trials, shuffle_seed=None, **settings)


def drawn(search, trials=16, set=None, **settings):
    return [job.params for job in gs.jobs(sweep_of(search, trials, **settings), set=set)]


def trained(here, **settings):
    (here.directory / "train.py").write_text(TRAINER)
    defaults = {
        "exclusive": {"task": OPTIMIZERS, "seed": [1]},
        "search": {"optimizer": OPTIMIZERS, "momentum": MOMENTUM},
        "metric": "score",
        "trials": 3,
    }
    return gs.Sweep("s", "{python} -S train.py", **defaults | settings)


@pytest.mark.parametrize("style", ["default", "hydra", "sacred", "fire"])
def test_an_inactive_parameter_is_in_no_argument_id_or_coordinate(style):
    sweep = sweep_of(SEARCH, style=style, base={"momentum": 0.5})
    jobs = expand(sweep, "/project").jobs
    assert Counter(job.params["optimizer"] for job in jobs) == {"adam": 8, "sgd": 8}
    for job in jobs:
        is_sgd = job.params["optimizer"] == "sgd"
        assert ("momentum" in job.params) == ("momentum" in job.coordinates) == is_sgd
        [plain] = expand(gs.Sweep("s", "true", base=job.params, style=style), "/project").jobs
        assert (plain.id, plain.arguments) == (job.id, job.arguments)


def test_when_only_takes_values_out_of_the_same_draws():
    plain = drawn(SEARCH | {"momentum": UNIT})
    for params in plain:
        if params["optimizer"] == "adam":
            del params["momentum"]
    assert drawn(SEARCH) == plain


@given(st.integers(1, 24), st.integers(0, 1000))
def test_draws_that_differ_only_in_what_is_inactive_are_one_and_cost_no_trial(trials, seed):
    search = {
        "nesterov": {"values": [0, 1], "when": "momentum>0.5"},
        "momentum": MOMENTUM,
        "optimizer": OPTIMIZERS,
    }
    grid = expand(sweep_of(search, trials, sample_seed=seed), "/project")
    assert len(grid.jobs) == trials and not grid.duplicates
    assert not [text for text in grid.warnings if not text.startswith("no job gets")]
    every = [job.params for job in grid.jobs]
    assert all(("nesterov" in params) == (params.get("momentum", 0) > 0.5) for params in every)
    assert drawn(search, 24, sample_seed=seed)[:trials] == every


def test_a_rare_branch_still_fills_the_trials():
    search = {"kind": range(60), "x": {**UNIT, "when": {"kind": 7}}}
    assert len(drawn(search, 160)) == 160


def test_not_equal_does_not_hold_for_a_parameter_that_is_inactive():
    search = SEARCH | {"dampening": {**UNIT, "when": "momentum!=0"}}
    assert all(("dampening" in params) == ("momentum" in params) for params in drawn(search))


@pytest.mark.parametrize(
    ("when", "settings"),
    [
        ({"task": "hop*"}, {}),
        ("task!=ant", {}),
        ({"noisy": 1}, {"base": {"noisy": 0}, "good_config": {"hopper": {"noisy": 1}}}),
    ],
)
def test_each_task_gets_all_its_trials(when, settings, caplog):
    search = {"width": range(8), "noise": {**UNIT, "when": when}}
    every = drawn(search, 8, exclusive={"seed": [1, 2], "task": ["ant", "hopper"]}, **settings)
    counts = Counter((params["task"], params["seed"], "noise" in params) for params in every)
    assert counts == {(task, seed, task == "hopper"): 8 for task, seed, _ in counts}
    assert len(counts) == 4 and "duplicate" not in caplog.text and "only" not in caplog.text


def test_a_fixed_value_or_set_decides(caplog):
    search = {"momentum": MOMENTUM, "lr": LR}
    base = {"optimizer": "adam"}
    assert all("momentum" in params for params in drawn(search, base=base, set="optimizer=sgd"))
    assert not any("momentum" in params for params in drawn(SEARCH, set="optimizer=adam"))
    both = drawn(search, base=base, set="optimizer=adam,sgd")
    assert Counter(map(len, both)) == {2: 16, 3: 16}
    assert "no job gets" not in caplog.text
    assert not any("momentum" in params for params in drawn(search, base=base))
    assert "no job gets momentum, since none has optimizer=sgd." in caplog.text


def test_a_parameter_that_set_pins_keeps_its_condition(caplog):
    for assignment, momenta in (("momentum=0.9", [0.9]), ("momentum=0.5,0.9", [0.5, 0.9])):
        counts = Counter(params.get("momentum") for params in drawn(SEARCH, set=assignment))
        assert counts == dict.fromkeys([None, *momenta], 8)
    assert not caplog.text


def test_a_variant_that_changes_the_condition_loses_the_parameter():
    search = {"momentum": MOMENTUM, "lr": LR}
    every = drawn(search, base={"optimizer": "sgd"}, ablate={"adam": {"optimizer": "adam"}})
    counts = Counter((params["optimizer"], "momentum" in params) for params in every)
    assert counts == {("sgd", True): 16, ("adam", False): 16}


@pytest.mark.parametrize(
    ("search", "base"), [(SEARCH, {}), ({"momentum": MOMENTUM, "lr": LR}, {"optimizer": "adam"})]
)
def test_a_variant_that_meets_the_condition_must_give_the_parameter(search, base, caplog):
    with pytest.raises(gs.SweepError, match="optimizer=sgd to jobs that drew no momentum"):
        drawn(search, base=base, ablate={"sgd": {"optimizer": "sgd"}})
    every = drawn(search, base=base, ablate={"sgd": {"optimizer": "sgd", "momentum": 0.9}})
    assert [params.get("momentum") for params in every].count(0.9) == 16
    assert "no job gets" not in caplog.text


def test_yaml_and_flags_give_the_same_jobs(here):
    search = {
        "optim.name": ["adam", "sgd", "rmsprop"],
        "momentum": {**UNIT, "when": {"optim.name": ["sgd", "rmsprop"]}},
        "steps": {"values": [1, 5], "weights": [1, 2], "when": ["momentum>0.5", "optim.name=sgd"]},
    }
    specs = {
        "momentum": "{from: 0.0, to: 1.0, when: {optim.name: [sgd, rmsprop]}}",
        "steps": "{values: [1, 5], weights: [1, 2], when: [momentum>0.5, optim.name=sgd]}",
    }
    lines = ["name: s", "command: 'true'", "trials: 16", "shuffle_seed: null", "search:"]
    lines += ["  optim.name: [adam, sgd, rmsprop]", *(f"  {k}: {v}" for k, v in specs.items())]
    (here.directory / "exp.yaml").write_text("\n".join(lines))
    typed = ["optim.name=adam,sgd,rmsprop", *(f"{key}={spec}" for key, spec in specs.items())]
    expected = gs.jobs(sweep_of(search))
    assert {len(job.params) for job in expected} == {1, 2, 3}
    assert gs.jobs("exp.yaml") == expected
    assert gs.jobs(sweep_of({}), search=typed) == expected
    assert gs.jobs(sweep_of({}), search=search) == expected


@pytest.mark.parametrize("axis", [{"optimizer": OPTIMIZERS}, {"task": ["a", "b"]}])
def test_tuning_tries_the_branches_in_turn(axis):
    search = {key: spec for key, spec in SEARCH.items() if key not in axis}
    search["momentum"] = {**UNIT, "when": {"optimizer": "sgd", **dict.fromkeys(axis, "[bs]*")}}
    sweep = sweep_of(search, exclusive=axis, metric="score", tune={"budget": 8})
    jobs = [job for job in expand(sweep, "/project").jobs if job.role.search != "a"]
    assert [job.role.candidate for job in jobs] == sorted({job.role.candidate for job in jobs})
    assert Counter("momentum" in job.params for job in jobs[:8]) == {True: 4, False: 4}


@pytest.mark.parametrize("tune", [None, {"budget": 3}])
def test_the_good_config_that_best_writes_gives_the_winning_jobs(here, tune):
    sweep = trained(here, tune=tune, base={"momentum": 0.5})
    assert gs.run(sweep, tmux=False).ok
    winners = {winner.task: winner for winner in gs.best(sweep, output="tuned.py")}
    assert winners["adam"].params == {"optimizer": "adam", "momentum": None}
    assert winners["sgd"].mean == 10 + winners["sgd"].params["momentum"]

    good_config = runpy.run_path("tuned.py")["good_config"]
    final = dataclasses.replace(sweep, search={}, trials=None, tune=None, good_config=good_config)
    assert [group.mean for group in gs.report(final).groups] == [
        winner.mean for winner in winners.values()
    ]


def test_a_later_stage_gets_the_parameter_only_where_the_winner_had_it(here):
    tuned = trained(here, tune={"budget": 3})
    final = gs.Sweep(
        "final",
        tuned.command,
        exclusive={"task": OPTIMIZERS, "seed": [7]},
        metric="score",
        needs=[tuned],
    )
    assert gs.run(final, tmux=False).ok
    winners = {winner.task: winner for winner in gs.best(tuned)}
    assert winners["adam"].params == {"optimizer": "adam"}
    paths = list(here.directory.glob("runs/final/*/params.json"))
    assert len(paths) == 2
    for params in (json.loads(path.read_text()) for path in paths):
        assert params == {"task": params["task"], "seed": 7, **winners[params["task"]].params}


def when(condition, **settings):
    return {"search": SEARCH | {"x": {**UNIT, "when": condition}}, **settings}


TASKS = {"task": ["a", "b"], "seed": [1, 2]}
ACROSS = {"metric": "score", "tune": {"budget": 9, "across_tasks": True}}
TUNED = gs.Sweep("up", "true", search={"n": [1, 2]}, metric="score", tune={"budget": 2})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (when({"optimiser": "sgd"}), "which is no parameter. Did you mean 'optimizer'?"),
        (when({"optimizer": "SGD"}), "never hold. The values of optimizer are: adam, sgd."),
        (when({"optimizer": ["sgd", "adan"]}), "optimizer=adan, which can never hold"),
        (when("optimizer=sgd,adan"), "optimizer=adan, which can never hold"),
        (when({"task": "c"}, exclusive=TASKS), "The values of task are: a, b."),
        (when("lr>1"), "lr is from 1e-05 to 0.1"),
        (when({"lr": 0.01}), "compare, as in 'lr>"),
        (when(["optimizer=adam", "momentum>0.5"]), "optimizer=adam and optimizer=sgd, which can"),
        (when("x>0.5"), "circle of when: x -> x."),
        (
            {"search": {"a": {**UNIT, "when": "b>0.5"}, "b": {**UNIT, "when": "a>0.5"}}},
            "circle of when: a -> b -> a.",
        ),
        (when({}), "search['x']['when'] must be a dict"),
        (when(True), "search['x']['when'] must be a dict"),
        (when("sgd"), "search['x']['when']: sgd must have the form KEY=VALUE"),
        ({"search": {"x": {**UNIT, "whan": {}}}}, "Did you mean 'when'?"),
        (when({"seed": 1}, exclusive=TASKS), "names the seed"),
        (when({"task": "a"}, exclusive=TASKS, **ACROSS), "across_tasks gives every task the same"),
        (when({"tag": "a"}, templates={"tag": "{lr}"}), "names tag, a template"),
        ({"search": SEARCH, "templates": {"tag": "{momentum:.1f}"}}, "which some jobs lack"),
        (when({"n": 1}, base={"n": 1}, needs=[TUNED]), "comes from another stage"),
    ],
)
def test_a_bad_condition_names_the_cause(settings, message):
    with pytest.raises(gs.SweepError, match=re.escape(message)):
        gs.jobs(gs.Sweep("s", "true", trials=4, **settings))
