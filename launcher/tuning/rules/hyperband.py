"""W&B's Hyperband rule."""

from ..records import Ask, stored_step
from ..settings import END
from .base import Rule


class Hyperband(Rule):
    """Every run starts at full length, and is stopped for good if it lags at its latest band."""

    def forecast(self) -> list[tuple[int, float] | None]:
        runs = min(int(self._budget), self._candidates_left())
        unknown = [None] * (len(self.search.rungs) - 1)
        return [(runs, runs), *unknown]

    def is_behind(self, job_id: str) -> bool:
        search = self.search
        settings = search.tuning.early_terminate
        standing = search.of_job[job_id]
        bands_reached = [rung.step for rung in search.rungs[:-1] if rung.step in standing.scores]
        if not bands_reached or not settings:
            return False
        band = bands_reached[-1]
        scores = [other.scores[band] for other in search.of_job.values() if band in other.scores]
        scores.sort(reverse=True)
        threshold = scores[int(len(scores) / settings["eta"])]
        if settings["strict"]:
            return standing.scores[band] < threshold
        return standing.best < threshold

    def _next(self) -> Ask | None:
        if not self._candidates_left() or self._candidates_tried() >= self._budget:
            return None
        candidate = self._choose(self.search)
        return Ask(self.search.candidates[candidate], stored_step(END))
