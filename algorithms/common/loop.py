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
    """How far one seed has trained."""

    step: int
    """The step that metrics are logged at."""
    done: int
    """The progress towards `Training.total`, in steps or whatever unit that is given in."""


class Training(ABC):
    """The networks and environments of a pack, as the train loop drives them.

    A member is a seed's index in the pack. Each list that a method returns has an item for every
    member, including those that were not asked for.
    """

    total: int
    evaluation_interval: int | Fraction
    """This and `total` are in the unit of `Position.done`."""

    @abstractmethod
    def position(self, member: int) -> Position:
        """Return how far this member has trained."""

    @abstractmethod
    def advance(self, members: Sequence[int], stop: StopRequest) -> list[Metrics]:
        """Train these members for a short while, and return metrics to log."""

    @abstractmethod
    def checked_values(self) -> list[Metrics]:
        """Return the values to check for each member. A seed has diverged if one is not finite."""

    @abstractmethod
    def evaluate(self, members: Sequence[int]) -> list[Metrics]:
        """Evaluate these members, and return metrics to log."""

    @abstractmethod
    def state_of(self, member: int) -> State:
        """Return what this member's checkpoint holds.

        Seeds resume together only if their states agree on the optional key `moment`.
        """

    def first_line(self, member: int) -> Metrics:
        """Return the metrics to log at step 0 of a new run."""
        return {}

    def describe(self, evaluations: Sequence[Metrics]) -> str:
        """Summarise the members' latest evaluations for the progress bar."""
        return f"return {statistics.fmean(metrics['eval/return'] for metrics in evaluations):.1f}"


@dataclass
class Seed(Generic[Config]):
    """One seed of a pack: its job, its run folder, and the checkpoint to resume from, if any."""

    job: Job[Config]
    run: Run
    checkpoint: State | None


class Trainer(ABC, Generic[Config]):
    """Holds what the seeds of one setting share, and starts their training.

    The constructor checks the setting, and writes nothing.
    """

    name: ClassVar[str]
    threads: int | None = None
    tf32 = False

    @abstractmethod
    def __init__(self, config: Config, seeds: int) -> None: ...

    def prepare(self, seed: Seed[Config]) -> None:
        """Do the work that comes before training, and that may fail for this seed alone."""

    @abstractmethod
    def start(self, seeds: Sequence[Seed[Config]]) -> Training:
        """Set up the training of these seeds as one pack, from their checkpoints if any."""

    def close(self) -> None:
        """Release the environments. Only those with processes of their own need this."""


def train_jobs(kind: type[Trainer[Config]], jobs: Sequence[Job[Config]]) -> None:
    """Train all the jobs, and then raise the first error if any of them has failed.

    Seeds train together if they have the same settings and start from the same point of training.
    The others take turns.
    """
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
    for job in jobs:
        if job.error:
            raise job.error


def _shared_settings(config: Config) -> tuple[Any, ...]:
    names = {field.name for field in dataclasses.fields(config)} - config.free_in_a_pack()
    return tuple(getattr(config, name) for name in sorted(names))


@contextlib.contextmanager
def _ending_on_error(jobs: Sequence[Job[Config]]) -> Iterator[None]:
    """End these jobs with any expected error that the block raises, so that others can go on."""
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
    """Open and prepare each job's run, and group the seeds that start from the same point."""
    packs = defaultdict(list)
    for job in jobs:
        with _ending_on_error([job]), _releasing_graphs():
            run = Run(trainer.name, job.config)
            seed = Seed(job, run, run.take_checkpoint())
            trainer.prepare(seed)
            moment = None
            if seed.checkpoint:
                moment = tuple(seed.checkpoint.get("moment", ()))
            packs[moment].append(seed)
    return list(packs.values())


def _train_pack(trainer: Trainer[Config], seeds: Sequence[Seed[Config]]) -> None:
    """Train these seeds together until all have ended, or a signal stops them.

    A seed that has ended keeps its place in the stacked networks, where it cannot affect the
    others.
    """
    training = trainer.start(seeds)
    if seeds[0].checkpoint:
        say(f"Resuming at step {training.position(0).step:,} from {_folders(seeds)}")
    for member, seed in enumerate(seeds):
        if not seed.checkpoint:
            seed.run.log(0, training.first_line(member))
        seed.checkpoint = None  # frees its memory

    living = dict(enumerate(seeds))
    total = training.total
    evaluations: dict[int, Metrics] = {}

    def least_done() -> int:
        """End the jobs that have finished, and return the least progress among the rest."""
        for member in [member for member in living if training.position(member).done >= total]:
            living.pop(member).job.end()
        return min((training.position(member).done for member in living), default=total)

    def note() -> str:
        if not evaluations:
            return ""
        return training.describe(list(evaluations.values()))

    label = seeds[0].job.config.task
    if len(seeds) > 1:
        label += f", {len(seeds)} seeds"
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
    trained = [member for member, seed in enumerate(seeds) if not seed.job.error]
    if trained:
        summary = f"Trained for {training.position(trained[0]).step:,} steps. "
        if evaluations:
            summary += f"Final {note()}. "
        print(f"{summary}Results are in {_folders([seeds[member] for member in trained])}")


def _round(
    training: Training,
    living: dict[int, Seed[Config]],
    evaluations: dict[int, Metrics],
    stop: StopRequest,
) -> None:
    """Advance, drop the seeds that have diverged, evaluate those that are due, and log."""
    before = {member: training.position(member).done for member in living}
    metrics = training.advance(list(living), stop)
    checked = training.checked_values()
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
    if len(seeds) > 1:
        return f"{seeds[0].run.folder} and {len(seeds) - 1} more"
    return str(seeds[0].run.folder)
