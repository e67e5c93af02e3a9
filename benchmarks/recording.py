"""What it costs to record a job's code.

python benchmarks/recording.py

Each program runs in turn with and without the recorder, which a worker gives to every job. The
worker's own share is measured as well, from the end of one job to the start of the next.
"""

import itertools
import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from launcher_speed import GEN_SWEEP, medians, timed, write_experiment

from gen_sweep.launcher.recorder import gen_sweep_recorder as recorder

PPO = ["-m", "gen_sweep.algorithms.ppo", "--task", "Pendulum-v1", "--total_steps", "400000"]


def processor_seconds(arguments: list[str], is_recorded: bool) -> float:
    """Run Python in a new folder. Processor time varies less than wall time does."""
    project = Path(tempfile.mkdtemp(dir=".")).absolute()
    attempts = project / "runs/bench/attempts"
    attempts.mkdir(parents=True)
    (project / "empty.py").touch()
    env = {**os.environ, "OMP_NUM_THREADS": "1"}
    if is_recorded:
        env["PYTHONPATH"] = os.path.dirname(recorder.__file__)
        env[recorder.LIST_VARIABLE] = f"{attempts}/0.1.used"
        env[recorder.PROJECT_VARIABLE] = str(project)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, *arguments]
    subprocess.run(command, cwd=project, env=env, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    assert any(attempts.iterdir()) == is_recorded
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def compare(name: str, arguments: list[str], repeats: int) -> None:
    plain, recorded = medians(
        repeats,
        lambda: processor_seconds(arguments, is_recorded=False),
        lambda: processor_seconds(arguments, is_recorded=True),
    )
    added = recorded - plain
    print(f"{name}: {plain:.3f} s, and {1000 * added:+.0f} ms recorded ({added / plain:+.1%})")


def between_jobs() -> None:
    Path("empty.py").touch()
    write_experiment(command="{python} empty.py", exclusive={"n": range(100)}, parallel=1)
    timed(GEN_SWEEP, "run", "exp.py", "--no-tmux")
    lines = subprocess.check_output([GEN_SWEEP, "status", "exp.py", "--json"]).splitlines()
    jobs = sorted(map(json.loads, lines), key=lambda job: job["started"])
    gaps = [later["started"] - job["ended"] for job, later in itertools.pairwise(jobs)]
    print(f"the worker, between two empty jobs: {1000 * statistics.median(gaps):.1f} ms")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        compare("an empty Python job", ["empty.py"], 41)
        between_jobs()
        compare("PPO on Pendulum", PPO, 3)
