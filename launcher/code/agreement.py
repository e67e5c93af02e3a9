"""Whether two jobs ran the same code, and names for the groups that did. This module is pure."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from ..records.code import Acceptance


class Part(NamedTuple):
    """A file or the `env`, as one stage used it."""

    stage: str
    name: str


Code = Mapping[Part, frozenset[str]]
"""This has the fingerprint of each part that a result rests on. Across an edit, there are two."""


def agree(first: Code, second: Code) -> bool:
    """Say whether every part that both used is the same in both."""
    return all(second.get(part, contents) == contents for part, contents in first.items())


def differing_parts(codes: Iterable[Code]) -> list[Part]:
    """Return the parts on which any two of these disagree."""
    seen: dict[Part, frozenset[str]] = {}
    differing = set()
    for code in codes:
        for part, contents in code.items():
            if seen.setdefault(part, contents) != contents:
                differing.add(part)
    return sorted(differing)


def joined(codes: Iterable[Code]) -> Code:
    """Return the code of a result that rests on all of these."""
    parts: dict[Part, frozenset[str]] = {}
    for code in codes:
        for part, contents in code.items():
            parts[part] = parts.get(part, contents) | contents
    return parts


def labels(codes: Sequence[Code], first_used: Sequence[float]) -> list[str]:
    """Return a label for each code, such that any two with one label agree.

    Agreement is not transitive, since a job that never used a file agrees with both of its
    versions. Such a job joins the first that it can, so the caller puts today's code first. A
    group is named after its oldest member, so that its label stays as it grows. A member that could
    join another group is passed over, so that no label comes to mean other code.
    """
    groups: list[tuple[dict[Part, frozenset[str]], list[int]]] = []
    for number, code in enumerate(codes):
        group = next((group for group in groups if agree(code, group[0])), None)
        if group is None:
            group = {}, []
            groups.append(group)
        group[0].update(code)
        group[1].append(number)
    names: dict[int, str] = {}
    contested = set(differing_parts(codes))
    for _, members in groups:
        oldest = min(members, key=lambda n: (contested.isdisjoint(codes[n]), first_used[n]))
        names |= dict.fromkeys(members, _label(codes[oldest]))
    return [names[number] for number in range(len(codes))]


def _label(code: Code) -> str:
    parts = sorted((*part, sorted(contents)) for part, contents in code.items())
    # The letter keeps `--where` from reading a label such as 12e345 as a number.
    return "v" + hashlib.sha256(ascii(parts).encode()).hexdigest()[:6]


class Accepted:
    """The contents of each part that the user has declared to give the same results."""

    def __init__(self, acceptances: Iterable[Acceptance]) -> None:
        self._groups: dict[tuple[str, str], frozenset[str]] = {}
        for acceptance in acceptances:
            for name, edit in acceptance.edits.items():
                members = [*edit.earlier, edit.newest]
                group = frozenset(members).union(*(self._group(name, each) for each in members))
                self._groups |= {(name, member): group for member in group}

    def canonical(self, name: str, fingerprint: str) -> str:
        """Return the one fingerprint that stands for this and all that were accepted as it."""
        return min(self._group(name, fingerprint))

    def _group(self, name: str, fingerprint: str) -> frozenset[str]:
        return self._groups.get((name, fingerprint)) or frozenset([fingerprint])
