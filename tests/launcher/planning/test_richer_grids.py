from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen_sweep.launcher import Sweep, SweepError
from gen_sweep.launcher.parameters.overrides import parse_overrides
from gen_sweep.launcher.planning.grid import expand


def grid(*overrides, **settings):
    sweep = Sweep("s", "train", shuffle_seed=None, **settings)
    return expand(sweep, "/p", parse_overrides(overrides))


def params(*overrides, **settings):
    return [job.params for job in grid(*overrides, **settings).jobs]


JOINED = {
    "base": {"algo": "none"},
    "exclusive": {"seed": [1, 2]},
    "grids": [
        {"base": {"algo": "ppo"}, "exclusive": {"clip": [0.1, 0.2]}},
        {"base": {"algo": "dqn", "seed": 7}},
    ],
}


def test_grids_are_joined_each_over_the_common_settings():
    lines = [" ".join(job.arguments) for job in grid(**JOINED).jobs]
    ppo = [f"--algo ppo --seed {seed} --clip {clip}" for seed in (1, 2) for clip in (0.1, 0.2)]
    assert lines == [*ppo, "--algo dqn --seed 7"]
    assert sorted(grid(**JOINED).axis_keys) == ["algo", "clip", "seed"]
    assert [p["seed"] for p in params("seed=5", **JOINED)] == [5] * 3


def test_joined_grids_are_reported_apart(lab):
    script = 'echo "r: $#"'
    lab.experiment(command=f"sh -c '{script}' sh", **JOINED)
    lab.run()
    rows = lab.gen_sweep("report", "exp.py", "--regex", r"r: (\d+)", "--json").stdout.splitlines()
    assert len(rows) == 3


def test_good_config_globs_apply_in_order_and_an_exact_name_wins():
    tuned = {
        "hopper-m": {"a": 3},
        "*": {"a": 1, "b": 1},
        "hopper-*": {"a": 2, "b": 2},
        "x[1]": {"b": 9},
    }
    found = grid(exclusive={"task": ["hopper-m", "hopper-r", "x[1]"]}, good_config=tuned)
    assert [(job.params["a"], job.params["b"]) for job in found.jobs] == [(3, 2), (2, 2), (1, 9)]
    assert found.good_config["hopper-r"] == {"a": 2, "b": 2}
    assert not found.warnings


def test_templates_see_good_config_and_set_and_other_braces_stay_text():
    settings = {
        "base": {"note": "{task}", "lr": 1e-3, "dims": [8, 8]},
        "exclusive": {"task": ["a", "b"]},
        "good_config": {"a": {"lr": 1e-4}, "b": {"path": "mine"}},
        "templates": {"path": "{job_dir}/{task}_{lr:.0e}_{dims}{{x}}"},
    }
    assert [(p["path"], p["note"]) for p in params(**settings)] == [
        ("{job_dir}/a_1e-04_8-8{x}", "{task}"),
        ("mine", "{task}"),
    ]
    assert params("lr=0.5", **settings)[0]["path"] == "{job_dir}/a_5e-01_8-8{x}"


def test_a_rule_excludes_jobs_that_match_all_of_it():
    axes = {"task": ["hopper-m", "ant"], "dims": [[1], [1, 2]], "on": [True, 1]}
    rules = [{"task": "hop*", "dims": [1, 2]}, {"on": [True, 5]}, {"task": "none"}]
    found = grid(exclusive=axes, exclude=rules)
    kept = [("hopper-m", [1], 1), ("ant", [1], 1), ("ant", [1, 2], 1)]
    assert [tuple(job.params.values()) for job in found.jobs] == kept
    assert found.warnings == ["exclude has task=none, which matches no job."]


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ({"from": 1, "to": 3}, [1, 2, 3]),
        ({"from": 0.1, "to": 0.35, "step": 0.1}, [0.1, 0.2, 0.3]),
        ({"from": 4, "to": 0, "step": -2}, [4, 2, 0]),
        ({"from": 0, "to": 1, "count": 3}, [0.0, 0.5, 1.0]),
        ({"from": 1e-5, "to": 1e-2, "count": 4, "log": True}, [1e-5, 1e-4, 1e-3, 1e-2]),
        ({"from": 32, "to": 256, "count": 4, "log": True}, [32, 64, 128, 256]),
    ],
)
def test_a_range_has_both_ends_and_no_rounding_noise(written, values):
    assert repr([p["x"] for p in params(exclusive={"x": written})]) == repr(values)
    typed = "x={" + ", ".join(f"{key}: {value}" for key, value in written.items()) + "}"
    assert repr([p["x"] for p in params(typed)]) == repr(values)


@given(st.integers(1, 40), st.integers(0, 20), st.integers(0, 5))
def test_a_larger_sample_holds_the_smaller_one(size, more, seed):
    def sample(size, seed=seed, **base):
        axes = {"a": range(10), "b": range(5)}
        found = params(exclusive=axes, base=base, sample=size, sample_seed=seed)
        return {(p["a"], p["b"]) for p in found}

    assert len(sample(size)) == size
    assert sample(size) <= sample(size + more, steps=1)
    assert sample(20) != sample(20, seed + 1)


def test_a_grid_past_the_limit_can_be_sampled():
    axes = {key: range(100) for key in "abcdef"}
    few, more = (params(exclusive=axes, sample=size) for size in (5, 50))
    assert (few, len({repr(p) for p in more})) == (more[:5], 50)


def test_refine_sees_set_rather_than_good_config():
    settings = {"base": {"task": "a"}, "good_config": {"a": {"x": 15}}}
    assert params("x=1", **settings, refine=lambda job: job.update(y=job["x"]))[0]["y"] == 1


def test_numpy_values_tuples_ranges_and_paths_give_the_plain_ids():
    plain = {
        "a": 0.1,
        "b": 3,
        "c": True,
        "d": [1, 2],
        "e": [0, 1],
        "f": "x/y",
        "g": [0.5],
        "h": "t",
    }
    rich = [np.float32(0.1), np.int64(3), np.bool_(True), (1, 2), range(2), Path("x/y")]
    rich += [np.array([0.5]), np.str_("t")]
    assert grid(base=dict(zip(plain, rich, strict=True))).jobs == grid(base=plain).jobs
    assert params(exclusive={"x": np.arange(2)}) == [{"x": 0}, {"x": 1}]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"templates": {"p": "{tsak}"}, "base": {"task": 1}}, "Did you mean 'task'"),
        ({"templates": {"p": "{"}}, "write two"),
        ({"templates": {"p": "{a.__class__}"}, "base": {"a": 1}}, "is no parameter"),
        ({"exclude": [{"tsak": 1}], "base": {"task": 1}}, "Did you mean 'task'"),
        ({"exclude": [{"a": 1}], "base": {"a": 1}}, "dropped every job"),
        ({"grids": [{"exclusiv": {}}]}, "Did you mean 'exclusive'"),
        ({"grids": [{"exclusive": {"a": range(1000), "b": range(600)}}] * 2}, "past the limit"),
        ({"exclusive": {"x": {"from": 1, "to": 1e12}}}, "limit"),
        ({"exclusive": {"x": {"from": 3, "to": 1}}}, "never gets"),
        ({"exclusive": {"x": {"from": 0, "to": 1, "count": 3, "log": True}}}, "one side of 0"),
        ({"positional": ["task"]}, "which a job lacks"),
    ],
)
def test_bad_settings_name_their_fix(settings, message):
    with pytest.raises(SweepError, match=message):
        grid(**settings)
