"""Several methods in one table, their labels, and a study's outputs."""

import dataclasses
import os
import re
from pathlib import Path

import pytest
from support.paper import finished_study, log_rows, means

import gen_sweep.launcher as gs
from gen_sweep.launcher.cli.main import main

pytestmark = pytest.mark.usefixtures("here")

FINAL = {
    ("Cheetah", "ours"): 502,
    ("Cheetah", "DrQ-v2"): 402,
    ("Cheetah", "SAC"): 300,
    ("Walker", "ours"): 502,
    ("Walker", "DrQ-v2"): 402,
    ("Walker", "SAC"): 450,
}


def logged(name, rows, **settings):
    sweep = gs.Sweep(name, "true", **{"exclusive": {"seed": [1, 2]}, **settings})
    gs.run(sweep, tmux=False, parallel=1)
    for job in gs.status(sweep):
        log_rows(job.dir, rows(job.params))
    return sweep


def test_scripts_that_name_things_differently_share_one_table():
    report = gs.report(finished_study())
    assert [table.name for table in report.tables] == ["return"]
    assert means(report) == FINAL
    assert report.text().startswith("| task | ours | DrQ-v2 | SAC |")
    assert "differ" not in report.text() and "separate" not in report.text()
    assert [group.task for group in report.groups[:2]] == ["cheetah-run", "cheetah_run"]


def test_each_sweep_counts_steps_by_its_own_key():
    study = finished_study()
    at_2000 = means(gs.report(study, at=2000))
    assert (at_2000["Walker", "ours"], at_2000["Walker", "DrQ-v2"]) == (202, 162)
    assert at_2000["Walker", "SAC"] is None


def test_step_scale_puts_steps_in_another_unit():
    def rows(job):
        return [{"step": step, "r": step} for step in (10, 20, 30, 40)]

    plain = logged("plain", rows, metric="r")
    repeated = logged("repeated", rows, metric={"name": "r", "step_scale": 2})
    assert means(gs.report(plain, repeated, at=40)) == {("", "plain"): 40, ("", "repeated"): 20}


def test_a_declared_step_does_not_excuse_a_sweep_that_counts_epochs():
    frames = logged(
        "a",
        lambda job: [{"frame": n, "r": 1} for n in (5, 10)],
        metric={"name": "r", "step": "frame"},
    )
    epochs = logged("b", lambda job: [{"epoch": n, "r": 1} for n in (5, 10)], metric="r")
    with pytest.raises(gs.SweepError, match="steps in one unit"):
        gs.report(frames, epochs, at=10)


@pytest.mark.parametrize("name", ["return", "eval/episode_reward", "charts/episodic_return"])
def test_a_metric_is_asked_for_by_its_label_or_any_of_its_names(name):
    assert means(gs.report(finished_study(), metric=name)) == FINAL


def test_metrics_with_no_label_in_common_get_tables_without_empty_columns():
    first = logged("a", lambda job: [{"step": 1, "x": 1}], metric="x")
    second = logged("b", lambda job: [{"step": 1, "y": 2}], metric="y")
    report = gs.report(gs.Study([first, second]))
    assert [(group.metric, group.column) for group in report.groups] == [("x", "a"), ("y", "b")]
    assert any("give the two one label" in note for note in report.notes)
    joined = gs.report(first, second, labels={"x": "z", "y": "z"})
    assert [(group.metric, group.mean) for group in joined.groups] == [("z", 1), ("z", 2)]
    Path("p.csv").write_text("method,task,mean\nSAC,a,1\n")
    with pytest.raises(gs.SweepError, match="may be of x or of y"):
        gs.report(first, second, "p.csv")


def test_goals_that_differ_under_one_label_are_refused():
    first = logged("a", lambda job: [{"x": 1}], metric={"name": "x", "label": "z"})
    second = logged("b", lambda job: [{"y": 2}], metric={"name": "y", "label": "z", "goal": "min"})
    with pytest.raises(gs.SweepError, match="declared in two ways"):
        gs.report(first, second)
    for keywords in ({"metric": "z"}, {"metric": "z:min", "select_by": "z"}):
        with pytest.raises(gs.SweepError, match="write z:max or z:min"):
            gs.report(first, second, **keywords)
    for keywords in ({"metric": "z:min"}, {"metric": "z", "minimize": True}):
        assert gs.report(first, second, **keywords).tables[0].minimize


