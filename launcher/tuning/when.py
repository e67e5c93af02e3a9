"""The `when` of a searched parameter: the conditions under which the parameter exists."""

from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import SweepError
from ..parameters.conditions import Condition, read_conditions

WHEN = "when"

_FORM = "a dict such as {'optimizer': 'sgd'}, or conditions as for --where, such as 'layers>1'"

Whens = Mapping[str, Sequence[Condition]]
"""The conditions of each conditional parameter, which comes after all those that it depends on."""


def read_when(where: str, given: Any) -> list[Condition]:
    """Check one `when`, and return its conditions. `where` names the parameter in errors."""
    is_text = isinstance(given, str)
    if isinstance(given, Mapping | list | tuple):
        is_text = all(isinstance(item, str) for item in given)
    if not (given and is_text):
        raise SweepError(f"{where}['when'] must be {_FORM}, and is {given!r:.80}.")
    try:
        return read_conditions(given)
    except SweepError as error:
        raise SweepError(f"{where}['when']: {str(error).removeprefix('--where ')}") from None


def read_whens(search: Mapping[str, Any]) -> Whens:
    """Return the conditions of a search's conditional parameters, refusing any circle."""
    written = {
        key: read_when(f"search[{key!r}]", spec[WHEN])
        for key, spec in search.items()
        if isinstance(spec, Mapping) and WHEN in spec
    }
    ordered: dict[str, Sequence[Condition]] = {}

    def add(key: str, dependents: Sequence[str]) -> None:
        if key in dependents:
            circle = " -> ".join([*dependents[dependents.index(key) :], key])
            raise SweepError(
                f"search has a circle of when: {circle}. A parameter cannot depend on itself, so "
                "remove one of these conditions."
            )
        if key in written and key not in ordered:
            for condition in written[key]:
                add(condition.key, [*dependents, key])
            ordered[key] = written[key]

    for key in written:
        add(key, [])
    return ordered


def inactive_keys(whens: Whens, values: Mapping[str, Any]) -> set[str]:
    """Return the conditional parameters that do not exist in a job with these values.

    No condition holds for a parameter that the job lacks, not even one with `!=`.
    """
    inactive: set[str] = set()
    for key, conditions in whens.items():
        is_active = key in values and all(
            each.key in values and each.key not in inactive and each.holds(values)
            for each in conditions
        )
        if not is_active:
            inactive.add(key)
    return inactive


def inherited_conditions(whens: Whens) -> dict[str, list[Condition]]:
    """Return each parameter's own conditions, with those of every parameter that it depends on."""
    inherited: dict[str, list[Condition]] = {}
    for key, conditions in whens.items():
        by_identity = {id(condition): condition for condition in conditions}
        for condition in conditions:
            by_identity |= {id(other): other for other in inherited.get(condition.key, ())}
        inherited[key] = list(by_identity.values())
    return inherited
