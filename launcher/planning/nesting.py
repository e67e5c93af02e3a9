"""Parameters that set one thing under different keys, as `opt={"lr": 2}` and `opt.lr=7` do.

A program takes whichever of the two it is given last, but an experiment means the one that has
precedence. So both are given that value, or if that cannot be done, it is passed last.
"""

import functools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import SweepError
from ..parameters.jobs import Parameter, Parameters, Renderer
from ..parameters.values import Value, as_list
from .binding import Upstream
from .needs import OPENING, PLACEHOLDER, split_name

Rank = Callable[[Parameter], int]
"""This ranks the setting that a job's parameter comes from. A higher rank has precedence."""

_ABSENT = object()
"""This is the entry of a dict that does not have the key."""
_NO_DICT = object()
"""This is the entry of a value that is no dict, such as None."""


class Overlap(NamedTuple):
    """An overlap is two keys, of which the inner sets a part of the outer, or all of it."""

    outer: str
    inner: str
    path: tuple[str, ...]
    """The keys that lead from the outer value to the inner. For `+lr` and `lr` there are none."""


class Overruled(NamedTuple):
    """This is a value that has given way to a parameter with another key."""

    key: str
    """The dotted key of the value."""
    value: Any
    loser: Parameter
    winner: Parameter


@dataclass
class Resolved:
    """This holds a job's parameters as the program should get them."""

    parameters: Parameters
    overruled: list[Overruled] = field(default_factory=list)
    order: list[tuple[str, str]] = field(default_factory=list)
    """In each of these pairs of keys, the first must be passed before the second."""


@functools.lru_cache(maxsize=256)
def overlaps(keys: tuple[str, ...]) -> list[Overlap]:
    """Return each pair of these keys that overlap."""
    paths = {key: _path(key) for key in keys}
    by_depth = sorted(keys, key=lambda key: len(paths[key]))
    return [
        Overlap(outer, inner, paths[inner][len(paths[outer]) :])
        for number, outer in enumerate(by_depth)
        for inner in by_depth[number + 1 :]
        if paths[inner][: len(paths[outer])] == paths[outer]
    ]


def _path(key: str) -> tuple[str, ...]:
    # Hydra's + and ++ say how a key is set, and are no part of its name.
    return tuple(key.lstrip("+").split("."))


