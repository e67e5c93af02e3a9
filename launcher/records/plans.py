"""A plan: what one launch asked for."""

import functools
import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from ..parameters.jobs import Job, Needs, Role
from ..parameters.metric import Metric, read_metrics
from ..parameters.seeds import seed_keys, without
from ..planning.replacements import Replacement
from ..planning.settings import Measure, Policy, Resources, Session
from ..tuning.settings import Tuning
from ..tuning.settling import Settling
from ..tuning.standings import Setup


@dataclass(frozen=True)
class Origin:
    """Where a plan's jobs came from."""

    experiment: str
    """This is the experiment file's path, relative to the jobs' directory."""
    overrides: list[str]
    """This has each `--set`, as it was typed."""
    share: list[int]
    """This has `-idx` and `-tn`."""
    grid_digest: str
    label_keys: list[str]
    """A pane names each job by these parameters."""
    good_config_key: str = "task"
    good_config: dict[str, dict[str, Any]] = field(default_factory=dict)
    """This has what `good_config` gave each task, for `best` to build on."""
    search: Any = None
    """This and `trials` are the launch's own `--search` and `--trials`."""
    trials: int | None = None
    defaults: dict[str, Any] = field(default_factory=dict)
    replaced: list[Replacement] = field(default_factory=list)
    """This has each value of the experiment that `good_config` or a winner replaced."""
    variants: dict[str, dict[str, Any]] = field(default_factory=dict)
    """This has the values that each variant of `ablate` changes, by its name."""
    shared_with: list[str] = field(default_factory=list)
    """This has the `grid_digest` of each sweep that was cut into shares together with this one."""


@dataclass(frozen=True)
class Snapshot:
    """A frozen copy of the code, in the run folder's `snapshots/`."""

    name: str
    import_roots: list[str]
    """These folders of the project were on Python's path. They are relative to the project."""
    commit: str | None
    diff: str | None


@dataclass(frozen=True)
class Program:
    """What a plan's jobs run, without their arguments."""

    directory: str
    command: list[str]
    env: dict[str, str]
    carried_patterns: list[str]
    """A worker drops its own variables that match these, and takes `carried_env` instead."""
    carried_env: dict[str, str]
    snapshot: Snapshot | None = None
    own_folder: bool = False
    uses_hydra: bool = False
    wandb_literals: dict[str, list[str]] | None = None
    """This is None unless jobs get a `wandb.config`. It lists each key's texts that are values."""
    style: str | Sequence[str] | dict[str, str | Sequence[str]] | None = None
    """This and the next two fields turn a winner's settings into arguments."""
    positional: Sequence[str] = ()
    as_typed: Sequence[str] = ()
    """These texts are numbers that must keep their spelling."""
    start_from: str | None = None
    replaced_by_host: dict[str, str] = field(default_factory=dict)
    """For each variable that a host sets, this has the hash of the sweep's own value, or ""."""
    has_variables: bool = True
    """If this is false, `env` and `carried_env` are empty because they could not be read."""
    variant_key: str | None = None
    """This parameter names a job's variant in `ablate`. The program never gets it."""
    config_literals: dict[str, list[str]] | None = None
    """This is like `wandb_literals`, for a command that names a config file of parameters."""
    takes_arguments: bool = True
    """If this is false, a job's arguments only identify it, and the program is not given them."""

    def given_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Return those of a job's parameters that are meant for the program."""
        return {key: value for key, value in params.items() if key != self.variant_key}


class PlannedGpu(NamedTuple):
    """A GPU that the launch found. A worker falls back on it if its own query fails."""

    device: str
    uuid: str
    name: str


@dataclass(frozen=True)
class PlannedJob:
    """One job of a plan."""

    id: str
    attempt: int | None
    """The plan grants this attempt and its retries. The attempt may already be running.

    This is None if the job is done, is in other workers' hands, or belongs to a search.
    """
    params: dict[str, Any]
    coordinates: dict[str, Any]
    arguments: list[str]
    position: int = 0
    """This is the job's place in the grid before the shuffle."""
    allocation: int | None = None
    """Under a scheduler, only the worker in the allocation with this number runs the job."""
    role: Role | None = None
    needs: Needs | None = None


