"""`run --slurm`, against a real cluster."""

import json
import os
import shutil
import signal
from collections import Counter

import pytest
from support.lab import REPOSITORY, wait_until
from support.tuning import steps_run, tuned, winners

WAITING = {"wait_for": "gate", "exit_on_sigterm": 0}


def submit(lab, *flags, **options):
    return lab.gen_sweep("run", "exp.py", "--slurm", *flags, **options)


def submitted(lab):
    return len(list(lab.directory.glob("runs/*/slurm/*.json")))


def test_jobs_get_the_gpus_settings_and_set_up_that_were_asked_for(lab, slurm):
    comment = """it's "a" #b \\c $d"""
    settings = {"gpus": 1, "cpus": 2, "memory": "1G", "time": "10:00", "partition": "main"}
    settings |= {"options": {"comment": comment}, "setup": ["export PATH=/module:$PATH # cuda"]}
    name = "50%j of it's"
    lab.experiment(name=name, base=WAITING, exclusive={"seed": [1, 2]}, slurm=settings)
    submit(
        lab,
        env={"CUDA_VISIBLE_DEVICES": "7", "WANDB_API_KEY": "hush-hush", "SBATCH_TIMELIMIT": "3"},
    )
    envs = [start["env"] for start in lab.wait_for_starts(2)]
    assert {env["CUDA_VISIBLE_DEVICES"] for env in envs} == {"0", "1"}
    assert {job["gpu"] for job in lab.jobs()} == {"0", "1"}
    assert (envs[0]["OMP_NUM_THREADS"], envs[0]["WANDB_API_KEY"]) == ("2", "hush-hush")
    assert envs[0]["PATH"].startswith("/module:")
    shown = slurm.call("scontrol", "show", "job", lab.jobs()[0]["slurm_job"])
    for fact in (f"Comment={comment}", "TimeLimit=00:10:00", "MinMemoryNode=1G"):
        assert fact in shown
    lab.touch("gate")
    submit(lab, "--wait")
    assert (lab.states(), submitted(lab)) == (["done"] * 2, 1)
    assert len(list(lab.directory.glob("runs/*/slurm/*.log"))) == 2
    lab.call("grep", "-r", "--exclude=starts.jsonl", "hush-hush", "runs", code=1)


def test_a_grid_past_max_array_size_runs_under_the_throttle(lab, slurm):
    lab.experiment(base=WAITING, exclusive={"seed": range(9)}, parallel=2)
    assert "4 tasks, 2 at once" in submit(lab).stderr
    lab.wait_for_starts(2)
    wait_until(lambda: "Slurm says JobArrayTaskLimit" in lab.gen_sweep("status", "exp.py").stdout)
    assert Counter(lab.states()) == {"running": 2, "pending": 7}
    lab.touch("gate")
    submit(lab, "--wait")
    assert (len(lab.starts()), submitted(lab)) == (9, 1)
    assert {start["env"].get("CUDA_VISIBLE_DEVICES") for start in lab.starts()} == {None}


def test_short_jobs_share_an_allocation_and_retries_and_on_finish_hold(lab, slurm):
    lab.experiment(
        exclusive={"exit": [0, 1], "seed": [1, 2]},
        slurm={"jobs_per_task": 2},
        retries=1,
        retry_backoff=0,
        on_finish='echo "$GEN_SWEEP_SUMMARY" >> ended',
    )
    submit(lab, "--wait", code=1)
    assert len({start["env"]["SLURM_JOB_ID"] for start in lab.starts()}) == 2
    assert sorted(job["attempts"] for job in lab.jobs()) == [1, 1, 2, 2]
    wait_until(lambda: not slurm.queue())
    assert (lab.directory / "ended").read_text() == "study: 2 done, 2 failed\n"

    lab.touch("mended")
    lab.gen_sweep("run", "runs/study", "--wait")
    lab.gen_sweep("exp.py")  # a plan for this machine, which grants nothing
    lab.gen_sweep("rerun", "exp.py", "--where", "exit=0", "--wait")
    assert sorted(job["attempts"] for job in lab.jobs()) == [2, 2, 3, 3]
    assert all(job["slurm_job"] for job in lab.jobs())


def warn_of_time_limit(slurm, job):
    """What `--signal` does, without the wait."""
    slurm.call("scancel", "--batch", "--signal=USR1", job["slurm_job"])


