import shutil
import statistics

import pytest
from support.results import SCORER, records, report, scored_sweep

GRID = {"task": ["b", "a"], "score": [1, 5], "seed": [1, 2, 3]}


def test_groups_are_tasks_by_settings_whatever_follows_from_task_and_seed(lab):
    (lab.directory / "scorer.py").write_text(SCORER)
    lab.write(
        "def paths(job): job['path'] = f\"models/{job['task']}_{job['seed']}\"\n"
        f"sweep = Sweep('study', '{{python}} -S scorer.py', exclusive={GRID!r}, refine=paths,"
        "good_config={'a': {'gain': 10}})"
    )
    lab.run()
    found = records(lab)
    assert [record["params"] for record in found] == [
        {"task": "b", "score": 1},
        {"task": "b", "score": 5},
        {"task": "a", "score": 1, "gain": 10},
        {"task": "a", "score": 5, "gain": 10},
    ]
    expected = {
        "n": 3,
        "mean": 50.2,
        "std": 0.1,
        "iqm": 50.2,
        "ci_low": 49.9516,
        "ci_high": 50.4484,
    }
    assert {key: found[3][key] for key in expected} == pytest.approx(expected)
    assert found[3]["across_tasks"] is None
    pooled = records(lab, "--shared-scale")[3]
    assert pooled["across_tasks"]["iqm"] == pytest.approx(statistics.mean([5.2, 5.3, 50.1, 50.2]))
    assert records(lab, experiment="runs/study") == found

    lines = [" ".join(line.split()) for line in report(lab).stdout.splitlines()]
    assert lines[2] == "task score=1 score=5"
    assert lines[4] == "a 10.20 ± 0.10 (3) ▁▂▁▂ *50.20 ± 0.10 (3) ▇█▇█"
    assert lines[5].startswith("P(beats others) [95% CI] 0.00 [0.00, 0.")
    for flags, mean in [
        (["--last", "2"], 0.2),
        (["--best"], 3.2),
        (["--best", "--minimize"], -2.8),
    ]:
        assert records(lab, *flags)[0]["mean"] == pytest.approx(mean)


def test_failed_and_unlaunched_jobs_are_in_plain_sight_and_not_in_the_mean(lab):
    scored_sweep(lab, "--where", "seed=1,13", code=1, exclusive={"seed": [1, 2, 13]})
    (record,) = records(lab)
    assert (record["n"], record["mean"], record["std"]) == (1, 1.1, None)
    assert record["not_counted"] == {"not launched": 1, "failed": 1}
    for flags in ([], ["--format", "markdown"], ["--format", "latex"], ["--format", "csv"]):
        assert "1 not launched, 1 failed" in report(lab, *flags).stdout
    assert "(1/3)" in report(lab).stdout
    assert records(lab, "--unfinished")[0]["mean"] == pytest.approx(1.7)
    assert "Counted though unfinished: 1 failed" in report(lab, "--unfinished").stdout


def test_it_works_before_anything_has_finished(lab):
    lab.experiment(base={"wait_for": "go"}, exclusive={"seed": [1, 2, 3]})
    lab.gen_sweep("run", "exp.py")
    lab.wait_for_starts(2)
    assert "2 running, 1 pending" in report(lab, "-o", "empty.png").stdout
    assert records(lab)[0]["mean"] is None
    assert records(lab, command="best") == []


def test_a_job_that_ends_in_nan_is_pointed_out(lab):
    scored_sweep(lab)
    with open(lab.jobs()[0]["dir"] + "/metrics.jsonl", "a") as metrics:
        metrics.write('{"step": 50, "eval/return": NaN}\n')
    assert "Ending in NaN or infinity: 1 job" in report(lab).stdout
    assert "n/a (0/1, 1 diverged)" in report(lab).stdout