def test_an_asked_metric_keeps_whatever_the_sweeps_agree_on():
    def declaring(name, level, last):
        def rows(job):
            start = level + job["seed"] / 100
            return [{"step": step, "loss": start + step / 10} for step in (1, 2, 3)]

        metric = {"name": "loss", "goal": "min", "step": 2, "last": last}
        return logged(name, rows, metric=metric, exclusive={"seed": [1, 2, 3]})

    report = gs.report(gs.Study([declaring("a", 5, 1), declaring("b", 0, 2)]), metric="loss")
    found = {group.column: (round(group.mean, 2), group.within_noise) for group in report.groups}
    assert found == {"a": (5.22, False), "b": (0.22, True)}


def test_published_scores_stay_out_of_another_metrics_table():
    study = finished_study()
    for job in gs.status("runs/ours"):
        log_rows(job.dir, [{"step": 1, "loss": 7}], "loss.jsonl")
    assert "SAC" not in gs.report(study, metric="loss").table.columns


def test_labels_change_no_id():
    def ids(metric):
        grid = {"exclusive": {"lr": [1, 2], "seed": [1]}, "tune": {"budget": 2}}
        tuned = gs.Sweep("tuned", "true", metric=metric, **grid)
        return [job.id for job in gs.jobs(gs.Sweep("final", "true", needs=[tuned]))]

    assert ids("r") == ids({"name": "r", "label": "return"})


@pytest.mark.parametrize(
    ("where", "rows", "columns"),
    [
        ("task=Cheetah", ["Cheetah"], ["ours", "DrQ-v2", "SAC"]),
        ("task!=Cheetah", ["Walker"], ["ours", "DrQ-v2", "SAC"]),
        ("method=ours,DrQ-v2", ["Cheetah", "Walker"], ["ours", "DrQ-v2"]),
        ("method!=drq", ["Cheetah", "Walker"], ["ours", "SAC"]),
        ("seed=1,2", ["Cheetah", "Walker"], ["ours", "DrQ-v2", "SAC"]),
    ],
)
def test_where_chooses_by_names_and_labels(where, rows, columns):
    table = gs.report(finished_study(), where=where).table
    assert (list(table.by_task), table.columns) == (rows, columns)


def test_order_and_transposing():
    report = gs.report(finished_study(), order=["SAC", "walker_walk", "drq"], transpose=True)
    lines = [line.strip("| ").split(" | ") for line in report.text().splitlines()[:5]]
    assert lines[0] == ["Walker", "Cheetah", r"P(beats others) \[95% CI\]"]
    assert [line[0] for line in lines[2:]] == ["SAC", "DrQ-v2", "ours"]
    assert lines[3][1] == "402.0 ± 1.0 (3)"
    assert main(["report", "study.py", "--transpose"]) == 0


def test_labels_of_parameters_and_values():
    grid = {"algo": ["sac", "td3"], "lr": [0.1, 0.2], "seed": [1]}
    sweep = logged("s", lambda job: [{"r": 1}], metric="r", exclusive=grid)
    labels = {"sac": "SAC", "lr": "rate", "lr=0.2": "fast", "algo=td3 lr=0.2": "Ours"}
    columns = gs.report(sweep, labels=labels).table.columns
    assert columns == ["SAC rate=0.1", "SAC fast", "algo=td3 rate=0.1", "Ours"]
    alone = gs.report(sweep, labels=labels, where="algo=sac", order=["lr"], baseline="lr=0.1")
    assert alone.table.columns == ["rate=0.1 SAC", "fast SAC"]


def test_one_label_never_pools_results():
    def sweep(name, tasks, value):
        grid = {"task": tasks, "seed": [1]}
        return logged(name, lambda job: [{"r": value}], metric="r", exclusive=grid)

    first, second, third = sweep("a", ["x", "z"], 1), sweep("b", ["y"], 2), sweep("c", ["x"], 3)
    labels = dict.fromkeys("abc", "SAC")
    assert gs.report(first, second, labels=labels).table.columns == ["SAC"]
    assert gs.report(first, third, labels=labels).table.columns == ["SAC (a)", "SAC (c)"]
    with pytest.raises(gs.SweepError, match="x and z have the one label"):
        gs.report(first, labels={"x": "T", "z": "T"})