def preempt(slurm, _job):
    slurm.call("sbatch", "--partition=urgent", "--cpus-per-task=4", "--wrap=true")


@pytest.mark.parametrize(
    ("partition", "interrupt"),
    [("main", warn_of_time_limit), ("main", preempt), ("scavenge", preempt)],
)
def test_an_interrupted_job_saves_is_requeued_and_resumes(lab, slurm, partition, interrupt):
    lab.experiment(base=WAITING, slurm={"partition": partition})
    submit(lab)
    lab.wait_for_starts(1)
    [job] = lab.jobs()
    interrupt(slurm, job)
    wait_until(lambda: os.path.exists(f"{job['dir']}/saved"))
    assert "nothing to run" in submit(lab).stderr
    lab.wait_for_starts(2)
    lab.touch("gate")
    [job] = lab.finish()
    assert (job["state"], job["attempts"], submitted(lab)) == ("done", 2, 1)


def test_a_job_that_never_fits_its_time_fails_and_says_why(lab, slurm):
    lab.experiment(base=WAITING, slurm={"max_requeues": 0})
    submit(lab)
    lab.wait_for_starts(1)
    warn_of_time_limit(slurm, lab.jobs()[0])
    [job] = lab.finish()
    assert job["state"] == "failed"
    assert "max_requeues" in job["error"]


def test_a_job_is_not_started_in_an_allocation_that_is_nearly_over(lab, slurm):
    lab.experiment(exclusive={"seed": [1, 2]}, grace=600, slurm={"time": 10, "jobs_per_task": 2})
    submit(lab, "--wait")
    assert {start["env"].get("SLURM_RESTART_COUNT") for start in lab.starts()} == {None, "1"}
    assert [job["attempts"] for job in lab.jobs()] == [1, 1]


def test_status_notices_cancelled_and_killed_jobs_and_only_they_are_submitted_again(lab, slurm):
    lab.experiment(base=WAITING, exclusive={"seed": range(4)}, parallel=3, shuffle_seed=None)
    submit(
        lab, env={"GEN_SWEEP_HOST": "node"}
    )  # which tasks inherit, so their pids tell us nothing
    starts = {start["arguments"][-1]: start for start in lab.wait_for_starts(3)}
    jobs = lab.jobs()
    slurm.call("scancel", jobs[3]["slurm_job"], jobs[0]["slurm_job"])
    for pid in (starts["1"]["worker"], starts["1"]["pid"]):
        os.kill(pid, signal.SIGKILL)
    expected = [("stopped", "cancelled"), ("lost", "failed"), ("running", None)]
    expected.append(expected[0])
    wait_until(lambda: [(job["state"], job["slurm_reason"]) for job in lab.jobs()] == expected)
    assert "3 to run" in submit(lab).stderr
    lab.touch("gate")
    assert [job["attempts"] for job in lab.finish()] == [2, 2, 1, 1]


def test_stop_lets_jobs_save_and_empties_the_queue(lab, slurm):
    lab.experiment(base=WAITING, exclusive={"seed": range(3)}, parallel=1, shuffle_seed=None)
    submit(lab)
    lab.wait_for_starts(1)
    lab.gen_sweep("stop", "exp.py", "--where", "seed=2")
    wait_until(lambda: len(slurm.queue()) == 2)
    lab.gen_sweep("stop", "exp.py")
    wait_until(lambda: not slurm.queue())
    assert lab.states() == ["stopped"] * 3
    assert len(lab.starts()) == len(list(lab.directory.glob("runs/*/*/saved"))) == 1


def test_a_refusal_is_passed_on_in_slurms_words_and_leaves_no_job_pending(lab, slurm):
    lab.experiment(slurm={"partition": "nowhere"})
    assert "invalid partition specified: nowhere" in submit(lab, code=1).stderr
    assert lab.jobs() == []


def test_a_failing_set_up_line_ends_the_wait(lab, slurm):
    lab.experiment(slurm={"setup": "module load nothing\nexport A=1"})
    submit(lab, "--wait", code=1)
    assert "1 lost: Slurm says failed" in lab.gen_sweep("status", "exp.py").stdout
    [log] = lab.directory.glob("runs/study/slurm/*.log")
    assert "module: command not found" in log.read_text()


