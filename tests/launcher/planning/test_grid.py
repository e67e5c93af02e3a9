import itertools
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen_sweep.launcher import Sweep, SweepError
from gen_sweep.launcher.parameters.overrides import parse_overrides
from gen_sweep.launcher.planning.grid import expand


def grid(*overrides, directory="/project", **settings):
    settings = {"name": "study", "command": "train", "shuffle_seed": None, **settings}
    return expand(Sweep(**settings), directory, parse_overrides(overrides))


def params(*overrides, **settings):
    return [job.params for job in grid(*overrides, **settings).jobs]


def ids(*overrides, **settings):
    return [job.id for job in grid(*overrides, **settings).jobs]


def test_the_first_axis_varies_slowest_and_the_aligned_index_fastest():
    jobs = params(exclusive={"a": [1, 2], "b": [3, 4]}, aligned={"x": [5, 6], "y": [7, 8]})
    expected = [(a, b, *xy) for a in (1, 2) for b in (3, 4) for xy in ((5, 7), (6, 8))]
    assert [tuple(job.values()) for job in jobs] == expected


def test_each_source_overrides_those_before_it():
    keys = ["base", "exclusive", "aligned", "good", "refine", "set"]
    (job,) = params(
        "set=set",
        base={"task": "t", **dict.fromkeys(keys, "base")},
        exclusive={key: ["exclusive"] for key in ("exclusive", "good")},
        aligned={key: ["aligned"] for key in ("aligned", "refine")},
        good_config={"t": dict.fromkeys(keys[3:], "good")},
        refine=lambda job: job.update(refine="refine", set="refine"),
    )
    assert job == {"task": "t", **{key: key for key in keys}}


def test_good_config_and_refine_see_a_set_value():
    jobs = params(
        "task=b,c",
        exclusive={"task": ["a"]},
        good_config={"b": {"lr": 1}},
        refine=lambda job: {**job, "cache": f"cache/{job['task']}"},
    )
    assert jobs == [{"task": "b", "lr": 1, "cache": "cache/b"}, {"task": "c", "cache": "cache/c"}]


def test_good_config_can_look_at_another_key():
    jobs = params(
        exclusive={"map": ["3m", "8m"]}, good_config={"8m": {"n": 8}}, good_config_key="map"
    )
    assert jobs == [{"map": "3m"}, {"map": "8m", "n": 8}]


def test_refine_drops_a_job_by_returning_false():
    assert params(exclusive={"n": range(4)}, refine=lambda job: job["n"] % 2 == 1) == [
        {"n": 1},
        {"n": 3},
    ]


def test_refine_that_mixes_none_with_a_dict_is_ambiguous():
    with pytest.raises(SweepError, match="keep or drop"):
        params(exclusive={"n": [0, 1]}, refine=lambda job: job if job["n"] else None)


def test_refine_editing_a_list_does_not_reach_other_jobs():
    jobs = params(
        base={"dims": [64]}, exclusive={"n": [1, 2]}, refine=lambda j: j["dims"].append(j["n"])
    )
    assert [job["dims"] for job in jobs] == [[64, 1], [64, 2]]


def test_a_job_keeps_its_coordinates_when_its_values_are_replaced():
    (job,) = grid(exclusive={"seed": [1]}, refine=lambda job: {"seed": 1001}).jobs
    assert (job.coordinates, job.params) == ({"seed": 1}, {"seed": 1001})


def test_default_rendering():
    base = {"on": True, "off": False, "no": None, "empty": [], "dims": (1, 2), "zero": 0}
    (job,) = grid(base=base | {"my-key": 1e-4, "path": Path("a/b")}, exclusive={"on": [1]}).jobs
    assert " ".join(job.arguments) == "--on 1 --dims 1 2 --zero 0 --my-key 0.0001 --path a/b"


def test_duplicates_run_once_with_a_warning():
    result = grid(exclusive={"task": ["a"], "lr": [1, 2]}, good_config={"a": {"lr": 3}})
    assert len(result.jobs) == 1
    assert "1 duplicate job will run only once" in result.warnings[0]


def test_a_good_config_entry_that_matches_no_job_is_named():
    (warning,) = grid(exclusive={"task": ["hopper"]}, good_config={"hoper": {"a": 1}}).warnings
    assert "'hoper'" in warning
    assert "Did you mean 'hopper'?" in warning


def test_an_oversized_grid_is_refused_before_any_job_is_made():
    seen = []
    with pytest.raises(SweepError, match=r"1,000,000,000,000 jobs.*limit of 1,000,000"):
        grid(exclusive={key: range(1000) for key in "abcd"}, refine=seen.append)
    assert not seen


def test_an_endless_axis_is_refused():
    with pytest.raises(SweepError, match="limit"):
        grid(exclusive={"seed": itertools.count()})


def test_the_shuffle_is_that_of_random_42():
    expected = [{"n": n} for n in range(21)]
    random.Random(42).shuffle(expected)
    sweep = Sweep("study", "train", exclusive={"n": range(21)})
    assert [job.params for job in expand(sweep, "/project").jobs] == expected


@pytest.mark.parametrize(
    ("base", "job_id"),
    [
        ({}, "26e482ab8a0c1098"),
        ({"seed": 1, "task": "hopper-medium-v2"}, "91fba7060c13886e"),
        ({"lr": 1e-4, "dims": [256, 256], "on": True, "off": False}, "3dae454da1ffae8f"),
        ({"note": "é 中\n", "data": "/project/data", "out": "{job_dir}/x"}, "6c224b9b316027fb"),
    ],
)
def test_ids_never_change(base, job_id):
    assert ids(base=base, command="{python} train.py") == [job_id]


def test_an_id_ignores_all_but_what_the_program_receives():
    plain = ids(base={"a": 1, "b": "data"})
    assert ids(base={"b": "data", "off": False, "a": "1"}, env={"X": 1}, name="other") == plain
    assert ids(base={"a": 1, "b": "/moved/data"}, directory="/moved") == plain
    assert ids(base={"a": 1, "b": "data"}, command="other") != plain


def test_values_that_render_differently_get_different_ids():
    values = [1, 1.0, True, "1 2", [1, 2], [12], "", None, "/project2/x", "2/x"]
    assert len(set(ids(exclusive={"a": values}))) == len(values)


@given(
    st.dictionaries(
        st.sampled_from("abcd"), st.lists(st.integers(0, 9), min_size=1, max_size=3), min_size=1
    ),
    st.randoms(),
)
def test_growing_or_reordering_a_grid_keeps_every_id(axes, rng):
    grown = {key: rng.sample([*axes[key], 99], len(axes[key]) + 1) for key in reversed(axes)}
    assert set(ids(exclusive=axes)) < set(ids(exclusive=grown))
