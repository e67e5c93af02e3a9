"""What is stored of the code that attempts have run, and of the edits that a user has accepted."""

from dataclasses import dataclass, field
from typing import NamedTuple

ENV = "env"
"""The sweep's variables count together as one part of its code, under this name."""
MISSING = "missing"
"""This is the fingerprint of a file that no longer exists."""


@dataclass(frozen=True)
class CodeFile:
    """One file as an attempt used it."""

    name: str
    """This is its path in the project. Outside the project, it is its path from `place`."""
    content: str
    """This hash of its bytes names its copy in the run folder."""
    fingerprint: str
    """This hash leaves out comments, docstrings and layout."""
    place: str = ""

    @property
    def part(self) -> str:
        """Files with the same value here are compared, whichever host they were on."""
        if self.place and not self.name.startswith("../"):
            return f".../{self.name}"
        if self.name == ENV:
            return f"./{ENV}"
        return self.name


@dataclass(frozen=True)
class Version:
    """All the code that one attempt used."""

    files: list[CodeFile]
    variables: dict[str, str]
    """This has a hash of each value in the sweep's `env`."""


@dataclass(frozen=True)
class AcceptedEdit:
    """The user's word that some contents of one file give the same results as its newest."""

    earlier: list[str]
    """These are the fingerprints that it had."""
    newest: str
    brought_in: list[CodeFile] = field(default_factory=list)
    """The edit made it import these files, so an earlier job's result now rests on them too."""


@dataclass(frozen=True)
class Acceptance:
    """The edits that one `accept` covered, by the part of the code that each changed."""

    time: float
    edits: dict[str, AcceptedEdit]
    checks: list[str] = field(default_factory=list)
    """If it was checked, this says how far each replay was compared."""


class GpuModel(NamedTuple):
    """A kind of GPU, and its memory if that is known."""

    name: str
    memory_mb: int | None


@dataclass(frozen=True)
class Setup:
    """The software and hardware that a launch's jobs had on one host."""

    host: str
    python: str | None
    """This is None for a program that is not Python, or whose Python could not be watched."""
    packages: dict[str, str]
    """This has the version of each package that was installed in that Python."""
    gpus: list[str]
    """These are the models of the GPUs that a job was given."""
    gpu_memory_mb: list[int | None] = field(default_factory=list)
    """This has the memory of each of those GPUs. Older records lack this field and the rest."""
    cpu: str | None = None
    """This is the processor's model. It and the next two describe the machine, not the job."""
    cpu_threads: int | None = None
    memory_mb: int | None = None
