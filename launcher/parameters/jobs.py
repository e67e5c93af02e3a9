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
from .values import Value, as_list, plain_value

JOB_DIR, JOB_ID = "{job_dir}", "{job_id}"

CONFIG_FILES = {"{config.json}": "sweep-config.json", "{config.yaml}": "sweep-config.yaml"}
"""In a command, each of these stands for a file in the job's folder that holds its parameters."""

SEARCH = "search-"
"""The prefix of a search's id. A job needs a whole search while the winner is not yet known."""

_identity = operator.attrgetter("identity")
_compact_json = json.JSONEncoder(separators=(",", ":")).encode
_FLAG_NAME = re.compile(r"[^\s=-][^\s=]*")


class Parameter(NamedTuple):
    """A parameter is a key and its value, with their forms in a command and in a job's id."""

    key: str
    value: Value
    arguments: tuple[str, ...]
    identity: bytes
    """The bytes that the parameter adds to a job's id. Sorting identities sorts by key."""
    shell: str
    """The arguments, each after a space, quoted for a shell."""


Parameters = dict[str, Parameter]
Needs = Mapping[str, Sequence[str]]
"""For each upstream stage's name, the ids of the jobs or searches that a job needs from it."""


class Renderer:
    """A renderer turns the keys and values of one sweep into `Parameter`s.

    Jobs share their parameters, so each value is rendered only once.
    """

    def __init__(
        self, directory: str, style: Style, positional: Sequence[str], has_config_file: bool = False
    ) -> None:
        roots = {os.path.abspath(directory), os.path.realpath(directory)}
        self._roots = sorted(roots, key=len, reverse=True)
        self.style = style
        self._has_config_file = has_config_file
        self._positions = {key: position for position, key in enumerate(positional)}
        self._cache: dict[tuple[str, object], Parameter] = {}

    @property
    def rendered(self) -> Iterator[Parameter]:
        """Iterate over every parameter that has been rendered so far."""
        return iter(self._cache.values())

    def parameter(self, key: object, value: object, source: str) -> Parameter:
        """Return the parameter for a key and a value. Errors name `source` as their origin."""
        if not isinstance(key, str):
            raise SweepError(f"{source} has the key {key!r}. Keys are text: write {str(key)!r}.")
        nests = self.style.of(key).nests
        plain = plain_value(value, f"{source}[{key!r}]", nests)
        # repr keeps 1, 1.0 and True apart. It cannot tell the text "1.10" from 1.10 as it was
        # typed, which the typed styles write differently, so they also compare the arguments.
        spelling: object = repr(plain)
        if nests:
            spelling = (spelling, self._arguments(key, plain))
        cache_key = (key, spelling)
        if cache_key not in self._cache:
            self._cache[cache_key] = self._render(key, plain, source)
        return self._cache[cache_key]

    def parameters(self, values: Mapping[str, Any], source: str) -> Parameters:
        """Return a parameter for each entry of a dict.

        In the Hydra and Sacred styles, {"optim": {"lr": 1}} becomes the parameter `optim.lr`, so
        that it can be swept.
        """
        parameters: Parameters = {}
        for key, value in values.items():
            if isinstance(value, Mapping) and value and self.style.of(str(key)).is_typed:
                if self._has_config_file:
                    _check_sections(value, f"{source}[{key!r}]")
                dotted = {f"{key}.{inner_key}": item for inner_key, item in value.items()}
                parameters |= self.parameters(dotted, source)
            else:
                parameters[key] = self.parameter(key, value, source)
        return parameters

    def merges_dicts(self, key: str) -> bool:
        """Return whether a dict leaves alone the dotted keys that it lacks and that precede it."""
        return not self._has_config_file and self.style.of(key).form != "sacred"

    def arrange(self, parameters: Parameters, needs_with: bool) -> tuple[Parameter, ...]:
        """Order a job's parameters: positional ones, the program's own options, then the rest.

        If `needs_with` is true, Sacred's word `with` is put before the rest.
        """
        if not (self._positions or self.style.is_typed):
            return tuple(parameters.values())
        for key in self._positions:
            if key not in parameters:
                raise SweepError(
                    f"positional has {key!r}, which a job lacks. "
                    f"Give it a value in base, or None. The job has: {', '.join(parameters)}."
                )
        first = [parameters[key] for key in self._positions]
        first += [parameter for key, parameter in parameters.items() if key.startswith("--")]
        rest = [parameter for parameter in parameters.values() if parameter not in first]
        if needs_with and rest:
            lead = rest[0]
            rest[0] = lead._replace(arguments=("with", *lead.arguments), shell=f" with{lead.shell}")
        return (*first, *rest)

    def _render(self, key: str, value: Value, source: str) -> Parameter:
        name = key
        style = self.style.of(key)
        if style.is_typed or style.form == "assign":
            # In these styles, a key such as --config stands for one of the program's own options.
            name = key.removeprefix("--")
        if not _FLAG_NAME.fullmatch(name):
            raise SweepError(
                f"{source} has the key {key!r}. Write the flag's name alone, "
                "with no leading dashes, spaces or '='."
            )
        arguments = self._arguments(key, value)
        for argument in arguments:
            passable(f"{source}[{key!r}]", argument)
        identity = b""
        if arguments:
            identity = self._encode_identity(key, value, arguments)
        return Parameter(key, value, arguments, identity, shell_words(arguments))

    def _encode_identity(self, key: str, value: Value, arguments: Sequence[str]) -> bytes:
        name = key
        if key in self._positions:
            name = f"{key} {self._positions[key]}"
        relative = self._relative(value)
        if relative is not value:
            arguments = self._arguments(key, relative)
        words = _compact_json(arguments)
        return b"%s\0%s\0" % (name.encode(errors="surrogateescape"), words.encode())

    def _arguments(self, key: str, value: Value) -> tuple[str, ...]:
        if key not in self._positions:
            return self.style.arguments(key, value)
        if value is None:
            return ()
        return tuple(map(as_word, as_list(value)))

    def _relative(self, value: Value) -> Value:
        """Make paths inside the project relative to it.

        Moving the project, or cloning it on another machine, must not change a job's id.
        """
        if isinstance(value, list):
            return [self._relative(item) for item in value]
        if isinstance(value, dict):
            return {key: self._relative(item) for key, item in value.items()}
        if isinstance(value, str) and value.startswith("/"):
            for root in self._roots:
                if value == root or value.startswith(root + "/"):
                    return value[len(root) + 1 :] or "."
        return value