class Nesting:
    """This makes the overlapping parameters of one sweep's jobs follow the order of precedence.

    A job keeps the id of its parameters as they were written if, in their order, they would have
    given the program the right values anyway. Any other job gets an id of its own.
    """

    def __init__(self, renderer: Renderer, upstream: Mapping[str, Upstream]) -> None:
        self._renderer = renderer
        self._upstream = upstream
        self._values_by_placeholder: dict[str, list[Value]] = {}
        style = renderer.style
        self._may_nest = style.nests or any(other.nests for _, other in style.exceptions)

    def applies_to(self, parameters: Parameters) -> bool:
        """Return whether any of a job's parameters overlap."""
        return self._may_nest and bool(overlaps(tuple(parameters)))

    def over_base(self, base: Mapping[str, Any], winners: Mapping[str, str]) -> Parameters:
        """Return `base` with the placeholders of the `winners`' settings over it.

        A winner takes the place of a dict, except for the entries that a winning dict may lack.
        """
        parameters: Parameters = {}
        for key, value in {**base, **winners}.items():
            if key in winners and isinstance(base.get(key), Mapping):
                written = self._renderer.parameters({key: base[key]}, "base")
                for inner, parameter in written.items():
                    path = inner.removeprefix(key).split(".")[1:]
                    if any(_entry(each, path) is _ABSENT for each in self._possible(value)):
                        parameters[inner] = parameter
            parameters |= self._renderer.parameters({key: value}, "base")
        return parameters

    def resolve(self, written: Parameters, rank: Rank) -> Resolved:
        """Return a job's parameters with each overlap decided in favour of the higher rank."""
        ranks = {key: (rank(each), place) for place, (key, each) in enumerate(written.items())}
        decided = []
        for overlap in overlaps(tuple(written)):
            outer, inner = ranks[overlap.outer], ranks[overlap.inner]
            # Within one setting, as with two axes, a dotted key refines a dict.
            refines = outer[0] == inner[0] and isinstance(written[overlap.outer].value, dict)
            decided.append((max(outer, inner), overlap, outer > inner and not refines))
        resolved = Resolved(dict(written))
        parameters = resolved.parameters
        agreed_keys: set[str] = set()
        for _, overlap, outer_wins in sorted(decided):
            if self._give_same_value(resolved, overlap, outer_wins):
                agreed_keys |= {overlap.outer, overlap.inner}
            else:
                self._decide_order(resolved, overlap, outer_wins)
        if _is_same(self._received(written, agreed_keys), self._received(parameters, agreed_keys)):
            for key in agreed_keys:
                parameters[key] = parameters[key]._replace(identity=written[key].identity)
        _put_in_order(parameters, resolved.order)
        return resolved

    def _received(self, parameters: Parameters, keys: Collection[str]) -> Any:
        """Return the nested settings that a program makes of the parameters with these keys."""
        tree: Any = {}
        for key, parameter in parameters.items():
            if key in keys:
                value = parameter.value
                if self._renderer.merges_dicts(key):
                    value = _merged(_entry(tree, _path(key)), value)
                tree = _with_entry(tree, _path(key), value)
        return tree

    def _give_same_value(self, resolved: Resolved, overlap: Overlap, outer_wins: bool) -> bool:
        """Make two parameters agree. Return False if only their order can decide between them."""
        parameters = resolved.parameters
        outer, inner = parameters[overlap.outer], parameters[overlap.inner]
        entry = _entry(outer.value, overlap.path)
        if entry is _NO_DICT or OPENING in repr((entry, inner.value)):
            return False
        if entry is _ABSENT and self._renderer.merges_dicts(outer.key):
            return True
        if entry is _ABSENT and _is_after(parameters, inner.key, outer.key):
            resolved.order.append((outer.key, inner.key))
            return True

        meant = _merged(entry, inner.value)
        if outer_wins:
            meant = _merged(inner.value, entry)
        for parameter, path, old in ((outer, overlap.path, entry), (inner, (), inner.value)):
            if not _is_same(old, meant):
                key, value = parameter.key, _with_entry(parameter.value, path, meant)
                parameters[key] = self._renderer.parameter(key, value, "the grid")
        if entry is not _ABSENT and not _is_same(entry, inner.value):
            resolved.overruled.append(_overruled(outer, inner, entry, outer_wins))
        return True

    def _decide_order(self, resolved: Resolved, overlap: Overlap, outer_wins: bool) -> None:
        """Note that the parameter with precedence must come last, if both may set one thing."""
        parameters = resolved.parameters
        outer, inner = parameters[overlap.outer], parameters[overlap.inner]
        values = [each for each in self._possible(outer.value) if self._may_set(outer.key, each)]
        entries = [_entry(value, overlap.path) for value in values]
        given = [entry for entry in entries if entry is not _ABSENT]
        may_erase = len(given) < len(entries) and not self._renderer.merges_dicts(outer.key)
        if not (given or may_erase):
            return
        if outer_wins and given and may_erase:
            raise SweepError(
                f"only some of the values that {outer.key} may get from another stage set "
                f"{inner.key}, which this stage sets too. Give it to all of them, or to none."
            )
        if outer_wins and given:
            resolved.order.append((inner.key, outer.key))
        else:
            resolved.order.append((outer.key, inner.key))
        if given:
            entry = _entry(outer.value, overlap.path)
            if entry is _NO_DICT:
                entry = outer.value
            resolved.overruled.append(_overruled(outer, inner, entry, outer_wins))
        is_sacred = self._renderer.style.of(outer.key).form == "sacred"
        is_plain = not isinstance(outer.value, dict) and OPENING not in outer.shell
        if is_sacred and is_plain and not outer_wins:  # Sacred cannot set a key within None.
            parameters[outer.key] = outer._replace(arguments=(), shell="")

    def _may_set(self, key: str, value: Value) -> bool:
        """Return whether a parameter's value stands for the dotted keys that are under its own."""
        style = self._renderer.style.of(key)
        if isinstance(value, dict):
            return True
        # For Hydra, text may choose a config group, to which the dotted keys then apply.
        may_be_group = style.form == "hydra" and all(type(each) is str for each in as_list(value))
        return style.is_typed and not may_be_group

    def _possible(self, value: Value) -> list[Value]:
        """Return the value itself, or for a placeholder, each value that it may stand for."""
        placeholder = isinstance(value, str) and PLACEHOLDER.fullmatch(value)
        if not placeholder or not self._upstream:
            return [value]
        text = placeholder[1]
        if text not in self._values_by_placeholder:
            name, key = split_name(text, self._upstream)
            jobs = self._upstream[name].jobs
            values = [each.value for job in jobs for each in job.parameters if each.key == key]
            self._values_by_placeholder[text] = list({repr(each): each for each in values}.values())
        return self._values_by_placeholder[text] or [value]


def _put_in_order(parameters: Parameters, pairs: Sequence[tuple[str, str]]) -> None:
    """Move parameters to the end until the second key of each pair comes after the first."""
    for first, last in pairs:
        if _is_after(parameters, first, last):
            # An id ignores the order of parameters, so this one has to say that it has changed.
            mark = b"after %s\0" % first.encode(errors="surrogateescape")
            parameters[last] = parameters[last]._replace(identity=parameters[last].identity + mark)
    # One move may undo another, so there is a round for each pair.
    for first, last in [*pairs] * len(pairs):
        if _is_after(parameters, first, last):
            parameters[last] = parameters.pop(last)


def _overruled(outer: Parameter, inner: Parameter, entry: Any, outer_wins: bool) -> Overruled:
    if outer_wins:
        return Overruled(inner.key, inner.value, inner, outer)
    return Overruled(inner.key, entry, outer, inner)


def _is_after(parameters: Parameters, key: str, other_key: str) -> bool:
    keys = list(parameters)
    return keys.index(key) > keys.index(other_key)


def _entry(value: Any, path: Sequence[str]) -> Any:
    """Return what nested dicts hold at the end of a path, or else `_ABSENT` or `_NO_DICT`."""
    for key in path:
        if not isinstance(value, dict):
            return _NO_DICT
        if key not in value:
            return _ABSENT
        value = value[key]
    return value


def _with_entry(value: Any, path: Sequence[str], entry: Any) -> Any:
    """Return a copy of nested dicts that holds the entry at the end of a path."""
    if not path:
        return entry
    if not isinstance(value, dict):
        value = {}
    return {**value, path[0]: _with_entry(value.get(path[0]), path[1:], entry)}


def _merged(under: Any, over: Any) -> Any:
    """Return one value over another. Dicts are merged, and any other value is replaced."""
    if over is _ABSENT:
        return under
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merged(under.get(key), item) for key, item in over.items()}


def _is_same(one: Any, other: Any) -> bool:
    """Return whether two values are equal and of one type, whatever the order of their dicts."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_is_same(one[key], other[key]) for key in one)
    return repr(one) == repr(other)
