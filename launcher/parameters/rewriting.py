"""Rewriting every text in a structure of records, lists and dicts. Numbers are left as they are."""

import dataclasses
import operator
from typing import Any, TypeVar, cast

Item = TypeVar("Item")


class Rewriter:
    """A subclass says how a text is rewritten, and may treat a named value in a way of its own."""

    def text(self, text: str) -> str:
        """Return what is to stand in place of a text."""
        raise NotImplementedError

    def named(self, name: str, value: object) -> object:
        """Return a value given its name: its key in a dict, or the flag before it in a list."""
        return value

    def rewritten(self, item: Item) -> Item:
        """Return a copy with each text rewritten. What was one object is still one object."""
        return cast(Item, _Walk(self).copy(item))


class _Walk:
    """One pass over a structure. Whatever holds no changed text is kept, and not copied."""

    def __init__(self, rewriter: Rewriter) -> None:
        self._rewriter = rewriter
        self._texts: dict[str, str] = {}
        self._copies: dict[int, tuple[object, object]] = {}
        """Each original is kept beside its copy, so that no other object can take its id."""

    def copy(self, item: Any) -> Any:
        if isinstance(item, str):
            if item not in self._texts:
                self._texts[item] = self._rewriter.text(item)
            return item if self._texts[item] == item else self._texts[item]
        if item is None or isinstance(item, int | float):
            return item
        if id(item) not in self._copies:
            self._copies[id(item)] = item, self._container(item)
        return self._copies[id(item)][1]

    def _container(self, item: Any) -> Any:
        if isinstance(item, dict):
            keys = list(map(self.copy, item))
            values = [self._named(key, value) for key, value in item.items()]
            if _are_same(keys, item) and _are_same(values, item.values()):
                return item
            return dict(zip(keys, values, strict=True))
        if isinstance(item, list | tuple):
            return self._sequence(item)
        if dataclasses.is_dataclass(item):
            return self._record(item)
        return item

    def _sequence(self, items: Any) -> Any:
        copies = []
        flag = None
        for item in items:
            is_flag = isinstance(item, str) and item.startswith("-")
            copies.append(self._named(None if is_flag else flag, item))
            flag = item if is_flag and "=" not in item else None
        if _are_same(copies, items):
            return items
        if hasattr(items, "_make"):
            return items._make(copies)
        return type(items)(copies)

    def _record(self, record: Any) -> Any:
        originals = {each.name: getattr(record, each.name) for each in dataclasses.fields(record)}
        # A record with a `key`, such as a replaced setting, holds values of that parameter.
        copies = {
            name: self._named(originals.get("key") if name in ("written", "value") else None, value)
            for name, value in originals.items()
        }
        if _are_same(copies.values(), originals.values()):
            return record
        # The record's own checks are passed over, since a placeholder need not be a valid setting.
        copy = object.__new__(type(record))
        for name, value in copies.items():
            object.__setattr__(copy, name, value)
        return copy

    def _named(self, name: object, value: object) -> Any:
        if isinstance(name, str):
            replacement = self._rewriter.named(name, value)
            if replacement is not value:
                return replacement
        return self.copy(value)


def _are_same(copies: Any, originals: Any) -> bool:
    return all(map(operator.is_, copies, originals))
