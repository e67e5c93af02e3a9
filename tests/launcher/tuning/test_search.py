"""Draws, and what `tune` makes of a grid."""

import itertools
import math
import re
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gen_sweep.launcher as gs
from gen_sweep.launcher.tuning import sobol
from gen_sweep.launcher.tuning.distributions import quantiles

LR = {"from": 1e-5, "to": 1e-1, "log": True}
SEEDS = {"task": ["a", "b"], "seed": [1, 2, 3]}
TUNED = {"metric": "score", "search": {"lr": LR}, "exclusive": SEEDS}


def drawn(search, trials, **settings):
    sweep = gs.Sweep("s", "true", search=search, trials=trials, shuffle_seed=None, **settings)
    return [job.params for job in gs.jobs(sweep)]


@pytest.mark.slow
def test_unscrambled_it_is_sobols_sequence():
    from scipy.stats import qmc

    ours = [list(itertools.islice(sobol.coordinate(number, None), 512)) for number in range(16)]
    assert qmc.Sobol(16, scramble=False).random(512).T.tolist() == [
        pytest.approx(column, abs=1e-8) for column in ours
    ]


@given(st.integers(0, 40), st.text(), st.integers(0, 7))
def test_every_coordinate_is_evenly_spread(number, seed, power):
    points = itertools.islice(sobol.coordinate(number, seed), 2**power)
    assert sorted(int(point * 2**power) for point in points) == list(range(2**power))


def test_each_draw_gets_every_task_and_seed_and_more_trials_hold_fewer():
    search = {"lr": LR, "width": [64, 128]}
    few, many = (drawn(search, trials, exclusive=SEEDS) for trials in (5, 32))
    assert len(few) == 30 and all(params in many for params in few)
    assert Counter(math.floor(math.log10(params["lr"])) for params in many) == dict.fromkeys(
        range(-5, -1), 48
    )
    assert Counter(params["width"] for params in many) == {64: 96, 128: 96}
    assert drawn(dict(reversed(search.items())), 5, exclusive=SEEDS) == few
    assert drawn(search, 5, exclusive=SEEDS, sample_seed=1) != few


def test_draws_never_change():
    """They are in job ids."""
    assert drawn({"lr": LR, "n": {"from": 1, "to": 9}}, 2) == [
        {"lr": 0.00402, "n": 8},
        {"lr": 2.3865e-05, "n": 2},
    ]


@pytest.mark.parametrize(
    ("spec", "values"),
    [
        ({"from": 1, "to": 4}, [1, 2, 3, 4]),
        ({"from": 4, "to": -2, "step": 3}, [-2, 1, 4]),
        ({"from": 0, "to": 0.35, "step": 0.1}, [0.0, 0.1, 0.2, 0.3]),
        ({"from": 1, "to": 6, "log": True}, [1, 2, 3, 4, 5, 6]),
        ({"from": -3, "to": -1, "log": True}, [-3, -2, -1]),
        ({"from": 16, "to": 64, "count": 3, "log": True}, [16, 32, 64]),
        ({"values": [1, 2, 3], "weights": [1, 0, 5]}, [1, 3]),
        ({"distribution": "q_uniform", "min": 0, "max": 1, "q": 0.25}, [0.0, 0.25, 0.5, 0.75, 1.0]),
        ({"distribution": "q_log_uniform_values", "min": 8, "max": 24, "q": 8}, [8, 16, 24]),
        (range(2), [0, 1]),
    ],
)
def test_a_small_space_is_drawn_whole_and_once(spec, values, caplog):
    assert repr(sorted(params["x"] for params in drawn({"x": spec}, 50))) == repr(values)
    assert f"only {len(values)} different draws" in caplog.text


@given(st.floats(1e-9, 1e3), st.floats(1e-9, 1e3), st.booleans(), st.floats(1e-9, 1 - 1e-9))
def test_a_draw_stays_within_its_bounds(low, span, log, share):
    value = quantiles("x", {"from": low, "to": low + span, "log": log})(share)
    assert low <= value <= low + span


@pytest.mark.slow
@pytest.mark.parametrize("share", [0.1, 0.5, 0.93])
def test_wandbs_distributions_have_its_meanings(share):
    from scipy import stats

    for name, given_as, expected in (
        ("uniform", {"min": 2, "max": 5}, stats.uniform(2, 3)),
        ("log_uniform", {"min": -2, "max": 1}, stats.loguniform(math.exp(-2), math.e)),
        ("log_uniform_values", {"min": 0.1, "max": 9}, stats.loguniform(0.1, 9)),
        ("inv_log_uniform", {"min": -2, "max": 1}, stats.loguniform(1 / math.e, math.exp(2))),
        ("inv_log_uniform_values", {"min": 0.1, "max": 9}, stats.loguniform(0.1, 9)),
        ("normal", {"mu": 3}, stats.norm(3)),
        ("log_normal", {"sigma": 2}, stats.lognorm(2)),
        ("beta", {"a": 2, "b": 0.5}, stats.beta(2, 0.5)),
    ):
        value = quantiles("x", {"distribution": name, **given_as})(share)
        assert expected.cdf(value) == pytest.approx(share, abs=0.01 if name == "beta" else 1e-4)


