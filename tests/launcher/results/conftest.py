import json
from pathlib import Path

import pytest

import gen_sweep.launcher as gs


@pytest.fixture
def study(here):
    def run(values, name="study", **settings):
        """`values` gives a job's curve, or its one value, from its parameters."""
        sweep = gs.Sweep(name, "true", **{"metric": "r", **settings})
        gs.run(sweep, tmux=False, parallel=1)
        for job in gs.status(sweep):
            own = values(job.params)
            points = enumerate(own if isinstance(own, list) else [own], 1)
            lines = (json.dumps({"step": 10 * n, "r": v, "cost": -v}) + "\n" for n, v in points)
            Path(job.dir, "log.jsonl").write_text("".join(lines))
        return sweep

    return run
