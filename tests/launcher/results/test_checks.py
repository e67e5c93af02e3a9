"""Short jobs, twins, and steps in different units."""

import json
import random
import shutil
from pathlib import Path

import pytest

import gen_sweep.launcher as gs
from gen_sweep.launcher.cli.main import main
from gen_sweep.launcher.results.divergence import is_about_nan

SEEDS = {"seed": [1, 2, 3]}
WHOLE = range(1000, 10_001, 1000)


@pytest.fixture
def logged(here):
    def run(steps, key=lambda job: "step", name="study", command="true", **settings):
        """Each job logs its step, plus a little for its seed, at the steps that `steps` gives."""
        sweep = gs.Sweep(name, command, **{"metric": "r", "exclusive": SEEDS, **settings})
        gs.run(sweep, tmux=False, parallel=1)
        for job in gs.status(sweep):
            rows = [{key(job.params): s, "r": s + job.params["seed"]} for s in steps(job.params)]
            Path(job.dir, "log.jsonl").write_text("".join(json.dumps(r) + "\n" for r in rows))
        return sweep

    return run


def third(steps, others=WHOLE):
    return lambda job: steps if job["seed"] == 3 else others


def noise(*seed):
    rng = random.Random(repr(seed))
    return [rng.random() for _ in range(12)]


def test_a_short_job_is_left_out_and_counted(logged):
    sweep = logged(third([1000, 2000]), base={"total_steps": 10_000})
    report = gs.report(sweep)
    [group] = report.groups
    assert (group.n, group.mean, group.not_counted) == (2, 10_001.5, {"short": 1})
    assert "(2/3, 1 short)" in report.text()
    assert "ends at step 2,000. With total_steps 10,000" in report.explain()[-1].findings[0]
    assert "1 short" in gs.best(sweep).text()
    for keywords in ({"early_stop": True}, {"at": 2000}, {"unfinished": True}):
        assert gs.report(sweep, **keywords).groups[0].n == 3


@pytest.mark.parametrize(
    ("steps", "settings", "short"),
    [
        (third([1000]), {"command": "true --total-timesteps 1e4"}, 1),
        (third([900, 2100], [1100, 3900, 7000, 9800]), {"base": {"algo.max_steps": 10_000}}, 1),
        (third([1000, 2000]), {"base": {"num_train_frames": 40_000}}, 1),
        (third([1000, 2000]), {"base": {"epochs": 10}}, 1),
        (third([1000, 2000]), {}, 0),
        (third([1000, 2000]), {"base": {"warmup_steps": 10_000}}, 0),
        (third([1000, 2000]), {"base": {"total_steps": 100_000}}, 0),
        (third([990, 5200, 9100]), {"base": {"total_steps": 10_000}}, 0),
        (third([3100, 6900], [3000, 6000, 9900]), {"base": {"total_steps": 10_000}}, 0),
        (third([2000], [10_000]), {"base": {"total_steps": 10_000}}, 0),
        (lambda job: WHOLE[: 3 * job["seed"]], {"base": {"epochs": 100}}, 0),
        (
            third([1000, 2000]),
            {"base": {"total_steps": 10_000}, "metric": {"name": "r", "early_stop": True}},
            0,
        ),
    ],
)
def test_only_a_declared_length_that_others_reached_makes_a_job_short(
    logged, steps, settings, short
):
    [group] = gs.report(logged(steps, **settings)).groups
    assert (group.n, group.not_counted.get("short", 0)) == (3 - short, short)


def test_a_setting_whose_seeds_all_end_early_is_noted(logged):
    axes = {"algo": ["a", "b"], **SEEDS}
    sweep = logged(
        lambda job: WHOLE[: 3 if job["algo"] == "b" else 10],
        exclusive=axes,
        base={"total_steps": 10_000},
    )
    report = gs.report(sweep)
    [note] = report.notes
    assert "far before the declared length, which other settings reached: 3 jobs" in note
    assert {job.params["algo"] for job in report.explain() if job.findings} == {"b"}
    assert gs.report(sweep, early_stop=True).notes == gs.report(sweep, at=2000).notes == []


def test_with_no_declared_length_a_seed_that_ends_early_is_noted(logged):
    [note] = gs.report(logged(third([1000, 2000]))).notes
    assert "most other seeds end: 1 job" in note
    assert gs.report(logged(lambda job: WHOLE[: 3 * job["seed"]], name="each")).notes == []


def test_a_twin_among_variants_names_the_parameter_that_its_variant_changes(study):
    ablate = {"narrow": {"width": 8}, "slow": {"lr": 2}}
    sweep = study(
        lambda job: noise(job["lr"], job["seed"]), base={"lr": 1}, exclusive=SEEDS, ablate=ablate
    )
    assert [group.no_effect for group in gs.report(sweep).groups] == [["width"], ["width"], []]


