"""Choosing a report's jobs, and gathering those that differ only in seed."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from ..errors import SweepError, suggest
from ..parameters.conditions import (
    Condition,
    check_keys,
    conditions_text,
    nearest_values,
    read_conditions,
)
from ..results.code_axis import refuse_to_rank
from ..results.groups import FLATTERING, Pooling, SeedGroup, make_groups, winning_groups
from ..results.searches import why_no_winner
from ..results.sweeps import IN_RESERVE, METHOD, ReportJob, ReportSweep
from ..text import printable, split_names, value_text
from .questions import Question


def chosen_groups(
    sweeps: Sequence[ReportSweep], question: Question, is_study: bool, every_candidate: bool = False
) -> tuple[list[SeedGroup], list[str]]:
    """Return the chosen jobs in groups that differ only by seed, and notes for the table."""
    every_job = [sweep.with_code_key(job) for sweep in sweeps for job in sweep.jobs]
    every_job += [{METHOD: sweep.name} for sweep in sweeps if sweep.method_key]
    conditions = read_conditions(question.where)
    askable = []
    if conditions:
        askable = [_askable(sweep, job) for sweep in sweeps for job in sweep.jobs]
    check_keys(conditions, askable)
    if is_study:
        _check_values(conditions, sweeps, askable)
    asked_pooling = _read_pooling(question, every_job)
    groups = []
    notes = []
    for sweep in sweeps:
        pooling = asked_pooling.with_alias(METHOD, sweep.method_key)
        jobs = _jobs_that_meet(conditions, sweep, is_study)
        if conditions and not jobs and len(sweeps) > 1:
            continue
        ignores_code = sweep.code_key in pooling.ignore
        is_pooled = pooling not in (Pooling(), Pooling(ignore=(sweep.code_key,)))
        wants_only_winners = not (every_candidate or question.all or is_pooled)
        has_winners = any(not search.tuning.early_terminate for search in sweep.searches)
        if not ignores_code and (question.ranks or (has_winners and wants_only_winners)):
            _check_candidates(sweep, jobs, question)
        if has_winners and wants_only_winners:
            sweep_groups, sweep_notes = winning_groups(sweep, jobs, question.top)
            if jobs and not sweep_groups and len(sweeps) == 1:
                raise SweepError(_no_winner(sweep, conditions))
        else:
            jobs = [job for job in jobs if job.state != IN_RESERVE]
            sweep_groups, sweep_notes = make_groups(sweep, jobs, pooling)
            for search in sweep.searches:
                sweep_notes += [*search.notes, FLATTERING]
        if not (sweep_groups or conditions):
            sweep_notes.append(printable(f"{sweep.name} is left out, since it has no score yet."))
        groups += sweep_groups
        notes += sweep_notes
    if conditions and not groups:
        advice = nearest_values(conditions, askable)
        raise SweepError(f"no job meets {conditions_text(conditions)}.{advice}")
    if not groups:
        names = " or ".join(sweep.typed or sweep.name for sweep in sweeps)
        if any(sweep.outside for sweep in sweeps):
            raise SweepError(f"no job of today's grid has been launched in {names} yet.")
        raise SweepError(f"nothing has been launched in {names} yet.")
    return groups, list(dict.fromkeys(notes))


def _askable(sweep: ReportSweep, job: ReportJob) -> dict[str, Any]:
    """Return what `--where` can ask about. Every job has a task and a method, by those names."""
    usual = {METHOD: sweep.method_of(job.params)}
    if sweep.task_key in job.params:
        usual["task"] = job.params[sweep.task_key]
    return usual | job.coordinates | sweep.with_code_key(job)  # `refine` may have removed an axis


def _check_values(
    conditions: Sequence[Condition],
    sweeps: Sequence[ReportSweep],
    askable: Sequence[Mapping[str, Any]],
) -> None:
    """Refuse a value that no job has, since a study's other methods would still make a table."""
    for condition in conditions:
        alternatives = condition.alternatives()
        if any(isinstance(values.get(condition.key), list) for values in askable):
            alternatives = []  # they may be the items of one value
        for wanted in alternatives or [condition]:
            is_met = any(_jobs_that_meet([wanted], sweep, is_study=False) for sweep in sweeps)
            if wanted.relation == "=" and not is_met:
                advice = nearest_values([wanted], askable)
                raise SweepError(f"no job meets {conditions_text([wanted])}.{advice}")


def _jobs_that_meet(
    conditions: Sequence[Condition], sweep: ReportSweep, is_study: bool
) -> list[ReportJob]:
    """Return the jobs that meet the conditions, which may name a value by its label.

    In a study, a condition on a parameter says nothing about the sweeps that lack it.
    """
    if not conditions:
        return sweep.jobs
    every_job = [_askable(sweep, job) for job in sweep.jobs]
    if is_study:
        keys = {key for values in every_job for key in values}
        conditions = [condition for condition in conditions if condition.key in keys]

    def meets(condition: Condition, values: Mapping[str, Any]) -> bool:
        key = condition.key
        label = sweep.labels.of_value(key, value_text(values.get(key)))
        if label is None:
            return condition.holds(values)
        verdicts = condition.holds(values), condition.holds({key: label})
        return all(verdicts) if condition.relation == "!=" else any(verdicts)

    return [
        job
        for job, values in zip(sweep.jobs, every_job, strict=True)
        if all(meets(condition, values) for condition in conditions)
    ]


def _check_candidates(sweep: ReportSweep, jobs: Sequence[ReportJob], question: Question) -> None:
    """Refuse to choose a winner among jobs whose code disagrees."""
    is_one_choice = question.across_tasks or any(not search.task for search in sweep.searches)
    by_task = defaultdict(list)
    for job in jobs:
        by_task[is_one_choice or repr(job.params.get(sweep.task_key))].append(job)
    for candidates in by_task.values():
        refuse_to_rank(sweep, candidates)


def _read_pooling(question: Question, jobs: Sequence[Mapping[str, object]]) -> Pooling:
    """Read --group-by and --ignore, and refuse a key that no job has or that is in both."""
    kept = None
    if question.group_by is not None:
        kept = _keys(question.group_by)
    ignore = _keys(question.ignore or ())
    if jobs and (kept or ignore):
        known = dict.fromkeys(key for job in jobs for key in job)
        for flag, keys in (("--group-by", kept or []), ("--ignore", ignore)):
            for key in keys:
                if key not in known:
                    advice = suggest(key, known)
                    raise SweepError(f"{flag} {key}: no job has that parameter. {advice}")
    in_both = set(ignore).intersection(kept or ())
    if in_both:
        raise SweepError(f"{min(in_both)} is in both --group-by and --ignore. Keep it in one.")
    return Pooling(kept, tuple(ignore))


def _no_winner(sweep: ReportSweep, conditions: Sequence[Condition]) -> str:
    if conditions and any(search.candidates for search in sweep.searches):
        return f"no winner meets {conditions_text(conditions)}. --all reports on every candidate."
    why = " ".join(why_no_winner(sweep.name, sweep.searches))
    if not why and any(search.candidates for search in sweep.searches):
        why = f"the leader of {sweep.name} has yet to run on the fresh seeds of confirm."
    why = why or f"no candidate of {sweep.name} has a score yet."
    return f"{why} `status` shows how the search stands."


def _keys(given: str | Sequence[str]) -> list[str]:
    if isinstance(given, str):
        given = [given]
    return [key for text in given for key in split_names(text)]
