"""The launcher's side of packs."""

import contextlib
import json
import os
import random
import re
import signal
import time

from support.lab import REPOSITORY, is_running, wait_until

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
    packs = {}
    for start in lab.starts():
        packs.setdefault(start["pid"], []).append(start["arguments"][3])
        assert start["arguments"][-1] == f"{start['dir']}/{start['seed']}"
    assert sorted("".join(pack) for pack in packs.values()) == ["11", "111", "22", "222"]
    assert all(job["argv"][-5] == str(job["params"]["seed"]) for job in lab.jobs())


def test_each_job_has_its_own_outcome_and_only_the_unfinished_are_retried_together(lab):
    experiment(lab, seeds=range(4), retries=1, retry_backoff=0)
    lab.touch("fail-1"), lab.touch("crash-2")
    lab.run(code=1)
    assert summary(lab) == [("done", 1), ("failed", 2), ("failed", 2), ("failed", 2)]
    assert [job["error"] for job in lab.jobs()] == [None, "diverged", *["Error: crashed"] * 2]
    assert {tuple(start["pack"]) for start in lab.starts()} == {(0, 1, 2, 3), (1, 2, 3)}


def test_a_program_that_knows_nothing_of_packs_leaves_no_job_falsely_done(lab):
    lab.experiment(exclusive={"seed": [1, 2]}, pack=2)
    lab.run(code=1)
    assert all("remove pack" in job["error"] for job in lab.jobs())


def test_stopping_one_job_lets_the_rest_of_its_pack_go_on(lab):
    experiment(lab)
    lab.touch("hold-2")
    lab.gen_sweep("run", "exp.py")
    wait_until(lambda: summary(lab) == [("done", 1), ("running", 1), ("running", 1)])
    lab.gen_sweep("stop", "exp.py", "--where", "seed=2")
    lab.finish()
    assert summary(lab) == [("done", 1), ("stopped", 1), ("done", 2)]


def test_the_promise_holds_under_random_kills(lab):
    rng, size, kills = random.Random(0), 0, 0
    while kills < 12:
        size += 8
        experiment(lab, range(size), pack=4, parallel=2, grace=1, env={"SECONDS_EACH": 0.3})
        launch = lab.start("run", "exp.py", "--no-tmux")
        for _ in range(4):
            time.sleep(rng.uniform(0.2, 0.7))
            if live := [start for start in lab.starts() if is_running(start["pid"])]:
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
