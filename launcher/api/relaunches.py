"""Launching jobs that a run folder already has, for `rerun` and for `run` of a run folder."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from ..backends.protocol import Options
from ..backends.registry import open_study
from ..code.sentences import codes_that_matter, outdated_line, outdated_lines
from ..code.study import StudyCode
from ..errors import SweepError
from ..launch.drafts import Draft
from ..launch.needs import brought_along, with_needed_copies
from ..launch.relaunching import as_in_file, as_launched, unsteered
from ..parameters.paths import Mover
from ..records.plans import Plan
from ..runtime import log
from ..state.copies import Stages, read_stages
from ..state.grids import Flags
from ..state.reasons import why_stale
from ..state.selection import Selection
from ..state.states import JobStatus
from ..store.folder import RunFolder
from ..text import count, near_path
from .looking import backends_of, code_of, current_stages
from .starting import Launch, launch, parts_of


class Again(NamedTuple):
    """What a rerun asks for, beyond a launch of what is not done."""

    redo: bool = False
    set_aside: bool = False
    only_outdated: bool = False


def launch_again(selection: Selection, options: Options, wait: bool, again: Again) -> Launch:
    """Launch the chosen jobs, with whatever they need or were holding back.

    If the selection is of an experiment, the jobs get its settings and code as they are now.
    """
    folders = selection.all_folders
    study = current_stages(folders, backends_of(folders))
    chosen = selection.at_least_one({folder: study[folder] for folder in selection.folders})
    redo, set_aside, only_outdated = again
    code = code_of(selection, study)
    if not redo:
        codes = (
            (selection.typed_for(folder), codes_that_matter(statuses, code.jobs(folder)))
            for folder, statuses in chosen.items()
        )
        for line in outdated_lines(codes):
            log.warning(line)
    flags = {}
    if selection.grids:
        flags = {f: selection.default_flags(f, study[f]) for f in folders if f in selection.grids}
        if only_outdated:
            chosen = _given_today(selection, chosen, flags)
        else:
            chosen = _still_in_file(selection, chosen, flags)
    if only_outdated:
        chosen = _outdated(chosen, code)
        if not chosen:
            log.info("Nothing was started: no job is outdated, unless it is running.")
            return Launch(True, selection.folder.path, [], [])
    kept: Stages = {}
    if redo:
        _refuse_to_mix_a_search(selection, study, chosen, code)
        chosen, kept = _on_every_disk(folders, chosen, code, only_outdated)
    along = brought_along(study, chosen, redo)
    if selection.grids:
        along = _given_today(selection, along, flags)

    def draft_of(folder: RunFolder, is_chosen: bool, statuses: Sequence[JobStatus]) -> Draft:
        if selection.grids:
            draft = as_in_file(folder, statuses, selection.grids[folder], flags[folder])
        else:
            draft = _from_folder(folder, statuses, study[folder], again)
        if is_chosen:
            return replace(draft, redo=redo, set_aside=set_aside, kept_copies=kept.get(folder, ()))
        if draft.experiment:
            return draft.without_finished_searches()
        return draft

    parts = []
    for folder in folders:
        for stages, is_chosen in ((chosen, True), (along, False)):
            make_draft = functools.partial(draft_of, folder, is_chosen)
            parts += parts_of(folder, stages.get(folder, ()), options, make_draft)
    launched = launch(parts, options, wait)
    if redo and len(folders) > 1:
        for folder, statuses in read_stages(open_study().look(), folders).items():
            if selection.grids:
                statuses = _given_today(selection, {folder: statuses}, flags).get(folder, [])
            for reason in why_stale(folder, statuses):
                log.warning(reason)
    return launched


def _from_folder(
    folder: RunFolder, chosen: Sequence[JobStatus], every: Sequence[JobStatus], again: Again
) -> Draft:
    """Return a draft of stored jobs: as they ran, or for outdated ones with the newest code."""
    if not again.only_outdated:
        return as_launched(folder, chosen, as_they_ran=again.redo)
    newest = max((status.plan for status in every), key=lambda plan: plan.created).program

    def with_newest_env(plan: Plan, statuses: Sequence[JobStatus]) -> Plan:
        env = Mover(newest.directory, plan.program.directory).within(newest.env)
        return replace(unsteered(plan, statuses), program=replace(plan.program, env=env))

    draft = as_launched(folder, chosen, with_newest_env)
    takes_snapshot = any(plan.program.snapshot for plan, *_ in draft.batches)
    return replace(draft, takes_snapshot=takes_snapshot, takes_todays_code=True)


def _on_every_disk(
    folders: Sequence[RunFolder], chosen: Stages, code: StudyCode, only_outdated: bool
) -> tuple[Stages, Stages]:
    """Return the copies of jobs that a rerun runs, and those that it must not void.

    A job that was needed on two disks has a copy on each. A copy that the rerun replaces is made
    again if a chosen job on its disk needs it, and is otherwise voided.
    """
    replaced: Stages = {}
    sound: Stages = {}
    for folder in folders:
        ids = {status.job.id for status in chosen.get(folder, ())}
        replaced[folder], sound[folder] = [], []
        for copy in code.spare_copies(folder):
            is_replaced = copy.job.id in ids
            if only_outdated:
                its_code = code.of_copy(folder, copy)
                is_replaced = its_code is not None and its_code.is_outdated
            (replaced if is_replaced else sound)[folder].append(copy)
        if only_outdated:
            sound[folder] += (s for s in code.statuses(folder) if s.job.id not in ids)
    chosen = with_needed_copies(chosen, replaced)
    return chosen, {folder: [*chosen.get(folder, ()), *sound[folder]] for folder in folders}


def _refuse_to_mix_a_search(
    selection: Selection, study: Stages, chosen: Stages, code: StudyCode
) -> None:
    """Refuse to set aside a part of a search if the rest is outdated, since it could not start."""
    for folder, statuses in chosen.items():
        ids = {status.job.id for status in statuses}
        searches = {
            status.plan.unit(status.job)
            for status in statuses
            if status.search and (selection.grids or not status.plan.program.snapshot)
        }
        rest = [
            status
            for status in study[folder]
            if status.plan.unit(status.job) in searches
            if status.job.id not in ids and not status.is_running
        ]
        line = outdated_line(
            codes_that_matter(rest, code.jobs(folder)), selection.typed_for(folder)
        )
        if line:
            raise SweepError(
                f"a search never mixes versions of the code, and of its other jobs {line} If the "
                "edit changes only the chosen jobs, `accept` it, and then rerun those."
            )


def _outdated(stages: Stages, code: StudyCode) -> Stages:
    """Return the outdated jobs that can be run again, and warn of those that are still running."""
    chosen: Stages = {}
    running = 0
    for folder, statuses in stages.items():
        codes = code.jobs(folder)
        for status in statuses:
            if status.job.id not in codes or not codes[status.job.id].is_outdated:
                continue
            if status.is_running:
                running += 1
            else:
                chosen.setdefault(folder, []).append(status)
    if running:
        jobs = count(running, "outdated job")
        log.warning("Leaving %s running. To run those again too, `stop` them first.", jobs)
    return chosen


def _given_today(selection: Selection, stages: Stages, flags: Mapping[RunFolder, Flags]) -> Stages:
    """Return those of the jobs that the experiment still gives."""
    given = {}
    for folder in reversed(stages):  # expanding the last stage expands the others too
        grids = selection.grids.get(folder)
        if grids:
            given[folder] = [s for s in stages[folder] if grids.flags_for(s, flags[folder])]
    return given


def _still_in_file(
    selection: Selection, chosen: Stages, flags: Mapping[RunFolder, Flags]
) -> Stages:
    """Return the chosen jobs that the experiment still gives, and refuse if that leaves none."""
    given = _given_today(selection, chosen, flags)
    for folder, statuses in chosen.items():
        gone = len(statuses) - len(given[folder])
        if not gone:
            continue
        grids = selection.grids[folder]
        grids.under(flags[folder])  # which raises the cause, if the file gives no job at all
        problem = (
            f"its grid no longer has {count(gone, 'chosen job')}. "
            f"Name {near_path(folder.path)} to rerun such jobs as they were launched."
        )
        if selection.names_ids or not any(given.values()):
            raise grids.experiment.error(f"{problem} `run` starts the file's new jobs.")
        log.warning("%s: %s", grids.experiment.path, problem)
    return given
