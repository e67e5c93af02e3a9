"""Reading and scoring the jobs of each group."""

from collections.abc import Sequence
from dataclasses import replace

from ..errors import SweepError
from ..metrics.curves import Curve, even_indices
from ..metrics.lengths import unit_of
from ..metrics.reading import Reading, metric_names, no_such_metric
from ..metrics.scores import Scoring
from ..metrics.traces import trace_of
from ..parameters.metric import Metric
from ..state.states import NOT_LAUNCHED
from ..text import number_text
from .cells import DIVERGED, WITHOUT_METRIC, Cell, Scored, Unscored
from .divergence import is_about_nan
from .drawing import Drawing
from .groups import SeedGroup
from .readings import Readings
from .sweeps import STALE, ReportJob, ReportSweep

POINTS_KEPT = 300  # of each curve, once it is scored

_JOBS_SEARCHED_FOR_NAMES = 20


def score_groups(
    groups: Sequence[SeedGroup],
    scoring: Scoring,
    readings: Readings,
    whole_curves: bool = False,
    drawing: Drawing = Drawing(),  # noqa: B008 (it is frozen)
) -> list[Cell]:
    """Read and score every job, and return a cell for each group.

    With `whole_curves`, no curve is thinned, and a job that has diverged keeps its curve. Raise a
    SweepError if some jobs are done and no job has the metric.
    """
    sweeps = {id(group.sweep): group.sweep for group in groups}
    scorers = {
        key: Scorer(sweep, scoring, readings, whole_curves, drawing)
        for key, sweep in sweeps.items()
    }
    cells = []
    for group in groups:
        if len(group.jobs) > 1 and any(job.is_mean for job in group.jobs):
            raise SweepError(
                f"{group.sweep.name} has published means, which cannot be averaged with other "
                "scores. Drop --ignore or --group-by, or leave it out with --where."
            )
        entries = list(map(scorers[id(group.sweep)].score, group.jobs))
        scored = [entry for entry in entries if isinstance(entry, Scored)]
        unscored = [entry for entry in entries if isinstance(entry, Unscored)]
        cells.append(Cell(group, scoring.metric.minimize, scored, unscored))

    # Only done jobs tell, since one that is still running may not have reached an evaluation.
    is_metric_seen = any(entry.reading for cell in cells for entry in cell.entries)
    if not is_metric_seen and any(cell.left_out[WITHOUT_METRIC] for cell in cells):
        raise SweepError(_unknown_metric_message(groups, scoring.metric))
    if scoring.select_by and not any(scorer.has_seen_selector for scorer in scorers.values()):
        lacking = _without(scoring.select_by)
        if any(cell.left_out[lacking] for cell in cells):
            raise SweepError(f"--select-by: {_unknown_metric_message(groups, scoring.select_by)}")
    return cells


