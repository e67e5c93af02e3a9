"""The train loop of PPO and DQN. It trains a pack of seeds, and a solo run is a pack of one."""

import contextlib
import dataclasses
import statistics
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Protocol

import torch

from .devices import choose_device
from .exits import BadInput, TrainingFailed
from .packs import Config, Job
from .progress import passed, progress, say, say_trained
from .run import Run, require_finite
from .stopping import StopRequest, deferred_stop
from .tasks import Task

State = dict[str, Any]
Metrics = dict[str, float]


class Training(Protocol):
    """A pack's networks and environments. Each list has an item for each seed."""

    step: int
    done: int
    total: int
    """`done` and `total` are steps, or whatever else the run's length is given in."""

    def advance(self, stop: StopRequest) -> list[Metrics]: ...
    def evaluate(self) -> list[Metrics]: ...
    def largest_weights(self) -> list[float]: ...
    def state_of(self, member: int) -> State: ...


Start = Callable[[Config, Task, torch.device, list[int], list[State]], Training]
"""Takes the seeds, and their checkpoints if they resume."""


def train_jobs(
    trainer: str,
    jobs: Sequence[Job[Config]],
    check: Callable[[Config, Task], None],
    start: Start[Config],
    stackable: bool = True,
) -> None:
    """Seeds with the same settings, at the same step, train together. The others take turns."""
    alike = defaultdict(list)
    for job in jobs:
        settings = dataclasses.replace(job.config, seed=0, output_dir=None, information="")
        alike[settings if stackable else job.config].append(job)
    for group in alike.values():
        config = group[0].config
        device, task = choose_device(config.device), Task(config)
        check(config, task)
        for pack, runs, states in _by_step(trainer, group):
            seeds = [job.config.seed for job in pack]
            if states:
                say(f"Resuming at step {states[0]['step']:,} from {_folders(runs)}")
            training = start(config, task, device, seeds, states)
            states.clear()
            with _cpu_set_for(task, config.threads):
                _train_pack(training, pack, runs)
    if errors := [job.error for job in jobs if job.error]:
        raise errors[0]


def mean_returns(returns: Sequence[Sequence[float]]) -> list[Metrics]:
    return [{"train/return": statistics.fmean(own)} if own else {} for own in returns]


@contextlib.contextmanager
def _cpu_set_for(task: Task, threads: int) -> Iterator[None]:
    allowed = torch.get_num_threads()
    # Without convolutions, threads mostly wait for each other, and on a busy machine for long.
    torch.set_num_threads(threads or (allowed if task.brightest else 1))
    torch.set_flush_denormal(True)  # Adam's moments fade into that range, where some CPUs crawl
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(allowed)


def _by_step(
    trainer: str, jobs: Sequence[Job[Config]]
) -> list[tuple[list[Job[Config]], list[Run], list[State]]]:
    packs: dict[Any, tuple[list[Job[Config]], list[Run], list[State]]] = {}
    for job in jobs:
        try:
            run = Run(trainer, job.config)
        except BadInput as error:
            job.end(error)
            continue
        state = run.take_checkpoint()
        pack, runs, states = packs.setdefault(state and tuple(state["moment"]), ([], [], []))
        pack.append(job)
        runs.append(run)
        states += [state] if state else []
    return list(packs.values())


def _train_pack(training: Training, jobs: Sequence[Job[Config]], runs: Sequence[Run]) -> None:
    """A seed that diverges keeps its place in the stack, where nothing of it reaches the others."""
    config, total, note = jobs[0].config, training.total, ""
    living = dict(enumerate(runs))
    label = config.task if len(jobs) == 1 else f"{config.task}, {len(jobs)} seeds"
    with deferred_stop() as stop, progress(label, total, training.done) as report:
        stopping = False
        while living and training.done < total and not stopping:
            before = training.done
            metrics = training.advance(stop)
            largest = training.largest_weights()
            for member in list(living):
                try:
                    checked = metrics[member] | {"a weight": largest[member]}
                    require_finite(checked, f"at step {training.step:,}")
                except TrainingFailed as error:
                    del living[member]
                    jobs[member].end(error)
                    if living:
                        say(f"seed {jobs[member].config.seed}: {error}")

            times = config.evaluations
            if living and passed(before * times, training.done * times, total):
                metrics = [own | new for own, new in zip(metrics, training.evaluate(), strict=True)]
                note = f"return {statistics.fmean(metrics[m]['eval/return'] for m in living):.1f}"
            for member, run in living.items():
                run.log(training.step, metrics[member])
            report(training.done, note)

            stopping = bool(stop)
            is_due = any(run.checkpoint_due() for run in living.values())
            if stopping or is_due or training.done >= total:
                for member, run in living.items():
                    run.save(training.state_of(member))
    for member in living:
        jobs[member].end()
    if living:
        say_trained(training.step, note, _folders(list(living.values())))


def _folders(runs: Sequence[Run]) -> str:
    return f"{runs[0].folder}" + (f" and {len(runs) - 1} more" if runs[1:] else "")
