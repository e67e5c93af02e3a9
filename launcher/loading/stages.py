"""Turning each entry of `needs`, which is a `Sweep`, a stage's name or a file, into a stage."""

import dataclasses
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from ..errors import SweepError, suggest
from ..planning.stages import FILE_ENDINGS, is_stage_name
from ..planning.sweep import Sweep
from .experiment import Experiment, make_experiment

MAX_STAGES = 100


def with_needs(experiment: Experiment, load: Callable[[Path], Experiment]) -> Experiment:
    """Return the experiment with its `needs` resolved, using `load` to read other files.

    Each stage becomes one object, however many other stages need it.
    """
    if not experiment.sweep.needs:
        return experiment
    return _Resolver(experiment, load).resolve(experiment, dependents=[])


class _Resolver:
    """The resolver walks the needs of one experiment, and remembers each file and stage."""

    def __init__(self, root: Experiment, load: Callable[[Path], Experiment]) -> None:
        self._root = root
        self._load = load
        self._files = {root.path.resolve(): root}
        self._stages: dict[str, Experiment] = {}

    def resolve(self, stage: Experiment, dependents: Sequence[Experiment]) -> Experiment:
        """Return a stage with its needs. `dependents` is the chain of stages that led to it."""
        self._check_chain(stage, dependents)
        name = stage.sweep.name
        if name in self._stages:
            known = self._stages[name]
            if not _are_same(known.sweep, stage.sweep):
                raise _named_twice(known, stage, name)
            return known
        needs = {}
        for entry in stage.sweep.needs:
            need = self.resolve(self._read_entry(stage, entry), [*dependents, stage])
            needs[need.sweep.name] = need
        self._stages[name] = dataclasses.replace(stage, needs=list(needs.values()))
        return self._stages[name]

    def _check_chain(self, stage: Experiment, dependents: Sequence[Experiment]) -> None:
        name = stage.sweep.name
        chain = [dependent.sweep.name for dependent in dependents]
        if name in chain:
            start = chain.index(name)
            if dependents[start].sweep is not stage.sweep:
                raise _named_twice(dependents[start], stage, name)
            cycle = " needs ".join([*chain[start:], name])
            raise self._root.error(f"needs has a cycle: {cycle}. Break it.")
        if len(self._stages) + len(dependents) >= MAX_STAGES:
            raise self._root.error(f"there are more stages than the limit of {MAX_STAGES}.")

    def _read_entry(self, owner: Experiment, entry: Sweep | str | os.PathLike[str]) -> Experiment:
        """Return the experiment that one entry of `owner`'s needs stands for."""
        if isinstance(entry, Sweep):
            return sibling_stage(owner, entry)
        if is_stage_name(entry):
            return sibling_stage(owner, _sweep_named(owner, entry))
        path = Path(os.path.expanduser(entry))
        if owner.is_file:
            path = owner.path.parent / path
        if path.resolve() not in self._files:
            if not path.is_file():
                raise owner.error(f"{owner.sweep.name} needs {path}, which is not there.")
            self._files[path.resolve()] = self._load(path)
        return self._files[path.resolve()]


def sibling_stage(owner: Experiment, sweep: Sweep) -> Experiment:
    """Return an experiment for another sweep of the same file as `owner`."""
    try:
        sibling = make_experiment(owner.path, sweep, Path.cwd())
    except SweepError as error:
        raise owner.error(f"{sweep.name}: {error}") from None
    return dataclasses.replace(
        sibling, defined=owner.defined, is_file=owner.is_file, study=owner.study
    )


def _sweep_named(owner: Experiment, name: object) -> Sweep:
    sweeps = [sweep for sweep in owner.defined if sweep.name == name]
    if not sweeps:
        raise _unknown_stage(owner, str(name))
    if not all(_are_same(sweep, sweeps[0]) for sweep in sweeps):
        raise _named_twice(owner, owner, str(name))
    return sweeps[0]


def check_names(stages: Sequence[Experiment]) -> None:
    """Refuse two different sweeps that have one name."""
    by_name: dict[str, Experiment] = {}
    for stage in stages:
        known = by_name.setdefault(stage.sweep.name, stage)
        if not _are_same(known.sweep, stage.sweep):
            raise _named_twice(known, stage, stage.sweep.name)


def _are_same(first: Sweep, second: Sweep) -> bool:
    return first is second or first == second


def _unknown_stage(owner: Experiment, name: str) -> SweepError:
    advice = _advice_for_unknown(owner, name)
    return owner.error(f"{owner.sweep.name} needs {name!r}, and no stage has that name. {advice}")


def _advice_for_unknown(owner: Experiment, name: str) -> str:
    for ending in FILE_ENDINGS:
        file_name = name + ending
        if (owner.path.parent / file_name).is_file():
            return f"For the file, write {file_name}."
    others = [sweep.name for sweep in owner.defined if sweep is not owner.sweep]
    if others:
        return suggest(name, others)
    return f"Give its file, such as {name}.yaml."


def _named_twice(first: Experiment, second: Experiment, name: str) -> SweepError:
    where = ""
    if first.path != second.path:
        where = f", here and in {second.path}"
    return first.error(
        f"two different stages are named {name!r}{where}. They would share runs/{name}, so "
        "rename one."
    )
