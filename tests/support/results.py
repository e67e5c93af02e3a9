"""Sweeps whose jobs write the metrics that a test gives them."""

import json

from gen_sweep.launcher.metrics.reading import Output, read_metric
from gen_sweep.launcher.parameters.metric import Metric

# Its curve rises to `score`, plus a tenth of the seed. It fails, after writing, for seed 13.
SCORER = """
import json, os, sys
flags = dict(zip(sys.argv[1::2], sys.argv[2::2]))
seed = int(flags.get("--seed", 0))
top = float(flags.get("--score", 1)) * float(flags.get("--gain", 1)) + seed / 10
with open(os.environ["GEN_SWEEP_JOB_DIR"] + "/metrics.jsonl", "w") as file:
    for step, value in enumerate([top - 4, top + 2, top - 2, top], 1):
        print(json.dumps({"step": 10 * step, "eval/return": value, "loss": 1}), file=file)
sys.exit(seed == 13)
"""


def reading(folder, name="r", regex=None, file=None, step_key=None, **attempts):
    metric = Metric(name, file=file, step_key=step_key, regex=regex)
    return read_metric(Output(str(folder), **attempts), metric)


def read(*arguments, **options):
    found = reading(*arguments, **options)
    return found and list(zip(found.curve.steps, found.curve.values, strict=True))


def scored_sweep(lab, *flags, code=0, **settings):
    (lab.directory / "scorer.py").write_text(SCORER)
    lab.experiment(command="{python} -S scorer.py", **settings)
    lab.run(*flags, code=code)


def report(lab, *flags, command="report", experiment="exp.py", **options):
    return lab.gen_sweep(command, experiment, "--metric", "eval/return", *flags, **options)


def records(lab, *flags, **options):
    return [
        json.loads(line) for line in report(lab, "--json", *flags, **options).stdout.splitlines()
    ]