class Scorer:
    """A scorer scores the jobs of one sweep."""

    def __init__(
        self,
        sweep: ReportSweep,
        scoring: Scoring,
        readings: Readings,
        whole_curves: bool,
        drawing: Drawing,
    ) -> None:
        self._sweep = sweep
        self._scoring = scoring
        self._readings = readings
        self._whole_curves = whole_curves
        self._drawing = drawing
        self._spellings = sweep.spellings(replace(scoring.metric, is_timed=drawing.is_timed))
        self._selectors = sweep.spellings(scoring.select_by) if scoring.select_by else []
        self._step_doubt = sweep.step_doubt(scoring.metric)
        self.has_seen_selector = False

    def score(self, job: ReportJob) -> Scored | Unscored:
        """Return a job's score, or the reason that it has none."""
        is_counted = job.state == "done" or (
            self._scoring.unfinished and job.state not in (NOT_LAUNCHED, STALE)
        )
        # A failed job is read even if it is not counted, to see whether it diverged.
        if not is_counted and job.state != "failed":
            return Unscored(job, job.state)
        reading = self._readings.read(job, self._spellings)
        if reading and self._step_doubt:
            reading = replace(reading, curve=reading.curve._replace(step_conflict=self._step_doubt))
        has_diverged = _has_diverged(job, reading)
        if reading and is_counted and self._scoring.ends_within(reading.curve):
            has_diverged = False
            reading = replace(reading, ends_unreadable=False)
        if reading is None and job.state == "done":
            return Unscored(job, WITHOUT_METRIC, has_diverged=has_diverged)
        if reading is None or not is_counted:
            return Unscored(job, job.state, has_diverged=has_diverged)

        kept = reading
        if not self._whole_curves:
            kept = _thinned(reading)
        if has_diverged and not (self._whole_curves and reading.curve.values):
            return Unscored(job, DIVERGED, has_diverged=True, reading=kept)
        if reading.ends_unreadable and not self._whole_curves:
            return Unscored(job, "with a last value that is no number", reading=kept)
        scoring = self._scoring_for(job, reading)
        if isinstance(scoring, str):
            return Unscored(job, scoring, reading=kept)
        return self._scored(job, reading, kept, scoring)

    def _scored(
        self, job: ReportJob, reading: Reading, kept: Reading, scoring: Scoring
    ) -> Scored | Unscored:
        part = scoring.counted(reading.curve)
        score_and_step = scoring.score(reading.curve)
        if part is None or score_and_step is None:
            if scoring.window:
                return Unscored(job, f"not logged {scoring.window_text}", reading=kept)
            return Unscored(job, f"not at step {number_text(scoring.metric.at or 0)}", reading=kept)
        score, step = score_and_step
        if self._scoring.select_by and scoring.metric.at not in (None, step):
            doubt = "no value at the selected step, so that the one before counts"
            kept = replace(kept, doubts=[*kept.doubts, doubt])
        std, seeds = reading.spreads.get(step, (None, None))
        is_one_value = len(part.values) == 1 or not (
            scoring.auc or scoring.window or scoring.metric.last > 1
        )
        return Scored(
            job,
            score=score,
            step=step,
            reading=kept,
            length=len(part.values),
            trace=trace_of(reading.curve),
            # The spread of a mean over steps cannot be had from the spread at each step.
            spread=(std if is_one_value else None, seeds),
            reshaped=self._reshaped(job, reading, kept),
        )

    def _reshaped(self, job: ReportJob, reading: Reading, kept: Reading) -> Curve | None:
        """Return the curve for a figure, while the whole one is still at hand to be smoothed."""
        curve = None
        # A published std is that of the values as they are, and would not fit a smoothed mean.
        if self._drawing.smooth and not job.is_mean:
            curve = reading.curve.smoothed(self._drawing.smooth, POINTS_KEPT)
        if kept.times:
            curve = (curve or kept.curve).against(kept.times)
        return curve

    def _scoring_for(self, job: ReportJob, reading: Reading) -> Scoring | str:
        """Return how this job is scored, or else why it cannot be."""
        scoring = self._scoring
        if self._sweep.origin == "table" and reading.step_key is None:
            if scoring.is_at_steps or scoring.auc:
                return "with a final score and no step"
            return replace(scoring, select_by=None)
        if job.is_mean and (scoring.best or scoring.select_by):
            return "with a mean curve, which does not show each seed's best step"
        if scoring.select_by:
            return self._at_selected_step(job, reading, scoring.select_by)
        return scoring

    def _at_selected_step(self, job: ReportJob, reading: Reading, metric: Metric) -> Scoring | str:
        """Return the scoring of a job up to the first step at which the other metric was best."""
        selector = None
        if self._sweep.origin != "table" or metric.name in [m.title for m in self._sweep.metrics]:
            # Both curves must count the same steps, in the same unit.
            own = self._spellings[0]
            spellings = [_with_steps_of(own, each) for each in self._selectors]
            selector = self._readings.read(job, spellings)
        if selector is None or not selector.curve.values:
            return _without(metric)
        self.has_seen_selector = True
        selector.curve.check_steps()
        are_rows_unpaired = selector.step_key is None and (
            len(selector.curve.steps) + selector.curve.skipped
            != len(reading.curve.steps) + reading.curve.skipped
        )
        if unit_of(selector.step_key) != unit_of(reading.step_key) or are_rows_unpaired:
            return f"with {metric.name} at steps of another kind"
        at = self._scoring.metric.at
        best = Scoring(replace(metric, at=at), best=True).score(selector.curve)
        if best is None:
            return f"not at step {number_text(at or 0)}"
        return replace(self._scoring, metric=replace(self._scoring.metric, at=best[1]))


def _thinned(reading: Reading) -> Reading:
    times = reading.times
    if times:
        times = [times[index] for index in even_indices(len(times), POINTS_KEPT)]
    return replace(reading, curve=reading.curve.thinned(POINTS_KEPT), times=times)


def _with_steps_of(scored: Metric, selector: Metric) -> Metric:
    selector = replace(selector, step_scale=scored.step_scale)
    if selector.regex or selector.step_key:
        return selector
    return replace(selector, step_key=scored.step_key)


def _without(metric: Metric) -> str:
    return f"without {metric.name}"


def _has_diverged(job: ReportJob, reading: Reading | None) -> bool:
    if reading and reading.curve.diverged:
        return True
    return job.state == "failed" and is_about_nan(job.error or "")


def found_metrics(groups: Sequence[SeedGroup], pattern: str | None = None) -> list[str]:
    """Return the sorted names of the metrics in a sample of the jobs. Done jobs are preferred."""
    jobs = [job for group in groups for job in group.jobs if not job.reader]
    jobs.sort(key=lambda job: job.state != "done")
    names: set[str] = set()
    for job in jobs[:_JOBS_SEARCHED_FOR_NAMES]:
        names |= metric_names(job.output.dir, pattern)
    return sorted(names)


def _unknown_metric_message(groups: Sequence[SeedGroup], metric: Metric) -> str:
    if metric.regex:
        return f"--regex {metric.regex} finds no number in any log. `logs` shows them."
    names = found_metrics(groups, metric.file)
    if metric.file and not names:
        return f"no done job has a file {metric.file!r} with numbers in it."
    return f"no done job has {no_such_metric(metric, names)}"