def test_bounds_may_name_a_row_by_any_of_its_tasks():
    study = finished_study()
    bounds = {"cheetah_run": [0, 1000], "Walker": [0, 500]}
    report = gs.report(study, normalize=bounds)
    assert means(report) == pytest.approx(
        {k: v / bounds.get(k[0], [0, 1000])[1] for k, v in FINAL.items()}
    )
    assert report.groups[2].std == pytest.approx(0.02)
    with pytest.raises(gs.SweepError, match="two pairs of bounds"):
        gs.report(study, normalize={**bounds, "cheetah-run": [0, 9]})


def test_an_ablation_shows_each_variants_difference_from_the_full_method():
    from scipy.stats import ttest_ind

    def rows(job):
        return [{"r": job["width"] + job["bonus"] * job["seed"]}]

    grid = {"width": [100, 200], "seed": [1, 2, 3]}
    ablate = {"no bonus": {"bonus": 1}}
    sweep = logged("s", rows, metric="r", base={"bonus": 10}, exclusive=grid, ablate=ablate)
    report = gs.report(sweep, difference=True)
    low, high = ttest_ind([1, 2, 3], [10, 20, 30], equal_var=False).confidence_interval()
    expected = pytest.approx({"mean": -18, "ci_low": low, "ci_high": high}, abs=0.01)
    assert [group.difference for group in report.groups] == [None, None, expected, expected]
    assert f"220.0 ± 10.0 (3) | -18.0 [{low:+.1f}, {high:+.1f}] (3)" in report.text()
    with pytest.raises(gs.SweepError, match="needs a sweep with ablate"):
        gs.report(finished_study(), difference=True)
    gaps = [g.difference for g in gs.report("study.py", baseline="drq", difference=True).groups]
    assert [gap and gap["mean"] for gap in gaps] == [100, None, -102, 100, None, 48]
    assert gaps[2]["ci_low"] is not None and gaps[5]["ci_low"] is None


def test_report_rebuilds_every_output_with_its_own_options():
    outputs = {"paper/main.md": {"last": 2}, "paper/ours.csv": {"stage": "ours"}, "all.tex": None}
    study = finished_study(outputs)
    assert main(["report", study, "--best", "--where", "task=Walker"]) == 0
    assert "| Cheetah | **452.0 ± 1.0** (3) | 362.0" in Path("paper/main.md").read_text()
    assert "drq" not in Path("paper/ours.csv").read_text()
    before = {name: os.stat(name).st_mtime_ns for name in outputs}
    assert gs.report(study).written == list(outputs)
    assert {name: os.stat(name).st_mtime_ns for name in outputs} == before


def test_an_output_that_cannot_be_made_is_named_and_the_rest_are_written(capsys):
    study = finished_study({"a.md": {"where": "task=none"}, "b.md": {}})
    Path("a.md").write_text("old")
    assert main(["report", study]) == 2
    assert "a.md is out of date" in capsys.readouterr().err
    assert Path("b.md").exists()


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        ({"a.md": {"lats": 3}}, "the output a.md has no keyword 'lats'. Did you mean 'last'"),
        ({"a.md": {"last": "3"}}, "last must be a whole number"),
        ({"a.md": {"output": "b.md"}}, "no keyword 'output'"),
        ({"a.doc": {}}, "name a file that ends in"),
        ({"a.md": 3}, "must be a dict of options"),
    ],
)
def test_a_mistyped_output_is_refused(outputs, message):
    Path("p.csv").write_text("method,task,mean\nSAC,a,1\n")
    with pytest.raises(gs.SweepError, match=message):
        gs.report(gs.Study(["p.csv"], outputs={"first.md": {}, **outputs}))
    assert not Path("first.md").exists()


