"""A job, its id, and its command line."""

import hashlib
import operator
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from .parameters import Parameter
from .shell import shell_program, split_command
from .sweep import Sweep
from .values import Value

JOB_DIR = "{job_dir}"

_identity = operator.attrgetter("identity")


class Job(NamedTuple):
    id: str
    parameters: tuple[Parameter, ...]
    point: tuple[Parameter, ...]
    """Its value on each axis, before good_config and refine."""
    position: int
    """In the grid, before the shuffle."""

    @property
    def params(self) -> dict[str, Value]:
        return {parameter.key: parameter.value for parameter in self.parameters}

    @property
    def coordinates(self) -> dict[str, Value]:
        return {parameter.key: parameter.value for parameter in self.point}

    @property
    def arguments(self) -> list[str]:
        return [argument for parameter in self.parameters for argument in parameter.arguments]


def id_function(command: str) -> Callable[[Iterable[Parameter]], str]:
    """Job ids are a stored format: see docs/run-folder.md, and never change this encoding."""
    prefix = command.encode(errors="surrogateescape") + b"\0"

    def job_id(parameters: Iterable[Parameter]) -> str:
        encoded = prefix + b"".join(sorted(map(_identity, parameters)))
        return hashlib.sha256(encoded).hexdigest()[:16]

    return job_id


def program_words(sweep: Sweep, python: str = sys.executable) -> list[str]:
    if sweep.shell:
        return shell_program(sweep.command, python)
    return [word.replace("{python}", python) for word in split_command(sweep.command)]


def with_job_dir(words: Sequence[str], job_dir: str) -> list[str]:
    return [word.replace(JOB_DIR, job_dir) for word in words]
