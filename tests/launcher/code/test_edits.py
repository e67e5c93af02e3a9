"""What `status`, `report`, `best`, `rerun` and `accept` do once the code has been edited."""

import json
import shutil
from pathlib import Path

import pytest
from support.lab import REPOSITORY, wait_until
from support.project import (
    edit,
    means,
    outdated,
    run,
    starts,
    write,
    write_project,
    write_stages,
    write_sweep,
)

import gen_sweep.launcher as gs


@pytest.fixture
def fixed_halfway(here):
    """Seeds 1 and 3 ran before a bug was fixed, and seed 5 after."""
    write_project(exclusive={"seed": [1, 3, 5]})
    run(where={"seed": [1, 3]})
    edit("model.py", "100", "200")
    run()
    return here


def test_results_from_before_and_after_a_fix_are_kept_apart(fixed_halfway):
    old, new = gs.report("exp.py").groups
    assert [(group.mean, group.n, group.outdated) for group in (old, new)] == [
        (102, 2, True),
        (205, 1, False),
    ]
    assert old.best and new.best  # each in its own code, since they are not ranked together
    assert "*" not in gs.report("exp.py").text().split("\n\n")[0].replace("**", "")
    assert {job.code for job in gs.status("exp.py")} == {old.code, new.code}
    assert means(where={"code": old.code}) == [(102, 2)]
    assert means(group_by="code") == means(all=True) == [(102, 2), (205, 1)]
    assert [n for _, n in means(ignore="code")] == [3]
    assert starts() == 3


def test_each_command_says_what_is_outdated_and_the_two_ways_out(fixed_halfway):
    for command in (["status"], ["report"], ["run", "--no-tmux"], ["run", "--dry-run"]):
        result = fixed_halfway.gen_sweep(command[0], "exp.py", *command[1:])
        [line] = [
            line for line in (result.stdout + result.stderr).split("\n") if "2 jobs are" in line
        ]
        assert "outdated: model.py changed" in line
        assert "rerun exp.py --outdated" in line and "accept exp.py" in line
    shown = fixed_halfway.gen_sweep("changes", "exp.py").stdout
    assert "-    return 100\n+    return 200" in shown and "agrees with today's code" in shown
    assert starts() == 3


@pytest.mark.parametrize("source", ["exp.py", "runs/study"])
def test_rerun_outdated_runs_only_those_and_keeps_their_old_output(fixed_halfway, source):
    assert gs.rerun(source, outdated=True, tmux=False).granted == 2
    assert means() == [(203, 3)] and outdated() == [False] * 3
    assert len(list(Path("runs/study/earlier").iterdir())) == 2
    assert gs.rerun(source, outdated=True, tmux=False).granted == 0 and starts() == 5


def test_rerun_outdated_of_a_folder_takes_a_new_snapshot(here):
    write_project(snapshot=True)
    run()
    edit("model.py", "100", "200")
    assert gs.rerun("runs/study", outdated=True, tmux=False).ok
    assert means() == [(201, 1)]


def test_accepting_covers_the_edits_so_far_and_no_later_one(fixed_halfway):
    assert len(gs.accept("exp.py").jobs) == 2
    assert outdated() == [False] * 3 and [n for _, n in means()] == [3]
    edit("model.py", "200", "300")
    assert outdated() == [True] * 3 and [n for _, n in means()] == [3]


def test_undoing_an_edit_makes_jobs_current_again(fixed_halfway):
    edit("model.py", "200", "100  # as it was")
    assert outdated() == [False, False, True]


def test_code_that_an_accepted_edit_has_moved_still_counts_for_old_jobs(here):
    write_project(exclusive={"seed": [1, 2]})
    run(where={"seed": 1})
    shutil.copy("model.py", "scoring.py")
    write("model.py", "from scoring import score")
    assert gs.accept("exp.py", check=True).ok
    edit("scoring.py", "100", "200")
    run()
    assert outdated() == [True, False] and means() == [(101, 1), (202, 1)]


def test_an_edit_to_one_methods_file_parts_only_that_methods_jobs(here):
    write_project(exclusive={"x": [0, 1], "seed": [1, 2]})
    write("extra.py", "bonus = 1")
    edit("train.py", "folder = ", "if arguments.x: import extra\nfolder = ")
    run()
    edit("extra.py", "1", "2")
    assert {job.params["x"] for job in gs.status("exp.py") if job.outdated} == {1}
    assert [group.settings for group in gs.report("exp.py").groups] == [{"x": 0}, {"x": 1}]
    assert gs.best("exp.py")[0].params == {"x": 1}