def test_slurm_is_asked_once_a_command_and_its_silence_submits_nothing(lab, slurm):
    lab.experiment(exclusive={"seed": [1, 2]}, slurm={"partition": "closed"})
    submit(lab, "--where", "seed=1"), submit(lab)
    lab.program("squeue", f'echo >> asked; exec {shutil.which("squeue")} "$@"')
    assert {job["slurm_reason"] for job in lab.jobs()} == {"PartitionDown"}
    assert (lab.directory / "asked").read_text() == "\n"

    lab.program("squeue", "echo Unable to contact slurm controller >&2; exit 1")
    assert "Unable to contact" in submit(lab, code=1).stderr
    assert lab.states() == ["pending"] * 2
    waited = lab.gen_sweep(
        "run", "runs/study", "--wait", env={"GEN_SWEEP_SSH_TIMEOUT": "1"}, code=1
    )
    assert "Unable to contact" in waited.stderr
    lab.program("squeue", "true")  # an empty answer is none either
    assert lab.states() == ["pending"] * 2 and "has not said" in submit(lab, code=1).stderr
    lab.program("scontrol", "echo Invalid job id specified >&2; exit 1")  # cancelled long ago
    assert lab.states() == ["stopped"] * 2


def test_an_sbatch_that_times_out_after_submitting_is_not_repeated(lab, slurm):
    lab.experiment(base=WAITING)
    error = "echo Socket timed out on send/recv operation >&2; exit 1"
    lab.program("sbatch", error)
    assert "nothing was submitted" in submit(lab, code=1).stderr and lab.jobs() == []
    lab.program("sbatch", f'{shutil.which("sbatch")} "$@" > /dev/null; {error}')
    submit(lab), submit(lab)
    assert len(slurm.queue()) == 1 and lab.wait_for_starts(1)


def test_the_cluster_that_sbatch_names_is_the_one_asked(lab, slurm):
    lab.experiment(slurm={"partition": "closed"})
    lab.program("sbatch", f'echo "$({shutil.which("sbatch")} "$@");far"')
    for name in ("squeue", "scancel"):
        local = f'exec {shutil.which(name)} $(echo "$@" | sed s/--clusters=far//)'
        lab.program(name, f'set -f; echo "$@" | grep -q -e --clusters=far || exit 1; {local}')
    submit(lab)
    assert lab.jobs()[0]["slurm_reason"] == "PartitionDown"
    lab.gen_sweep("stop", "exp.py")
    wait_until(lambda: not slurm.queue())


def test_variables_arrive_with_no_export_and_a_restart_count_does_not(lab, slurm):
    lab.experiment(carry_env=["MINE"])
    submit(lab, "--wait", env={"SBATCH_EXPORT": "NONE", "MINE": "a 'b'"})
    lab.experiment(name="other")
    submit(lab, "--wait", env={"SLURM_RESTART_COUNT": "3"})
    envs = [start["env"] for start in lab.starts()]
    assert {env.get("MINE") for env in envs} == {"a 'b'", None}
    assert all(env["PATH"] == lab.env["PATH"] and "SLURM_RESTART_COUNT" not in env for env in envs)


def test_time_that_runs_out_during_set_up_requeues(lab, slurm):
    lab.experiment(slurm={"setup": '[ -n "$SLURM_RESTART_COUNT" ] || kill -USR1 $$'})
    submit(lab, "--wait")
    assert lab.starts()[0]["env"]["SLURM_RESTART_COUNT"] == "1"


def test_suspended_and_held_tasks_show_as_they_are(lab, slurm):
    lab.experiment(base=WAITING)
    submit(lab, env={"GEN_SWEEP_HOST": "node"})
    lab.wait_for_starts(1)
    [job] = lab.jobs()
    slurm.call("scontrol", "suspend", job["slurm_job"])
    for claim in lab.directory.glob("runs/study/attempts/*.claim"):
        os.utime(claim, (1, 1))
    assert [(job["state"], job["slurm_reason"]) for job in lab.jobs()] == [("running", "suspended")]
    slurm.call("scontrol", "resume", job["slurm_job"])
    slurm.call("scontrol", "requeuehold", job["slurm_job"])
    wait_until(
        lambda: (
            lab.states() == ["pending"] and "held" in (lab.jobs()[0]["slurm_reason"] or "").lower()
        )
    )


