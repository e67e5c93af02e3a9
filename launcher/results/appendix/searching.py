"""The appendix's account of a search: its space, its budget, and how many candidates it tried."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from ...parameters.checks import as_axis
from ...parameters.seeds import seed_keys
from ...text import count, number_text, value_text
from ...tuning.when import WHEN
from ..searches import Search
from ..settling import meaning
from ..sweeps import IN_RESERVE, ReportSweep
from .document import Block
from .hyperparameters import seeds_text, values_text


class Space(NamedTuple):
    """The parameters that a sweep has searched."""

    declared: Mapping[str, Any]
    """These are given as in `search`."""
    listed: Mapping[str, list[Any]]
    """For each other parameter that is tuned, this has the value of every possible job."""


def search_blocks(sweep: ReportSweep, space: Space, is_reported: bool) -> list[Block]:
    """Return how a sweep's settings and its number of seeds were chosen."""
    blocks = []
    declared, listed = space
    rows = [[sweep.labels.of(key), _distribution(spec)] for key, spec in declared.items()]
    rows += [[sweep.labels.of(key), values_text(values)] for key, values in listed.items()]
    if rows:
        blocks.append(Block("Search space", header=["Parameter", "Values"], rows=rows))
    if sweep.searches:
        blocks.append(_budget(sweep, is_reported))
    elif declared:
        draws = {repr([job.coordinates.get(key) for key in declared]) for job in sweep.jobs}
        blocks.append(Block("Search budget", f"The search has {count(len(draws), 'draw')}."))
    if sweep.sides:
        most = max(sides.most_seeds for sides in sweep.sides)
        baselines = ", ".join(dict.fromkeys(sides.baseline for sides in sweep.sides))
        text = meaning(sweep.sides[0].settling.margin)
        text += f" The baseline is {baselines}, and the limit is {count(most, 'seed')}."
        blocks.append(Block("Number of seeds", text))
    return blocks


def _distribution(spec: Any) -> str:
    """Describe one parameter of `search` in words."""
    if not isinstance(spec, Mapping):
        return ", ".join(map(value_text, as_axis("search", spec)))
    rest = dict(spec)
    when = rest.pop(WHEN, None)
    if "values" in rest:
        text = _distribution(rest.pop("values"))
    elif "distribution" in rest:
        text = str(rest.pop("distribution"))
    else:
        kind = "log-uniform" if rest.pop("log", False) else "uniform"
        text = f"{kind} from {rest.pop('from', '')} to {rest.pop('to', '')}"
    if rest:
        text += f" ({', '.join(f'{key} {value_text(value)}' for key, value in rest.items())})"
    if isinstance(when, Mapping):
        when = [f"{key}={value_text(value)}" for key, value in when.items()]
    if isinstance(when, list | tuple):
        when = " and ".join(when)
    return f"{text}, if {when}" if when else text


def _budget(sweep: ReportSweep, is_reported: bool) -> Block:
    labels = sweep.labels

    def task(search: Search) -> str:
        return labels.of_value(sweep.task_key, search.task) or search.task or "all"

    searches = sorted(sweep.searches, key=lambda search: labels.place(task(search), search.task))
    rows = [
        [
            task(search) if search.is_over else f"{task(search)} (not over)",
            number_text(search.budget) if search.budget else "none",
            f"{search.spent:,.1f}",
            f"{len(search.tried):,}",
        ]
        for search in searches
    ]
    header = ["Task", "Budget", "Spent", "Candidates tried"]
    return Block("Search budget", _procedure(sweep, searches[0], is_reported), header, rows)


def _procedure(sweep: ReportSweep, search: Search, is_reported: bool) -> str:
    tuning = search.tuning
    goal = "lowest" if search.minimize else "highest"
    rungs = "; ".join(rung.name for rung in search.rungs if rung.candidates)
    sentences = [
        "The budget is counted in full-length runs for each task.",
        f"The {goal} {sweep.title_of(search.metric)} wins.",
    ]
    if rungs:
        sentences.append(f"Candidates were compared at these points of a run: {rungs}.")
    if tuning.sampler:
        sentences.append(f"They were proposed by Optuna's {tuning.sampler.upper()} sampler.")
    fresh = {job for each in sweep.searches for one in each.candidates for job in one.fresh_jobs}
    tuned = [job for job in sweep.jobs if job.id not in fresh and job.state != IN_RESERVE]
    seeds = seeds_text(
        job.params[key]
        for job in tuned
        for key in seed_keys(sweep.measure.seed_key, job.coordinates)
        if key in job.params
    )
    if seeds:
        sentences.append(f"Tuning used these seeds: {seeds}.")
    if not is_reported:
        sentences.append("A later stage runs the winner's settings, and its scores are reported.")
    elif tuning.confirm:
        sentences.append("The winner is reported on other seeds, which had no part in choosing it.")
    elif not tuning.early_terminate:
        sentences.append("The winner is reported on the seeds that chose it.")
    return " ".join(sentences)
