"""Sweeps with `settle`, of a program whose scores are known."""

import shutil
from pathlib import Path

import gen_sweep.launcher as gs

SCORER = "{python} -S scorer.py"


def settling(lab, means, seeds=20, margin=None, axes=(), **settings):
    """Write an experiment with a column for each mean. The first is the baseline."""
    if not (lab.directory / "scorer.py").exists():
        shutil.copy(Path(__file__).with_name("scorer.py"), lab.directory)
    own = {
        "command": SCORER,
        "exclusive": {"mean": means, **dict(axes), "seed": list(range(seeds))},
        "metric": "score",
        "settle": {"baseline": {"mean": means[0]}, "margin": margin},
    }
    lab.experiment(**own | settings)


def verdicts(source="exp.py", **options):
    """Return each column's verdict and the seeds that it took, by the column's mean."""
    groups = gs.report(source, **options).groups
    return {group.params["mean"]: (group.verdict, group.verdict_seeds) for group in groups}
