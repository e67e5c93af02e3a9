"""A study of three methods. Two of them need the same data, and `fine` also needs `base`."""

import shutil
from pathlib import Path

from .stages import MAKER

TASKS = ["a", "b"]


def methods(**changes):
    """Return each sweep's settings by its name. `changes` has more settings for some of them."""
    common = {"command": MAKER, "monitors": [], "parallel": 2, "exclusive": {"task": TASKS}}
    sweeps = {
        "data": {},
        "base": {"needs": ["data"], "base": {"from": "{needs.data}", "lr": 1}},
        "fine": {"needs": ["base"], "base": {"from": "{needs.base}"}, "exclusive": {"task": ["a"]}},
        "other": {"needs": ["data"], "base": {"from": "{needs.data}", "width": 8}},
        "plain": {"base": {"lr": 2}, "exclusive": {"seed": [1, 2]}},
    }
    return {name: common | own | changes.get(name, {}) for name, own in sweeps.items()}


def write_study(lab, members="base, fine, other, plain", options="", **changes):
    shutil.copy(Path(__file__).with_name("maker.py"), lab.directory)
    lines = [f"{name} = Sweep({name!r}, **{own!r})" for name, own in methods(**changes).items()]
    study = f"study = Study([{members}], {options})"
    lab.write("\n".join(["from gen_sweep.launcher import Study", *lines, study]))