def test_an_edit_between_launches_never_mixes_settings(lab):
    scored_sweep(lab, base={"score": 1}, exclusive={"seed": [1, 2]})
    scored_sweep(lab, base={"score": 5}, exclusive={"seed": [3, 4]})
    assert [record["mean"] for record in records(lab)] == pytest.approx([5.35])
    assert "leaving out 2 launched jobs" in report(lab).stderr
    everything = records(lab, "--all")
    assert [(r["settings"], r["n"]) for r in everything] == [({"score": 1}, 2), ({"score": 5}, 2)]
    lab.run("--set", "seed=5")
    assert [record["n"] for record in records(lab, "--all")] == [2, 3]
    assert records(lab, "--set", "seed=3,5")[0]["mean"] == pytest.approx(5.4)


def test_axes_aligned_with_the_task_or_the_seed_are_not_columns(lab):
    scored_sweep(lab, exclusive={"seed": [1, 2]}, aligned={"task": ["a", "b"], "score": [1, 2]})
    assert [(r["settings"], r["n"]) for r in records(lab)] == [({}, 2), ({}, 2)]
    scored_sweep(lab, aligned={"seed": [1, 2], "init": ["x.pt", "y.pt"]})
    assert [(r["settings"], r["n"]) for r in records(lab)] == [({}, 2)]


def test_sweeps_are_compared_side_by_side(lab):
    scored_sweep(lab, name="old", exclusive={"task": ["a", "b"], "seed": [1, 2]})
    shutil.copy(lab.directory / "exp.py", lab.directory / "old.py")
    scored_sweep(lab, name="new", base={"score": 2}, exclusive={"task": ["a"], "seed": [1, 2]})
    table = report(lab, "runs/old", "--shared-scale", "--format", "markdown").stdout.splitlines()
    assert table[0] == "| task | new | old |"
    assert table[2] == "| a | **2.150 ± 0.071** (2) | 1.150 ± 0.071 (2) |"
    assert table[4].startswith("| IQM [95% CI] | n/a | 1.150 [")


def test_a_wide_table_gets_a_line_a_group_at_80_columns(lab):
    scored_sweep(lab, exclusive={"task": ["t" * 60], "score": range(6), "note": ["x" * 60, "y"]})
    lines = report(lab, env={"FORCE_COLOR": "1", "NO_COLOR": "1", "TERM": "dumb"}).stdout
    rows = [line for line in lines.splitlines() if "(1)" in line]
    assert len(rows) == 12
    assert max(map(len, rows)) <= 80


def test_bad_input_names_the_cause_and_writes_nothing(lab):
    scored_sweep(lab)
    for flags, message in [
        (
            ["--metric", "eval/retrun"],
            "Did you mean 'eval/return'? The jobs have: eval/return, loss",
        ),
        (["--regex", "("], "unterminated subpattern"),
        (["--regex", r"gain (\d+)"], "finds no number in any log"),
        (["--last", "0"], "--last must be 1 or more"),
        (["-o", "table.xlsx"], "name a file that ends in"),
    ]:
        assert message in report(lab, "-o", "table.md", *flags, code=2).stderr
    assert "eval/return, loss" in lab.gen_sweep("report", "exp.py", code=2).stderr
    assert "table.md" not in lab.files()


def test_best_gives_a_good_config_that_reproduces_the_winners(lab):
    grid = GRID | {"score": [1, 1.01, 5]}
    scored_sweep(lab, exclusive=grid, good_config={"a": {"gain": -1}})
    a, b = sorted(records(lab, command="best"), key=lambda record: record["task"])
    assert (a["params"], a["within_noise"]) == ({"gain": -1, "score": 1}, [{"score": 1.01}])
    assert (b["params"], b["mean"], b["within_noise"]) == ({"score": 5}, pytest.approx(5.2), [])
    assert records(lab, "--minimize", command="best")[0]["params"] == {"score": 1}

    text = report(lab, "-o", "tuned.py", command="best", experiment="runs/study").stdout
    assert "Within the noise of score=1.01" in text
    assert "Clearly ahead of score=1.01" in text
    assert "is kept" in report(lab, "-o", "exp.py", command="best", code=2).stderr
    lab.write(
        "from tuned import good_config\n"
        "sweep = Sweep('study', '{python} -S scorer.py', good_config=good_config,"
        "exclusive={'task': ['a', 'b'], 'seed': [1, 2, 3]})"
    )
    assert "nothing to run, 6 already done" in lab.run().stderr
