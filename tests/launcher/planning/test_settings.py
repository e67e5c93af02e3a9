"""What follows from declaring a setting."""

import dataclasses
import json
import re

import pytest
from support.lab import REPOSITORY

import gen_sweep.launcher as gs
from gen_sweep.launcher.store.folder import RunFolder
from gen_sweep.launcher.store.plans import Plan, read_plans

SETTINGS = [setting.name for setting in dataclasses.fields(gs.Sweep)]


@pytest.mark.parametrize("name", SETTINGS)
def test_every_setting_is_checked_and_documented(name):
    with pytest.raises(gs.SweepError, match=name):
        gs.Sweep(**{"name": "n", "command": "c", name: object()})
    assert re.search(f"`{name}[`=]", (REPOSITORY / "docs/experiments.md").read_text())


def test_a_plan_has_the_sweeps_settings_and_stores_them_flat(here):
    sweep = gs.Sweep(
        "s", "true", gpus=range(0), min_free_memory="2G", retries=2, windows={1: ("a",)}
    )
    gs.plan(sweep)
    [plan] = read_plans(RunFolder("runs/s"))
    assert (plan.resources.min_free_mib, plan.policy.retries) == (2048, 2)
    stored = json.loads(
        next(here.directory.glob("runs/s/plans/*.jsonl")).read_text().split("\n")[0]
    )
    assert stored.items() >= {"gpus": [], "min_free_mib": 2048, "windows": {"1": ["a"]}}.items()
    assert Plan.from_json(stored).to_json() == stored
