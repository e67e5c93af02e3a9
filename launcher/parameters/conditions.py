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
    """A condition is one `--where`, such as `seed=1,2`, `task=Hopper*` or `lr<1e-3`.

    A parameter matches if it equals one of `values` or fits one of `globs`. For a comparison,
    `values` holds the one number to compare with.
    """

    key: str
    values: Sequence[Any]
    globs: Sequence[str]
    text: str
    """The condition as a message shows it."""
    relation: str = "="

    @staticmethod
    def parse(assignment: str) -> "Condition":
        """Read `KEY=GLOB`, `KEY!=GLOB` or `KEY<NUMBER`. Commas separate alternatives."""
        parts = _CONDITION.fullmatch(assignment)
        if not parts:
            raise SweepError(
                f"--where {assignment} must have the form KEY=VALUE, as in seed=1, or compare, as "
                "in 'lr<1e-3', in quotes that keep it from the shell."
            )
        key, relation, text = parts.groups()
        if relation in _ORDERS:
            bound = _number(text)
            if bound is None:
                raise SweepError(f"--where {assignment}: {relation} needs one number after it.")
            return Condition(key, [bound], [], assignment, relation)
        items = [text, *split_items(text)]
        values = []
        for item in items:
            # An item such as [ab]* cannot be read as a value, and serves only as a glob.
            with contextlib.suppress(SweepError):
                values.append(read_value(item))
        return Condition(key, values, items, assignment, relation)

    @staticmethod
    def of(key: str, given: Any) -> "Condition":
        """Make a condition from one entry of a `where` dict.

        A list gives alternatives, and also matches a parameter whose value is that whole list.
        """
        value = plain_value(given, f"where[{key!r}]", nests=True)
        values = [value]
        if isinstance(value, list):
            values += value
        globs = [item for item in values if isinstance(item, str)]
        return Condition(key, values, globs, f"{key}={value_text(value)}")

    def alternatives(self) -> list["Condition"]:
        """Return a condition for each of the values that an `=` condition lists, if it has any."""
        if self.relation != "=":
            return []
        if self.values and isinstance(self.values[0], list):
            return [Condition.of(self.key, item) for item in self.values[0]]
        # `parse` puts the whole text before its items.
        return [Condition.parse(f"{self.key}={item}") for item in self.globs[1:]]

    def holds(self, params: Mapping[str, Any]) -> bool:
        """Return whether a job with these parameters meets the condition."""
        if self.relation in _ORDERS:
            number = _number(params.get(self.key))
            compare = _ORDERS[self.relation]
            return number is not None and compare(number, self.values[0])
        if self.relation == "!=":
            return not self._matches(params)
        return self._matches(params)

    def _matches(self, params: Mapping[str, Any]) -> bool:
        value = params.get(self.key)
        if any(_equal(value, wanted) for wanted in self.values):
            return True
        text = value_text(value)
        return self.key in params and any(fnmatch.fnmatchcase(text, glob) for glob in self.globs)


def _number(value: Any) -> float | None:
    """Return a value as a number, or None if it is not one.

    Text is read too, because a plan stores 0.10 as the text that the job receives.
    """
    if isinstance(value, str):
        value = as_number(AsTyped(value.strip()))
    if type(value) not in (int, float) or value != value:  # Only NaN differs from itself.
        return None
    number: float = value
    return number


def sort_key(value: Any) -> tuple[int, float, str]:
    """Return a key that sorts numbers by size, and then all other values as text."""
    number = _number(value)
    if number is None:
        return (1, 0, value_text(value))
    return (0, number, "")


def _equal(value: Any, wanted: Any) -> bool:
    if isinstance(value, list) and isinstance(wanted, list):
        return len(value) == len(wanted) and all(map(_equal, value, wanted))
    if value == wanted:
        # To Python, True equals 1. As parameters they differ.
        return isinstance(value, bool) == isinstance(wanted, bool)
    if type(wanted) is str:  # Digits in quotes ask for exactly that text.
        return False
    number = _number(wanted)
    return number is not None and number == _number(value)


def read_conditions(where: Assignments) -> list[Condition]:
    """Read conditions from a dict, or from one or more strings as typed after `--where`."""
    if isinstance(where, Mapping):
        return [Condition.of(key, value) for key, value in where.items()]
    return [Condition.parse(assignment) for assignment in as_assignments(where)]


def conditions_text(conditions: Sequence[Condition]) -> str:
    """Return the conditions as a message shows them, such as `--where a=1 and b=2`."""
    return f"--where {' and '.join(condition.text for condition in conditions)}"


def nearest_values(
    conditions: Sequence[Condition], every_params: Sequence[Mapping[str, Any]]
) -> str:
    """Suggest values for the first `=` condition that no job meets.

    The result starts with a space, so that it can be appended to a message. It is "" if there is no
    such condition.
    """
    for condition in conditions:
        if condition.relation != "=" or any(map(condition.holds, every_params)):
            continue
        key = condition.key
        values = [value_text(params[key]) for params in every_params if key in params]
        wanted = condition.text.partition("=")[2]
        return " " + suggest(wanted, dict.fromkeys(values))
    return ""


def matches(params: Mapping[str, Any], conditions: Sequence[Condition]) -> bool:
    """Return whether a job with these parameters meets all of the conditions."""
    return all(condition.holds(params) for condition in conditions)


def check_keys(conditions: Sequence[Condition], every_params: Iterable[Mapping[str, Any]]) -> None:
    """Refuse a condition on a parameter that no job has."""
    by_key = {condition.key: condition for condition in conditions}
    known: dict[str, Any] = {}
    for params in every_params:
        known.update(params)
        if known.keys() >= by_key.keys():
            return
    for key, condition in by_key.items():
        if key not in known:
            raise SweepError(
                f"--where {condition.text}: no job has the parameter {key!r}. "
                + suggest(key, known)
            )


def varying_keys(rows: Iterable[Mapping[str, Any]]) -> list[str]:
    """Return the keys that do not have one value in every row, in order of first appearance."""
    order: dict[str, Any] = {}
    constant: dict[str, str] | None = None
    for row in rows:
        order.update(row)
        if constant is None:
            constant = {key: repr(value) for key, value in row.items()}
        elif constant:
            constant = {
                k: text for k, text in constant.items() if k in row and repr(row[k]) == text
            }
    return [key for key in order if key not in (constant or ())]
