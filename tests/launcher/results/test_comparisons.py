"""The paper's table: groups, ranks, scales and comparisons."""

import csv
import json
import math
import re
from pathlib import Path

import pytest

import gen_sweep.launcher as gs
from gen_sweep.launcher.cli.main import main


def means(report):
    return [group.mean for group in report.groups]


def lucky(key):
    return lambda job: 60 if job["lr"] == 1 else 100 * (job[key] == 2)


@pytest.mark.parametrize("key", ["training.seed", "random_seed", "Seed"])
def test_the_one_axis_named_like_a_seed_is_the_seed(study, key):
    sweep = study(lucky(key), exclusive={"lr": [1, 2], key: [1, 2, 3]}, base={"seed": 0})
    for source in (sweep, "runs/study"):
        [winner] = winners = gs.best(source)
        assert (winner.params, winner.n) == ({"lr": 1}, 3)
        assert winners.notes[0].startswith(f"{key} is taken for the seed")


def test_two_such_axes_are_kept_apart_until_the_sweep_says(study):
    axes = {"lr": [1, 2], "env_seed": [1, 2], "net_seed": [1, 2]}
    report = gs.report(study(lucky("net_seed"), exclusive=axes))
    assert len(report.groups) == 8 and "Kept apart: env_seed, net_seed" in report.notes[0]
    sweep = study(lucky("net_seed"), exclusive=axes, seed_key=["env_seed", "net_seed"])
    assert means(gs.report(sweep)) == means(gs.report("runs/study")) == [60, 50]
    with pytest.raises(gs.SweepError, match="Did you mean 'net_seed'"):
        gs.jobs(gs.Sweep("x", "true", exclusive=axes, seed_key="netseed"))


@pytest.mark.parametrize(
    ("values", "groups"),
    [
        (["a", "b"], 2),
        (["ppo1", "ppo2"], 2),
        (["a.yaml", "b.yaml"], 2),
        ([0.1, 0.2], 2),
        (["ppo/run_1", "sac/run_2"], 2),
        (["lr_1/seed1", "lr_1/seed2"], 1),
        (["logs/01", "logs/02"], 1),
    ],
)
def test_an_axis_aligned_with_the_seed_is_averaged_only_if_it_follows_from_it(
    study, values, groups
):
    report = gs.report(study(lambda job: 1, aligned={"x": values, "seed": [1, 2]}))
    assert len(report.groups) == groups
    assert ("Kept apart: x" in report.notes[0]) == (groups == 2)


def test_launches_of_two_programs_are_never_averaged(here):
    for command, seed in (("true", 1), ("true --fast", 2)):
        gs.run(gs.Sweep("study", command, exclusive={"seed": [seed]}), tmux=False)
    for job in gs.status("runs/study"):
        Path(job.dir, "results.json").write_text('{"r": 1}')
    assert [group.n for group in gs.report("runs/study", metric="r").groups] == [1, 1]


@pytest.mark.parametrize("goal", ["max", "min"])
@pytest.mark.parametrize("how", [{}, {"best": True}, {"last": 2}, {"auc": True}])
def test_a_diverged_job_ranks_last_and_is_counted(study, goal, how):
    def curve(job):
        top = (90 if job["lr"] > 1 else 50) * (1 if goal == "max" else -1)
        return [top, math.nan if job["lr"] == 3 or (job["lr"], job["seed"]) == (2, 1) else top]

    axes = {"lr": [3, 2, 1], "seed": [1, 2, 3]}
    sweep = study(curve, exclusive=axes, metric={"name": "r", "goal": goal})
    assert [winner.params["lr"] for winner in gs.best(sweep, top=3, **how)] == [1, 2]
    report = gs.report(sweep, **how)
    counts = [(group.n, group.diverged, group.best) for group in report.groups]
    assert counts == [(0, 3, False), (2, 1, False), (3, 0, True)]
    assert "2/3 seeds, 1 diverged" in report.text("latex") and report.groups[1].iqm is None


def test_a_job_that_failed_on_a_nan_has_diverged(here):
    script = 'test $2$4 != 21 || { echo loss is nan; exit 1; }; echo "r $2"'
    sweep = gs.Sweep("s", f"sh -c '{script}' sh", exclusive={"lr": [1, 2], "seed": [1, 2]})
    gs.run(sweep, tmux=False)
    assert gs.best(sweep, metric={"regex": r"r (\d)"})[0].params == {"lr": 1}


def test_an_earlier_value_never_stands_in_for_an_unreadable_last_one(study):
    sweep = study(lambda _: 5, exclusive={"seed": [1, 2]})
    with open(Path(gs.status(sweep)[0].dir, "log.jsonl"), "a") as file:
        file.write('{"step": 20, "r": "#VALUE!"}\n')
    [group] = gs.report(sweep).groups
    assert (group.n, group.not_counted) == (1, {"with a last value that is no number": 1})