def _check_sections(values: Mapping[Any, Any], where: str) -> None:
    """Refuse a dict's key that would not be the same key in a config file."""
    for key in values:
        if not isinstance(key, str):
            raise SweepError(
                f"{where} has the key {key!r}, which the config file would have as text. Write "
                f"{str(key)!r} and convert it in the script, or use a list of pairs."
            )
        if "." in key:
            raise SweepError(
                f"{where} has the key {key!r}, which the config file would split at its dots. "
                "Write nested dicts if that is meant, and otherwise use a list of pairs."
            )


class Role(NamedTuple):
    """A role says which search, candidate, task and seed a tuned job belongs to."""

    search: str
    """The job's task as text, or "" if all tasks share one search."""
    candidate: int
    """The number of the job's candidate. Candidates count from 0, in the order they are tried."""
    task: int
    """The number of the job's task among the tasks of its search, from 0."""
    seed: int
    """The number of the job's seed, from 0. Seeds that confirm a winner count down from -1."""


class Job(NamedTuple):
    """A job is one run of a sweep's command, with the parameters that it is given."""

    id: str
    parameters: tuple[Parameter, ...]
    point: tuple[Parameter, ...]
    """The job's value on each axis, before `good_config` and `refine` apply."""
    position: int
    """The job's index in the grid, before the shuffle."""
    role: Role | None = None
    needs: Needs | None = None

    @property
    def params(self) -> dict[str, Value]:
        """Return the value of each of the job's parameters, by key."""
        return {parameter.key: parameter.value for parameter in self.parameters}

    @property
    def coordinates(self) -> dict[str, Value]:
        """Return the job's value on each axis, by key."""
        return {parameter.key: parameter.value for parameter in self.point}

    @property
    def arguments(self) -> list[str]:
        """Return the words that follow the sweep's command."""
        return [argument for parameter in self.parameters for argument in parameter.arguments]


def id_function(command: str) -> Callable[[Iterable[Parameter], bytes], str]:
    """Return a function that computes a job's id from its parameters and its encoded needs.

    Job ids are a stored format (see docs/run-folder.md), so this encoding must never change.
    """
    prefix = command.encode(errors="surrogateescape") + b"\0"

    def job_id(parameters: Iterable[Parameter], needs: bytes = b"") -> str:
        encoded = prefix + b"".join(sorted(map(_identity, parameters))) + needs
        return hashlib.sha256(encoded).hexdigest()[:16]

    return job_id


def with_job_dir(words: Sequence[str], job_dir: str) -> list[str]:
    """Fill in `{job_dir}` and `{job_id}`. The id is taken from the name of the job's folder."""
    job_id = job_dir.rpartition("/")[2]
    return [word.replace(JOB_ID, job_id).replace(JOB_DIR, job_dir) for word in words]
