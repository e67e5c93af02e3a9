"""How far a job has come, and its newest metric, for `status`."""

import contextlib
import functools
import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..errors import ActionFailed, SweepError
from ..parameters.metric import Metric, read_metrics
from ..records.attempts import Claim
from ..state.states import JobStatus, Latest
from ..store.attempts import Attempt
from ..store.folder import RunFolder
from ..store.output import last_lines
from .lengths import declared_lengths, unit_of
from .reading import Output, metric_names, read_newest

_BUNDLED_METRICS = ("eval/normalized_score", "eval/win_rate", "eval/return")
# The others are those of Stable-Baselines3, CleanRL, Spinning Up, RLlib, pymarl and OfflineRL-Kit.
_USUAL_METRICS = (
    *_BUNDLED_METRICS,
    "eval/mean_reward",
    "rollout/ep_rew_mean",
    "charts/episodic_return",
    "AverageEpRet",
    "env_runners/episode_return_mean",
    "episode_reward_mean",
    "test_return_mean",
    "eval/normalized_episode_reward",
    "eval/episode_reward",
    "r",
    "score",
    "return",
    "reward",
    "val_loss",
    "eval_loss",
    "loss",
)


def output_of(folder: RunFolder, status: JobStatus) -> Output:
    """Return what a reader of metrics needs to know of a job's folder and its last attempt."""
    last = status.last
    return _output(folder, status.job.id, last.number, last.claim)._replace(is_done=status.is_done)


def _output(folder: RunFolder, job_id: str, number: int, claim: Claim | None) -> Output:
    if claim is None:
        return Output(folder.job_dir(job_id), attempts=max(number, 1))
    start = None
    if claim.started_from:
        place, upstream_id, upstream_number = claim.started_from
        upstream = folder.beside(place)
        attempt = Attempt(upstream, upstream_id, upstream_number)
        if not attempt.is_void():
            start = _output(upstream, upstream_id, upstream_number, attempt.read_claim())
    attempts = number + claim.inherited_attempts
    return Output(folder.job_dir(job_id), True, attempts, claim.first_file_time, start)


class _Reading(NamedTuple):
    latest: Latest
    step_key: str | None


class ProgressReader:
    """Reads jobs' newest metrics. The done jobs in `every_job` show how long the others run."""

    def __init__(self, folder: RunFolder, every_job: Sequence[JobStatus]) -> None:
        self._folder = folder
        self._every_job = every_job
        self._last_steps: dict[tuple[str, str], float | None] = {}

    def of(self, status: JobStatus) -> Latest | None:
        """Return a job's newest metric, with the fraction done if it runs and that is known."""
        if status.report:
            return status.report.metric
        if not status.last.number or status.is_pending:
            return None
        declared = read_metrics(status.plan.measure.metric)
        if declared:
            reading = self._read(status, declared[0])
        else:
            reading = self._guess(status)
        if not reading:
            return None
        latest = reading.latest
        if not status.is_running or latest.step is None:
            return latest
        end = self._last_step(status, latest.name) or _length_in_params(status, reading.step_key)
        if end and latest.step <= end:
            return latest._replace(progress=latest.step / end)
        return latest

    def _read(self, status: JobStatus, metric: Metric) -> _Reading | None:
        try:
            reading = read_newest(output_of(self._folder, status), metric)
        except (SweepError, ActionFailed):  # `report` explains those
            return None
        if not reading:
            return None
        curve = reading.curve
        value = float("nan") if curve.diverged else curve.values[-1]
        step = curve.steps[-1] if curve.steps else None
        return _Reading(Latest(metric.name, value, step), reading.step_key)

    def _guess(self, status: JobStatus) -> _Reading | None:
        """Read the likeliest metric of a job whose sweep declares none."""
        job_dir = self._folder.job_dir(status.job.id)
        latest = _from_last_rows(job_dir)
        if latest:
            return _Reading(latest, "step")
        if not status.is_running:  # only a running job is worth a search of its folder
            return None
        with contextlib.suppress(SweepError, ActionFailed):
            names = metric_names(job_dir)
            usual = (name for name in _USUAL_METRICS if name in names)
            name = next(usual, min(names, default=None))
            if name:
                return self._read(status, Metric(name))
        return None

    def _last_step(self, status: JobStatus, name: str) -> float | None:
        """Return the step at which a done seed of the same setting ended."""
        group = status.plan.group_of(status.job)
        if (group, name) not in self._last_steps:
            metrics = read_metrics(status.plan.measure.metric) or [Metric(name)]
            done = self._done_by_group[group]
            reading = None
            if done:
                reading = self._read(done[0], metrics[0])
            self._last_steps[group, name] = reading.latest.step if reading else None
        return self._last_steps[group, name]

    @functools.cached_property
    def _done_by_group(self) -> dict[str, list[JobStatus]]:
        groups = defaultdict(list)
        for status in self._every_job:
            if status.is_done and not status.is_remote:
                groups[status.plan.group_of(status.job)].append(status)
        return groups


def _length_in_params(status: JobStatus, step_key: str | None) -> float | None:
    """Return the job's length, if a parameter such as `total_steps` gives it in the step's unit."""
    for length in declared_lengths(status.job.params):
        # `max_steps` may be an episode's limit, but then the job is soon past it.
        if length.unit == unit_of(step_key) and (length.is_sure or length.name.startswith("max")):
            return length.value
    return None


def _from_last_rows(job_dir: str) -> Latest | None:
    """Return the newest evaluation in a bundled trainer's file, or else its newest metric."""
    rows: list[dict[str, Any]] = []  # the newest comes first, and gives the step
    for line in reversed(last_lines(f"{job_dir}/metrics.jsonl")):
        try:
            fields = json.loads(line).items()
        except (ValueError, AttributeError):  # the line is cut off, or is not an object
            continue
        row = {name: value for name, value in fields if type(value) in (int, float)}
        rows.append(row)
        for name in _BUNDLED_METRICS:
            if name in row:
                return Latest(name, row[name], rows[0].get("step"))
    for row in rows:
        for name, value in row.items():
            if name != "step":
                return Latest(name, value, rows[0].get("step"))
    return None
