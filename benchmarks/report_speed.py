"""`report` beside the parsing script that it replaces.

python benchmarks/report_speed.py
"""

import itertools
import json
import os
import random
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from launcher_speed import GEN_SWEEP, timed, write_experiment
from scheduling import listing

ROWS = 1000
NAMES = ("eval/return", "train/return", "loss/policy", "loss/value", "train/entropy")

# It takes each job's last value, and gives no intervals and no curves.
PLAIN_SCRIPT = """
import glob, json, sys
for path in glob.glob(sys.argv[1] + "/*/metrics.jsonl"):
    print([json.loads(line) for line in open(path)][-1]["eval/return"])
"""
EVENTS_SCRIPT = """
import glob, sys
from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader
for path in glob.glob(sys.argv[1] + "/*/tb/*"):
    entries = (v for event in LegacyEventFileLoader(path).Load() for v in event.summary.value)
    print([v.simple_value for v in entries if v.tag == sys.argv[2]][-1])
"""


def measure(tasks: int) -> None:
    """Every row has the metric, which is the worst case."""
    grid = {"task": range(tasks), "lr": range(10), "seed": range(10)}
    write_experiment(name=f"report-{tasks}", exclusive=grid)
    timed(GEN_SWEEP, "run", "exp.py", "--no-tmux")
    rng = random.Random(0)
    rows = [{"step": step} | {name: rng.gauss(0, 100) for name in NAMES} for step in range(ROWS)]
    start = "".join(json.dumps(row) + "\n" for row in rows[:-1])
    for job in listing("status", "exp.py"):
        last = json.dumps(rows[-1] | {NAMES[0]: rng.gauss(0, 100)})
        Path(str(job["dir"]), "metrics.jsonl").write_text(f"{start}{last}\n")
    os.sync()
    report = [GEN_SWEEP, "report", "exp.py", "--metric", NAMES[0]]
    commands = {
        "report": report,
        "report --json": [*report, "--json"],
        "report -o table.tex -o curves.pdf": [*report, "-o", "table.tex", "-o", "curves.pdf"],
        "report -o page.html": [*report, "-o", "page.html"],
        "a plain script": [sys.executable, "-c", PLAIN_SCRIPT, f"runs/report-{tasks}"],
    }
    for name, command in commands.items():
        seconds, megabytes = map(
            statistics.median, zip(*(timed(*command) for _ in range(3)), strict=True)
        )
        print(f"{100 * tasks:,} jobs of {ROWS:,} rows, {name}: {seconds:.1f} s, {megabytes:.0f} MB")


def events(jobs: int = 10, tags: int = 20) -> None:
    """One tag among many, from the file that torch's writer makes."""
    from torch.utils.tensorboard import SummaryWriter

    write_experiment(name="events", exclusive={"seed": range(jobs)})
    timed(GEN_SWEEP, "run", "exp.py", "--no-tmux")
    with SummaryWriter("written") as writer:
        for step, tag in itertools.product(range(ROWS), range(tags)):
            writer.add_scalar(f"charts/figure_{tag:02}", step / (1 + tag), step)
    for job in listing("status", "exp.py"):
        shutil.copytree("written", Path(str(job["dir"]), "tb"))
    tag = "charts/figure_07"
    ours = min(timed(GEN_SWEEP, "report", "exp.py", "--metric", tag)[0] for _ in range(3))
    theirs, _ = timed(sys.executable, "-c", EVENTS_SCRIPT, "runs/events", tag)
    print(
        f"{jobs} jobs of {ROWS * tags:,} events: {ours:.2f} s; TensorBoard's loader {theirs:.1f} s"
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        measure(10)
        measure(30)
        events()