def test_scores_at_a_step_and_under_the_curve(study):
    sweep = study(lambda job: [0, 8, 2, 6][: job["n"]], exclusive={"n": [2, 4]})
    assert means(gs.report(sweep, at=20)) == [8, 8]
    assert means(gs.report(sweep, at=35)) == [None, 2]
    assert gs.report(sweep, at=35).groups[0].not_counted == {"not at step 35": 1}
    assert means(gs.report(sweep, at=30, last=2)) == [None, 5]
    assert means(gs.report(sweep, auc=True)) == pytest.approx([4, (40 + 50 + 40) / 30])
    assert means(gs.report(sweep, auc=True, at=15)) == [2, 2]
    assert means(gs.report(sweep, metric={"name": "r", "step": 20})) == [8, 8]


def test_several_metrics_each_have_their_goal_and_their_table(study, capfd):
    study(
        lambda job: job["x"], exclusive={"x": [1, 2]}, metric=["r", {"name": "cost", "goal": "min"}]
    )
    files = ["t.csv", "t.html", "t.png", "t.tex"]
    report = gs.report("runs/study", output=files)
    assert [(g.metric, g.mean) for g in report.groups if g.best] == [("r", 2), ("cost", -2)]
    assert [row["metric"] for row in csv.DictReader(Path("t.csv").read_text().splitlines())] == [
        "r",
        "r",
        "cost",
        "cost",
    ]
    assert Path("t.tex").read_text().count("toprule") == 2
    assert gs.best("runs/study")[0].mean == 2
    main(["report", "runs/study", "--metric", "cost:max", "--metric", "r:min", "--json"])
    rows = map(json.loads, capfd.readouterr().out.splitlines())
    assert [(row["metric"], row["mean"]) for row in rows if row["best"]] == [("cost", -1), ("r", 1)]


def test_pooling_choosing_and_sorting(study):
    axes = {"lr": [1e-2, 1e-4, 1e-3], "width": [1, 3], "seed": [1, 2]}
    sweep = study(lambda job: job["width"] - abs(math.log10(job["lr"]) + 3), exclusive=axes)
    for pooling in ({"group_by": "lr"}, {"ignore": ["width"]}):
        report = gs.report(sweep, sort="lr", **pooling)
        assert [(g.settings["lr"], g.n, g.mean) for g in report.groups] == [
            (1e-4, 4, 1),
            (1e-3, 4, 2),
            (1e-2, 4, 1),
        ]
        assert report.notes == ["Averaged as asked, besides seeds: width."]
    assert means(gs.report(sweep, where=["lr<1e-2", "width!=1"], sort="mean")) == [3, 2]
    top = gs.best(sweep, top=2)
    assert [(winner.rank, winner.mean) for winner in top] == [(1, 3), (2, 2)]
    assert "# 2. lr=0.01 width=3 (2.000" in top.text()


@pytest.fixture
def unlike_tasks(study):
    """`a` wins on the task with large numbers, and `b` on the two others."""
    scores = {"big": (1000, 900, 0), "small": (0.1, 0.9, 0.5), "other": (1, 9, 5)}
    axes = {"task": list(scores), "algo": ["a", "b", "c"], "seed": [0, 1]}
    return study(lambda job: scores[job["task"]]["abc".index(job["algo"])], exclusive=axes)


def test_scores_on_one_scale_choose_one_setting_for_all_tasks(unlike_tasks):
    assert means(gs.report(unlike_tasks, normalize="range"))[:6] == pytest.approx(
        [1, 0.9, 0, 0, 1, 0.5]
    )
    assert [winner.params["algo"] for winner in gs.best(unlike_tasks)] == ["a", "b", "b"]
    common = gs.best(unlike_tasks, across_tasks=True)
    assert [(w.params["algo"], w.mean) for w in common] == [("b", 900), ("b", 0.9), ("b", 9)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("b.csv", "big,0,2000\nsmall,0,1\nother,-1,9\n"),
        ("b.csv", "\ufefftask;expert;random\r\nbig;2000;0\r\n\r\nsmall;1,0;0\r\nother;9;-1;\r\n"),
        ("b.csv", "sep=;\nmax;note;env;min\n2.000;a;big;0\n1,0;;small;0\n9;b;other;-1\n"),
        ("b.csv", 'Bounds\ntask,low,high\nbig,0,"2,000"\nsmall,0,1\nother,\u22121,9\n'),
        ("b.yaml", "big: [0, 2e3]\nsmall: {max: 1.00, min: 0}\nother: [-1, 9]\n"),
    ],
)
def test_a_table_of_bounds(unlike_tasks, name, text):
    Path(name).write_text(text)
    assert means(gs.report(unlike_tasks, normalize=name))[::3] == pytest.approx([0.5, 0.1, 0.2])