def test_a_study_in_yaml_whose_paths_start_from_its_folder():
    finished_study()
    Path("paper").mkdir()
    Path("paper/bounds.csv").write_text("Cheetah,0,1000\n")
    Path("paper/study.yaml").write_text("""
study:
  - name: ours
    command: "true"
    exclusive: {task: [cheetah-run], seed: [1, 2, 3]}
    metric: {name: charts/episodic_return, label: return}
  - ../runs/drq
  - {path: ../published.csv, name: paper}
labels: {cheetah-run: Cheetah, cheetah_run: Cheetah}
order: [SAC]
outputs:
  main.md: {where: {task: Cheetah}, normalize: bounds.csv}
""")
    gs.report("paper/study.yaml")
    text = Path("paper/main.md").read_text()
    assert "| task | SAC | ours | drq |" in text and "| Cheetah | 0.300 ± 0.020" in text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("study: [a.csv]\nlabel: {}", "line 2: a study has no setting 'label'"),
        ("study: [missing.py]", "missing.py, which is not there"),
        ("study: [s.yaml]", "defines a study"),
        ("study: []", "needs a source"),
        ("study: [{name: a, command: x}, {name: a, command: y}]", "two different stages"),
        ("study: [{path: a.csv, label: x}]", "no setting 'label'"),
        ("study: [a.csv]\nlabels: {a: [b]}", r"labels\['a'\] must be text"),
    ],
)
def test_a_bad_study_is_refused(text, message):
    Path("s.yaml").write_text(text)
    with pytest.raises(gs.SweepError, match=message):
        gs.report("s.yaml")


def test_best_takes_one_sweep_of_a_study():
    study = finished_study()
    with pytest.raises(gs.SweepError, match="--stage"):
        gs.best(study)
    assert list(gs.best(study, stage="drq").good_config) == ["cheetah_run", "walker_walk"]


def test_a_method_keeps_its_colour_in_every_output():
    study = finished_study()
    assert gs.report(study).table.colour_numbers == {"ours": 0, "DrQ-v2": 1, "SAC": 2}
    assert gs.report(study, stage="drq").table.colour_numbers == {"DrQ-v2": 1}
    assert gs.report(study, where="method=SAC").table.colour_numbers == {"SAC": 2}


def test_what_was_written_by_hand_is_never_lost():
    study = finished_study({"main.tex": {}, "proofs.tex": "appendix", "notes.md": "appendix"})
    manuscript = "\\documentclass{article}\n"
    for name, text in {"main.tex": manuscript, "proofs.tex": "Proof.", "notes.md": "Mine."}.items():
        Path(name).write_text(text)
    assert "main.tex is a LaTeX document" in gs.report(study).failures[0]
    assert Path("main.tex").read_text() == manuscript
    Path("study.py").write_text(Path("study.py").read_text().replace("DrQ-v2", "DrQ"))
    for last in (1, 2):
        gs.report(study, last=last, output=["t.tex", "t.md"])
    backups = {path.name: path.read_text() for path in Path().glob("*.bak")}
    assert backups == {"proofs.tex.bak": "Proof.", "notes.md.bak": "Mine."}
    Path("bounds.csv").write_text("Cheetah,0,1\nWalker,0,1\n")
    with pytest.raises(gs.SweepError, match="holds the bounds"):
        gs.report(study, normalize="bounds.csv", output="./bounds.csv")


def test_a_report_in_another_folder_leaves_the_outputs_alone(monkeypatch):
    gs.report(finished_study({"paper/t.md": {}}))
    monkeypatch.chdir("paper")
    before = Path("t.md").read_text()
    assert "in the folder that you launched from" in gs.report("../study.py").failures[0]
    assert Path("t.md").read_text() == before


@pytest.mark.parametrize("where", ["method=our,SAC", {"method": ["our", "SAC"]}, "env=cheeta_run"])
def test_a_mistyped_value_does_not_drop_a_method(where):
    with pytest.raises(gs.SweepError, match=r"no job meets.*Did you mean"):
        gs.report(finished_study(), where=where)