@pytest.mark.parametrize(
    ("before", "after", "is_outdated"),
    [
        ({"BONUS": 1}, {"BONUS": 2}, True),
        ({}, {"BONUS": 2}, True),
        ({"BONUS": 1}, {}, True),
        ({"BONUS": 1, "A": 1}, {"A": 1, "BONUS": "1"}, False),
        ({"HIP_VISIBLE_DEVICES": ""}, {}, False),
    ],
)
def test_the_env_is_code(here, before, after, is_outdated):
    write_project(env=before)
    run()
    write_sweep(env=after, exclusive={"seed": [1, 2]})
    run()
    assert outdated() == outdated("runs/study") == [is_outdated, False]
    assert len(means()) == 1 + is_outdated


def test_best_refuses_candidates_of_different_code(here):
    write_project(exclusive={"x": [5, 4]})
    run(where={"x": 5})
    edit("model.py", "100", "200")
    run()
    error = here.gen_sweep("best", "exp.py", code=2).stderr
    assert "model.py" in error and "--outdated" in error and "accept" in error
    assert gs.best("exp.py", ignore="code")[0].params == {"x": 4}
    [baseline, other] = gs.report("exp.py", baseline="x=5").groups
    assert (baseline.improvement, other.improvement) == (None, None)


def test_a_parameter_called_code_stays_a_parameter(here):
    write_project(base={"code": "a"}, exclusive={"seed": [1, 2]})
    run(where={"seed": 1})
    edit("model.py", "100", "200")
    run()
    assert [list(group.settings) for group in gs.report("exp.py").groups] == [["(code)"]] * 2
    assert len(means(where={"code": "a"})) == 2


def test_jobs_with_no_record_agree_with_every_job(here):
    write_project(exclusive={"seed": [1, 2]})
    run(where={"seed": 1})
    [path] = Path("runs/study/attempts").glob("*.outcome")
    path.write_text(
        json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "code"})
    )
    edit("model.py", "100", "200")
    run()
    assert outdated() == [False, False] and [n for _, n in means()] == [2]
    shutil.copytree(REPOSITORY / "tests/released/format_1", "runs/old")
    assert {(job.code, job.outdated) for job in gs.status("runs/old")} == {(None, False)}


def stop_halfway(here, **settings):
    write_project(base={"wait_at": 3}, **settings)
    launch = here.start("run", "exp.py", "--no-tmux")
    wait_until(lambda: [path for path in Path("runs").glob("*/*/state") if path.read_text() == "2"])
    edit("model.py", "100", "200")
    reasons = " ".join(next(gs.watch("exp.py")).reasons)
    gs.stop("exp.py")
    launch.wait()
    here.touch("go")
    return reasons


def test_a_job_that_resumes_across_an_edit_ran_both_versions(here):
    assert "changed while the sweep was running" in stop_halfway(here)
    write_sweep(base={"wait_at": 3}, exclusive={"seed": [1, 2]})
    run()
    resumed, fresh = sorted(gs.status("exp.py"), key=lambda job: job.params["seed"])
    assert resumed.outdated and not fresh.outdated
    assert resumed.code.endswith(f"+{fresh.code}") and len(means()) == 2
    assert "ran both versions" in here.gen_sweep("status", "exp.py").stdout
    gs.rerun("exp.py", outdated=True, tmux=False)
    assert outdated() == [False, False]


def test_a_job_that_starts_over_ran_only_the_new_code(here):
    stop_halfway(here)
    edit("train.py", "done = int(open(state).read()) if os.path.exists(state) else 0", "done = 0")
    run()
    assert outdated() == [False]


def test_an_attempt_that_crashed_at_once_leaves_no_trace_in_the_code(here):
    stop_halfway(here)
    write("model.py", "syntax error")
    assert not gs.run("exp.py", tmux=False).ok
    write("model.py", "def score(step):\n    return 100\n")
    run()
    assert outdated() == [False]


def test_a_job_made_from_an_outdated_job_is_outdated_and_kept_apart(here):
    write_project()
    write("prepare.py", "size = 1")
    seeds = {"exclusive": {"seed": [1, 2]}}
    write_stages(
        {"name": "data", "command": "{python} prepare.py", **seeds}, {"needs": "data", **seeds}
    )
    run(where={"seed": 1})
    edit("prepare.py", "1", "2")
    run()
    assert outdated("runs/study") == [True, False] and len(means()) == 2
    assert gs.rerun("exp.py", outdated=True, tmux=False).granted == 2
    assert outdated() == [False] * 4 and len(means()) == 1
    edit("prepare.py", "2", "3")
    gs.accept("runs/study")
    assert outdated() == [False] * 4


@pytest.mark.parametrize("way_out", ["rerun", "accept"])
def test_a_search_halts_rather_than_rank_different_code(here, way_out):
    tune = {"budget": 3, "rungs": [[1, 1]], "steps": 4}
    write_project(exclusive={"x": [3, 2, 1], "seed": [0]}, tune=tune, shuffle_seed=None)
    edit("train.py", "folder = ", "os.system('sed -i s/100/200/ model.p[y]')\nfolder = ")
    assert not gs.run("exp.py", tmux=False).ok and starts() == 1
    assert "in the middle of a search" in " ".join(next(gs.watch("exp.py")).reasons)
    if way_out == "accept":
        gs.accept("exp.py")
        run()
    else:
        assert gs.rerun("exp.py", outdated=True, tmux=False).ok
        assert gs.best("exp.py")[0].params == {"x": 3}
    assert [job.state for job in gs.status("exp.py")] == ["done"] * 3


