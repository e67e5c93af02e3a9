"""Tuning, with real workers and a script that knows nothing of it."""

import contextlib
import os
import random
import signal
from collections import Counter

import pytest
from support.lab import is_running, wait_until
from support.tuning import decisions, steps_run, tuned, winners

import gen_sweep.launcher as gs


def test_one_launch_gives_each_tasks_winner_scored_on_fresh_seeds(lab):
    luck = {"0.2 1": 15, "0.2 2": -20, "0.3 3": -5, "0.3 4": -7}
    tuned(lab, 11, {"confirm": 2}, ["near", "far"], luck, parallel=4)
    lab.gen_sweep("run", "exp.py", "--wait")
    found = winners(lab)
    assert {
        task: (one["params"], one["mean"], one["confirmed"]) for task, one in found.items()
    } == {
        "near": ({"x": 0.3}, 94, True),
        "far": ({"x": 0.8}, 100, True),
    }
    assert set(lab.states()) == {"done", "pruned"}
    ran = steps_run(lab)
    assert len({(job, step) for job, step, *_ in ran}) >= len(ran) - 2, "paused jobs resume"
    assert len(ran) <= 10 * (2 * 11 + 4)

    board = lab.gen_sweep("status", "exp.py").stdout
    assert (
        "of 11 runs used. 9 candidates.\n  30%: 9, 60%: " in board and "Winner, chosen on" in board
    )
    report = lab.gen_sweep("report", "runs/study", "-o", "page.html").stdout
    assert "94.00 ± 1.41 (2)" in report and "median score at 30%" in report
    lab.gen_sweep("best", "exp.py", "-o", "tuned.py", "--top", "2")
    assert "'near': {'x': 0.3}," in (lab.directory / "tuned.py").read_text()
    assert "the search is over" in lab.run().stderr and steps_run(lab) == ran


def test_without_confirm_the_score_is_called_flattering(lab):
    tuned(lab, 4)
    lab.run()
    assert winners(lab)[None]["confirmed"] is False
    assert "overstate" in lab.gen_sweep("report", "exp.py", "--format", "latex").stdout
    assert "overstate" in lab.gen_sweep("best", "exp.py").stderr


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_repeated_steps_of_a_script_that_cannot_resume_count(here, mode):
    tuned(here, 8, env={"MODE": mode})
    assert gs.run("exp.py", tmux=False).ok
    [search], runs = gs.report("exp.py").searches, len(steps_run(here)) / 10
    assert max(Counter(tuple(line[:2]) for line in steps_run(here)).values()) > 1
    assert search.spent == pytest.approx(runs, abs=0.5) and runs <= 8 + 2
    assert search.candidates[0].settings == {"x": 0.3} and "starts again" in search.notes[0]


def test_a_failed_or_diverged_candidate_loses_and_a_launch_tries_the_failed_again(lab):
    tuned(lab, fates={"0.3": "fail", "0.2": "nan"}, retries=1, retry_backoff=0)
    lab.run(code=1)
    assert winners(lab)[None]["params"] == {"x": 0.45}
    assert [job["attempts"] for job in lab.jobs("--state", "failed")] == [2]
    assert "2 failed or diverged" in lab.gen_sweep("status", "exp.py").stdout
    tuned(lab, 11, fates={"0.2": "nan"})
    lab.gen_sweep("accept", "exp.py")  # the fates are in the sweep's env
    lab.run()
    assert winners(lab)[None]["params"] == {"x": 0.3}


def test_a_search_that_ends_with_no_winner_is_no_success(here, caplog):
    tuned(here, 4, fates={"0.1": "nan", "0.2": "nan"}, exclusive={"x": [0.1, 0.2]})
    launch = gs.run("exp.py", tmux=False)
    assert (launch.ok, launch.counts) == (False, {"pruned": 2})
    assert "study: the search has ended with no winner" in caplog.text
    with pytest.raises(gs.SweepError, match="has ended with no winner"):
        gs.best("exp.py")