def test_against_a_baseline(unlike_tasks):
    report = gs.report(unlike_tasks, baseline="algo=c", normalize="range", profile="p.csv")
    a, b, c = report.groups[:3]
    assert (a.improvement["probability"], c.improvement) == (1, None)
    assert a.improvement_across_tasks["probability"] == pytest.approx(1 / 3)
    assert b.improvement_across_tasks == pytest.approx(
        {"probability": 1, "ci_low": 0.654, "ci_high": 1}, abs=1e-3
    )
    resampled = gs.report(unlike_tasks, baseline="algo=c", interval="percentile")
    assert "| 0.33 [0.33, 0.33] | 1.00 [1.00, 1.00] |  |" in resampled.text()
    lower = gs.report(unlike_tasks, baseline="c", minimize=True, profile="p.svg").groups[0]
    assert lower.improvement_across_tasks["probability"] == pytest.approx(2 / 3)
    first = next(csv.DictReader(Path("p.csv").read_text().splitlines()))
    assert (first["settings"], first["score"], float(first["fraction"])) == (
        "algo=a",
        "0.0",
        pytest.approx(1 / 3),
    )


def test_all_within_the_noise_are_marked(study):
    sweep = study(
        lambda job: job["x"] + job["seed"], exclusive={"x": [0, 9.9, 10], "seed": [1, 2, 3]}
    )
    report = gs.report(sweep)
    marks = [(group.best, group.within_noise) for group in report.groups]
    assert marks == [(False, False), (False, True), (True, True)]
    assert report.text().count("**") == 4


def test_among_many_settings_each_keeps_one_colour(study):
    axes = {"task": ["up", "down", "ends"], "x": range(12)}
    score = {"up": lambda x: x, "down": lambda x: -x, "ends": lambda x: abs(x - 5.4)}
    gs.report(study(lambda job: [0, score[job["task"]](job["x"])], exclusive=axes), output="c.svg")
    pairs = re.findall(
        r"stroke: (#\w+)[^>]*>\s*</g>\s*<g id=\"text_\d+\">\s*<text[^>]*>(x=\d+)<",
        Path("c.svg").read_text(),
    )
    assert len(pairs) == 15
    assert len(set(pairs)) == len(dict(pairs)) == len(set(dict(pairs).values())) == 10


def test_a_dead_attempts_score_does_not_count_and_explain_says_so(here, capfd):
    Path("t.sh").write_text(
        'f=$GEN_SWEEP_JOB_DIR/log.csv; test -e $f && { printf "3,9\\n950,30\\n" >> $f; exit; }\n'
        'printf "step,r\\n5,10\\n977,950\\n" > $f; exit 1'
    )
    gs.run(gs.Sweep("s", "sh t.sh", retries=1, retry_backoff=0, metric="r"), tmux=False)
    [one] = gs.report("runs/s", best=True).explain()
    assert (one.score, one.files, one.step_key, one.step, one.attempt) == (
        30,
        ["log.csv"],
        "step",
        950,
        2,
    )
    assert main(["report", "runs/s", "--explain"]) == 0
    assert capfd.readouterr().out.splitlines()[1:] == [
        "    log.csv: key r, step 950, attempt 2",
        "    dropped 2 values from past where it began again",
    ]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"metric": {"name": "r", "gaol": "min"}}, "Did you mean 'goal'"),
        ({"metric": {"name": "r", "goal": "up"}}, "must be 'max' or 'min'"),
        ({"metric": {"goal": "min"}}, "needs a name"),
        ({"file": "x.csv"}, "no done job has a file 'x.csv'"),
        ({"group_by": "algos"}, "Did you mean 'algo'"),
        ({"group_by": "algo", "ignore": "algo"}, "in both"),
        ({"sort": "speed"}, "Choose from: mean, task, algo"),
        ({"baseline": "algo=z"}, "is no column"),
        ({"baseline": "algo=a,b"}, "fits 2 columns"),
        ({"normalize": {"big": [0, 1]}}, "no bounds for small"),
        ({"normalize": {"big": [1, 1]}}, "two different numbers"),
        ({"normalize": "rnage"}, "give `range`, or a file"),
        ({"where": "seed<few"}, "needs one number"),
        ({"auc": True, "last": 2}, "two ways"),
        ({"at": math.nan}, "must be finite"),
        ({"profile": "p.txt"}, "ends in .csv"),
    ],
)
def test_bad_input_names_the_cause(unlike_tasks, keywords, message):
    with pytest.raises(gs.SweepError, match=message):
        gs.report(unlike_tasks, **keywords)
