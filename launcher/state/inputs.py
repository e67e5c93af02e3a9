"""What a job is given once its needs are done: the attempts it builds on, and any winner."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..parameters.jobs import SEARCH, Needs, Renderer
from ..parameters.styles import read_style
from ..parameters.values import AsTyped, Value
from ..planning.needs import OPENING, comparable, filled, split_name, values_of
from ..store.attempts import Attempt, MadeFrom
from ..store.folder import RunFolder
from ..store.plans import Plan, PlannedJob, read_jobs, read_plans
from .lineage import Lineage
from .status import Inspector

Need = tuple[str, str]
"""A stage's folder, relative to the one that needs it, and the id of a job or a search there."""

_TRUSTED_SECONDS = 0.5


class Inputs(NamedTuple):
    job: PlannedJob
    """With each search that it needs replaced by the winner."""
    made_from: MadeFrom | None = None
    given: dict[str, Any] | None = None
    """The parameters that a winner has settled."""


class Supply:
    """What the stages before one have done. A need that was seen done is not read again."""

    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._done: dict[Need, tuple[int, str]] = {}
        self._winners: dict[Need, list[PlannedJob]] = {}
        self._inspectors: dict[str, Inspector] = {}
        self._lineage, self._trusted_until = Lineage(folder), 0.0

    def look_again(self) -> None:
        self._inspectors.clear()

    def missing(self, plan: Plan, needs: Needs) -> Need | None:
        every = ((plan.needs[name], own) for name, ids in needs.items() for own in ids)
        return next((need for need in every if not self.is_done(need)), None)

    def is_done(self, need: Need) -> bool:
        if need not in self._done:
            place, own = need
            if place not in self._inspectors:
                self._inspectors[place] = Inspector(self._folder.beside(place))
            inspector = self._inspectors[place]
            if own.startswith(SEARCH):
                winner = inspector.lineage.winners.get(own)
                if winner and all(self.is_done((place, job_id)) for job_id in winner):
                    self._done[need] = 0, winner[0]
                    self._winners[need] = _jobs_of(self._folder.beside(place), own, winner)
            elif (last := inspector.last_attempt(own)).state == "done":
                self._done[need] = last.number, last.claim.marker if last.claim else ""
        return need in self._done

    def inputs(self, plan: Plan, job: PlannedJob) -> Inputs | None:
        """None unless all of its needs are done, and still stand."""
        if not job.needs:
            return Inputs(job)
        if self.missing(plan, job.needs):
            return None
        winners = {
            name: [w for own in ids for w in _suiting(self._winners[plan.needs[name], own], job)]
            for name, ids in job.needs.items()
            if ids[0].startswith(SEARCH)
        }
        made_from = {
            (place := plan.needs[name]): {
                own: self._done[place, own]
                for own in (*ids, *(winner.id for winner in winners.get(name, ())))
            }
            for name, ids in job.needs.items()
        }
        if time.monotonic() > self._trusted_until:
            self._lineage = Lineage(self._folder)
            self._trusted_until = time.monotonic() + _TRUSTED_SECONDS
        if self._lineage.is_stale(made_from):
            self._done.clear()
            self.look_again()
            return None
        if not winners:
            return Inputs(job, made_from)
        settled = _with_winners(self._folder, plan, job, winners)
        given = {key: value for key, value in settled.params.items() if value != job.params[key]}
        return Inputs(settled, made_from, given)


def set_aside_if_stale(folder: RunFolder, job_id: str, number: int) -> None:
    """Before an attempt starts. It must not resume from what was made of other inputs."""
    earlier = (Attempt(folder, job_id, before) for before in range(number - 1, 0, -1))
    last = next((attempt for attempt in earlier if attempt.read_child()), None)
    if last and (claim := last.read_claim()) and Lineage(folder).is_stale(claim.made_from):
        folder.set_aside(job_id, last.number)


def _jobs_of(folder: RunFolder, search: str, job_ids: Sequence[str]) -> list[PlannedJob]:
    *_, plan = (plan for plan in read_plans(folder) if search in plan.searches.values())
    found = {job.id: job for job in read_jobs(folder, plan.id) if job.id in job_ids}
    return [found[job_id] for job_id in job_ids if job_id in found]


def _suiting(winner: Sequence[PlannedJob], job: PlannedJob) -> Sequence[PlannedJob]:
    """Those with its task, and its seed if any has that. Then those that confirmed the winner."""
    for key, value in job.coordinates.items():
        wanted = comparable(value)
        winner = [w for w in winner if comparable(w.coordinates.get(key)) == wanted] or winner
    return [one for one in winner if one.role and one.role.seed < 0] or winner


def _with_winners(
    folder: RunFolder, plan: Plan, job: PlannedJob, winners: dict[str, list[PlannedJob]]
) -> PlannedJob:
    program = plan.program
    renderer = Renderer(program.directory, read_style(program.style), program.positional)

    def look_up(text: str) -> list[Value]:
        name, key = split_name(text, plan.needs)
        if not key:
            return [f"{folder.beside(plan.needs[name]).path}/{one.id}" for one in winners[name]]
        values = values_of(key, (one.params for one in winners[name]))
        return [AsTyped(str(value)) if value in program.as_typed else value for value in values]

    params, words = dict(job.params), list(job.arguments)
    for key, value in job.params.items():
        if OPENING in repr(value):
            params[key] = filled(value, look_up)
            old, new = (renderer.parameter(key, v, "needs").arguments for v in (value, params[key]))
            at = next(at for at in range(len(words)) if tuple(words[at : at + len(old)]) == old)
            words[at : at + len(old)] = new
    needs = {**(job.needs or {}), **{name: [w.id for w in own] for name, own in winners.items()}}
    return dataclasses.replace(job, params=params, arguments=words, needs=needs)