@dataclass(frozen=True)
class Plan:
    """The settings of one launch. Its id is empty until it is written."""

    id: str
    host: str
    created: float
    origin: Origin
    program: Program
    resources: Resources
    policy: Policy
    session: Session
    measure: Measure
    backend: str = "local"
    """This backend's workers run the plan. A host's share is local on that host."""
    workers: int = 1
    """This is `parallel`, or fewer if there were too few jobs."""
    withdrawn: list[str] = field(default_factory=list)
    """Earlier plans may no longer start these jobs."""
    scheduler: dict[str, Any] | None = None
    """This is set if a scheduler starts the workers. Only the plan's backend reads it."""
    tuning: Tuning | None = None
    """If this is set, the plan grants no attempts, and its workers decide which to make."""
    searches: dict[str, str] = field(default_factory=dict)
    """This has the id of each search, by the search's name."""
    cards: list[PlannedGpu] = field(default_factory=list)
    slots: str | None = None
    """This names the group of workers that the launch joined or started."""
    is_urgent: bool = False
    """The plan's jobs go before those of earlier plans."""
    is_paused: bool = False
    paused_jobs: list[str] = field(default_factory=list)
    """These jobs of a search are paused while its other jobs go on."""
    evicts: bool = False
    """A running job saves and starts again if this plan pauses it or takes away its GPU."""
    needs: dict[str, str] = field(default_factory=dict)
    """This has each upstream stage's run folder, as a path from the plan's own."""
    follows_search: bool = False
    """Some stage before this one is tuned."""
    tmux_session: str | None = None
    """This is set if one tmux session serves several stages."""
    study: str | None = None
    """This is the path of the sweep's `Study` from the jobs' directory, if it was launched in one.

    A study's jobs count together against `parallel` and `jobs_per_gpu`.
    """
    folder: str | None = None
    """The plan was written in this run folder. Its workers will never come to a copy of that."""

    @functools.cached_property
    def number(self) -> int:
        """Launches are numbered from 1. Two that raced may share a number."""
        return plan_order(self.id or "0")[0]

    @property
    def is_scheduled(self) -> bool:
        return self.scheduler is not None

    @property
    def settling(self) -> Settling | None:
        """This is set if the plan's searches settle comparisons, and do not tune."""
        if self.tuning is None:
            return None
        return self.tuning.settle

    @functools.cached_property
    def metric(self) -> Metric:
        """This is the first of the sweep's metrics, which is the one that is tuned."""
        return read_metrics(self.measure.metric)[0]

    @functools.cached_property
    def search_setup(self) -> Setup:
        """This says how a tuned plan judges its searches."""
        tuning = self.tuning
        assert tuning
        # Stored results name this hash, so its inputs must never change.
        settings = self.metric.scoring_settings.values()
        inputs = *settings, float(tuning.steps or 0), bool(tuning.early_terminate)
        measure = hashlib.sha256(ascii(inputs).encode()).hexdigest()[:8]
        return Setup(tuning, measure, self.metric.minimize, self.number)

    @functools.cached_property
    def seed_keys(self) -> list[str]:
        return seed_keys(self.measure.seed_key, self.origin.label_keys)

    @functools.cached_property
    def worker_group(self) -> str:
        """Plans with the same group share their workers, and one limit on their number."""
        if self.is_scheduled:
            return self.id
        return self.slots or self.default_group(self.host)

    def default_group(self, host: str) -> str:
        """Return the name that all launches for the same GPUs of this host have in common."""
        visible = self.program.carried_env.get("CUDA_VISIBLE_DEVICES")
        place = host, self.resources.gpu_names, visible
        return hashlib.sha256(ascii(place).encode()).hexdigest()[:8]

    def group_of(self, job: Job | PlannedJob) -> str:
        """Return a text that is the same for jobs which differ only in seed."""
        return without(self.seed_keys, job.coordinates)

    def unit(self, job: Job | PlannedJob) -> str:
        """Return the id by which a later stage needs the job: its search's, or else its own."""
        if job.role:
            return self.searches.get(job.role.search, job.id)
        return job.id

    def pauses(self, job_id: str) -> bool:
        return self.is_paused or job_id in self._paused_ids

    def with_resources(self, gpus: Sequence[int | str] | None, parallel: int | None) -> "Plan":
        """Return a copy with these GPUs and this many jobs at once."""
        return replace(self, resources=replace(self.resources, gpus=gpus, parallel=parallel))

    @functools.cached_property
    def _paused_ids(self) -> frozenset[str]:
        return frozenset(self.paused_jobs)


def plan_order(plan_id: str) -> tuple[int, str]:
    """Return a key that sorts the ids of plans from oldest to newest."""
    return int(plan_id.partition("-")[0]), plan_id


def planned(
    job: Job | PlannedJob, attempt: int | None, allocation: int | None = None
) -> PlannedJob:
    """Return the job as a line of a plan that grants it this attempt."""
    return PlannedJob(
        id=job.id,
        attempt=attempt,
        params=job.params,
        coordinates=job.coordinates,
        arguments=job.arguments,
        position=job.position,
        allocation=allocation,
        role=job.role,
        needs=job.needs,
    )


def command_text(plan: Plan) -> str:
    """Return the plan's command with any interpreter as `python`, since its path varies by host."""
    words = []
    for word in plan.program.command:
        if word.rpartition("/")[2].startswith("python"):
            word = "python"
        words.append(word)
    return " ".join(words)
