"""Reading a job's curve of a report's metric, under whichever name its script gives it."""

from ..errors import SweepError
from ..metrics.reading import Reading, read_metric
from ..parameters.metric import Metric
from .sweeps import ReportJob

_MOST_POINTS_KEPT = 4_000_000


class Readings:
    """This remembers the curves that it has read, so that a study's outputs share one reading."""

    def __init__(self, remembers: bool = False) -> None:
        self._known: dict[tuple[object, ...], Reading | None] = {}
        self._room = _MOST_POINTS_KEPT if remembers else 0

    def read(self, job: ReportJob, spellings: list[Metric]) -> Reading | None:
        """Return the job's curve of the one among these metrics that it has logged.

        Raise a SweepError if it has logged several, and they differ.
        """
        found = [(metric, self._read(job, metric)) for metric in spellings]
        (first, reading), *others = [pair for pair in found if pair[1]] or [(spellings[0], None)]
        for metric, other in others:
            if reading and other and list(other.curve.values) != list(reading.curve.values):
                raise SweepError(
                    f"{job.output.dir} has both {first.name} and {metric.name}, which have one "
                    "label. Say which is meant, with the `metric` of its sweep or its pattern."
                )
        return reading

    def _read(self, job: ReportJob, metric: Metric) -> Reading | None:
        if job.reader:
            return job.reader(metric)
        if self._room <= 0 and not self._known:
            return read_metric(job.output, metric)
        place = metric.name, metric.file, metric.regex, metric.step_key, metric.step_scale
        key = job.output, *place, metric.is_timed
        if key in self._known:
            return self._known[key]
        reading = read_metric(job.output, metric)
        if self._room > 0:
            self._known[key] = reading
            self._room -= len(reading.curve.steps) if reading else 1
        return reading
