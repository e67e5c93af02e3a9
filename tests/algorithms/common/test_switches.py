import json
import sys

import pytest

import gen_sweep.launcher as gs
from gen_sweep.algorithms.common.exits import BadInput
from gen_sweep.algorithms.common.packs import read_jobs
from gen_sweep.algorithms.morec.config import parse_flags


@pytest.fixture
def started(tmp_path, monkeypatch):
    """Return the config that the trainer reads, as the one job of a sweep with these settings."""

    def start(style, packed, **params):
        base = {"task": "hopper-medium-v2", **params}
        [job] = gs.jobs(gs.Sweep("s", "train", base=base, style=style, directory=tmp_path))
        (tmp_path / "params.json").write_text(json.dumps(job.params))
        monkeypatch.setenv("GEN_SWEEP_JOB_DIR", str(tmp_path))
        monkeypatch.setattr(sys, "argv", list(job.argv))
        if packed:
            entry = {"id": job.id, "dir": str(tmp_path), "arguments": job.argv[1:], "outcome": "o"}
            (tmp_path / "pack").write_text(json.dumps({"format": 1, "jobs": [entry]}))
            monkeypatch.setenv("GEN_SWEEP_PACK", str(tmp_path / "pack"))
        return read_jobs(parse_flags)[0].config

    return start


@pytest.mark.parametrize("packed", [False, True])
@pytest.mark.parametrize("switch", ["lr_scheduler", "use_dynamics_reward"])
def test_a_false_that_leaves_its_switch_on_is_refused_and_negate_mends_it(started, switch, packed):
    params = {"published_settings": True, switch: False}
    with pytest.raises(BadInput, match=f'sets {switch} to False.*style="negate"'):
        started("default", packed, **params)
    assert getattr(started("negate", packed, **params), switch) is False


def test_a_false_for_a_switch_that_is_off_anyway_is_taken(started):
    assert started("default", False, use_dynamics_reward=False).use_dynamics_reward is False
