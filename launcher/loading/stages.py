"""From each entry of `needs` to an experiment: a `Sweep`, a stage's name, or a file."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ..errors import SweepError, suggest
from ..planning.stages import FILE_ENDINGS, is_stage_name
from ..planning.sweep import Sweep
from .experiment import Experiment, make_experiment

MOST_STAGES = 100


def with_needs(experiment: Experiment, load: Callable[[Path], Experiment]) -> Experiment:
    """Each stage is one object, however many need it."""
    files = {experiment.path.resolve(): experiment}
    stages: dict[str, Experiment] = {}

    def entry(owner: Experiment, need: Sweep | str | os.PathLike[str]) -> Experiment:
        if is_stage_name(need):
            named = [sweep for sweep in owner.defined if sweep.name == need]
            if not named:
                raise _unknown(owner, str(need))
            if not all(sweep is named[0] or sweep == named[0] for sweep in named):
                raise _named_twice(owner, owner, str(need))
            need = named[0]
        if isinstance(need, Sweep):
            return beside(owner, need)
        path = Path(owner.path.parent if owner.is_file else "", os.path.expanduser(need))
        if path.resolve() not in files:
            if not path.is_file():
                raise owner.error(f"{owner.sweep.name} needs {path}, which is not there.")
            files[path.resolve()] = load(path)
        return files[path.resolve()]

    def resolved(one: Experiment, needing: Sequence[Experiment]) -> Experiment:
        name, names = one.sweep.name, [other.sweep.name for other in needing]
        if name in names:
            if (other := needing[names.index(name)]).sweep is not one.sweep:
                raise _named_twice(other, one, name)
            cycle = " needs ".join([*names[names.index(name) :], name])
            raise experiment.error(f"needs has a cycle: {cycle}. Break it.")
        if len(stages) + len(needing) >= MOST_STAGES:
            raise experiment.error(f"there are more stages than the limit of {MOST_STAGES}.")
        if (known := stages.get(name)) is None:
            needs = (resolved(entry(one, need), [*needing, one]) for need in one.sweep.needs)
            once = {need.sweep.name: need for need in needs}
            known = stages[name] = dataclasses.replace(one, needs=list(once.values()))
        elif known.sweep is not one.sweep and known.sweep != one.sweep:
            raise _named_twice(known, one, name)
        return known

    return resolved(experiment, []) if experiment.sweep.needs else experiment


def beside(owner: Experiment, sweep: Sweep) -> Experiment:
    """Another stage of the same file."""
    try:
        made = make_experiment(owner.path, sweep, Path.cwd())
    except SweepError as error:
        raise owner.error(f"{sweep.name}: {error}") from None
    return dataclasses.replace(made, defined=owner.defined, is_file=owner.is_file)


def _unknown(owner: Experiment, name: str) -> SweepError:
    others = [sweep.name for sweep in owner.defined if sweep is not owner.sweep]
    files = (name + ending for ending in FILE_ENDINGS)
    if file := next((file for file in files if (owner.path.parent / file).is_file()), None):
        advice = f"For the file, write {file}."
    else:
        advice = suggest(name, others) if others else f"Give its file, such as {name}.yaml."
    return owner.error(f"{owner.sweep.name} needs {name!r}, and no stage has that name. {advice}")


def _named_twice(first: Experiment, second: Experiment, name: str) -> SweepError:
    where = "" if first.path == second.path else f", here and in {second.path}"
    return first.error(
        f"two different stages are named {name!r}{where}. They would share runs/{name}, so "
        "rename one."
    )
