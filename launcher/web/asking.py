"""What a view is given: a source as it stands, and the choices in the page's address."""

import shlex
from dataclasses import dataclass

from starlette.datastructures import QueryParams

from ..api.live.curves import LiveCurves
from ..api.live.snapshots import Snapshot
from ..api.questions import Question
from ..errors import SweepError
from ..parameters.secrets import Secrets
from ..results.drawing import Drawing

Data = dict[str, object]
"""A view's answer, which is sent as JSON."""


@dataclass(frozen=True)
class Asked:
    """One request for a view."""

    query: QueryParams
    snapshot: Snapshot
    curves: LiveCurves
    secrets: Secrets

    def number(self, name: str) -> int | None:
        text = self.query.get(name)
        if not text:
            return None
        if not text.isdecimal() or len(text) > 9:
            raise SweepError(f"{name} must be a whole number, not {text!r}.")
        return int(text)

    @property
    def where(self) -> list[str]:
        """The filter's conditions, each as it would be typed after `--where`."""
        try:
            return shlex.split(self.query.get("where", ""))
        except ValueError:
            raise SweepError("the filter has a quote that is not closed.") from None

    def question(self) -> Question:
        """Return the choices as the keywords of `report`."""
        score = self.query.get("score")
        question = Question(
            metric=self.query.getlist("metric"),
            where=self.where,
            group_by=self.query.getlist("group") or None,
            best=score == "best",
            auc=score == "auc",
            unfinished="unfinished" in self.query,
            all="all" in self.query,
            ssh=False,  # `HostRounds` asks the hosts
            drawing=Drawing(smooth=self.number("smooth") or None, band=self.query.get("band")),
        )
        return self.curves.with_some_metric(self.snapshot, question)

    def choices(self) -> Data:
        """Return the metrics and parameters that the user may choose among."""
        jobs = (job for sweep in self.snapshot.sweeps for job in sweep.jobs)
        return {
            "metrics": self.curves.metric_names(self.snapshot),
            "parameters": list({name: None for job in jobs for name in job.coordinates}),
        }