def test_flags_give_the_same_draws_and_set_pins_one():
    sweep = gs.Sweep("s", "true", search={"lr": LR, "width": [64, 128]}, trials=4)
    typed = ["lr={from: 1e-5, to: 0.1, log: true}", "width=64,128"]
    assert gs.jobs(gs.Sweep("s", "true", exclusive={"lr": [1]}), search=typed, trials=4) == gs.jobs(
        sweep
    )
    pinned = [job.params for job in gs.jobs(sweep, set={"width": 7})]
    assert pinned == [job.params | {"width": 7} for job in gs.jobs(sweep)]


def test_later_commands_know_a_launchs_own_search(here):
    sweep = gs.Sweep("s", """sh -c 'echo "{\\"r\\": $2}" > $GEN_SWEEP_JOB_DIR/r.json' sh""")
    assert gs.run(sweep, search="x={from: 1, to: 3}", trials=3, tmux=False).ok
    assert gs.best(sweep, metric="r")[0].params == {"x": 3}


def test_tuning_keeps_ids_and_adds_fresh_seeds():
    plain = {job.id for job in gs.jobs(gs.Sweep("s", "true", **TUNED, trials=4))}
    tuned = gs.jobs(gs.Sweep("s", "true", **TUNED, trials=4, tune={"budget": 9, "confirm": 2}))
    assert {job.id for job in tuned if job.params["seed"] <= 3} == plain
    assert {job.params["seed"] for job in tuned} == {1, 2, 3, 4, 5}


def test_a_dry_run_gives_the_rungs_and_their_cost():
    sweep = gs.Sweep("s", "true", **TUNED, tune={"budget": 32, "steps": 1000, "confirm": 2})
    rungs = gs.run(sweep, dry_run=True).rungs
    assert [(r.step, r.seeds, r.candidates) for r in rungs] == [
        (300.0, 1, 63),
        (600.0, 1, 21),
        (None, 1, 7),
        (None, 2, 2),
        (None, 3, 0),
        (None, 2, 1),
    ]
    assert 31 < sum(rung.cost for rung in rungs) <= 32


def test_a_share_is_whole_tasks():
    sweep = gs.Sweep("s", "true", **TUNED, tune={"budget": 4})
    shares = [gs.jobs(sweep, machine_idx=index, total_machine_num=3) for index in range(3)]
    assert [{job.params["task"] for job in share} for share in shares] == [{"a"}, {"b"}, set()]
    assert gs.jobs(sweep, where="task=a") == shares[0]
    with pytest.raises(gs.SweepError, match="cut a search in two"):
        gs.jobs(sweep, where="seed=1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"search": {"x": LR}}, "has no end"),
        ({"trials": 3}, "there is none"),
        ({"search": {"x": (0.1, 0.5)}}, "two values or a range"),
        ({"search": {"x": {"min": 1, "max": 2}}}, "Choose from: from, to"),
        ({"search": {"x": {"from": 0, "to": 1, "log": True}}}, "one side of 0"),
        ({"search": {"x": {"distribution": "log_uniform", "min": 1, "max": 1e4}}}, "too large"),
        ({"search": {"x": {"distribution": "normel"}}}, "Did you mean 'normal'"),
        ({"search": {"x": {"values": [1, 2], "weights": [1]}}}, "each of its 2 values"),
        ({"search": {"seed": [1]}, "exclusive": SEEDS}, "Keep one"),
        ({"search": {"x": LR}, "trials": 10**9}, "past the limit"),
        ({**TUNED, "metric": None, "tune": {"budget": 9}}, "needs the sweep's metric"),
        ({**TUNED, "tune": {"budgit": 9}}, "Did you mean 'budget'"),
        ({**TUNED, "tune": {"budget": 10**12}}, "past the limit"),
        ({**TUNED, "search": {}, "tune": {}}, "needs a budget"),
        ({**TUNED, "tune": {"budget": 3, "confirm": 3}}, "own runs take 4"),
        ({**TUNED, "tune": {"budget": 9, "confirm": [3, 4]}}, "seed 3, which the search uses"),
        ({**TUNED, "exclusive": {}, "tune": {"budget": 9, "confirm": 1}}, "and there is none"),
        ({**TUNED, "tune": {"budget": 9, "rungs": [[0.5, 1], [1, 1]]}}, "needs steps"),
        ({**TUNED, "tune": {"budget": 9, "rungs": [[1, 2], [1, 1]]}}, "never fewer"),
        ({**TUNED, "tune": {"budget": 9, "rungs": [[1, 4]]}}, "there are 3"),
        ({**TUNED, "tune": {"budget": 9, "steps": 9, "rungs": [[3, 1]]}}, "full-length run"),
        ({**TUNED, "tune": {"budget": 9, "sampler": "cma"}}, "is 'tpe'"),
    ],
)
def test_bad_input_names_the_cause(settings, message):
    with pytest.raises(gs.SweepError, match=re.escape(message)):
        gs.jobs(gs.Sweep("s", "true", **settings))


def test_draws_go_over_good_config_so_that_a_task_can_be_tuned_again():
    settings = {"exclusive": SEEDS, "templates": {"tag": "{lr}"}}
    plain = drawn({"lr": LR}, 4, **settings)
    again = drawn({"lr": LR}, 4, good_config={"*": {"lr": 0.5}, "a": {"width": 8}}, **settings)
    assert len(plain) == 24
    assert again == [params | ({"width": 8} if params["task"] == "a" else {}) for params in plain]