def test_a_throttle_and_an_order_change_in_place(lab, slurm):
    lab.experiment(base=WAITING, exclusive={"seed": range(4)}, parallel=1, shuffle_seed=None)
    submit(lab)
    lab.wait_for_starts(1)
    lab.program("squeue", "exit 1")  # so that nothing is known of the array's tasks
    lab.gen_sweep("steer", "exp.py", "--first", "--where", "seed=3")
    (lab.bin / "squeue").unlink()
    lab.gen_sweep("steer", "exp.py", "--parallel", "2")
    assert {start["arguments"][-1] for start in lab.wait_for_starts(2)} == {"0", "3"}
    assert submitted(lab) == 1 and "arrays of up to 4" in lab.gen_sweep("doctor", "exp.py").stdout


def test_putting_a_task_first_leaves_a_paused_one_held(lab, slurm):
    lab.experiment(base=WAITING, exclusive={"seed": range(4)}, parallel=1, shuffle_seed=None)
    submit(lab)
    lab.wait_for_starts(1)
    lab.gen_sweep("steer", "exp.py", "--pause", "--where", "seed=1")
    lab.gen_sweep("steer", "exp.py", "--first", "--where", "seed=3")
    listed = slurm.call("squeue", "--noheader", "--array", "--format=%K %r %y")
    tasks = {index: rest for index, *rest in map(str.split, listed.splitlines())}
    assert tasks["1"] == ["JobHeldUser", "0"] and tasks["2"][1] == "100"


@pytest.mark.parametrize("clusters", ["a,b", "all"])
def test_several_clusters_are_refused(lab, slurm, clusters):
    lab.experiment()
    said = submit(lab, env={"SLURM_CLUSTERS": clusters}, code=2).stderr
    assert "Set it to the name of one" in said and not submitted(lab)


def test_dry_run_shows_a_script_that_sbatch_takes(lab, slurm):
    lab.experiment(exclusive={"seed": range(3)}, slurm={"gpus": 1, "options": ["--exclusive"]})
    script = submit(lab, "--dry-run").stdout
    for option in ("array=0-2%2", "gres=gpu:1", "exclusive", "signal=B:USR1@35"):
        assert f"#SBATCH --{option}\n" in script
    assert lab.files() == ["exp.py", "probe.py"]
    (lab.home / "script").write_text(script)
    slurm.call("sbatch", "--test-only", lab.home / "script")
    assert len([json.loads(x) for x in submit(lab, "--dry-run", "--json").stdout.splitlines()]) == 3


def test_an_array_task_is_a_whole_pack(lab, slurm):
    command = f"{{python}} -S {REPOSITORY}/tests/support/pack_probe.py"
    lab.experiment(command=command, exclusive={"lr": [1, 2], "seed": range(3)}, pack=3)
    assert "2 tasks" in submit(lab, "--wait").stderr
    assert [sorted(start["pack"]) for start in lab.starts()] == [[0, 1, 2]] * 6
    lab.touch("crash-0")
    lab.experiment(
        name="b",
        command=command,
        exclusive={"seed": range(3)},
        pack=3,
        retries=1,
        retry_backoff=0.5,
    )
    submit(lab, "--wait", code=1)
    assert [len(start["pack"]) for start in lab.starts()] == [3] * 12


def test_a_search_outlives_a_cancelled_task_and_is_not_submitted_twice(lab, slurm):
    tuned(lab, fates={"0.3": "slow"})
    submit(lab)
    [job] = wait_until(
        lambda: steps_run(lab) and lab.jobs("--where", "x=0.3", "--state", "running")
    )
    assert "or queued" in submit(lab).stderr
    slurm.call("scancel", job["slurm_job"])
    wait_until(lambda: lab.jobs(job["id"])[0]["attempts"] == 2)
    lab.touch("go")
    submit(lab, "--wait")
    assert (winners(lab)[None]["params"], submitted(lab)) == ({"x": 0.3}, 1)


def test_a_copy_of_the_project_leaves_the_originals_array_alone(lab, slurm):
    lab.experiment(base=WAITING, exclusive={"seed": [1, 2]}, parallel=1)
    submit(lab)
    lab.wait_for_starts(1)
    original = lab.directory
    lab.directory = shutil.copytree(original, original.with_name("copy"))
    assert lab.states() == ["lost"] * 2
    lab.gen_sweep("stop", "exp.py")
    lab.touch("gate")
    submit(lab, "--wait")
    lab.directory = original
    assert lab.states() == ["pending", "running"]
    lab.touch("gate")
    submit(lab, "--wait")
    assert (len(lab.starts()), submitted(lab)) == (2, 1)
