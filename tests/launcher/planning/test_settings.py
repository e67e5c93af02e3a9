"""What follows from declaring a setting."""

import dataclasses
import re

import pytest
from support.lab import REPOSITORY

import gen_sweep.launcher as gs
from gen_sweep.launcher.records.plans import Plan
from gen_sweep.launcher.store.encoding import as_json, decode
from gen_sweep.launcher.store.folder import RunFolder
from gen_sweep.launcher.store.plans import read_plans

SETTINGS = [setting.name for setting in dataclasses.fields(gs.Sweep)]


@pytest.mark.parametrize("name", SETTINGS)
def test_every_setting_is_checked_and_documented(name):
    with pytest.raises(gs.SweepError, match=name):
        gs.Sweep(**{"name": "n", "command": "c", name: object()})
    assert re.search(f"`{name}[`=]", (REPOSITORY / "docs/experiments.md").read_text())


def test_a_plan_has_the_sweeps_settings_as_they_are_stored(here):
    sweep = gs.Sweep(
        "s", "true", gpus=range(0), min_free_memory="2G", retries=2, windows={1: ("a",)}
    )
    gs.plan(sweep)
    [plan] = read_plans(RunFolder("runs/s"))
    assert (plan.resources.min_free_mib, plan.policy.retries) == (2048, 2)
    assert (plan.resources.gpus, plan.session.windows) == ([], {"1": ["a"]})
    assert decode(Plan, as_json(plan)) == plan
