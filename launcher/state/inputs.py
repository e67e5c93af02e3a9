"""What a job is given once its needs are done: the attempts it builds on, and any winner."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from ..parameters.jobs import SEARCH, Renderer
from ..parameters.styles import read_style
from ..parameters.values import Value, with_numbers
from ..planning.needs import OPENING, PLACEHOLDER, comparable, filled, split_name, values_of
from ..records.attempts import MadeFrom, StartedFrom
from ..records.plans import Plan, PlannedJob, plan_order
from ..store.attempts import Attempt
from ..store.folder import RunFolder
from ..store.plans import read_jobs
from .facts import Entry, Grant
from .study import FolderLook


class Inputs(NamedTuple):
    job: PlannedJob
    """This is the job as it runs, with a winner in place of each search that it needs."""
    made_from: MadeFrom | None = None
    given: dict[str, Any] | None = None
    """These are the parameters that a winner has settled."""
    started_from: StartedFrom | None = None
    inherited_attempts: int = 0


class Assignment(NamedTuple):
    """An attempt that may start. Of the workers that are offered it, one claims and runs it."""

    plan: Plan
    job: PlannedJob
    attempt: Attempt
    inputs: Inputs
    failures: int = 0
    """This counts the retries that the job has used up since it was granted."""
    starts_again: bool = False
    """The job's script is known not to resume, so what the job has written is set aside."""


def assignment_of(here: FolderLook, entry: Entry, number: int) -> Assignment:
    """Return the attempt with this number, for a job whose needs are done."""
    assert entry.grant
    plan = entry.granting_plan
    attempt = Attempt(here.folder, entry.job.id, number)
    failures = count_failures(attempt, entry.grant)
    return Assignment(plan, entry.job, attempt, inputs_of(here, plan, entry.job), failures)


def inputs_of(here: FolderLook, plan: Plan, job: PlannedJob) -> Inputs:
    """Return the inputs of a job whose needs are done."""
    if not job.needs:
        return Inputs(job)
    made_from: dict[str, dict[str, tuple[int, str]]] = {}
    winners: dict[str, list[PlannedJob]] = defaultdict(list)
    for name, ids in job.needs.items():
        upstream = here.upstream(plan.needs[name])
        sources = made_from[plan.needs[name]] = {}
        for need in ids:
            if need.startswith(SEARCH):
                sources[need] = 0, upstream.winners[need][0]
                winners[name] += _suiting(_winning_jobs(upstream, need), job)
            else:
                sources[need] = _source(upstream, need)
        for winner in winners.get(name, ()):
            sources[winner.id] = _source(upstream, winner.id)
    inputs = Inputs(job, made_from)
    if winners:
        settled = _with_winners(here.folder, plan, job, winners)
        values = {key: settled.params.get(key) for key in job.params}
        given = {key: value for key, value in values.items() if value != job.params[key]}
        inputs = Inputs(settled, made_from, given)
    if plan.program.start_from:
        return _with_start(here, inputs, plan.needs, plan.program.start_from)
    return inputs


def _with_start(here: FolderLook, inputs: Inputs, places: Mapping[str, str], stage: str) -> Inputs:
    """Add the attempt that the job starts from. Of several jobs of a winner, that is the first."""
    assert inputs.job.needs
    job_id = inputs.job.needs[stage][0]
    last = here.upstream(places[stage]).last_attempt(job_id)
    attempts = last.number
    if last.claim:
        attempts += last.claim.inherited_attempts
    started_from = StartedFrom(places[stage], job_id, last.number)
    return inputs._replace(started_from=started_from, inherited_attempts=attempts)


def count_failures(attempt: Attempt, grant: Grant) -> int:
    """Return how many retries the job has used up under this grant, before this attempt."""
    failures = 0
    for earlier in attempt.earlier():
        if _is_before(earlier, grant):
            break
        outcome = earlier.read_outcome()
        if outcome and outcome.state == "failed" and not outcome.is_excused:
            failures += 1
    return failures


def _is_before(attempt: Attempt, grant: Grant) -> bool:
    if grant.attempt is not None:
        return attempt.number < grant.attempt
    claim = attempt.read_claim()
    return claim is not None and plan_order(claim.plan)[0] < grant.plan.number


def _source(upstream: FolderLook, job_id: str) -> tuple[int, str]:
    """Return the number and marker of the attempt that did an upstream job."""
    last = upstream.last_attempt(job_id)
    if last.claim is None:
        return last.number, ""
    return last.number, last.claim.marker


def _winning_jobs(upstream: FolderLook, search_id: str) -> list[PlannedJob]:
    """Return the winner's finished jobs, with the roles that they have in this search."""
    ids = upstream.winners[search_id]
    *_, plan = (plan for plan in upstream.reader.plans if search_id in plan.searches.values())
    jobs = {job.id: job for job in read_jobs(upstream.folder, plan.id) if job.id in ids}
    return [jobs[job_id] for job_id in ids if job_id in jobs]


def _suiting(winner: Sequence[PlannedJob], job: PlannedJob) -> Sequence[PlannedJob]:
    """Return the winner's jobs for this job's task, narrowed to its seed if one matches.

    Among those, the jobs that confirmed the winner are preferred.
    """
    for key, value in job.coordinates.items():
        wanted = comparable(value)
        alike = [other for other in winner if comparable(other.coordinates.get(key)) == wanted]
        winner = alike or winner
    confirming = [other for other in winner if other.role and other.role.seed < 0]
    return confirming or winner


def _with_winners(
    folder: RunFolder, plan: Plan, job: PlannedJob, winners: Mapping[str, list[PlannedJob]]
) -> PlannedJob:
    """Return the job with the winners' folders and settings in place of its placeholders."""
    program = plan.program
    renderer = Renderer(program.directory, read_style(program.style), program.positional)

    def look_up(text: str) -> list[Value]:
        name, key = split_name(text, plan.needs)
        if not key:
            stage = folder.beside(plan.needs[name])
            return [stage.job_dir(winner.id) for winner in winners[name]]
        values = values_of(key, (winner.params for winner in winners[name]))
        return [with_numbers(value, program.as_typed) for value in values]

    def is_missing(placeholder: Value) -> bool:
        name, key = split_name(PLACEHOLDER.findall(str(placeholder))[0], plan.needs)
        return not any(key in winner.params for winner in winners[name])

    params = dict(job.params)
    words = list(job.arguments)
    for key, value in job.params.items():
        if OPENING in repr(value):
            params[key] = filled(value, look_up)
            old = renderer.parameter(key, value, "needs").arguments
            new = renderer.parameter(key, params[key], "needs").arguments
            if params[key] is None and is_missing(value):
                new = ()  # Hydra would be given null, where the winner was given nothing.
                del params[key]
            start = next(at for at in range(len(words)) if tuple(words[at : at + len(old)]) == old)
            words[start : start + len(old)] = new
    needs = dict(job.needs or {})
    for name, jobs in winners.items():
        needs[name] = [winner.id for winner in jobs]
    return replace(job, params=params, arguments=words, needs=needs)
