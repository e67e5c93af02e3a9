"""The role that each job plays in a search, and the id of each search."""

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
    """Return the seeds on which a winner is confirmed.

    They are those that `confirm` lists, or else they count on from the seeds that the search uses.
    """
    if tuning.fresh:
        for seed in tuning.fresh:
            if seed in used:
                raise SweepError(f"tune['confirm'] has the seed {seed}, which the search uses too.")
        return list(tuning.fresh)
    if not all(type(as_number(seed)) is int for seed in used):
        raise SweepError(
            "these seeds are not whole numbers, so tune['confirm'] must list new ones."
        )
    last = max(as_number(seed) for seed in used)
    return list(range(last + 1, last + 1 + tuning.confirm))


class Keys(NamedTuple):
    """The names of a sweep's parameters, sorted by what they mean to a search."""

    axes: Sequence[str]
    task: str
    seeds: Sequence[str]
    searched: Collection[str]
    fresh: Mapping[str, Collection[Any]]
    """For each seed's key, the values that are used only to confirm a winner."""


def tuned(
    jobs: Sequence[Job], tuning: Tuning, keys: Keys, trials: int | None, first: Collection[str]
) -> tuple[list[Job], Tuning]:
    """Give each job its role, and fill in the settings that depend on the jobs.

    Return the jobs in the order in which they are tried, and `tuning` as a plan stores it. The
    candidates of the jobs whose ids are in `first` come before all others.
    """
    # The jobs of one candidate differ only in these keys.
    replicate_keys: set[str] = set()
    if tuning.early_terminate:  # W&B knows neither tasks nor seeds, so each job is a candidate
        if keys.searched:
            jobs = _in_grid_order(jobs)
        with_roles = [
            job._replace(role=Role(search="", candidate=number, task=0, seed=0))
            for number, job in enumerate(jobs)
        ]
    else:
        replicate_keys = {keys.task, *keys.seeds, *seed_followers(_in_grid_order(jobs), keys)}
        with_roles = _assign_roles(jobs, tuning, keys, replicate_keys, first)
    all_keys = dict.fromkeys([*keys.axes, *keys.searched])
    candidate_keys = [key for key in all_keys if key not in replicate_keys]
    return with_roles, _complete_settings(tuning, with_roles, trials, candidate_keys)


def search_ids(jobs: Sequence[Job], tuning: Tuning, metric: Metric) -> dict[str, str]:
    """Return the id of each search, by its name.

    An id hashes the search's jobs and all that decides among them. Job ids may include it.
    """
    ids_by_search = defaultdict(list)
    for job in jobs:
        name = job.role.search if job.role else ""
        ids_by_search[name].append(job.id)
    settings = {**tuning.to_json(), **metric.scoring_settings, "keys": None}
    # Whatever is None is left out, so that a later release can add a setting and change no id.
    settings = {key: value for key, value in settings.items() if value is not None}
    settings_text = json.dumps(settings, sort_keys=True)
    ids = {}
    for name, job_ids in ids_by_search.items():
        text = " ".join([settings_text, *sorted(job_ids)])
        ids[name] = SEARCH + hashlib.sha256(text.encode()).hexdigest()[:16]
    return ids


def _in_grid_order(jobs: Sequence[Job]) -> list[Job]:
    return sorted(jobs, key=lambda job: job.position)


def _assign_roles(
    jobs: Sequence[Job],
    tuning: Tuning,
    keys: Keys,
    replicate_keys: Collection[str],
    first: Collection[str],
) -> list[Job]:
    """Return the jobs with their roles, sorted by candidate."""
    candidate_of = _number_candidates(jobs, keys, replicate_keys, first)
    task_numbers: dict[str, int] = {}
    seeds_seen: Counter[tuple[str, int, bool]] = Counter()
    with_roles = []
    for job in _in_grid_order(jobs):
        candidate = candidate_of[job.id]
        task = value_text(job.params.get(keys.task, ""))
        is_fresh = any(job.coordinates.get(key) in fresh for key, fresh in keys.fresh.items())
        seed = seeds_seen[task, candidate, is_fresh]
        seeds_seen[task, candidate, is_fresh] += 1
        if is_fresh:  # these count down from -1
            seed = -1 - seed
        if tuning.across_tasks:
            task_number = task_numbers.setdefault(task, len(task_numbers))
            role = Role(search="", candidate=candidate, task=task_number, seed=seed)
        else:
            role = Role(search=task, candidate=candidate, task=0, seed=seed)
        with_roles.append(job._replace(role=role))

    if tuning.across_tasks:
        pairs = {(task, candidate) for task, candidate, _ in seeds_seen}
        if len(pairs) < len(task_numbers) * len(set(candidate_of.values())):
            raise SweepError(
                "across_tasks needs every candidate on every task, and some are left out."
            )
    return sorted(with_roles, key=lambda job: candidate_of[job.id])