def test_a_missing_metric_is_caught_at_the_first_job(lab):
    tuned(lab, metric="scor", parallel=1, env={"NEVER_WAITS": 1})
    assert "Did you mean 'score'" in lab.run(code=1).stderr
    assert len(steps_run(lab)) == 10
    tuned(lab)
    lab.gen_sweep("accept", "exp.py")
    lab.run()


def test_no_worker_idles_or_leaves_while_a_slow_job_runs(lab):
    tuned(lab, 12, fates={"0.3": "slow"}, shuffle_seed=None)
    launch = lab.start("run", "exp.py", "--no-tmux")
    wait_until(lambda: any(step == "10" for _, step, *_ in steps_run(lab)))
    workers = {worker for *_, worker in steps_run(lab)}
    assert launch.poll() is None and all(map(is_running, map(int, workers)))
    lab.touch("go")
    assert launch.wait() == 0 and winners(lab)[None]["params"] == {"x": 0.3}


def test_stop_ends_a_search_and_the_run_folder_goes_on_with_it(lab):
    tuned(lab, fates={"0.3": "slow"}, shuffle_seed=None)
    launch = lab.start("run", "exp.py", "--no-tmux")
    wait_until(lambda: any(j["params"]["x"] == 0.3 for j in lab.jobs() if j["state"] == "running"))
    lab.gen_sweep("stop", "exp.py")
    assert launch.wait() == 1 and not decisions(lab, "close")
    assert not {"pending", "running", "pruned"} & set(lab.states())
    lab.touch("go")
    lab.gen_sweep("run", "runs/study", "--no-tmux")
    assert winners(lab)[None]["params"] == {"x": 0.3}


def test_stopping_one_candidate_leaves_the_search_running(lab):
    tuned(lab, fates={"0.3": "slow"})
    launch = lab.start("run", "exp.py", "--no-tmux")
    wait_until(
        lambda: lab.jobs("--where", "x=0.3", "--state", "running") if steps_run(lab) else None
    )
    lab.gen_sweep("stop", "exp.py", "--where", "x=0.3")
    launch.wait()
    assert decisions(lab, "close") and winners(lab)[None]["params"] == {"x": 0.2}


def test_jobs_of_a_plain_launch_are_free_and_rerun_measures_again(here):
    tuned(here, env={"SECONDS_EACH": 0})
    tuning = (here.directory / "exp.py").read_text()
    (here.directory / "exp.py").write_text(tuning.replace("{'budget': 7, 'steps': 100}", "None"))
    assert gs.run("exp.py", tmux=False).ok
    (here.directory / "exp.py").write_text(tuning)
    assert gs.run("exp.py", tmux=False).ok and len(steps_run(here)) == 180
    assert (gs.report("exp.py").searches[0].spent, gs.best("exp.py")[0].params) == (0, {"x": 0.3})
    script = here.directory / "learner.py"
    script.write_text(script.read_text().replace("final = 100", "final = 0"))
    gs.accept("exp.py")
    assert gs.rerun("exp.py", where={"x": 0.3}, tmux=False).ok
    assert len(steps_run(here)) == 200 and gs.best("exp.py")[0].params == {"x": 0.2}


def test_killed_workers_lose_no_decision_and_make_none_twice(lab):
    rng, kills = random.Random(0), 0
    tuned(lab, 12, {"confirm": 1}, parallel=3, grace=1, env={"SECONDS_EACH": 0.08})
    while not decisions(lab, "close"):
        launch = lab.start("run", "exp.py", "--no-tmux")
        for _ in range(rng.choice([1, 3]) if kills < 8 else 0):
            goal = len(steps_run(lab)) + rng.randint(1, 12)
            wait_until(lambda: len(steps_run(lab)) >= goal or launch.poll() is not None)  # noqa: B023
            *_, job, worker = steps_run(lab)[-1]
            for pid in rng.choice([[worker], [worker, job]]) if launch.poll() is None else ():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(int(pid), signal.SIGKILL)
            kills += 1
        launch.wait()
    lab.run()
    asks = [(job, ask["step"]) for ask in decisions(lab, "ask") for job in ask["jobs"]]
    reached = {(one["job"], step) for one in decisions(lab, "result") for step, _ in one["scores"]}
    assert kills and len(set(asks)) == len(asks) and reached >= set(asks)
    assert len(steps_run(lab)) <= 10 * (12 + 3) and winners(lab)[None]["params"] == {"x": 0.3}


