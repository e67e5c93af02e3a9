"""How close the order of jobs comes to the best possible, and how `status` scales.

python benchmarks/scheduling.py [status]
"""

import heapq
import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from launcher_speed import GEN_SWEEP, timed, write_experiment

WORKERS = 4
SECONDS = [1.2, 1.5, 2, 3, 6, 16]  # six tasks
SEEDS = range(5)


def listing(*arguments: str) -> list[dict[str, object]]:
    lines = subprocess.check_output([GEN_SWEEP, *arguments, "--json"], text=True).splitlines()
    return [json.loads(line) for line in lines]


def plain_queue(lengths: list[float]) -> float:
    free_at = [0.0] * WORKERS
    for length in lengths:
        heapq.heapreplace(free_at, free_at[0] + length)
    return max(free_at)


def makespans() -> None:
    """Ours really sleeps, and starts out knowing nothing. The peers are worked out on paper."""
    bound = sum(SECONDS) * len(SEEDS) / WORKERS
    axes = {"task": SECONDS, "seed": list(SEEDS)}
    shuffles, launches = range(40, 45), []
    for shuffle in shuffles:
        settings = {"command": "sh -c 'sleep $2' sh", "parallel": WORKERS, "shuffle_seed": shuffle}
        write_experiment(name=f"order-{shuffle}", exclusive=axes, **settings)
        path = Path("exp.py").rename(f"order{shuffle}.py")
        command = [GEN_SWEEP, "run", str(path), "--no-tmux"]
        subprocess.run(command, check=True, capture_output=True)
        jobs = listing("status", str(path))
        lengths = [job["params"]["task"] for job in listing(str(path), "--dry-run")]
        ours = max(job["ended"] for job in jobs) - min(job["started"] for job in jobs)
        fixed = max(sum(lengths[pane::WORKERS]) for pane in range(WORKERS))
        launches.append([ours, plain_queue(lengths), fixed])
    names = ("gen-sweep", "plain queue", "fixed panes")
    for name, spans in zip(names, zip(*launches, strict=True), strict=True):
        ratios = [span / bound for span in spans]
        print(
            f"{name}: {statistics.fmean(ratios):.2f} of the lower bound, at worst {max(ratios):.2f}"
        )


def status(jobs: int) -> None:
    """One job really runs. The others get copies of its records."""
    write_experiment(name=f"status-{jobs}", exclusive={"n": range(jobs)})
    timed(GEN_SWEEP, "run", "exp.py", "--no-tmux", "--where", "n=0")
    attempts = Path(f"runs/status-{jobs}/attempts")
    records = {path.suffix: path.read_bytes() for path in attempts.iterdir()}
    timed(GEN_SWEEP, "exp.py")
    for job in listing("exp.py", "--dry-run"):
        for suffix, record in records.items():
            (attempts / f"{job['id']}.1{suffix}").write_bytes(record)
    os.sync()  # or writing those out competes with the first timing
    piped, on_screen = (
        statistics.median(timed(*prefix, GEN_SWEEP, "status", "exp.py")[0] for _ in range(3))
        for prefix in ((), ("env", "FORCE_COLOR=1"))
    )
    print(f"status of {jobs:,} done jobs: {on_screen:.2f} s on a terminal, {piped:.2f} s piped")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        os.environ.pop("PYTHONUNBUFFERED", None)
        if "status" not in sys.argv:
            makespans()
        status(10_000)
        status(100_000)
