"""The launcher's side of packs."""

import contextlib
import json
import os
import random
import re
import signal
import subprocess
import time
import types

import pytest
from support.lab import REPOSITORY, is_running, wait_until

from gen_sweep.launcher.backends.registry import open_study
from gen_sweep.launcher.planning.settings import Resources
from gen_sweep.launcher.records.plans import PlannedJob, Program
from gen_sweep.launcher.state.inputs import Assignment, Inputs
from gen_sweep.launcher.store.attempts import Attempt
from gen_sweep.launcher.store.folder import RunFolder
from gen_sweep.launcher.store.processes import identify
from gen_sweep.launcher.worker import inotify, packs

COMMAND = f"{{python}} -S {REPOSITORY}/tests/support/pack_probe.py"


def experiment(lab, seeds=(1, 2, 3), **settings):
    settings = {"exclusive": {"seed": seeds}, "pack": 8, "parallel": 1, **settings}
    lab.experiment(command=COMMAND, shuffle_seed=None, **settings)


def summary(lab):
    return [(job["state"], job["attempts"]) for job in lab.jobs()]


def test_a_pack_has_up_to_so_many_jobs_that_differ_only_in_seed(lab):
    axes = {"seed": range(5), "lr": [1, 2]}
    experiment(lab, exclusive=axes, pack=3, templates={"out": "{job_dir}/{seed}"})
    lab.run()
    served = {}
    for start in lab.starts():
        served.setdefault(start["pid"], []).append(start["arguments"][3])
        assert start["arguments"][-1] == f"{start['dir']}/{start['seed']}"
    assert sorted("".join(pack) for pack in served.values()) == ["11", "111", "22", "222"]
    assert all(job["argv"][-5] == str(job["params"]["seed"]) for job in lab.jobs())


def test_each_job_has_its_own_outcome_and_only_the_unfinished_are_retried_together(lab):
    experiment(lab, seeds=range(4), retries=1, retry_backoff=0)
    lab.touch("fail-1"), lab.touch("crash-2")
    lab.run(code=1)
    assert summary(lab) == [("done", 1), ("failed", 2), ("failed", 2), ("failed", 2)]
    assert [job["error"] for job in lab.jobs()] == [None, "diverged", *["Error: crashed"] * 2]
    assert {tuple(start["pack"]) for start in lab.starts()} == {(0, 1, 2, 3), (1, 2, 3)}


def test_a_program_that_opens_its_pack_and_tells_nothing_leaves_no_job_falsely_done(lab):
    lab.experiment(command="""sh -c 'cat "$GEN_SWEEP_PACK"'""", exclusive={"seed": [1, 2]}, pack=2)
    lab.run(code=1)
    assert all("remove pack" in job["error"] for job in lab.jobs())


def test_a_program_that_knows_nothing_of_packs_runs_each_job_once_and_the_user_is_told(lab):
    lab.experiment(
        exclusive={"seed": range(5)}, templates={"say": "return {seed}."}, pack=2, parallel=1
    )
    assert lab.run().stderr.count("remove pack from the sweep") == 1
    assert sorted(start["arguments"][1] for start in lab.starts()) == list("01234")
    assert sorted(summary(lab)) == [*[("done", 1)] * 4, ("done", 2)]
    assert "remove pack from the sweep" in lab.gen_sweep("status", "exp.py").stderr
    scored = lab.gen_sweep("report", "exp.py", "--regex", r"return (\d)", "--last", "9", "--json")
    assert sorted(json.loads(scored.stdout)["scores"].values()) == [0, 1, 2, 3, 4]


def test_its_other_seeds_do_not_wait_for_the_first_and_stop_with_the_launch(lab):
    base = {"wait_for": "go", "exit_on_sigterm": 143}
    lab.experiment(base=base, exclusive={"seed": range(4)}, pack=4, parallel=3)
    launch = lab.start("run", "exp.py", "--no-tmux")
    assert len({start["worker"] for start in lab.wait_for_starts(3)}) == 3
    assert lab.states() == ["pending", *["running"] * 3]
    launch.terminate()
    assert launch.wait() == 1
    assert lab.states() == ["pending", *["stopped"] * 3]
    assert len(lab.starts()) == len(list(lab.directory.glob("runs/study/*/saved"))) == 3


def test_a_failure_before_the_pack_is_read_costs_one_job_and_leaves_packs_on(lab):
    command = f"mkdir tried && exit 1; {COMMAND} {{args}}"
    lab.experiment(command=command, shell=True, exclusive={"seed": range(3)}, pack=3)
    assert "remove pack" not in lab.run(code=1).stderr
    assert sorted(summary(lab)) == [("done", 2), ("done", 2), ("failed", 1)]
    assert [len(start["pack"]) for start in lab.starts()] == [2, 2]


