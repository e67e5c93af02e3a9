"""The appendix's account of what finished jobs ran with: their parameters and their seeds."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ...parameters.conditions import sort_key
from ...parameters.labels import Labels
from ...planning.sweep import FULL
from ...text import count, value_text
from ..groups import SeedGroup
from ..seed_axes import group_by
from ..sweeps import ReportSweep
from .document import Block

_ABSENT = "not set"
_BY_SEED = "differs by seed"
_MOST_VALUES_LISTED = 12


class _Setting(NamedTuple):
    """One group of seeds, with its values as they are shown."""

    task: str
    variant: str
    axes: dict[str, Any]
    """These values set it apart from the other groups of its task and variant."""
    name: str
    values: dict[str, str]
    seeds: str


def setting_blocks(sweep: ReportSweep, groups: Sequence[SeedGroup]) -> list[Block]:
    """Return tables of the parameters and seeds of these groups, whose jobs are all done."""
    labels = sweep.labels
    settings = sorted(map(_setting, groups), key=_order_of(groups))
    unchanged = [each for each in settings if each.variant == FULL] or settings
    axes = _keys(labels, (each.axes for each in unchanged))
    keys = [key for key in _keys(labels, (each.values for each in unchanged)) if key not in axes]
    shared = [key for key in keys if _follows(key, unchanged, lambda each: ())]
    by_task = [key for key in keys if _follows(key, unchanged, lambda each: each.task)]
    by_name = [key for key in keys if _follows(key, unchanged, lambda each: each.name)]
    others = [key for key in keys if key not in by_task and key not in by_name]
    blocks = [
        Block(
            "Shared hyperparameters",
            header=["Parameter", "Value"],
            rows=[[labels.of(key), unchanged[0].values[key]] for key in shared],
        ),
        _table("task", _only(by_task, shared), unchanged, lambda each: each.task, labels),
        _axes(axes, settings, labels),
        _table("setting", _only(by_name, by_task), unchanged, lambda each: each.name, labels),
        _table("task and setting", others, unchanged, _whole_name, labels),
        _variants(sweep, settings),
    ]
    tasks = ", ".join(dict.fromkeys(each.task for each in settings))
    opening = [Block("Tasks", tasks)] if tasks else []
    return [*opening, *(block for block in blocks if block.rows), *_seeds(settings)]


def values_text(values: Iterable[Any]) -> str:
    """List the distinct values, or if they are many numbers, give their count and their range."""
    distinct = sorted({repr(value): value for value in values}.values(), key=sort_key)
    if len(distinct) > _MOST_VALUES_LISTED and all(type(v) in (int, float) for v in distinct):
        return f"{len(distinct):,} values from {distinct[0]} to {distinct[-1]}"
    return ", ".join(map(value_text, distinct))


def seeds_text(seeds: Iterable[Any]) -> str:
    """Return text such as `1, 2, 3`, or `0 to 19` for a longer unbroken run."""
    distinct = sorted({repr(seed): seed for seed in seeds}.values(), key=sort_key)
    are_whole = all(type(seed) is int for seed in distinct)
    if len(distinct) > 3 and are_whole and distinct[-1] - distinct[0] == len(distinct) - 1:
        return f"{distinct[0]} to {distinct[-1]}"
    return ", ".join(map(value_text, distinct))


def _setting(group: SeedGroup) -> _Setting:
    sweep, labels = group.sweep, group.sweep.labels
    params = [job.params for job in group.jobs]
    values = {}
    for key in _keys(labels, params):
        if key not in (sweep.task_key, sweep.variant_key, *group.seed_keys):
            texts = {value_text(each.get(key, _ABSENT)) for each in params}
            values[key] = texts.pop() if len(texts) == 1 else _BY_SEED
    axes = {}
    if group.search is None:  # a winner's values are hyperparameters like any other
        axes = {key: value for key, value in group.settings.items() if key != sweep.variant_key}
    # An axis may hold a placeholder for an upstream winner's value, so what ran is shown.
    axes = {key: group.params.get(key, value) for key, value in axes.items()}
    seeds = [
        [each[key] for key in group.seed_keys if key in each]
        for each in params
        if not each.keys().isdisjoint(group.seed_keys)
    ]
    return _Setting(
        task=group.row,
        variant=str(params[0].get(sweep.variant_key or "", FULL)),
        axes=axes,
        name=" ".join(labels.setting(key, value) for key, value in axes.items()),
        values=values,
        seeds=seeds_text(seed[0] if len(seed) == 1 else seed for seed in seeds),
    )


def _order_of(groups: Sequence[SeedGroup]) -> Callable[[_Setting], int]:
    labels = groups[0].sweep.labels
    places = {group.row: labels.place(group.row, value_text(group.task)) for group in groups}
    return lambda setting: places[setting.task]


def _keys(labels: Labels, dicts: Iterable[Iterable[str]]) -> list[str]:
    return sorted({key: None for each in dicts for key in each}, key=labels.place)


def _only(keys: Sequence[str], shown_already: Sequence[str]) -> list[str]:
    return [key for key in keys if key not in shown_already]


def _follows(key: str, settings: Sequence[_Setting], part: Callable[[_Setting], Any]) -> bool:
    """Return whether settings that agree in some part also agree in this parameter."""
    pairs = {(part(each), each.values.get(key)) for each in settings}
    return len(pairs) == len({part(each) for each in settings})


def _whole_name(setting: _Setting) -> str:
    variant = "" if setting.variant == FULL else setting.variant
    return ", ".join(filter(None, (setting.task, variant, setting.name)))


def _table(
    by: str,
    keys: Sequence[str],
    settings: Sequence[_Setting],
    name: Callable[[_Setting], str],
    labels: Labels,
) -> Block:
    firsts = [same[0] for same in group_by(settings, name)] if keys else []
    rows = [[name(each), *(each.values.get(key, _ABSENT) for key in keys)] for each in firsts]
    header = [by.capitalize(), *map(labels.of, keys)]
    return Block(f"Hyperparameters for each {by}", header=header, rows=rows)


def _axes(keys: Sequence[str], settings: Sequence[_Setting], labels: Labels) -> Block:
    rows = []
    combinations = 1
    for key in keys:
        values = [each.axes[key] for each in settings if key in each.axes]
        shown = (labels.of_value(key, value) or value for value in values)
        rows.append([labels.of(key), values_text(shown)])
        combinations *= len(set(map(repr, values)))
    by_task = Counter(each.task for each in settings).values()
    text = "Every combination was run."
    if math.prod(by_task) != combinations ** len(by_task):
        text = (
            f"Not every combination was run: a task has at most {count(max(by_task), 'setting')}."
        )
    return Block("Values compared", text if len(keys) > 1 else "", ["Parameter", "Values"], rows)


def _variants(sweep: ReportSweep, settings: Sequence[_Setting]) -> Block:
    """Return what each variant ran with, wherever that is not what the full method ran with."""
    labels = sweep.labels
    full = {(each.task, each.name): each.values for each in settings if each.variant == FULL}
    rows = []
    for same in group_by(settings, lambda each: each.variant):
        name = same[0].variant
        changed = dict.fromkeys(sweep.variants.get(name, ()))
        for each in same:
            reference = full.get((each.task, each.name), each.values)
            keys = {**reference, **each.values}
            changed |= {key: None for key in keys if each.values.get(key) != reference.get(key)}
        changes = [
            f"{labels.of(key)} = {values_text(each.values.get(key, _ABSENT) for each in same)}"
            for key in changed
        ]
        if name != FULL:
            rows.append((labels.place(name), [labels.of(name), "; ".join(changes)]))
    rows.sort(key=lambda row: row[0])
    return Block("Variants", header=["Variant", "Changes"], rows=[row for _, row in rows])


def _seeds(settings: Sequence[_Setting]) -> list[Block]:
    """Return the seeds that have finished, in a sentence if all settings have the same."""
    texts = Counter(each.seeds for each in settings)
    if list(texts) == [""]:
        return []
    usual, number = texts.most_common(1)[0]
    if len(texts) == 1:
        return [Block("Seeds", f"{usual}.")]
    text = ""
    if 2 * number > len(settings) and usual:
        text = f"{usual}, except as follows."
        settings = [each for each in settings if each.seeds != usual]
    rows = [[_whole_name(each), each.seeds or "not known"] for each in settings]
    return [Block("Seeds", text, ["", "Seeds"], rows)]
