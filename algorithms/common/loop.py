"""The train loop of every trainer. It trains a pack of seeds, and a solo run is a pack of one."""

import contextlib
import dataclasses
import statistics
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Generic, NamedTuple

from .devices import set_for_training
from .exits import BadInput, TrainingFailed
from .graphs import Graphed
from .packs import Config, Job
from .progress import passed, progress, say
from .run import Run, require_finite
from .stopping import StopRequest, deferred_stop

State = dict[str, Any]
Metrics = dict[str, float]


class Position(NamedTuple):
    step: int
    done: int
    """Steps, or whatever else the run's length is given in."""


class Training(ABC):
    """A pack's networks and environments. A member is a seed's place in the pack.

    Each list that it returns has an item for every member, asked for or not.
    """

    total: int
    evaluation_interval: int | Fraction
    """Both count as `Position.done` does."""

    @abstractmethod
    def position(self, member: int) -> Position: ...

    @abstractmethod
    def advance(self, members: Sequence[int], stop: StopRequest) -> list[Metrics]:
        """Train for a moment. Whatever it returns is logged."""

    @abstractmethod
    def checked_values(self) -> list[Metrics]:
        """A seed has diverged when one of these is not finite."""

    @abstractmethod
    def evaluate(self, members: Sequence[int]) -> list[Metrics]: ...

    @abstractmethod
    def state_of(self, member: int) -> State:
        """Seeds resume together only if their states agree on the optional key `moment`."""

    def first_line(self, member: int) -> Metrics:
        return {}

    def describe(self, evaluations: Sequence[Metrics]) -> str:
        return f"return {statistics.fmean(own['eval/return'] for own in evaluations):.1f}"


@dataclass
class Seed(Generic[Config]):
    job: Job[Config]
    run: Run
    checkpoint: State | None


class Trainer(ABC, Generic[Config]):
    """What the seeds of one setting share. Making it checks the setting, and writes nothing."""

    name: ClassVar[str]
    threads: int | None = None
    tf32 = False

    @abstractmethod
    def __init__(self, config: Config, seeds: int) -> None: ...

    def prepare(self, seed: Seed[Config]) -> None:
        """Work that comes before training, and that may fail for one seed alone."""

    @abstractmethod
    def start(self, seeds: Sequence[Seed[Config]]) -> Training: ...

    def close(self) -> None:
        """Only environments with processes of their own have something to do here."""


def train_jobs(kind: type[Trainer[Config]], jobs: Sequence[Job[Config]]) -> None:
    """Seeds with the same settings, at the same moment, train together. The others take turns."""
    alike = defaultdict(list)
    for job in jobs:
        alike[_shared_settings(job.config)].append(job)
    for group in alike.values():
        with _ending_on_error(group):
            trainer = kind(group[0].config, len(group))
            with contextlib.closing(trainer), set_for_training(trainer.threads, trainer.tf32):
                for seeds in _by_moment(trainer, group):
                    with _ending_on_error([seed.job for seed in seeds]), _releasing_graphs():
                        _train_pack(trainer, seeds)
    if errors := [job.error for job in jobs if job.error]:
        raise errors[0]


def _shared_settings(config: Config) -> tuple[Any, ...]:
    names = {field.name for field in dataclasses.fields(config)} - config.free_in_a_pack()
    return tuple(getattr(config, name) for name in sorted(names))


@contextlib.contextmanager
def _ending_on_error(jobs: Sequence[Job[Config]]) -> Iterator[None]:
    try:
        yield
    except (BadInput, TrainingFailed) as error:
        for job in jobs:
            job.end(error)


@contextlib.contextmanager
def _releasing_graphs() -> Iterator[None]:
    """Free the GPU memory of the CUDA graphs that the block captures."""
    try:
        yield
    finally:
        Graphed.release_all()


def _by_moment(trainer: Trainer[Config], jobs: Sequence[Job[Config]]) -> list[list[Seed[Config]]]:
    packs = defaultdict(list)
    for job in jobs:
        with _ending_on_error([job]), _releasing_graphs():
            run = Run(trainer.name, job.config)
            seed = Seed(job, run, run.take_checkpoint())
            trainer.prepare(seed)
            packs[seed.checkpoint and tuple(seed.checkpoint.get("moment", ()))].append(seed)
    return list(packs.values())


def _train_pack(trainer: Trainer[Config], seeds: Sequence[Seed[Config]]) -> None:
    """A seed that has ended keeps its place in a stack, where nothing of it reaches the others."""
    training = trainer.start(seeds)
    if seeds[0].checkpoint:
        say(f"Resuming at step {training.position(0).step:,} from {_folders(seeds)}")
    for member, seed in enumerate(seeds):
        if not seed.checkpoint:
            seed.run.log(0, training.first_line(member))
        seed.checkpoint = None  # frees its memory

    living, total = dict(enumerate(seeds)), training.total
    evaluations: dict[int, Metrics] = {}

    def least_done() -> int:
        """Also ends the jobs that have come to the end."""
        for member in [member for member in living if training.position(member).done >= total]:
            living.pop(member).job.end()
        return min((training.position(member).done for member in living), default=total)

    def note() -> str:
        return training.describe(list(evaluations.values())) if evaluations else ""

    label = seeds[0].job.config.task + (f", {len(seeds)} seeds" if seeds[1:] else "")
    with deferred_stop() as stop, progress(label, total, least_done()) as report:
        stopping = False
        while living and not stopping:
            _round(training, living, evaluations, stop)
            stopping = bool(stop)
            # All save at once, so that after a kill they resume together.
            all_save = stopping or any(seed.run.checkpoint_due() for seed in living.values())
            for member, seed in living.items():
                if all_save or training.position(member).done >= total:
                    seed.run.save(training.state_of(member))
            report(least_done(), note())
    if trained := [member for member, seed in enumerate(seeds) if not seed.job.error]:
        print(
            f"Trained for {training.position(trained[0]).step:,} steps. "
            + (f"Final {note()}. " if evaluations else "")
            + f"Results are in {_folders([seeds[member] for member in trained])}"
        )


def _round(
    training: Training,
    living: dict[int, Seed[Config]],
    evaluations: dict[int, Metrics],
    stop: StopRequest,
) -> None:
    """Advance, drop the seeds that have diverged, evaluate those that are due, and log."""
    before = {member: training.position(member).done for member in living}
    metrics, checked = training.advance(list(living), stop), training.checked_values()
    due = []
    for member, seed in list(living.items()):
        step, done = training.position(member)
        try:
            require_finite(metrics[member] | checked[member], f"at step {step:,}")
        except TrainingFailed as error:
            del living[member]
            evaluations.pop(member, None)
            seed.job.end(error)
            if living:
                say(f"seed {seed.job.config.seed}: {error}")
        else:
            if done >= training.total or passed(before[member], done, training.evaluation_interval):
                due.append(member)
    if due:
        results = training.evaluate(due)
        for member in due:
            evaluations[member] = results[member]
            metrics[member] |= results[member]
    for member, seed in living.items():
        seed.run.log(training.position(member).step, metrics[member])


def _folders(seeds: Sequence[Seed[Config]]) -> str:
    return f"{seeds[0].run.folder}" + (f" and {len(seeds) - 1} more" if seeds[1:] else "")