def test_a_program_that_reads_very_late_gets_a_pack_of_one_and_then_whole_ones(lab):
    wait = "touch {job_dir}/config; until [ -e go ]; do sleep 0.1; done"
    lab.experiment(
        command=f"{wait}; {COMMAND} {{args}}",
        shell=True,
        exclusive={"seed": range(3)},
        pack=3,
        parallel=1,
    )
    launch = lab.start("run", "exp.py", "--no-tmux")
    wait_until(lambda: list(lab.directory.glob("runs/study/events/*.unpacked")))
    lab.touch("go")
    assert launch.wait() == 0
    assert sorted(len(start["pack"]) for start in lab.starts()) == [1, 2, 2]
    assert "remove pack" not in lab.gen_sweep("status", "exp.py").stderr


@pytest.mark.parametrize(
    ("is_local", "program", "is_overdue"),
    [(True, "sleep 60", True), (False, "sleep 60", False), (False, "yes > /dev/null; :", True)],
)
def test_on_a_network_disk_only_work_done_here_shows_that_a_pack_went_unread(
    tmp_path, monkeypatch, is_local, program, is_overdue
):
    monkeypatch.setattr(inotify, "is_on_local_disk", lambda _: is_local)
    monkeypatch.setattr(packs, "_LONGEST_START_SECONDS", 0.2)
    monkeypatch.setattr(packs, "_LONGEST_START_WITH_OUTPUT_SECONDS", 0.2)
    folder, plan = RunFolder(tmp_path), types.SimpleNamespace(resources=Resources(pack=2))
    plan.program, plan.seed_keys = Program(".", [], {}, [], {}), ["seed"]
    plan.origin = types.SimpleNamespace(good_config_key="task", label_keys=[])
    jobs = [PlannedJob(name, 1, {}, {}, []) for name in "ab"]
    pack = packs.Pack(
        folder, [Assignment(plan, job, Attempt(folder, job.id, 1), Inputs(job)) for job in jobs]
    )
    path = pack.prepare(open_study().look().at(folder))["GEN_SWEEP_PACK"]
    with subprocess.Popen(["sh", "-c", program], start_new_session=True) as child:
        try:
            pack.write_child(identify(child.pid))
            time.sleep(0.5)
            assert wait_until(pack.is_overdue) if is_overdue else not pack.is_overdue()
            open(path).close()
            assert not pack.is_overdue()
        finally:
            os.killpg(child.pid, signal.SIGKILL)
            pack.close()


def test_stopping_one_job_lets_the_rest_of_its_pack_go_on(lab):
    experiment(lab)
    lab.touch("hold-2")
    lab.gen_sweep("run", "exp.py")
    wait_until(lambda: summary(lab) == [("done", 1), ("running", 1), ("running", 1)])
    lab.gen_sweep("stop", "exp.py", "--where", "seed=2")
    lab.finish()
    assert summary(lab) == [("done", 1), ("stopped", 1), ("done", 2)]


def test_the_promise_holds_under_random_kills(lab):
    def live_starts():
        return [start for start in lab.starts() if is_running(start["pid"])]

    rng, size, kills = random.Random(0), 0, 0
    while kills < 12:
        size += 8
        experiment(lab, range(size), pack=4, parallel=2, grace=1, env={"SECONDS_EACH": 0.3})
        launch = lab.start("run", "exp.py", "--no-tmux")
        for _ in range(4):
            time.sleep(rng.uniform(0.2, 0.7))
            wait_until(lambda: live_starts() or launch.poll() is not None)  # noqa: B023
            if live := live_starts():
                victim, kills = rng.choice(live), kills + 1
                for role in rng.choice([["pid"], ["worker"], ["worker", "pid"]]):
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(victim[role], signal.SIGKILL)
        launch.terminate()
        launch.wait()
    experiment(lab, range(size), pack=4)
    lab.run()
    assert not list(lab.directory.glob("runs/study/*/overlap"))
    for job in lab.jobs():
        outcomes = lab.directory.glob(f"runs/study/attempts/{job['id']}.*.outcome")
        done = [path.name for path in outcomes if json.loads(path.read_text())["state"] == "done"]
        assert done == [f"{job['id']}.{job['attempts']}.outcome"]


def test_the_script_in_the_docs_takes_packs(lab):
    [script] = re.findall(
        r"```python\n(import.*?)```", (REPOSITORY / "docs/packs.md").read_text(), re.S
    )
    own = "train_together = lambda seeds, folders: [None if s != 2 else 'nan' for s in seeds]\n"
    (lab.directory / "train.py").write_text(own + script)
    lab.experiment(command="{python} train.py", exclusive={"seed": [1, 2]}, pack=2)
    lab.run(code=1)
    assert lab.states() == ["done", "failed"]


def test_a_malformed_outcome_is_a_failure_even_alone(lab):
    script = """echo '{"exit_code": 1.0}' > "${GEN_SWEEP_PACK%.pack}.told\""""
    (lab.directory / "job.sh").write_text(script)
    lab.experiment(command="sh job.sh", pack=2)
    lab.run(code=1)
    assert "whole" in lab.jobs()[0]["error"]
