"""The jobs of some sources at one moment, with their secrets masked."""

import functools
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from ...errors import SweepError
from ...loading.sources import Source
from ...loading.studies import as_outside
from ...parameters.secrets import Secrets
from ...results.bundles.stored import open_bundle
from ...results.readings import Readings
from ...results.sweeps import ReportJob, ReportSweep
from ...runtime import log
from ...state.states import JobStatus
from ..gathering import Results
from ..questions import Question
from ..statuses import Overview, Status, overview


@dataclass(frozen=True)
class KnownJob:
    """A job of a launched sweep, or a result from elsewhere."""

    sweep: str
    id: str
    params: dict[str, Any]
    state: str
    dir: str | None
    """A row of a CSV file or of a bundle has no folder."""
    stage: Overview | None = None
    status: JobStatus | None = None
    source: Source | None = None
    """This is what the user named, which a rerun loads again."""

    @property
    def address(self) -> str:
        return f"{self.sweep}/{self.id}"

    def described(self) -> Status | None:
        """Return what `status` says of the job, if it is one of ours."""
        if self.stage is None or self.status is None:
            return None
        [status] = replace(self.stage, earlier=(), chosen=[self.status])
        return status


def address_of(sweep: ReportSweep, job: ReportJob) -> str:
    """Return the address of the `KnownJob` that a report's job is."""
    return f"{_sweep_name(sweep, job)}/{job.id}"


def _sweep_name(sweep: ReportSweep, job: ReportJob) -> str:
    if sweep.origin == "launched" and not job.reader:
        return os.path.basename(os.path.dirname(job.output.dir))
    return sweep.name


class _MaskedResults(Results):
    """Parameters are masked before any table is made, since a format may escape a secret."""

    def __init__(self, sources: Sequence[Source], readings: Readings, secrets: Secrets) -> None:
        super().__init__(sources)
        self.readings = readings
        self._secrets = secrets
        self._masked: dict[object, list[ReportSweep]] = {}

    def sweeps(self, question: Question) -> list[ReportSweep]:
        if question.view not in self._masked:
            self._masked[question.view] = list(map(self._mask, super().sweeps(question)))
        return self._masked[question.view]

    def _mask(self, sweep: ReportSweep) -> ReportSweep:
        self._secrets.learn([job.params for job in sweep.jobs])
        if not self._secrets.values:
            return sweep
        mask = self._secrets.rewritten
        jobs = [
            replace(
                job,
                params=mask(job.params),
                coordinates=mask(job.coordinates),
                inputs=mask(job.inputs),
                argv=mask(job.argv),
                command=mask(job.command),
            )
            for job in sweep.jobs
        ]
        return replace(
            sweep,
            jobs=jobs,
            good_config=mask(sweep.good_config),
            variants=mask(sweep.variants),
            replaced=mask(sweep.replaced),
        )


class Snapshot:
    """This has what `status` and `report` each see of some sources. It asks no host."""

    def __init__(self, sources: Sequence[Source], readings: Readings, secrets: Secrets) -> None:
        self.results: Results = _MaskedResults(sources, readings, secrets)
        self.sweeps = self.results.sweeps(Question(unfinished=True, ssh=False))
        self._stages: dict[str, tuple[Source, Overview]] = {}
        for source in sources:
            if not (as_outside(source) or open_bundle(source)):
                self._add_stages(source)
        statuses = [status for stage in self.stages for status in stage.everything]
        secrets.learn([status.params for status in statuses])
        for plan in {status.plan.id: status.plan for status in statuses}.values():
            secrets.learn([plan.program.env, plan.program.carried_env])  # a log may repeat them

    def _add_stages(self, source: Source) -> None:
        try:
            stages = overview(source, ssh=False).stages
        except SweepError as error:  # a study may have nothing but results from elsewhere
            log.warning(error)
            return
        for stage in stages:
            self._stages.setdefault(stage.folder.path, (source, replace(stage, earlier=())))

    @property
    def stages(self) -> list[Overview]:
        return [stage for _, stage in self._stages.values()]

    @functools.cached_property
    def jobs(self) -> dict[str, KnownJob]:
        """This has every job by its address, but for those that a search holds in reserve."""
        jobs = {}
        reserve = set()
        for source, stage in self._stages.values():
            for status in sorted(stage.chosen, key=lambda status: status.job.position):
                job = KnownJob(
                    sweep=stage.folder.name,
                    id=status.job.id,
                    params=status.params,
                    state=status.state.name,
                    dir=stage.folder.job_dir(status.job.id),
                    stage=stage,
                    status=status,
                    source=source,
                )
                if job.address in jobs:
                    raise SweepError(
                        f"two run folders are both named {job.sweep}. Look at each by itself."
                    )
                jobs[job.address] = job
                if status.is_reserve:
                    reserve.add(job.address)
        for sweep in self.sweeps:
            for other in sweep.jobs:
                folder = None if other.reader else other.output.dir
                job = KnownJob(
                    _sweep_name(sweep, other), other.id, other.params, other.state, folder
                )
                jobs.setdefault(job.address, job)
        return {address: job for address, job in jobs.items() if address not in reserve}

    def job(self, address: str) -> KnownJob:
        if address not in self.jobs:
            raise SweepError(f"there is no job {address}. Choose one from the list of jobs.")
        return self.jobs[address]