def test_different_declared_lengths_are_no_finding(logged):
    sweep = logged(
        lambda job: [job["total_steps"] * n // 4 for n in (1, 2, 3, 4)],
        exclusive={"total_steps": [2000, 8000], **SEEDS},
    )
    assert gs.report(sweep, at=2000).notes == []
    assert gs.report(sweep, ignore="total_steps").groups[0].n == 6


def test_twins_name_the_parameter_that_had_no_effect(study):
    axes = {"norm": [True, False], "lr": [1, 2], **SEEDS}
    sweep = study(lambda job: noise(job["lr"], job["seed"]), exclusive=axes, style="negate")
    report = gs.report(sweep)
    assert [(group.n, group.no_effect) for group in report.groups] == [(3, ["norm"])] * 4
    assert report.notes[0].startswith("norm had no effect on r in 12 jobs")
    assert report.text().count("(3, has a twin)") == 4
    assert "no effect of norm" in gs.best(sweep).text()
    assert [group.n for group in gs.report(sweep, ignore="norm").groups] == [3, 3]


def test_seeds_that_are_twins_count_as_one(study):
    sweep = study(lambda job: noise(job["lr"]), exclusive={"lr": [1, 2], **SEEDS})
    report = gs.report(sweep)
    group = report.groups[0]
    assert (group.n, group.std, group.ci_low, group.not_counted) == (1, None, None, {"twin": 2})
    assert "despite seed" in report.explain()[1].findings[0]
    assert "Clearly ahead" not in gs.best(sweep).text()


@pytest.mark.parametrize("curve", [[500] * 20, [9, 200, 500, 500, 500, 500, 500], [0, 1] * 9, 0.37])
def test_curves_that_may_agree_by_chance_are_no_twins(study, curve):
    report = gs.report(study(lambda job: curve, exclusive={"lr": [1, 2], **SEEDS}))
    assert ([group.n for group in report.groups], report.notes) == ([3, 3], [])


@pytest.mark.parametrize(
    ("steps", "key", "base"),
    [
        (third(WHOLE), lambda job: "frame" if job["seed"] == 3 else "step", {}),
        (third([2 * step for step in WHOLE]), lambda job: "step", {}),
        (third([step // 4 for step in WHOLE]), lambda job: "step", {"total_steps": 10_000}),
        (third([700, 19_000, 39_500]), lambda job: "step", {"total_steps": 10_000}),
    ],
)
def test_steps_in_different_units_stop_whatever_depends_on_them(logged, capfd, steps, key, base):
    sweep = logged(steps, key, base=base)
    for call in (gs.report, gs.best):
        with pytest.raises(gs.SweepError, match=r"needs steps in one unit.*--step KEY"):
            call(sweep, at=2000)
    with pytest.raises(gs.SweepError, match="a mean curve"):
        gs.report(sweep, output="curves.png")
    assert "(3, steps differ)" in gs.report(sweep).text()
    assert main(["report", "runs/study", "--at", "2000", "--explain"]) == 0
    assert f"by the key {key({'seed': 3})} in log.jsonl" in capfd.readouterr().out


def test_each_sweep_can_name_its_own_step(logged):
    def sweeps(**keys):
        return [
            logged(
                lambda job: WHOLE, lambda job, key=key: key, key, metric={"name": "r", "step": s}
            )
            for key, s in keys.items()
        ]

    with pytest.raises(gs.SweepError, match="by the key frame"):
        gs.report(*sweeps(global_step=None, frame=None), at=2000)
    report = gs.report(*sweeps(global_step="global_step", frame="frame"), at=2000)
    assert [group.mean for group in report.groups] == [2002, 2002]
    assert gs.report(*sweeps(global_step=None, timestep=None), at=2000).notes == []


@pytest.mark.parametrize(
    ("error", "has_diverged"),
    [
        ("FileNotFoundError: [Errno 2] No such file or directory: '/home/nan/data.npz'", False),
        ("cannot open /home/nan/data.npz", False),
        ("ValueError: nan.npz is damaged", False),
        ("ssh: nan@gpu1 refused", False),
        ("KeyError: nan", False),
        ("ValueError: unknown user 'nan'", False),
        ("error: --skip-nan takes no value", False),
        ("FloatingPointError: loss is nan. See /home/kim/log", True),
        ("RuntimeError: Function 'MulBackward0' returned nan values in its 0th output.", True),
        ("ValueError: can't go on, train/loss=nan, and it's too late", True),
        ("ValueError: NaN/Inf in the gradients", True),
        ("tensor([[nan, nan]], device='cuda:0')", True),
    ],
)
def test_only_a_number_that_is_nan_means_divergence(error, has_diverged):
    assert is_about_nan(error) == has_diverged


def test_columns_with_the_same_settings_are_not_said_to_have_no_effect(here):
    shutil.copy(Path(__file__).parents[2] / "support/learner.py", here.directory)
    common = {"command": "{python} -S learner.py", "metric": "score", "env": {"SECONDS_EACH": 0}}
    tuned = gs.Sweep("tuned", exclusive={"x": [0.3, 0.9]}, tune={"budget": 2}, **common)
    final = gs.Sweep("final", exclusive={"x": ["{needs.tuned.x}", 0.3]}, needs=[tuned], **common)
    gs.run(final, tmux=False)
    report = gs.report(final)
    assert [group.no_effect for group in report.groups] == [[], []]
    assert "Some columns ran the very same settings, so their jobs are twins." in report.notes