def test_a_script_that_repeats_actions_must_say_which_count_is_meant():
    def rows(job):
        return [{"step": frame // 2, "frame": frame, "r": frame} for frame in (200, 600, 1000)]

    plain = logged("plain", lambda job: [{"step": s, "r": s} for s in (200, 1000)], metric="r")
    drq = logged("drq", rows, metric="r", base={"num_train_frames": 1000})
    with pytest.raises(gs.SweepError, match="steps in one unit"):
        gs.report(plain, drq, at=200)
    named = dataclasses.replace(drq, metric={"name": "r", "step": "frame"})
    assert set(means(gs.report(plain, named, at=200)).values()) == {200}


def test_the_appendix_names_nobody():
    base = {"wandb_entity": "acmelab", "data": "/home/ada/sets/d4rl.npz", "auth": "hunter22"}
    base["uri"] = "http://gpu7.acme-univ.edu:5000"
    text = gs.appendix(logged("s", lambda job: [{"r": 1}], metric="r", base=base))
    assert "d4rl" in text and not re.search("acme|ada|hunter|gpu7", text)


def test_a_misspelt_label_is_pointed_out(caplog):
    gs.report(finished_study())
    assert "names nothing" not in caplog.text
    gs.report("study.py", labels={"ourss": "Ours"})
    assert "The label of 'ourss' names nothing. Did you mean 'ours'?" in caplog.text


def test_an_axis_of_environments_is_not_taken_for_a_hyperparameter():
    grid = {"env-id": ["a", "b"], "lr": [1, 2], "seed": [1]}
    plain = logged("s", lambda job: [{"r": 1}], metric="r", exclusive=grid)
    assert any("good_config_key to 'env-id'" in note for note in gs.report(plain).notes)
    with pytest.raises(gs.SweepError, match="easiest env-id"):
        gs.jobs(dataclasses.replace(plain, tune={"budget": 4}))
    assert gs.jobs(dataclasses.replace(plain, tune={"budget": 4}, good_config_key="env-id"))


def test_a_launch_warns_of_a_baseline_that_keeps_the_winners_other_values(caplog):
    grid = {"lr": [1, 2], "gamma": [3, 4]}
    tuned = gs.Sweep("tuned", "true", exclusive=grid, metric="r", tune={"budget": 4})
    gs.jobs(gs.Sweep("a", "true", needs=[tuned], ablate={"old": {"lr": 1, "gamma": 3}}))
    assert "runs with the" not in caplog.text
    gs.jobs(gs.Sweep("b", "true", needs=[tuned], exclusive={"lr": ["{needs.tuned.lr}", 1]}))
    assert "every value of lr runs with the gamma that won tuned" in caplog.text


def test_best_does_not_call_a_lone_seed_within_the_noise():
    rows = "a,t,1,46\na,t,2,46.3\nb,t,1,43\nb,t,2,43.3\nc,t,1,23\n"
    Path("s.csv").write_text("method,task,seed,score\n" + rows)
    assert re.search("Clearly ahead of method=b.*Too few seeds.*method=c", gs.best("s.csv").text())


@pytest.mark.parametrize("label", [None, "return"])
def test_old_runs_do_not_take_a_sweeps_step_scale(label):
    def rows(job):
        return [{"step": step, "r": step + job["seed"]} for step in (10, 20, 30, 40)]

    ours = logged("ours", rows, metric={"name": "r", "step_scale": 2, "label": label})
    for seed in (1, 2):
        log_rows(f"old/{seed}", rows({"seed": seed}))
    silent = gs.Study([ours, "old/{seed}"])
    assert [group.mean for group in gs.report(silent).groups] == [41.5, 41.5]
    with pytest.raises(gs.SweepError, match="old does not say whether it needs one too"):
        gs.report(silent, at=40)
    for scale, expected in ((1, 41.5), (2, 21.5)):
        old = {"path": "old/{seed}", "metric": {"name": "r", "step_scale": scale, "label": label}}
        groups = gs.report(gs.Study([ours, old]), at=40).groups
        assert [group.mean for group in groups] == [21.5, expected]


def test_a_baseline_may_lack_a_further_metric():
    ours = logged("ours", lambda job: [{"r": 5 + job["seed"], "cost": 1}], metric=["r", "cost:min"])
    Path("p.csv").write_text("method,task,seed,score\nSAC,a,1,1\nSAC,a,2,2\n")
    report = gs.report(gs.Study([ours, "p.csv"]), baseline="SAC", difference=True)
    assert [table.baseline for table in report.tables] == ["SAC", None]
    assert "The baseline, SAC, has no cost." in report.notes
    assert "{The metric is cost. Lower is better.}" in report.text("latex")
    with pytest.raises(gs.SweepError, match="--baseline SAD is no column"):
        gs.report(gs.Study([ours, "p.csv"]), baseline="SAD")
