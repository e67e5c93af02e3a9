"""The part that each job plays in a search, and the id of each search."""

import dataclasses
import hashlib
import json
import math
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import SweepError
from ..parameters.jobs import SEARCH, Job, Role
from ..parameters.metric import Metric
from ..parameters.seeds import follows_seed, without
from ..parameters.values import as_number
from ..text import number_text, value_text
from .settings import DEFAULT_PAUSES, END, Rung, Tuning


def fresh_seeds(tuning: Tuning, used: Collection[Any]) -> list[Any]:
    if tuning.fresh:
        if stale := [seed for seed in tuning.fresh if seed in used]:
            raise SweepError(f"tune['confirm'] has the seed {stale[0]}, which the search uses too.")
        return list(tuning.fresh)
    if not all(type(as_number(seed)) is int for seed in used):
        raise SweepError(
            "these seeds are not whole numbers, so tune['confirm'] must list new ones."
        )
    last = max(map(as_number, used))
    return list(range(last + 1, last + 1 + tuning.confirm))


class Keys(NamedTuple):
    """Which of a job's parameters say what."""

    axes: Sequence[str]
    task: str
    seeds: Sequence[str]
    searched: Collection[str]
    fresh: Mapping[str, Collection[Any]]
    """By a seed's key, the values that only confirm."""


def tuned(
    jobs: Sequence[Job], tuning: Tuning, keys: Keys, trials: int | None
) -> tuple[list[Job], Tuning]:
    """The jobs with their roles, in the order of trying, and `tuning` as a plan stores it."""
    in_grid_order = sorted(jobs, key=lambda job: job.position)
    if tuning.early_terminate:  # W&B knows neither tasks nor seeds
        own: Collection[str] = ()
        order = in_grid_order if keys.searched else jobs
        jobs = [job._replace(role=Role("", number, 0, 0)) for number, job in enumerate(order)]
    else:
        own = {keys.task, *keys.seeds, *_followers(in_grid_order, keys)}
        jobs = _with_roles(jobs, tuning, keys, own)
    telling = [key for key in (*keys.axes, *keys.searched) if key not in own]
    return jobs, dataclasses.replace(
        _fitted(tuning, jobs, trials), keys=list(dict.fromkeys(telling))
    )


def search_ids(jobs: Sequence[Job], tuning: Tuning, metric: Metric) -> dict[str, str]:
    """Each hashes a search's jobs and all that decides among them. Job ids may hold it."""
    by_search = defaultdict(list)
    for job in jobs:
        by_search[job.role.search if job.role else ""].append(job.id)
    settings = {**tuning.to_json(), **vars(metric), "keys": None}
    # Less what is None, so that a later release can add a setting and change no id.
    rule = json.dumps({k: v for k, v in settings.items() if v is not None}, sort_keys=True)
    return {
        name: SEARCH + hashlib.sha256(" ".join([rule, *sorted(ids)]).encode()).hexdigest()[:16]
        for name, ids in by_search.items()
    }


def _with_roles(jobs: Sequence[Job], tuning: Tuning, keys: Keys, own: Collection[str]) -> list[Job]:
    """A grid's settings are tried in the order of `jobs`, and draws in their own."""
    in_grid_order = sorted(jobs, key=lambda job: job.position)
    candidates = {job.id: without(own, job.coordinates) for job in jobs}
    order = _draw_by_draw(in_grid_order, own, keys.searched) if keys.searched else jobs
    numbers = {name: n for n, name in enumerate(dict.fromkeys(candidates[j.id] for j in order))}
    tasks: dict[str, int] = {}
    seen: Counter[tuple[str, str, bool]] = Counter()
    found = []
    for job in in_grid_order:
        params, name = job.params, candidates[job.id]
        task = value_text(params.get(keys.task, ""))
        is_fresh = any(job.coordinates.get(key) in fresh for key, fresh in keys.fresh.items())
        place = seen[task, name, is_fresh]
        seen[task, name, is_fresh] += 1
        search, number = (
            ("", tasks.setdefault(task, len(tasks))) if tuning.across_tasks else (task, 0)
        )
        found.append(
            job._replace(role=Role(search, numbers[name], number, ~place if is_fresh else place))
        )
    if tuning.across_tasks and len({key[:2] for key in seen}) < len(tasks) * len(numbers):
        raise SweepError("across_tasks needs every candidate on every task, and some are left out.")
    return sorted(found, key=lambda job: job.role.candidate if job.role else 0)


def _followers(jobs: Sequence[Job], keys: Keys) -> list[str]:
    """Axes such as each seed's own pretrained model."""
    pairs: dict[str, dict[str, tuple[list[Any], Any]]] = defaultdict(dict)
    for job in jobs:
        point = job.coordinates
        seed = [point.get(key) for key in keys.seeds]
        for key in point.keys() - {keys.task, *keys.seeds, *keys.searched}:
            pairs[key][repr((seed, point[key]))] = seed, point[key]
    return [
        key
        for key, own in pairs.items()
        if len({repr(seed) for seed, _ in own.values()}) == len(own) > 1
        and follows_seed(key, list(own.values()))
    ]


def _draw_by_draw(
    jobs: Sequence[Job], own: Collection[str], searched: Collection[str]
) -> list[Job]:
    """Every draw with one of the grid's settings, in turn, before any draw has its second."""
    draws: dict[str, int] = {}
    settings: dict[str, int] = {}
    places = {}
    for job in jobs:
        point = job.coordinates
        draw = draws.setdefault(repr([point.get(key) for key in searched]), len(draws))
        places[job.id] = draw, settings.setdefault(without({*own, *searched}, point), len(settings))
    turns = {
        job: ((setting - draw) % len(settings), draw) for job, (draw, setting) in places.items()
    }
    return sorted(jobs, key=lambda job: turns[job.id])


def _fitted(tuning: Tuning, jobs: Sequence[Job], trials: int | None) -> Tuning:
    roles = [job.role for job in jobs if job.role]
    seeds = min(Counter(role[:3] for role in roles if role.seed >= 0).values())
    confirm = max(0, -min(role.seed for role in roles))
    if not (rungs := list(tuning.rungs)):
        rungs = (
            [Rung(round(share * tuning.steps, 9), 1) for share in DEFAULT_PAUSES]
            if tuning.steps
            else []
        )
        doubling = sorted({min(2**power, seeds) for power in range(seeds.bit_length() + 1)})
        rungs += [Rung(END, number) for number in doubling]
    if rungs[-1].seeds > seeds:
        raise SweepError(f"tune['rungs'] asks for {rungs[-1].seeds} seeds, and there are {seeds}.")
    budget = tuning.budget or trials
    if budget is None and not (tuning.early_terminate or tuning.target is not None):
        raise SweepError("tune needs a budget, in full-length runs for each task, such as 64.")
    budget = budget or len(jobs)
    if budget < (least := confirm + next(r.seeds for r in rungs if r.step == END)):
        raise SweepError(
            f"tune['budget'] is {number_text(budget)}, and a winner's own runs take {least}, "
            "those of confirm among them. Raise it."
        )
    most = trials or math.ceil(budget / tuning.share(rungs[0].step))
    changes: dict[str, Any] = {"budget": budget, "confirm": confirm, "rungs": rungs}
    return dataclasses.replace(tuning, **changes, trials=most if tuning.sampler else None)
