"""How far a job has come, and its newest metric, for `status`."""

import contextlib
import functools
import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ..errors import ActionFailed, SweepError
from ..parameters.metric import Metric, read_metrics
from ..state.states import JobStatus, Latest
from ..store.folder import RunFolder
from ..store.output import last_lines
from .reading import Output, metric_names, read_metric

_OWN = ("eval/normalized_score", "eval/win_rate", "eval/return")
# Those of Stable-Baselines3, CleanRL, Spinning Up, RLlib, pymarl and OfflineRL-Kit.
_USUAL = (
    *_OWN,
    *("eval/mean_reward", "rollout/ep_rew_mean", "charts/episodic_return", "AverageEpRet"),
    *("env_runners/episode_return_mean", "episode_reward_mean", "test_return_mean"),
    *("eval/normalized_episode_reward", "eval/episode_reward", "r", "score", "return", "reward"),
    *("val_loss", "eval_loss", "loss"),
)
_LENGTHS = ("total_steps", "total_timesteps", "max_steps", "max_timesteps", "t_max", "timesteps")
_COARSE = ("epoch", "episode", "iter", "update")


def output_of(folder: RunFolder, status: JobStatus) -> Output:
    last, is_done = status.last, status.is_done
    began = last.claim.first_file_time if last.claim else 0.0
    return Output(folder.job_dir(status.job.id), is_done, max(last.number, 1), began)


class ProgressReader:
    def __init__(self, folder: RunFolder, every_job: Sequence[JobStatus]) -> None:
        self._folder, self._every_job = folder, every_job
        self._last_steps: dict[tuple[str, str], float | None] = {}

    def of(self, status: JobStatus) -> Latest | None:
        if status.report:
            return status.report.metric
        if not status.last.number or status.is_pending:
            return None
        declared = read_metrics(status.plan.measure.metric)
        found = self._read(status, declared[0]) if declared else self._guess(status)
        if not found:
            return None
        latest, step_key = found
        if not status.is_running or latest.step is None:
            return latest
        end = self._last_step(status, latest.name) or _length_in_params(status, step_key)
        return latest._replace(progress=latest.step / end) if end and latest.step <= end else latest

    def _read(self, status: JobStatus, metric: Metric) -> tuple[Latest, str | None] | None:
        with contextlib.suppress(SweepError, ActionFailed):  # `report` explains those
            if reading := read_metric(output_of(self._folder, status), metric):
                curve = reading.curve
                value = float("nan") if curve.diverged else curve.values[-1]
                step = curve.steps[-1] if curve.steps else None
                return Latest(metric.name, value, step), reading.step_key
        return None

    def _guess(self, status: JobStatus) -> tuple[Latest, str | None] | None:
        """Only a running job is worth a search of its folder."""
        job_dir = self._folder.job_dir(status.job.id)
        if latest := _from_last_rows(job_dir):
            return latest, "step"
        with contextlib.suppress(SweepError, ActionFailed):
            names = metric_names(job_dir) if status.is_running else set()
            if name := next((name for name in _USUAL if name in names), min(names, default=None)):
                return self._read(status, Metric(name))
        return None

    def _last_step(self, status: JobStatus, name: str) -> float | None:
        """Where a done seed of the same setting ended."""
        key = status.plan.group_of(status.job), name
        if key not in self._last_steps:
            declared = read_metrics(status.plan.measure.metric)
            done = self._done[key[0]]
            found = self._read(done[0], declared[0] if declared else Metric(name)) if done else None
            self._last_steps[key] = found[0].step if found else None
        return self._last_steps[key]

    @functools.cached_property
    def _done(self) -> dict[str, list[JobStatus]]:
        groups = defaultdict(list)
        for status in self._every_job:
            if status.is_done and not status.is_remote:
                groups[status.plan.group_of(status.job)].append(status)
        return groups


def _length_in_params(status: JobStatus, step_key: str | None) -> float | None:
    if step_key is None or any(word in step_key.lower() for word in _COARSE):
        return None
    for key, value in status.job.params.items():
        name = key.replace("-", "_").rpartition(".")[2].strip("_")
        if name in _LENGTHS and type(value) in (int, float):
            return float(value)
    return None


def _from_last_rows(job_dir: str) -> Latest | None:
    """The newest evaluation in a bundled trainer's file, or else its newest metric of any kind."""
    rows: list[dict[str, Any]] = []
    for line in reversed(last_lines(f"{job_dir}/metrics.jsonl")):
        with contextlib.suppress(ValueError, AttributeError):  # a cut-off line, or no object
            rows.append({k: v for k, v in json.loads(line).items() if type(v) in (int, float)})
            if name := next((name for name in _OWN if name in rows[-1]), None):
                return Latest(name, rows[-1][name], rows[0].get("step"))
    figures = ((name, value) for row in rows for name, value in row.items() if name != "step")
    return next((Latest(*figure, rows[0].get("step")) for figure in figures), None)
