"""The conditions of `--where`, and the parameters that tell jobs apart."""

import contextlib
import fnmatch
import operator
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import SweepError, suggest
from ..text import value_text
from .overrides import Assignments, as_assignments, read_value, split_items
from .values import AsTyped, as_number, plain_value

_CONDITION = re.compile(r"\s*([^=<>\s][^=<>]*?)\s*(<=|>=|!=|<|>|=)(.*)", re.DOTALL)
_ORDERS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}


@dataclass(frozen=True)
class Condition:
    """One `--where`. A parameter meets it by equalling one of the values, or matching a glob."""

    key: str
    values: Sequence[Any]
    globs: Sequence[str]
    text: str
    """As a message shows it."""
    relation: str = "="

    @staticmethod
    def parse(assignment: str) -> "Condition":
        """`KEY=GLOB`, `KEY!=GLOB` or `KEY<NUMBER`. Commas give alternatives."""
        if not (parts := _CONDITION.fullmatch(assignment)):
            raise SweepError(
                f"--where {assignment} must have the form KEY=VALUE, as in seed=1, or compare, as "
                "in 'lr<1e-3', in quotes that keep it from the shell."
            )
        key, relation, text = parts.groups()
        if relation in _ORDERS:
            if (bound := _number(text)) is None:
                raise SweepError(f"--where {assignment}: {relation} needs one number after it.")
            return Condition(key, [bound], [], assignment, relation)
        items, values = [text, *split_items(text)], []
        for item in items:
            with contextlib.suppress(SweepError):  # such as [ab]*, which is only a glob
                values.append(read_value(item))
        return Condition(key, values, items, assignment, relation)

    @staticmethod
    def of(key: str, given: Any) -> "Condition":
        """A list gives alternatives, and also matches a parameter that is that very list."""
        value = plain_value(given, f"where[{key!r}]", True)
        values = [value, *value] if isinstance(value, list) else [value]
        globs = [item for item in values if isinstance(item, str)]
        return Condition(key, values, globs, f"{key}={value_text(value)}")

    def holds(self, params: Mapping[str, Any]) -> bool:
        if self.relation in _ORDERS:
            number = _number(params.get(self.key))
            return number is not None and _ORDERS[self.relation](number, self.values[0])
        return self._matches(params) != (self.relation == "!=")

    def _matches(self, params: Mapping[str, Any]) -> bool:
        value = params.get(self.key)
        if any(_equal(value, wanted) for wanted in self.values):
            return True
        text = value_text(value)
        return self.key in params and any(fnmatch.fnmatchcase(text, glob) for glob in self.globs)


def _number(value: Any) -> float | None:
    """A plan stores 0.10 as the text that the job receives."""
    number = as_number(AsTyped(value.strip())) if isinstance(value, str) else value
    return number if type(number) in (int, float) and number == number else None


def sort_key(value: Any) -> tuple[int, float, str]:
    """Numbers by size, then text."""
    number = _number(value)
    return (1, 0, value_text(value)) if number is None else (0, number, "")


def _equal(value: Any, wanted: Any) -> bool:
    if isinstance(value, list) and isinstance(wanted, list):
        return len(value) == len(wanted) and all(map(_equal, value, wanted))
    if value == wanted:
        return isinstance(value, bool) == isinstance(wanted, bool)
    number = None if type(wanted) is str else _number(wanted)  # quotes ask for that very text
    return number is not None and number == _number(value)


def read_conditions(where: Assignments) -> list[Condition]:
    if isinstance(where, Mapping):
        return [Condition.of(key, value) for key, value in where.items()]
    return [Condition.parse(assignment) for assignment in as_assignments(where)]


def conditions_text(conditions: Sequence[Condition]) -> str:
    return f"--where {' and '.join(condition.text for condition in conditions)}"


def nearest_values(
    conditions: Sequence[Condition], every_params: Sequence[Mapping[str, Any]]
) -> str:
    """For the first of the conditions that no job meets, a sentence that follows a space."""
    for one in conditions:
        if one.relation == "=" and not any(map(one.holds, every_params)):
            known = {
                value_text(params[one.key]): None for params in every_params if one.key in params
            }
            return f" {suggest(one.text.partition('=')[2], known)}"
    return ""


def matches(params: Mapping[str, Any], conditions: Sequence[Condition]) -> bool:
    return all(condition.holds(params) for condition in conditions)


def check_keys(conditions: Sequence[Condition], every_params: Iterable[Mapping[str, Any]]) -> None:
    missing = {condition.key: condition for condition in conditions}
    known: dict[str, Any] = {}
    for params in every_params:
        known.update(params)
        if known.keys() >= missing.keys():
            return
    for key, condition in missing.items():
        if key not in known:
            raise SweepError(
                f"--where {condition.text}: no job has the parameter {key!r}. "
                + suggest(key, known)
            )


def varying_keys(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """The keys that do not have one value in every row, in order of first appearance."""
    first: dict[str, str] | None = None
    order: dict[str, Any] = {}
    varying: set[str] = set()
    for row in rows:
        spelt = {key: repr(value) for key, value in row.items()}
        first = spelt if first is None else first
        order.update(spelt)
        varying.update(key for key, _ in spelt.items() ^ first.items())
    return [key for key in order if key in varying]
