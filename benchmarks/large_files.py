"""`report` and `status` on one job with a very large metric file, beside pandas.

python benchmarks/large_files.py [MEGABYTES]
"""

import json
import os
import random
import sys
import tempfile
import time
from pathlib import Path

from launcher_speed import GEN_SWEEP, timed, write_experiment
from scheduling import listing

from gen_sweep.launcher.metrics.reading import Output, read_metric
from gen_sweep.launcher.parameters.metric import Metric

NAMES = ("return", "policy_loss", "value_loss", "entropy")
PANDAS = {
    "metrics.jsonl": "pandas.read_json(sys.argv[1], lines=True)",
    "progress.csv": "pandas.read_csv(sys.argv[1], usecols=['step', 'return'])",
}


def row_templates(name: str) -> list[str]:
    """Return a thousand rows, each with a place for its step."""
    rng = random.Random(0)
    rows = [{key: rng.gauss(0, 100) for key in NAMES} for _ in range(1000)]
    if name.endswith(".csv"):
        return ["%d," + ",".join(map(str, row.values())) + "\n" for row in rows]
    return ['{"step": %d, ' + json.dumps(row)[1:] + "\n" for row in rows]


def grow(path: Path, size: int, step: int) -> int:
    """Add rows until the file has `size` bytes, and return the next step."""
    template = "".join(row_templates(path.name))
    with open(path, "a") as file:
        if path.suffix == ".csv" and not step:
            print("step", *NAMES, sep=",", file=file)
        while file.tell() < size:
            file.write(template % tuple(range(step, step + 1000)))
            step += 1000
    return step


def show(what: str, *command: str) -> None:
    seconds, megabytes = timed(*command)
    print(f"  {what}: {seconds:.1f} s, {megabytes:.0f} MB", flush=True)


def measure(path: Path, megabytes: int) -> None:
    """Every row has the metric, which is the worst case."""
    rows = grow(path, megabytes * 10**6, step=0)
    print(f"{path.name}, {megabytes} MB, {rows:,} rows")
    show("report --auc", GEN_SWEEP, "report", "exp.py", "--auc")
    show("status", GEN_SWEEP, "status", "exp.py")
    script = f"import pandas, sys; print({PANDAS[path.name]}['return'].mean())"
    show("pandas", sys.executable, "-c", script, str(path))
    running = Output(str(path.parent), is_done=False)
    read_metric(running, Metric("return"))
    grow(path, path.stat().st_size + 1, rows)
    began = time.perf_counter()
    read_metric(running, Metric("return"))
    print(f"  a poll after 1,000 more rows: {1000 * (time.perf_counter() - began):.0f} ms")
    path.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        write_experiment(name="large", exclusive={"seed": [0]}, metric="return")
        timed(GEN_SWEEP, "run", "exp.py", "--no-tmux")
        [job] = listing("status", "exp.py")
        for file_name in PANDAS:
            measure(Path(str(job["dir"]), file_name), int(next(iter(sys.argv[1:]), 500)))