def test_check_accepts_a_harmless_edit_after_replaying_one_job_of_each_task(here):
    write_project(exclusive={"task": ["a", "b"], "seed": [1, 2]})
    run()
    before = {path: path.read_bytes() for path in Path("runs/study").glob("*/log.jsonl")}
    edit("model.py", "100", "50 + 50")
    said = here.gen_sweep("accept", "exp.py", "--check").stdout
    assert said.count("match up to step 4 of 4") == 2
    assert starts() == 6 and outdated() == [False] * 4
    assert before == {path: path.read_bytes() for path in Path("runs/study").glob("*/log.jsonl")}
    assert not list(Path("runs/.check/study").iterdir())


@pytest.mark.parametrize(
    ("path", "old", "new", "problem"),
    [
        ("model.py", "100", "100 + (step == 4)", "score at step 4 is 102, and was 101"),
        ("model.py", "100", "1 / 0", "ZeroDivisionError"),
        ("train.py", "default=4", "default=3", "has 3 finite values, and had 4"),
        ("train.py", '"score"', '"other"', "does not log score"),
    ],
)
def test_check_refuses_an_edit_that_changes_the_curve(here, path, old, new, problem):
    write_project()
    run()
    edit(path, old, new)
    assert problem in here.gen_sweep("accept", "exp.py", "--check", code=1).stdout
    assert outdated() == [True]


def test_check_ends_a_long_replay_and_says_how_far_it_compared(here):
    write_project(base={"steps": 9, "wait_at": 6})
    here.touch("go")
    run()
    Path("go").unlink()
    edit("model.py", "100", "100 + (step > 7)")
    [replay] = gs.accept("exp.py", check=True, seconds=0.5).replays
    assert (replay.matches, replay.last_step) == (True, 9) and replay.step <= 4


@pytest.mark.parametrize("choices", [["a", "b"], [None, "b"]])
def test_check_replays_each_choice_that_may_select_a_branch(here, choices):
    write_project(exclusive={"loss": choices, "x": [1, 2], "seed": [1, 2]})
    run()
    edit("model.py", "100", "100 + ('b' in __import__('sys').argv)")
    assert not gs.accept("exp.py", check=True).ok
    edit("model.py", "'b'", "'c'")
    result = gs.accept("exp.py", check=True)
    assert (result.ok, len(result.replays), result.untried) == (True, 2, ["x"])
    assert "match up to step 4" in gs.changes("exp.py")[0].accepted[0]


def test_check_compares_losses_too_and_gives_a_pack_its_file(here):
    write_project(pack=2)
    edit(
        "train.py",
        '"score": score',
        '"score": score, "td_loss": 1, "pack": os.environ["GEN_SWEEP_PACK"]',
    )
    run()
    edit("train.py", '"td_loss": 1', '"td_loss": 2')
    assert "td_loss at step 1" in gs.accept("exp.py", check=True).replays[0].problem


def test_check_must_reach_the_end_of_a_job_whose_later_steps_ran_other_code(here):
    write_project(base={"wait_at": 7, "steps": 8})
    launch = here.start("run", "exp.py", "--no-tmux")
    wait_until(lambda: [path for path in Path("runs").glob("*/*/state") if path.read_text() == "6"])
    gs.stop("exp.py")
    launch.wait()
    here.touch("go")
    edit("model.py", "100", "200")
    run()
    Path("go").unlink()
    edit("model.py", "200", "100")
    assert "more --seconds" in gs.accept("exp.py", check=True, seconds=0.3).replays[0].problem


def test_a_label_never_comes_to_mean_other_code(here):
    write_project(exclusive={"x": [0, 1], "seed": [1, 2]}, shuffle_seed=None)
    write("extra.py", "bonus = 1")
    edit("train.py", "folder = ", "if arguments.x: import extra\nfolder = ")
    run(where={"seed": 1})
    [before] = {job.code for job in gs.status("exp.py")}
    edit("extra.py", "1", "2")
    run()
    jobs = {(job.params["x"], job.params["seed"]): job for job in gs.status("exp.py")}
    assert before != jobs[1, 2].code != jobs[1, 1].code


def test_a_module_is_followed_when_it_becomes_a_package_and_back(here):
    write_project(exclusive={"seed": [1, 3, 5]})
    run(where={"seed": 1})
    Path("model").mkdir()
    Path("model.py").rename("model/__init__.py")
    assert outdated() == [False]
    edit("model/__init__.py", "100", "200")
    run(where={"seed": 3})
    Path("model/__init__.py").rename("model.py")
    edit("model.py", "200", "300")
    run()
    assert means() == [(101, 1), (203, 1), (305, 1)]
