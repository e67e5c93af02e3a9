"""Launching on many hosts and on Slurm, both on loopback. Needs root, sshd, rsync and Slurm.

python benchmarks/cluster_speed.py
"""

import contextlib
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.lab import Lab
from support.slurm import Cluster
from support.sshd import Fleet

DELAY_SECONDS = 3
REPEATS = 3


@contextlib.contextmanager
def fresh_lab() -> Iterator[Any]:
    with tempfile.TemporaryDirectory() as root, contextlib.closing(Lab(Path(root))) as lab:
        yield lab


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def launch_on(hosts: int, one_by_one: bool = False) -> float:
    with fresh_lab() as lab, contextlib.closing(Fleet(lab)) as fleet:
        for number in range(hosts):
            fleet.add(f"gpu{number}", delay=DELAY_SECONDS).directory.mkdir()
        lab.experiment(command="sh -c 'sleep 600'", exclusive={"seed": range(64)}, parallel=1)
        if one_by_one:
            line = f"cd {lab.directory} && {sys.executable} -m gen_sweep.launcher run exp.py -idx"
            return seconds(
                lambda: [lab.call("ssh", f"gpu{n}", f"{line} {n}") for n in range(hosts)]
            )
        return seconds(lambda: lab.gen_sweep("run", "exp.py", "--hosts", fleet.hosts_file()))


def submit(jobs: int, peer_jobs: int) -> None:
    with fresh_lab() as lab, contextlib.closing(Cluster()) as cluster:
        lab.env |= cluster.env
        lab.experiment(exclusive={"seed": range(jobs)}, slurm={"partition": "closed"})
        ours = seconds(lambda: lab.gen_sweep("run", "exp.py", "--slurm"))
        status = seconds(lambda: lab.gen_sweep("status", "exp.py"))
        loop = f"for n in $(seq {peer_jobs}); do sbatch -p closed --wrap true; done"
        peer = seconds(lambda: lab.call("sh", "-c", loop))
    print(f"submit {jobs:,} jobs: {ours:.2f} s, then status: {status:.2f} s")
    print(f"a loop of sbatch for {peer_jobs:,} jobs: {peer:.2f} s")


if __name__ == "__main__":
    one, eight = (statistics.median(launch_on(n) for _ in range(REPEATS)) for n in (1, 8))
    print(f"each connection waits {DELAY_SECONDS} s")
    print(f"1 host: {one:.1f} s, 8 hosts: {eight:.1f} s, ratio {eight / one:.2f}")
    print(f"a loop of ssh over 8 hosts: {launch_on(8, one_by_one=True):.1f} s")
    submit(10_000, 1_000)
