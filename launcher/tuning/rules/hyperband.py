"""W&B's Hyperband rule."""

from ..records import Ask, stored_step
from ..settings import END
from .base import Rule


class Hyperband(Rule):
    """Every run starts at full length, and is stopped for good if it lags at its latest band."""

    def forecast(self) -> list[tuple[int, float] | None]:
        runs = min(int(self._budget), self._untried())
        return [(runs, runs), *[None] * (len(self.search.rungs) - 1)]

    def is_behind(self, job_id: str) -> bool:
        search, standing = self.search, self.search.of_job[job_id]
        bands = [
            number for number, rung in enumerate(search.rungs[:-1]) if rung.step in standing.scores
        ]
        if not bands or not (rule := search.tuning.early_terminate):
            return False
        step = search.rungs[bands[-1]].step
        rivals = sorted(
            (s.scores[step] for s in search.of_job.values() if step in s.scores), reverse=True
        )
        threshold = rivals[int(len(rivals) / rule["eta"])]
        return (standing.scores[step] if rule["strict"] else standing.best) < threshold

    def _next(self) -> Ask | None:
        search = self.search
        if not self._untried() or len(search.candidates) - len(search.untried) >= self._budget:
            return None
        return Ask(search.candidates[self._choose(search)], stored_step(END))
