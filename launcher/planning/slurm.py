"""A sweep's `slurm` settings, and the options of sbatch that they stand for."""

import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

from ..errors import SweepError, suggest
from ..parameters import checks

SbatchOptions = dict[str, str | None]
"""Options of sbatch by their long names. An option that takes no value has None."""

# gen-sweep sets these options itself. Each has the advice for a user who tries to set it.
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
    """These settings say what `--slurm` asks for, for each task of its job array."""

    partition: str | None = None
    account: str | None = None
    gpus: int | str | None = None
    """The number of GPUs, or a type and a number, as in "a100:2"."""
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
        """Return the options of sbatch that these settings stand for, refusing any that clash."""
        settings = {
            "partition": self.partition,
            "account": self.account,
            "gres": f"gpu:{self.gpus}" if self.gpus else None,
            "cpus-per-task": self.cpus,
            "mem": self.memory,
            "time": self.time,
        }
        options: SbatchOptions = {
            name: str(value) for name, value in settings.items() if value is not None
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
            if value and not value.isprintable():
                raise SweepError(f"slurm's {name} is {value!r:.80}. Keep it to one line of text.")
        return options

    def sbatch_words(self) -> list[str]:
        """Return the options as words for sbatch's command line."""
        words = []
        for name, value in self.sbatch_options().items():
            if value is None:
                words.append(f"--{name}")
            else:
                words.append(f"--{name}={value}")
        return words

    @property
    def time_limit(self) -> int | None:
        """Return the time limit in seconds, or None if none is set."""
        return seconds_of(self.sbatch_options().get("time") or "")


def read_slurm(settings: Any) -> Slurm:
    """Check a sweep's `slurm` dict, and return it as a `Slurm`."""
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
    _check_values(slurm)
    return slurm


def _check_values(slurm: Slurm) -> None:
    for key in ("partition", "account", "gpus", "memory", "time"):
        checks.check_type(f"slurm's {key}", getattr(slurm, key), str | int | None, "text")
    if slurm.cpus is not None:
        checks.worker_count("slurm's cpus", slurm.cpus)
    # Slurm reads a bare number as megabytes, but a small one surely means gigabytes.
    memory = str(slurm.memory)
    if memory.isdecimal() and 0 < int(memory) < 256:
        raise SweepError(f'slurm\'s memory is {slurm.memory}. Give a unit, as in "16G".')
    checks.texts("slurm's setup", slurm.setup)
    checks.whole(1)("slurm's jobs_per_task", slurm.jobs_per_task)
    checks.whole(0)("slurm's max_requeues", slurm.max_requeues)
    slurm.sbatch_options()  # Building the options is what checks them.


def seconds_of(text: str) -> int | None:
    """Convert a Slurm time limit to seconds, or to None if it sets no limit.

    Slurm's forms are M, M:S, H:M:S, D-H, D-H:M and D-H:M:S.
    """
    match = _TIME.fullmatch(text)
    if not match:
        return None
    days, first, second, third = (int(part or 0) for part in match.groups())
    starts_with_hours = match[1] or match[4]
    if starts_with_hours:
        seconds = ((days * 24 + first) * 60 + second) * 60 + third
    else:
        seconds = first * 60 + second
    return seconds or None  # To Slurm, a limit of 0 is no limit.


def _other_options(options: Any) -> SbatchOptions:
    """Read the `options` setting, which is a dict or a list of options as they would be typed."""
    if isinstance(options, Mapping):
        pairs = [(str(name), value) for name, value in options.items()]
    else:
        checks.texts("slurm's options", options)
        pairs = [_split_option(option) for option in options]
    by_name: SbatchOptions = {}
    for spelling, value in pairs:
        name = spelling.lstrip("-").replace("_", "-")
        if not re.fullmatch(r"[a-z][a-z0-9-]+", name):
            raise SweepError(f"slurm options has {spelling!r}. Use its long name, such as qos.")
        if not isinstance(value, str | int | float | None):
            raise SweepError(f"slurm options gives {name} {value!r:.80}. Write it as text.")
        if value is True:
            by_name[name] = None
        elif value is not False and value is not None:
            by_name[name] = str(value)
    return by_name


def _split_option(option: str) -> tuple[str, str | bool]:
    """Split `--name=value` or `--name value` in two. A bare `--name` has the value True."""
    parts = re.split(r"[= ]", option.strip(), maxsplit=1)
    if len(parts) == 1:
        return parts[0], True
    name, text = parts
    try:
        return name, " ".join(shlex.split(text))
    except ValueError as error:
        raise SweepError(f"slurm options has {text!r:.80}: {error}.") from None