def _number_candidates(
    jobs: Sequence[Job], keys: Keys, replicate_keys: Collection[str], first: Collection[str]
) -> dict[str, int]:
    """Return the number of each job's candidate, by job id.

    A grid's settings are tried in the order of `jobs`, and draws in the order of drawing.
    """
    if keys.searched:
        jobs = _interleave_draws(_in_grid_order(jobs), replicate_keys, keys.searched)
    numbers: dict[str, int] = {}
    candidate_of = {}
    for job in sorted(jobs, key=lambda job: job.id not in first):
        settings = without(replicate_keys, job.coordinates)
        candidate_of[job.id] = numbers.setdefault(settings, len(numbers))
    return candidate_of


def seed_followers(jobs: Sequence[Job], keys: Keys) -> list[str]:
    """Return the axes that only follow from the seed, such as each seed's own pretrained model."""
    distinct_pairs: dict[str, dict[str, tuple[list[Any], Any]]] = defaultdict(dict)
    for job in jobs:
        point = job.coordinates
        seed = [point.get(key) for key in keys.seeds]
        for key in point.keys() - {keys.task, *keys.seeds, *keys.searched}:
            pair = (seed, point[key])
            distinct_pairs[key][repr(pair)] = pair

    followers = []
    for key, by_text in distinct_pairs.items():
        pairs = list(by_text.values())
        has_one_value_per_seed = len({repr(seed) for seed, _ in pairs}) == len(pairs)
        if has_one_value_per_seed and len(pairs) > 1 and follows_seed(key, pairs):
            followers.append(key)
    return followers


def _interleave_draws(
    jobs: Sequence[Job], replicate_keys: Collection[str], searched: Collection[str]
) -> list[Job]:
    """Order the jobs so that every draw is tried once before any is tried a second time.

    Each draw is crossed with the grid's settings, and successive draws take those in turn.
    """
    draws_by_place: dict[str, dict[str, int]] = defaultdict(dict)
    setting_numbers: dict[str, int] = {}
    numbers_of = {}
    for job in jobs:
        point = job.coordinates
        drawn_values = repr([point.get(key) for key in searched])
        grid_values = without({*replicate_keys, *searched}, point)
        # With `when`, each point of the grid may have draws of its own.
        draw_numbers = draws_by_place[without(searched, point)]
        numbers_of[job.id] = (
            draw_numbers.setdefault(drawn_values, len(draw_numbers)),
            setting_numbers.setdefault(grid_values, len(setting_numbers)),
        )

    def round_and_draw(job: Job) -> tuple[int, int]:
        draw, setting = numbers_of[job.id]
        return (setting - draw) % len(setting_numbers), draw

    return sorted(jobs, key=round_and_draw)


def _complete_settings(
    tuning: Tuning, jobs: Sequence[Job], trials: int | None, candidate_keys: Sequence[str]
) -> Tuning:
    """Fill in the rungs and the budget, and check that there are enough seeds and runs."""
    roles = [job.role for job in jobs if job.role]
    seed_counts = Counter(
        (role.search, role.candidate, role.task) for role in roles if role.seed >= 0
    )
    seeds = min(seed_counts.values())
    confirm = max(0, -min(role.seed for role in roles))

    rungs = list(tuning.rungs) or _default_rungs(tuning.steps, seeds)
    if rungs[-1].seeds > seeds:
        raise SweepError(f"tune['rungs'] asks for {rungs[-1].seeds} seeds, and there are {seeds}.")

    budget = tuning.budget or trials
    if budget is None and not tuning.early_terminate and tuning.target is None:
        raise SweepError("tune needs a budget, in full-length runs for each task, such as 64.")
    budget = budget or len(jobs)
    first_full_rung = next(rung for rung in rungs if rung.step == END)
    winner_runs = confirm + first_full_rung.seeds
    if budget < winner_runs:
        raise SweepError(
            f"tune['budget'] is {number_text(budget)}, and a winner's own runs take {winner_runs}, "
            "those of confirm among them. Raise it."
        )

    max_trials = None
    if tuning.sampler:
        max_trials = trials or math.ceil(budget / tuning.share(rungs[0].step))
    return dataclasses.replace(
        tuning, budget=budget, confirm=confirm, rungs=rungs, trials=max_trials, keys=candidate_keys
    )


def _default_rungs(steps: float | None, seeds: int) -> list[Rung]:
    """Return the default pauses on one seed, then full runs on 1, 2, 4 and so on of the seeds."""
    rungs = []
    if steps:
        rungs = [Rung(round(share * steps, 9), 1) for share in DEFAULT_PAUSES]
    seed_counts = {min(2**power, seeds) for power in range(seeds.bit_length() + 1)}
    return rungs + [Rung(END, count) for count in sorted(seed_counts)]
