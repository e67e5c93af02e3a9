"""The names of a table's columns, and their order."""

from collections import defaultdict
from collections.abc import Sequence

from ..errors import SweepError
from ..parameters.labels import Labels
from ..planning.needs import in_short
from ..text import printable, value_text
from .groups import SeedGroup
from .seed_axes import group_by


def name_columns(groups: Sequence[SeedGroup], names_sweeps: bool, fallback: str) -> list[str]:
    """Return each group's column. No two groups of one row get the same one.

    Sweeps with one label share a column if they have no task in common. A group that nothing
    sets apart is called `fallback`.
    """
    names = [_name(group, names_sweeps) or fallback for group in groups]
    clashes: dict[str, set[str]] = defaultdict(set)
    for same in group_by(range(len(groups)), lambda index: (names[index], groups[index].row)):
        _refuse_merged_tasks([groups[index] for index in same])
        sweeps = {groups[index].sweep.name: groups[index].sweep for index in same}
        launched = [name for name, sweep in sweeps.items() if sweep.origin == "launched"]
        if len(sweeps) > 1:
            clashes[names[same[0]]] |= sweeps.keys() - (launched if len(launched) == 1 else [])

    taken = set()
    columns = []
    for group, name in zip(groups, names, strict=True):
        if group.sweep.name in clashes[name]:
            name += f" ({printable(group.sweep.name)})"
        while (name, group.row) in taken:  # such as 1 and "1", which print alike
            name += "'"
        taken.add((name, group.row))
        columns.append(name)
    return columns


def places(column: str, group: SeedGroup) -> list[int]:
    """Return a sort key that puts columns in the order that the user has asked for."""
    labels = group.sweep.labels
    found = {labels.place(column, group.sweep.name), len(labels.order)}
    for key, value in group.settings.items():
        found.add(labels.place(value_text(value), f"{key}={value_text(value)}"))
    return sorted(found)


def _name(group: SeedGroup, names_sweeps: bool) -> str:
    labels = group.sweep.labels
    names_sweeps = names_sweeps or group.sweep.name in labels.texts
    plain = _spelt(group, Labels(), names_sweeps)
    return printable(labels.texts.get(plain) or _spelt(group, labels, names_sweeps))


def _spelt(group: SeedGroup, labels: Labels, names_sweeps: bool) -> str:
    """Return the group's method or sweep, then its variant, and then its other settings."""
    sweep = group.sweep
    start = labels.of(sweep.name) if names_sweeps else ""
    if group.search and group.rank == 1:  # each task has its own winner, and they make one column
        return start or "tuned"
    if group.search:
        return f"{start} runner-up {group.rank}".strip()

    settings = {key: in_short(key, value) for key, value in group.settings.items()}
    words = [start]
    if sweep.method_key in settings:
        words = []
    for key in (sweep.method_key, sweep.variant_key):
        if key and key in settings:
            value = settings.pop(key)
            label = labels.of_value(key, value)
            words.append(value_text(value) if label is None else label)
    words += [labels.setting(key, settings[key]) for key in sorted(settings, key=labels.place)]
    return " ".join(filter(None, words))


def _refuse_merged_tasks(groups: Sequence[SeedGroup]) -> None:
    """Refuse a label that would put two tasks of one method in one cell."""
    for same_sweep in group_by(groups, lambda group: group.sweep.name):
        tasks = list(dict.fromkeys(value_text(group.task) for group in same_sweep))
        if len(tasks) > 1:
            raise SweepError(
                f"{tasks[0]} and {tasks[1]} have the one label {groups[0].row!r}, but "
                f"{same_sweep[0].sweep.name} has results on both. Label them differently, or "
                "leave one out with --where."
            )
