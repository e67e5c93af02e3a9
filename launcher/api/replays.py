"""Running the start of a finished job again with today's code, to compare the two curves."""

import contextlib
import os
import re
import shutil
import subprocess
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from ..errors import ActionFailed, SweepError
from ..launch.drafts import Batch
from ..metrics.comparing import Comparison, compare_starts
from ..metrics.progress import output_of
from ..metrics.reading import Output, metric_names, read_metric
from ..parameters.metric import Declared, Metric, read_metrics
from ..records.plans import planned
from ..state.timing import seconds_taken
from ..store.folder import RunFolder
from ..store.output import last_error
from ..store.processes import MARKER_VARIABLE, ProcessTable, end_processes, identify
from ..text import describe, near_path, number_text, short_id
from .checks import Check
from .launches import Gpus
from .scratch import ScratchJob, prepare_scratch_job

_FEWEST_VALUES = 3
_LOOK_SECONDS = 1
_GRACE_SECONDS = 5
# These measure the machine, and so differ between any two runs.
_CLOCK_WORDS = re.compile(
    r"time|second|elapsed|duration|speed|throughput|memory|(^|[\W_])([fs]ps|ms|s|t|pid)($|[\W_])",
    re.I,
)


@dataclass(frozen=True)
class Replay:
    """How one job's start under today's code compares with what it once logged."""

    stage: str
    id: str
    label: str
    matches: bool
    values: int
    """This many values were compared."""
    step: float | None
    """The comparison went up to this step."""
    last_step: float | None
    """The job's stored curve ends at this step."""
    problem: str | None
    """This says why the curves do not match."""
    has_crashed: bool

    def __str__(self) -> str:
        name = f"{short_id(self.id)} {self.label}".strip()
        if self.problem or self.step is None or self.last_step is None:
            return f"{name}: {self.problem}"
        reach = f"up to step {number_text(self.step)} of {number_text(self.last_step)}"
        return f"{name}: the curves match {reach}. Values compared: {self.values:,}."


def replay(folder: RunFolder, check: Check, metric: Declared, seconds: float, gpus: Gpus) -> Replay:
    """Run a job for about `seconds`, or until it has logged enough to compare, and then end it."""
    status, batch, is_whole = check
    stored = output_of(folder, status)
    metrics = _metrics(folder, stored, batch, metric)
    if not metric:
        metrics += _losses(stored, metrics)
    plan = replace(batch.plan, workers=status.plan.workers)  # so that it has as many threads
    scratch = prepare_scratch_job(folder, plan, planned(batch.jobs[0], None), ".check", gpus)
    log_path = f"{scratch.dir}/attempt-1.log"
    replayed = stored._replace(dir=scratch.dir, is_done=False, attempts=1, began=time.time())
    if stored.started_from:
        replayed = replayed._replace(attempts=stored.started_from.attempts + 1)
    longest = seconds + 2 * (seconds_taken(status) or 0)
    with _running(scratch, log_path) as process:
        comparison = _follow(process, stored, replayed, metrics, seconds, longest)
        exit_code = process.poll()
    if exit_code:
        problem = f"today's code fails: {last_error(log_path) or f'exit code {exit_code}'}"
        comparison = comparison._replace(problem=problem)
    elif not (comparison.values or comparison.problem):
        comparison = comparison._replace(problem="today's code logged nothing to compare")
    elif is_whole and exit_code is None and not comparison.problem:
        problem = "it ran other code after it was resumed, which more --seconds would reach"
        comparison = comparison._replace(problem=problem)
    problem_text = None
    if comparison.problem:
        problem_text = f"{comparison.problem}. Its output is in {near_path(scratch.dir)}"
    else:
        shutil.rmtree(scratch.dir, ignore_errors=True)
    return Replay(
        stage=folder.name,
        id=status.job.id,
        label=describe(status.params, status.plan.origin.label_keys),
        matches=problem_text is None,
        values=comparison.values,
        step=comparison.step,
        last_step=comparison.last_step,
        problem=problem_text,
        has_crashed=bool(exit_code),
    )


def _metrics(folder: RunFolder, stored: Output, batch: Batch, asked: Declared) -> list[Metric]:
    """Return the metrics that were asked for or declared, or else all that measure no clock."""
    declared = read_metrics(batch.plan.measure.metric)
    metrics = read_metrics(asked, declared) or declared
    if not metrics:
        names = sorted(metric_names(stored.dir))
        metrics = [Metric(name) for name in names if not _CLOCK_WORDS.search(name)]
    logged = [metric for metric in metrics if read_metric(stored, metric)]
    if not logged:
        raise SweepError(
            f"--check compares curves, and {near_path(stored.dir)} has none. Name one with "
            f"--metric, or accept this stage with no check: --stage {folder.name}"
        )
    return logged


def _losses(stored: Output, metrics: Sequence[Metric]) -> list[Metric]:
    """Return the job's losses. They show an edit long before its returns do."""
    known = {metric.name for metric in metrics}
    losses = []
    for name in sorted(metric_names(stored.dir) - known):
        if "loss" in name.lower() and not _CLOCK_WORDS.search(name):
            with contextlib.suppress(SweepError):  # several files have it
                read_metric(stored, Metric(name))
                losses.append(Metric(name))
    return losses


def _follow(
    process: "subprocess.Popen[bytes]",
    stored: Output,
    replayed: Output,
    metrics: Sequence[Metric],
    seconds: float,
    longest: float,
) -> Comparison:
    began = time.monotonic()
    while True:
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(min(max(_LOOK_SECONDS, (time.monotonic() - began) / 10), seconds))
        if process.poll() is not None:
            return compare_starts(stored, replayed._replace(is_done=True), metrics)
        took = time.monotonic() - began
        comparison = Comparison()
        with contextlib.suppress(SweepError, ActionFailed):  # a file may be half written
            comparison = compare_starts(stored, replayed, metrics)
        has_enough = took >= seconds and comparison.values >= _FEWEST_VALUES
        if comparison.problem or has_enough or took >= longest:
            return comparison


@contextlib.contextmanager
def _running(scratch: ScratchJob, log_path: str) -> "Iterator[subprocess.Popen[bytes]]":
    """Start the job, and end it afterwards with all that it has started."""
    marker = os.urandom(8).hex()
    env = {**scratch.call.env, MARKER_VARIABLE: marker, "PYTHONUNBUFFERED": "1"}
    with open(log_path, "wb") as output:
        try:
            process = subprocess.Popen(
                scratch.call.argv,
                cwd=scratch.call.directory,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        except OSError as error:
            raise ActionFailed(f"the replay cannot start: {error}") from None
    child = identify(process.pid)
    try:
        yield process
    finally:
        end_processes(lambda: ProcessTable().family(marker, child), _GRACE_SECONDS)
        process.poll()
