"""The trainer's side of a pack: which jobs this process serves, and telling how each has ended."""

import dataclasses
import gc
import importlib
import json
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Generic, TypeVar

from .exits import BadInput, TrainingFailed, exit_codes
from .stopping import immediate_stop
from .switches import require_switches_as_swept

if TYPE_CHECKING:  # it needs an extra, whose absence `run_trainer` reports
    from .config import TrainerConfig

PACK_FORMAT = 1

Config = TypeVar("Config", bound="TrainerConfig")


@dataclass
class Job(Generic[Config]):
    """One job that this process trains. In a pack, the launcher reads its `outcome_file`."""

    config: Config
    outcome_file: Path | None = None
    error: BadInput | TrainingFailed | None = None
    has_ended: bool = False

    def end(self, error: BadInput | TrainingFailed | None = None) -> None:
        """Record that the job has finished, or failed with `error`. Only the first call counts."""
        if self.has_ended:
            return
        self.has_ended = True
        self.error = error
        if not self.outcome_file:
            return
        code = 0
        message = None
        if error:
            code = 2 if isinstance(error, BadInput) else 1
            message = " ".join(str(error).split())
        self.outcome_file.write_text(json.dumps({"exit_code": code, "error": message}))


def run_trainer(package: str) -> None:
    """Run a trainer's package as a command, for its `__main__`.

    The package's `config` module parses the flags, and its `train` module trains.
    """
    with exit_codes(extra=package.rpartition(".")[2]), immediate_stop():
        # Before torch is imported, so that --help and typos answer at once.
        jobs: list[Job[TrainerConfig]]
        jobs = read_jobs(importlib.import_module(".config", package).parse_flags)
        _import_quickly(f"{package}.train").train_pack(jobs)


def _import_quickly(name: str) -> ModuleType:
    """Import a module that imports torch, whose many objects the collector need never visit."""
    gc.disable()
    try:
        return importlib.import_module(name)
    finally:
        gc.freeze()
        gc.enable()


def read_jobs(parse_flags: Callable[[Sequence[str]], Config]) -> list[Job[Config]]:
    """Return the jobs in the launcher's pack file, or else the one job on the command line."""
    words = sys.argv[1:]
    path = os.environ.get("GEN_SWEEP_PACK")
    if not path:
        config = parse_flags(words)
        if "GEN_SWEEP_JOB_DIR" in os.environ:
            require_switches_as_swept(config, Path(os.environ["GEN_SWEEP_JOB_DIR"]))
        return [Job(config)]
    pack = json.loads(Path(path).read_text())
    if pack["format"] > PACK_FORMAT:
        raise BadInput(f"{path} has format {pack['format']}. Upgrade this gen-sweep.")
    # The command line is the first job's. The words around its arguments apply to every job.
    first = pack["jobs"][0]
    start = _last_occurrence(first["arguments"], words)
    if start is None:
        raise BadInput("a wrapper has changed this pack's arguments. Remove pack from the sweep.")
    end = start + len(first["arguments"])
    jobs = []
    for entry in pack["jobs"]:
        common = [
            word.replace(first["dir"], entry["dir"]).replace(first["id"], entry["id"])
            for word in words
        ]
        config = parse_flags([*common[:start], *entry["arguments"], *common[end:]])
        require_switches_as_swept(config, Path(entry["dir"]))
        config = dataclasses.replace(config, output_dir=config.output_dir or Path(entry["dir"]))
        jobs.append(Job(config, Path(entry["outcome"])))
    if len({job.config.output_dir for job in jobs}) < len(jobs):
        raise BadInput("the seeds of this pack have one --output_dir. Put {job_dir} in it.")
    return jobs


def _last_occurrence(part: list[str], words: list[str]) -> int | None:
    """Return the index at which `part` last occurs in `words`, or None if it does not occur."""
    for start in reversed(range(len(words) + 1)):
        if words[start : start + len(part)] == part:
            return start
    return None
