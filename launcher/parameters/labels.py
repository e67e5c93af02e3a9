"""The texts that a report shows in place of names, and the order in which it shows them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..errors import SweepError
from ..text import split_names, value_text
from . import checks

GivenLabels = Mapping[Any, str] | str | Sequence[str] | None
"""Labels by name, or `NAME=TEXT` as it is typed after `--label`."""
GivenOrder = str | Sequence[object] | None


@dataclass(frozen=True)
class Labels:
    """One set of labels serves for sweeps, methods, tasks, metrics, parameters and values."""

    texts: Mapping[str, str] = field(default_factory=dict)
    order: Sequence[str] = ()

    def __or__(self, other: "Labels") -> "Labels":
        """Return both sets of labels. Where they differ, the other one decides."""
        order = tuple(dict.fromkeys([*other.order, *self.order]))
        return Labels({**self.texts, **other.texts}, order)

    def of(self, name: str) -> str:
        """Return a name's label, or the name itself if it has none."""
        return self.texts.get(name, name)

    def of_value(self, key: str, value: object) -> str | None:
        """Return the label of a parameter's value, if it has one.

        Any value can be named as `key=value`. Text can also be named by itself.
        """
        label = self.texts.get(f"{key}={value_text(value)}")
        if label is None and isinstance(value, str):
            return self.texts.get(value)
        return label

    def setting(self, key: str, value: object) -> str:
        """Return text such as `lr=0.1`. A value that has a label needs no key before it."""
        label = self.of_value(key, value)
        if label is None:
            return f"{self.of(key)}={value_text(value)}"
        return label

    def place(self, *names: str) -> int:
        """Return the first place in the order that any of these names or their labels has.

        Names that the order lacks share the place after its end.
        """
        known = {*names, *map(self.of, names)}
        places = (place for place, name in enumerate(self.order) if name in known)
        return next(places, len(self.order))


def read_labels(given: GivenLabels, order: GivenOrder = None) -> Labels:
    """Check labels and their order, as a study, a call or the command line gives them."""
    if isinstance(given, str):
        given = [given]
    if isinstance(given, list | tuple):
        given = dict(map(_split, given))
    given = given or {}
    checks.check_type("labels", given, Mapping, "a dict, such as {'drq': 'DrQ-v2'}")
    assert isinstance(given, Mapping)
    for name, text in given.items():
        checks.check_type(f"labels[{name!r}]", text, str | int | float, "text")
    texts = {value_text(name): str(text) for name, text in given.items()}
    if isinstance(order, str):
        order = split_names(order)
    checks.check_type("order", order or (), list | tuple, "a list of names or labels")
    return Labels(texts, tuple(map(value_text, order or ())))


def _split(assignment: object) -> tuple[str, str]:
    """Split `NAME=TEXT` at its last `=`, since the name may be a setting such as `algo=sac`."""
    name, equals, text = str(assignment).rpartition("=")
    if not (name and equals):
        raise SweepError(f"--label {assignment} must have the form NAME=TEXT, as in drq=DrQ-v2.")
    return name, text
