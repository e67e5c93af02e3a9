"""A job: its parameters, the arguments that they become, and its id."""

import hashlib
import json
import operator
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import SweepError
from .checks import passable
from .shell import shell_words
from .styles import Style, as_word
from .values import Value, plain_value

JOB_DIR, JOB_ID = "{job_dir}", "{job_id}"

SEARCH = "search-"
"""Starts the id of a whole search, which a job needs in place of a winner that is not yet known."""

_identity = operator.attrgetter("identity")


class Parameter(NamedTuple):
    key: str
    value: Value
    arguments: tuple[str, ...]
    identity: bytes
    """What it adds to a job's id. Sorting these sorts by key."""
    shell: str
    """The arguments, each after a space, quoted for a shell."""


Parameters = dict[str, Parameter]
Needs = Mapping[str, Sequence[str]]  # by an upstream stage's name, ids of its jobs or searches


class Renderer:
    """Makes parameters for one sweep. Jobs share them, so each value is rendered once."""

    def __init__(self, directory: str, style: Style, positional: Sequence[str]) -> None:
        roots = {os.path.abspath(directory), os.path.realpath(directory)}
        self._roots = sorted(roots, key=len, reverse=True)
        self.style = style
        self._places = {key: place for place, key in enumerate(positional)}
        self._known: dict[tuple[str, object], Parameter] = {}

    @property
    def made(self) -> Iterator[Parameter]:
        return iter(self._known.values())

    def parameter(self, key: object, value: object, source: str) -> Parameter:
        if not isinstance(key, str):
            raise SweepError(f"{source} has the key {key!r}. Keys are text: write {str(key)!r}.")
        plain = plain_value(value, f"{source}[{key!r}]", self.style.is_typed)
        # repr keeps 1, 1.0 and True apart, but not text from digits as they were typed.
        spelling = key, (repr(plain), self.style.is_typed and self._arguments(key, plain))
        if spelling not in self._known:
            self._known[spelling] = self._render(key, plain, source)
        return self._known[spelling]

    def parameters(self, values: Mapping[str, Any], source: str) -> Parameters:
        """For Hydra and Sacred, {"optim": {"lr": 1}} is optim.lr, so that it can be swept."""
        found: Parameters = {}
        for key, value in values.items():
            if self.style.is_typed and isinstance(value, Mapping) and value:
                found |= self.parameters({f"{key}.{k}": v for k, v in value.items()}, source)
            else:
                found[key] = self.parameter(key, value, source)
        return found

    def arrange(self, parameters: Parameters, needs_with: bool) -> tuple[Parameter, ...]:
        """Positional ones first, then the program's own options, then the rest."""
        if not (self._places or self.style.is_typed):
            return tuple(parameters.values())
        if missing := [key for key in self._places if key not in parameters]:
            raise SweepError(
                f"positional has {missing[0]!r}, which a job lacks. "
                f"Give it a value in base, or None. The job has: {', '.join(parameters)}."
            )
        first = [parameters[key] for key in self._places]
        first += [p for key, p in parameters.items() if key.startswith("--")]
        rest = [p for p in parameters.values() if p not in first]
        if needs_with and rest:
            lead = rest[0]
            rest[0] = lead._replace(arguments=("with", *lead.arguments), shell=f" with{lead.shell}")
        return (*first, *rest)

    def _render(self, key: str, value: Value, source: str) -> Parameter:
        may_be_option = self.style.is_typed or self.style.form == "assign"
        if not re.fullmatch(r"[^\s=-][^\s=]*", key.removeprefix("--") if may_be_option else key):
            raise SweepError(
                f"{source} has the key {key!r}. Write the flag's name alone, "
                "with no leading dashes, spaces or '='."
            )
        arguments = self._arguments(key, value)
        for argument in arguments:
            passable(f"{source}[{key!r}]", argument)
        identity = b""
        if arguments:
            name = f"{key} {self._places[key]}" if key in self._places else key
            words = json.dumps(self._arguments(key, self._relative(value)), separators=(",", ":"))
            identity = b"%s\0%s\0" % (name.encode(errors="surrogateescape"), words.encode())
        return Parameter(key, value, arguments, identity, shell_words(arguments))

    def _arguments(self, key: str, value: Value) -> tuple[str, ...]:
        if key not in self._places:
            return self.style.arguments(key, value)
        items = value if isinstance(value, list) else [] if value is None else [value]
        return tuple(map(as_word, items))

    def _relative(self, value: Value) -> Value:
        """Moving the project, or cloning it on another machine, must not change an id."""
        if isinstance(value, list):
            return [self._relative(item) for item in value]
        if isinstance(value, dict):
            return {key: self._relative(item) for key, item in value.items()}
        if isinstance(value, str) and value.startswith("/"):
            for root in self._roots:
                if value == root or value.startswith(root + "/"):
                    return value[len(root) + 1 :] or "."
        return value


class Role(NamedTuple):
    """A job's part in tuning."""

    search: str
    """Its task's text, or nothing where all tasks share one search."""
    candidate: int
    """From 0, in the order of trying."""
    task: int
    """From 0, among its search's."""
    seed: int
    """From 0. Those that confirm a winner count down from -1."""


class Job(NamedTuple):
    id: str
    parameters: tuple[Parameter, ...]
    point: tuple[Parameter, ...]
    """Its value on each axis, before good_config and refine."""
    position: int
    """In the grid, before the shuffle."""
    role: Role | None = None
    needs: Needs | None = None

    @property
    def params(self) -> dict[str, Value]:
        return {parameter.key: parameter.value for parameter in self.parameters}

    @property
    def coordinates(self) -> dict[str, Value]:
        return {parameter.key: parameter.value for parameter in self.point}

    @property
    def arguments(self) -> list[str]:
        return [argument for parameter in self.parameters for argument in parameter.arguments]


def id_function(command: str) -> Callable[[Iterable[Parameter], bytes], str]:
    """Job ids are a stored format: see docs/run-folder.md, and never change this encoding."""
    prefix = command.encode(errors="surrogateescape") + b"\0"

    def job_id(parameters: Iterable[Parameter], needs: bytes = b"") -> str:
        encoded = prefix + b"".join(sorted(map(_identity, parameters))) + needs
        return hashlib.sha256(encoded).hexdigest()[:16]

    return job_id


def with_job_dir(words: Sequence[str], job_dir: str) -> list[str]:
    """A job's folder is named by its id."""
    job_id = job_dir.rpartition("/")[2]
    return [word.replace(JOB_ID, job_id).replace(JOB_DIR, job_dir) for word in words]
