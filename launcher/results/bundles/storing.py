"""Turning the sweeps that a report has read into their stored form."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ...errors import SweepError
from ...metrics.reading import Reading
from ...parameters.metric import Metric
from ...planning.settings import Measure
from ...state.states import NOT_LAUNCHED
from ...store.encoding import as_json
from ...text import as_utf8
from ..divergence import is_about_nan
from ..readings import Readings
from ..sweeps import IN_RESERVE, ReportJob, ReportSweep
from .stored import FORMAT, FORMAT_KEY, Contents, StoredCode, StoredSweep, locator


class NotedReadings(Readings):
    """This notes which metrics are asked of each job, so that a bundle can hold just those."""

    def __init__(self) -> None:
        super().__init__(remembers=True)
        self._asked: dict[tuple[str, str], dict[Metric, None]] = defaultdict(dict)

    def read(self, job: ReportJob, spellings: list[Metric]) -> Reading | None:
        self._asked[job.id, job.output.dir] |= dict.fromkeys(map(locator, spellings))
        return super().read(job, spellings)

    def asked_of(self, jobs: Iterable[ReportJob]) -> list[Metric]:
        """Return each metric that has been asked of any of these jobs."""
        asked = (self._asked.get((job.id, job.output.dir), ()) for job in jobs)
        return list(dict.fromkeys(metric for metrics in asked for metric in metrics))


def stored_sweep(sweep: ReportSweep, readings: NotedReadings) -> StoredSweep:
    """Return a sweep with every job's curves, also of jobs that only other questions would read."""
    metrics = readings.asked_of(sweep.jobs)
    codes = dict.fromkeys(job.code for job in sweep.jobs if job.code)
    numbers = {code: number for number, code in enumerate(codes)}
    plain = replace(
        sweep,
        jobs=list(map(_plain_job, sweep.jobs)),
        measure=Measure(metric=sweep.measure.metric, seed_key=sweep.measure.seed_key),
        live=sorted(sweep.live),
    )
    return StoredSweep(
        sweep=plain,
        codes=list(map(StoredCode.of, codes)),
        code_of_job=[numbers[job.code] if job.code else None for job in sweep.jobs],
        metrics=metrics,
        readings=[[_reading(job, metric, readings) for metric in metrics] for job in sweep.jobs],
    )


def _plain_job(job: ReportJob) -> ReportJob:
    """Return a job without its folder or its error, which may say anything about its machine."""
    return replace(
        job,
        output=job.output._replace(dir=job.id, started_from=None),
        error="NaN" if is_about_nan(job.error or "") else None,
        code=None,
        reader=None,
    )


def _reading(job: ReportJob, metric: Metric, readings: Readings) -> Reading | str | None:
    if job.state in (NOT_LAUNCHED, IN_RESERVE):
        return None
    try:
        return readings.read(job, [metric])
    except SweepError as error:
        return str(error)


def contents_file(contents: Contents) -> bytes:
    """Return a bundle's JSON. Its texts are not escaped, so that a search finds them."""
    stored = {FORMAT_KEY: FORMAT, **as_json(contents)}
    return as_utf8(json.dumps(stored, ensure_ascii=False) + "\n")
