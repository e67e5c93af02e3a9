"""Results that gen-sweep did not launch: CSV files, and folders of old runs."""

import random
from pathlib import Path

import pytest
from scipy.stats import ttest_ind_from_stats
from support.paper import log_rows, means

import gen_sweep.launcher as gs
from gen_sweep.launcher.cli.main import main

SEEDS = "method,task,seed,score\nSAC,hop,1,1000.5\nSAC,hop,2,3000.5\nTD3,hop,1,-4\n"
OLD = "old/{algo}/{task}/seed{seed}"


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def report_of(text, **keywords):
    Path("p.csv").write_bytes(text.encode())
    return gs.report("p.csv", **keywords)


def old_run(folder, top, steps=(10, 20, 30, 40), name="r"):
    log_rows(folder, [{"step": step, name: top - 40 + step} for step in steps])


@pytest.mark.parametrize(
    "text",
    [
        SEEDS,
        "\ufeff" + SEEDS.replace("\n", "\r\n"),
        SEEDS.replace("\n", "\r"),
        SEEDS.replace(",", ";").replace(".", ","),
        SEEDS.replace(",", ";").replace("000.", ".000,"),
        SEEDS.replace(",", "\t").replace("000.", ",000."),
        SEEDS.replace(",", "   "),
        SEEDS.replace(",", " , "),
        SEEDS.replace("1000.5", '"1,000.5"').replace("-", "\u2212"),
        SEEDS.replace("\n", ",,\n,,,\n"),
        "Table 2, final scores\n\n" + SEEDS + "# checked twice\n",
        "sep=,\n" + SEEDS.replace("method,task,seed,score", "Method,TASK,Seed, Score"),
        SEEDS + SEEDS.replace(",1,", ",1.0,"),
        SEEDS.replace("\n", ",x\n"),
        SEEDS + "TD3,hop,2,n/a\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(text):
    assert means(report_of(text)) == {("hop", "SAC"): 2000.5, ("hop", "TD3"): -4}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("method,task,seed,score\n", "no rows"),
        ("algo,task,seed,score\na,b,1,2\n", "needs the columns method and task"),
        ("method,task,score\na,b,2\n", "either seed, score"),
        ("method,task,mean,mean\na,b,2,3\n", "two columns called mean"),
        (
            SEEDS + "SAC,hop,1,7\n",
            "line 5: SAC on hop, seed 1, already has another value, in line 2",
        ),
        (SEEDS + "sac.,hop,3,7\n", "line 5: sac. on hop looks like SAC on hop in line 2"),
        (SEEDS + "SAC,hop,Mean:,7\n", "this row sums up others"),
        (SEEDS + ",hop,3,7\n", "line 5: the method or the task is empty"),
        (SEEDS + "SAC,hop,,7\n", "a score but no seed"),
        (SEEDS + "SAC,hop,3,1,000\n", "more cells than the header"),
        (SEEDS + 'SAC,"hop,3,7\n', "line 5: a quote is out of place"),
        (SEEDS + "SAC,hop,3,85%\n", "score is '85%', which is no number"),
        ("method;task;mean\na;b;1,234\n", "thousands or decimals"),
        ("method;task;mean\na;b;1,5\nc;b;1.5\n", "both decimal commas and decimal points"),
        ("method,task,mean\na,b,5 ± 2\n", "columns mean and std"),
        ("method,task,mean,std\na,b,5,-2\n", "std is -2"),
        ("method,task,mean,n\na,b,5,2.5\n", "n is 2.5"),
        ("method,task,seed,score,mean\na,b,1,5,\na,b,,,6\n", "both seeds and a mean"),
        ("method,task,seed,step,score\na,b,1,5,1\na,b,1,,6\n", "line 3: the step is empty"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(text, message):
    with pytest.raises(gs.SweepError, match=message):
        report_of(text)


def test_curves_in_any_order_of_rows():
    rows = [f"a,t,{seed},{step},{seed + step}" for seed in (1, 3) for step in (10, 20, 30)]
    random.Random(0).shuffle(rows)
    text = "\n".join(["method,task,seed,step,score", *rows])
    scores = [
        report_of(text, **keywords).groups[0].mean for keywords in ({}, {"at": 20}, {"last": 3})
    ]
    assert scores == [32, 22, 22]
    assert sorted(point.value for point in gs.curves("p.csv")) == [11, 13, 21, 23, 31, 33]
    assert gs.best("p.csv")[0].params == {"method": "a"}
    assert report_of(text + "\na,t,1,40,nan").groups[0].diverged == 1


def test_methods_that_look_like_seeds_are_not_averaged():
    assert len(report_of("method,task,seed,score\nm1,t,1,1\nm2,t,2,2\n").groups) == 2


def test_a_column_of_metrics_makes_a_table_for_each():
    report = report_of("method,task,metric,mean\na,t,return,5\na,t,cost,1\n")
    assert [(group.metric, group.mean) for group in report.groups] == [("return", 5), ("cost", 1)]


def mixed(*published):
    rows = [
        f"{m},{t},{s},{top + s},,,"
        for m, top in (("a", 10), ("b", 0))
        for t in "xy"
        for s in (1, 2, 3)
    ]
    return "\n".join(["method,task,seed,score,mean,std,n", *rows, *published])


def test_a_published_mean_enters_no_statistic_that_needs_seeds():
    without = report_of(mixed(), shared_scale=True, baseline="b")
    report = report_of(
        mixed("p,x,,,99,1,5", "p,y,,,99,,", "p,z,,,1,,"), shared_scale=True, baseline="b"
    )
    for ours, before in zip(
        [g for g in report.groups if not g.published], without.groups, strict=True
    ):
        assert before.across_tasks and ours.across_tasks == before.across_tasks
        assert ours.win_rate == before.win_rate
    for group in (group for group in report.groups if group.published):
        assert (group.iqm, group.ci_low, group.across_tasks, group.win_rate) == (None,) * 4
        assert (group.improvement, group.scores) == (None, {})
    assert [(g.n, g.std, g.best) for g in report.groups if g.published][:2] == [
        (5, 1, True),
        (None, None, True),
    ]
    assert "**99.00 ± 1.00** (5, published mean)" in report.text()
    assert "**99.00** (published mean)" in report.text()
    assert list(report.profiles()) == [("score", "a"), ("score", "b")]
    with pytest.raises(gs.SweepError, match="cannot be averaged"):
        gs.report("p.csv", ignore="method")


@pytest.mark.parametrize("mean", [7, 8, 9, 10, 11])
def test_a_published_mean_is_tested_only_with_its_std_and_n(mean):
    report = report_of(mixed(f"p,x,,,{mean},2,5", f"q,y,,,{mean},2,"))
    marks = {group.column: group.within_noise for group in report.groups if group.published}
    p_value = ttest_ind_from_stats(12, 1, 3, mean, 2, 5, equal_var=False).pvalue
    assert marks == {"p": p_value >= 0.05, "q": False}


def test_a_mean_curve_supports_only_scores_that_are_means():
    text = "method,task,step,mean,std,n\np,x,10,4,1,5\np,x,20,8,2,5\n"

    def figures(**keywords):
        [group] = report_of(text, **keywords).groups
        return group.mean, group.std

    assert [figures(), figures(at=10), figures(last=2)] == [(8, 2), (4, 1), (6, None)]
    assert figures(best=True) == (None, None)


@pytest.mark.parametrize("keywords", [{"at": 1}, {"auc": True}, {"window": "0:5"}])
def test_a_final_score_is_at_no_step(keywords):
    assert report_of(SEEDS, **keywords).groups[0].not_counted == {
        "with a final score and no step": 2
    }


def test_a_published_mean_does_not_set_the_range():
    report = report_of(mixed("p,x,,,25,,"), normalize="range")
    assert max(report.groups[0].scores.values()) == 1 and means(report)["x", "p"] == 2


def test_columns_that_end_at_unlike_steps_are_noted():
    text = "method,task,step,mean\na,t,100,1\nb,t,1000,2\n"
    assert any("another column ends: 1 job (p.csv:a/t)" in note for note in report_of(text).notes)
    assert not any("another column" in note for note in report_of(text, at=100).notes)


def test_tasks_that_look_alike_are_pointed_out():
    notes = report_of("method,task,mean\na,cheetah-run,1\nb,Cheetah_run,1\n").notes
    assert any("cheetah-run and Cheetah_run are separate rows" in note for note in notes)


def test_folders_of_old_runs_are_read_and_never_written_to(capsys):
    for algo, top in (("ppo", 100), ("sac", 200)):
        for seed in (1, 2, 10):
            old_run(f"old/{algo}/hop/seed{seed}", top + seed)
    old_run("old/ppo/hop/seed1_backup", 0)
    before = {path: path.stat().st_mtime_ns for path in Path().rglob("*")}
    report = gs.report(OLD, metric="r")
    assert means(report) == pytest.approx(
        {("hop", "ppo"): 104 + 1 / 3, ("hop", "sac"): 204 + 1 / 3}
    )
    assert list(report.groups[0].scores)[-1] == "old/ppo/hop/seed10/"
    assert "does not fit 1 folder, such as old/ppo/hop/seed1_backup" in report.notes[0]
    assert gs.best(OLD, metric="r").good_config == {"hop": {"algo": "sac"}}
    assert len(gs.curves(OLD, metric="r", where="seed<3")) == 16
    assert main(["report", OLD]) == 2
    assert "The jobs have: r" in capsys.readouterr().err
    with pytest.raises(gs.SweepError, match="only ever read"):
        gs.report(OLD, metric="r", output="old/ppo/hop/seed1/table.csv")
    assert {path: path.stat().st_mtime_ns for path in Path().rglob("*")} == before


def test_a_file_of_results_is_never_written_over():
    Path("link.csv").symlink_to("p.csv")
    for output in ("p.csv", "./link.csv"):
        with pytest.raises(gs.SweepError, match="only ever read"):
            report_of(SEEDS, output=output)
    assert gs.report(gs.Study(["p.csv"], outputs={"p.csv": {}})).failures
    assert Path("p.csv").read_text() == SEEDS


def test_an_old_run_that_died_early_is_left_out():
    old_run("old/ppo/hop/seed1", 100)
    old_run("old/ppo/hop/seed2", 100, steps=[10])
    [group] = gs.report(OLD, metric="r").groups
    assert (group.mean, group.not_counted) == (100, {"short": 1})
    assert gs.report(OLD, metric="r", early_stop=True).groups[0].n == 2


def test_old_runs_of_two_scripts_share_a_table_by_their_labels():
    old_run("old/ppo/hop/seed1", 1, name="x")
    old_run("old/sac/hop/seed1", 2, name="y")
    labels = ["x=return", "y=return"]
    assert list(means(gs.report(OLD, metric="return", labels=labels)).values()) == [1, 2]
    log_rows("old/sac/hop/seed1", [{"step": 1, "x": 9}], "other.jsonl")
    with pytest.raises(gs.SweepError, match="has both x and y"):
        gs.report(OLD, metric="return", labels=labels)


def test_a_regex_reads_an_old_runs_output():
    Path("old/ppo/hop/seed1").mkdir(parents=True)
    Path("old/ppo/hop/seed1/slurm-1.out").write_text("return: 3\nreturn: 5")
    Path("old/ppo/hop/seed1/stderr.txt").write_text("nothing")
    assert gs.report(OLD, regex=r"return: (\S+)").groups[0].mean == 5


@pytest.mark.parametrize(
    ("pattern", "folder", "params"),
    [
        (
            "runs/{env_id}__{algo}__{seed}__*",
            "runs/Hop-v1__ppo__1__1700",
            {"env_id": "Hop-v1", "algo": "ppo"},
        ),
        ("x/{task}_{seed}/", "x/cheetah_run_12", {"task": "cheetah_run"}),
        (
            "x/{task}_{algo:sac|td3}_{seed}",
            "x/cheetah_run_sac_1",
            {"task": "cheetah_run", "algo": "sac"},
        ),
        (
            "[a] b/{task}/lr{lr}/{task}-{seed}",
            "[a] b/007/lr1e-05/007-1",
            {"task": "007", "lr": 1e-5},
        ),
    ],
)
def test_a_pattern_gives_each_folders_settings(pattern, folder, params):
    old_run(folder, 1)
    assert gs.report(pattern, metric="r").groups[0].params == params


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        ("x/{task}_{algo}_{seed}_*", "in two ways, since task may be a or a_b"),
        ("x/{task}_{seed}_*", "the same seed of the same settings"),
        ("x/{task", "a brace that names no key"),
        ("x/{task}/log.jsonl", "no folder fits"),
    ],
)
def test_an_unclear_pattern_is_refused(pattern, message):
    old_run("x/a_b_c_1_monday", 1)
    old_run("x/a_b_c_1_tuesday", 1)
    with pytest.raises(gs.SweepError, match=message):
        gs.report(pattern, metric="r")


@pytest.mark.parametrize("scale", [0.1, 1e-5, 0.3, 4])
def test_a_step_scale_keeps_each_logged_step_within_reach(scale):
    steps = [3, 7, 300_000, 700_000]
    log_rows("old/1", [{"step": step, "r": step} for step in steps])
    rows = "".join(f"SAC,hop,{step},{step},1,3\n" for step in steps)
    Path("p.csv").write_text(f"method,task,step,mean,std,n\n{rows}")
    metric = {"name": "r", "step_scale": scale}
    study = gs.Study([{"path": path, "metric": metric} for path in ("old/{seed}", "p.csv")])
    for step in steps:
        groups = gs.report(study, at=round(step * scale, 9)).groups
        assert [(group.mean, group.std) for group in groups] == [(step, None), (step, 1)]


def test_the_method_of_old_runs_goes_by_that_name_in_every_option():
    for algo, top in (("ppo", 1), ("sac", 50)):
        for seed in (1, 2):
            old_run(f"old/{algo}/hop/seed{seed}", top + seed)
    report = gs.report(OLD, metric="r", group_by="method", baseline="method=ppo")
    assert (means(report), report.table.baseline) == (
        {("hop", "ppo"): 2.5, ("hop", "sac"): 51.5},
        "ppo",
    )
    assert [group.n for group in gs.report(OLD, metric="r", ignore="method").groups] == [4]


def test_a_winner_with_no_spread_is_not_said_to_be_within_the_noise():
    Path("p.csv").write_text("method,task,mean,std,n\nP,A,1000,,\nQ,A,1,0.1,10\n")
    assert "Too few seeds to test it against method=Q" in gs.best("p.csv").text()
