"""The columns of a sweep with `settle`, their baselines, and the input that is refused."""

import pytest

import gen_sweep.launcher as gs
from gen_sweep.launcher.planning.grid import expand

SAC = {"baseline": {"algo": "sac"}}
AXES = {"algo": ["ours", "sac"], "seed": range(6)}


def sweep(**settings):
    return gs.Sweep("study", "true", **{"metric": "r", "exclusive": AXES, "settle": SAC} | settings)


def comparisons(**settings):
    settling = expand(sweep(**settings), ".").tuning.settle
    names = settling.columns
    return {
        task: [(names[pair.column], names[pair.baseline], pair.seeds) for pair in pairs]
        for task, pairs in settling.pairs.items()
    }


def test_with_another_axis_each_column_meets_the_baseline_that_agrees_with_it():
    axes = AXES | {"width": [1, 2]}
    assert comparisons(exclusive=axes)[""] == [
        ("algo=ours width=1", "algo=sac width=1", 6),
        ("algo=ours width=2", "algo=sac width=2", 6),
    ]
    one = comparisons(exclusive=axes, settle={"baseline": {"algo": "sac", "width": 2.0}})[""]
    assert [baseline for _, baseline, _ in one] == ["algo=sac width=2"] * 3


def test_joined_grids_may_give_one_side_more_axes_and_seeds():
    grids = [
        {"base": {"algo": "ours"}, "exclusive": {"beta": [1, 2], "seed": range(9)}},
        {"base": {"algo": "sac"}},
    ]
    found = comparisons(exclusive={"task": ["a", "b"], "seed": range(6)}, grids=grids)
    pairs = [("algo=ours beta=1", "algo=sac", 6), ("algo=ours beta=2", "algo=sac", 6)]
    assert found == {"a": pairs, "b": pairs}


@pytest.mark.parametrize(
    "settle", [{}, {"margin": 1}, {"baseline": "full"}, {"baseline": {"variant": "full"}}]
)
def test_variants_are_compared_with_the_full_method(settle):
    settings = {"exclusive": {"seed": range(6)}, "base": {"norm": 1}, "settle": settle}
    assert comparisons(ablate={"plain": {"norm": 0}}, **settings) == {"": [("plain", "full", 6)]}


def test_seeds_keep_the_order_of_their_axis_and_take_their_followers_along():
    aligned = {"seed": [9, 2, 5], "model": ["m_9.pt", "m_2.pt", "m_5.pt"]}
    grid = expand(sweep(exclusive={"algo": ["ours", "sac"]}, aligned=aligned), ".")
    assert [job.params["seed"] for job in grid.jobs] == [9, 9, 2, 2, 5, 5]
    assert grid.tuning.settle.columns == ["algo=ours", "algo=sac"]
    assert "no verdict on fewer than 5 seeds" in grid.warnings[-1]


def test_yaml_and_set_are_read_as_python_is(here):
    (here.directory / "exp.yaml").write_text(
        "name: study\ncommand: 'true'\nmetric: r\n"
        "exclusive: {lr: [1e-3, 1e-4], seed: {from: 0, to: 9}}\n"
        "settle: {baseline: {lr: 0.001}, margin: 1e1}\n"
    )
    launch = gs.run("exp.yaml", dry_run=True, set=["seed=1,2,3,4,5,6", "lr=1e-3,0.1,0.2"])
    settling = launch.request.grid.tuning.settle
    assert (settling.margin, settling.pairs) == (10, {"": [(1, 0, 6), (2, 0, 6)]})
    with pytest.raises(gs.SweepError, match=r"exp.yaml.*no column.*--set, has"):
        gs.jobs("exp.yaml", set="lr=0.1")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"settle": True}, "settle must be a dict"),
        ({"settle": {}}, r"settle\['baseline'\] must be a dict"),
        ({"settle": {"baseline": "sac"}}, r"settle\['baseline'\] must be a dict"),
        ({"settle": {"baseline": ["sac"]}}, r"settle\['baseline'\] must be a dict"),
        ({"settle": {"baseline": {}}}, "is empty"),
        ({"settle": {"baseline": {1: 2}}}, "a parameter's name"),
        ({"settle": {"baseline": {"algo": object()}}}, r"settle\['baseline'\]\['algo'\]"),
        ({"settle": {"baseline": {"alg": "sac"}}}, "Did you mean 'algo'"),
        ({"settle": {"baseline": {"algo": "td3"}}}, "no column.*algo=ours, algo=sac"),
        ({"settle": {"baseline": {"seed": 0}}}, "a task or a seed"),
        ({"settle": {"baseline": {"x": 1}}, "base": {"x": 1}}, "fits every column"),
        ({"settle": {"baseline": "ful"}, "ablate": {"a": {"x": 1}}}, "Did you mean 'full'"),
        ({"settle": SAC | {"margins": 1}}, "Did you mean 'margin'"),
        ({"settle": SAC | {"margin": 0}}, "leave it out"),
        *(
            ({"settle": SAC | {"margin": margin}}, r"settle\['margin'\] must be")
            for margin in (-1, "wide", True, float("nan"), float("inf"), [1])
        ),
        ({"metric": None}, "needs the sweep's metric"),
        ({"exclusive": {"algo": ["ours", "sac"]}}, "needs a seed axis"),
        ({"tune": {"budget": 4}}, "in a stage that needs this one"),
        ({"tune": {"settle": SAC}, "settle": None}, "tune has no 'settle'"),
        ({"sample": 4}, "sample_groups"),
        (
            {"exclusive": AXES | {"task": ["a", "b"]}, "exclude": [{"task": "b", "algo": "sac"}]},
            "no column of b",
        ),
        (
            {"exclusive": AXES | {"width": [1, 2, 3]}, "exclude": [{"width": 3, "algo": "sac"}]},
            "none agrees with algo=ours width=3 on width",
        ),
    ],
)
def test_bad_input_is_refused_with_its_fix(settings, message):
    with pytest.raises(gs.SweepError, match=message):
        comparisons(**settings)


def test_a_later_stage_cannot_need_seeds_that_may_never_run(here):
    with pytest.raises(gs.SweepError, match="Remove settle from study"):
        gs.jobs(gs.Sweep("later", "true", needs=[sweep()]))