WANDB = """program: learner.py
command: [python, -S, "${program}", "${args_no_equals}"]
metric: {name: score, goal: maximize}
"""


def test_wandbs_hyperband_stops_laggards_and_never_pauses_the_rest(lab):
    tuned(lab)
    rest = "early_terminate: {type: hyperband, min_iter: 2}\nparameters: {x: {min: 0.0, max: 1.0}}"
    (lab.directory / "w.yaml").write_text(f"{WANDB}method: random\nrun_cap: 8\n{rest}")
    lab.gen_sweep("run", "w.yaml", "--no-tmux", "--parallel", "1", env={"SECONDS_EACH": "0.1"})
    jobs = gs.status(lab.directory / "runs/w")
    assert len(jobs) == 8 and {job.attempts for job in jobs} == {1}
    assert {job.state for job in jobs} == {"done", "pruned"}
    nearest = min((job.params for job in jobs), key=lambda params: abs(params["x"] - 0.3))
    assert winners(lab, "w.yaml")[None]["params"] == nearest
    assert "Best single run" in lab.gen_sweep("status", "w.yaml").stdout


def test_wandbs_bayes_runs_its_trials_or_says_how_to_get_optuna(lab):
    tuned(lab)
    text = (
        f"{WANDB}method: bayes\nparameters: {{x: {{min: 0.0, max: 1.0}}, seed: {{min: 1, max: 9}}}}"
    )
    (lab.directory / "w.yaml").write_text(text)
    flags = "run", "w.yaml", "--no-tmux", "--parallel", "1", "--trials", "13"
    (lab.bin / "optuna.py").write_text("raise ImportError")
    assert '".[optuna]"' in lab.gen_sweep(*flags, env={"PYTHONPATH": str(lab.bin)}, code=1).stderr
    lab.gen_sweep(*flags, env={"SECONDS_EACH": "0"})
    assert [job.state for job in gs.status(lab.directory / "runs/w")] == ["done"] * 13
    assert winners(lab, "w.yaml")[None]["mean"] > 93


def test_jobs_that_fail_before_they_log_are_charged_and_do_not_go_on_without_end(here):
    here.program("job", "sleep 0.2; exit 3")
    tuned(here, 5, command="job", exclusive={"x": list(range(40))})
    assert gs.run("exp.py", tmux=False).counts["failed"] in (5, 6)


def test_a_misspelt_metric_is_given_as_the_reason_even_with_max_failures(lab):
    tuned(lab, 4, metric="scor", max_failures=50, env={"NEVER_WAITS": 1})
    lab.run(code=1)
    status = lab.gen_sweep("status", "exp.py")
    said = status.stdout + status.stderr
    assert "no metric to tune by" in said and "max_failures" not in said


def test_a_metric_with_no_steps_is_paused_once_and_scored_rightly(here):
    metric = {"name": "score", "regex": r"score (\S+)"}
    tuned(here, 8, {"steps": 10}, metric=metric, env={"PRINTS": 1})
    assert gs.run("exp.py", tmux=False).ok
    [search] = gs.report("exp.py").searches
    assert max(job.attempts for job in gs.status("exp.py")) == 2 and not search.notes
    assert search.spent == pytest.approx(len(steps_run(here)) / 10, abs=0.4)
    assert (search.candidates[0].first_score, gs.best("exp.py")[0].mean) == (30, 100)


def test_other_launches_do_not_change_the_files_own_result(here):
    tuned(here, 8, {"confirm": 2})
    gs.run("exp.py", tmux=False)
    [before] = gs.best("exp.py")
    gs.run("exp.py", set={"seed": [1, 2, 3]}, tmux=False)
    # The learner ignores its seed, so the winner's two jobs are twins.
    [winner] = gs.best("exp.py")
    assert (winner.params, winner.n, winner.not_counted) == (before.params, 1, {"twin": 1})
    assert "own score and goal" in " ".join(gs.best("exp.py", minimize=True).notes)
