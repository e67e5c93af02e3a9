"""A sweep's `slurm` settings, and the options of sbatch that they stand for."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from ..errors import SweepError, suggest
from ..parameters import checks

SbatchOptions = dict[str, str | None]  # by the long name; None for one that takes no value

# What gen-sweep sets itself, and what to do instead.
_RESERVED = {
    "array": "parallel and jobs_per_task shape the array",
    "job-name": "the array is found by its name",
    **dict.fromkeys(("output", "error", "open-mode"), "`gen-sweep logs` shows each job's output"),
    "chdir": "set directory",
    "signal": "set grace",
    **dict.fromkeys(("requeue", "no-requeue"), "set max_requeues"),
    **dict.fromkeys(("wrap", "wait", "parsable", "test-only"), "it would change how sbatch is run"),
    "clusters": "export SLURM_CLUSTERS",
}
_TIME = re.compile(r"(?:([0-9]+)-)?([0-9]+)(?::([0-9]+))?(?::([0-9]+))?")


@dataclass(frozen=True)
class Slurm:
    partition: str | None = None
    account: str | None = None
    gpus: int | str | None = None
    """A number, or a type and a number, as in "a100:2"."""
    cpus: int | None = None
    memory: str | int | None = None
    time: str | int | None = None
    options: Mapping[str, Any] | Sequence[str] = ()
    """Any other option of sbatch: {"qos": "high"}, or ["--qos=high"]."""
    setup: Sequence[str] = ()
    """Lines of bash that run first, such as `module load cuda`."""
    jobs_per_task: int = 1
    max_requeues: int = 20

    def sbatch_options(self) -> SbatchOptions:
        own = {
            "partition": self.partition,
            "account": self.account,
            "gres": f"gpu:{self.gpus}" if self.gpus else None,
            "cpus-per-task": self.cpus,
            "mem": self.memory,
            "time": self.time,
        }
        options: SbatchOptions = {
            name: str(value) for name, value in own.items() if value is not None
        }
        for name, value in _other_options(self.options).items():
            if name in _RESERVED:
                raise SweepError(
                    f"slurm options has {name}, which is set for you: {_RESERVED[name]}."
                )
            if name in options:
                raise SweepError(f"slurm gives --{name} twice, as a setting and in options.")
            options[name] = value
        for name, value in options.items():
            if not (value or "x").isprintable():
                raise SweepError(f"slurm's {name} is {value!r:.80}. Keep it to one line of text.")
        return options

    def sbatch_words(self) -> list[str]:
        options = self.sbatch_options().items()
        return [f"--{name}" if value is None else f"--{name}={value}" for name, value in options]

    @property
    def time_limit(self) -> int | None:
        return seconds_of(self.sbatch_options().get("time") or "")


def read_slurm(settings: Any) -> Slurm:
    checks.mapping("slurm", settings)
    known = [setting.name for setting in fields(Slurm)]
    for key in settings:
        if key not in known:
            raise SweepError(
                f"slurm has no setting {key!r}. {suggest(str(key), known)} "
                "Other options of sbatch go under options."
            )
    given = {key: value for key, value in settings.items() if value is not None}
    if isinstance(given.get("setup"), str):
        given["setup"] = [given["setup"]]
    slurm = Slurm(**given)
    for key in ("partition", "account", "gpus", "memory", "time"):
        checks.check_type(f"slurm's {key}", getattr(slurm, key), str | int | None, "text")
    if slurm.cpus is not None:
        checks.worker_count("slurm's cpus", slurm.cpus)
    if str(slurm.memory).isdecimal() and 0 < int(str(slurm.memory)) < 256:
        raise SweepError(f'slurm\'s memory is {slurm.memory}. Give a unit, as in "16G".')
    checks.texts("slurm's setup", slurm.setup)
    checks.whole(1)("slurm's jobs_per_task", slurm.jobs_per_task)
    checks.whole(0)("slurm's max_requeues", slurm.max_requeues)
    slurm.sbatch_options()
    return slurm


def seconds_of(text: str) -> int | None:
    """Slurm's forms: M, M:S, H:M:S, D-H, D-H:M and D-H:M:S. None for no limit."""
    if not (match := _TIME.fullmatch(text)):
        return None
    days, first, second, third = (int(part or 0) for part in match.groups())
    if match[1] or match[4]:
        return ((days * 24 + first) * 60 + second) * 60 + third or None
    return first * 60 + second or None


def _other_options(options: Any) -> SbatchOptions:
    pairs: list[tuple[str, Any]] = []
    if isinstance(options, Mapping):
        pairs = [(str(name), value) for name, value in options.items()]
    else:
        checks.texts("slurm's options", options)
        for option in options:
            name, *rest = re.split(r"[= ]", option.strip(), maxsplit=1)
            pairs.append((name, " ".join(_words(rest[0])) if rest else True))
    found: SbatchOptions = {}
    for spelling, value in pairs:
        name = spelling.lstrip("-").replace("_", "-")
        if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
            raise SweepError(f"slurm options has {spelling!r}. Use its long name, such as qos.")
        if not isinstance(value, str | int | float | None):
            raise SweepError(f"slurm options gives {name} {value!r:.80}. Write it as text.")
        if value is not False and value is not None:
            found[name] = None if value is True else str(value)
    return found


def _words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise SweepError(f"slurm options has {text!r:.80}: {error}.") from None
