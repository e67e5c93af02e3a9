"""Launching jobs that a run folder already has, for `rerun` and for `run` of a run folder."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace

from ..backends.protocol import Options
from ..backends.registry import open_study
from ..launch.drafts import Draft
from ..launch.needs import brought_along
from ..launch.relaunching import as_in_file, as_launched
from ..runtime import log
from ..state.copies import Stages, read_stages
from ..state.grids import Flags
from ..state.reasons import why_stale
from ..state.selection import Selection
from ..state.states import JobStatus
from ..store.folder import RunFolder
from ..text import count, near_path
from .looking import backends_of, current_stages
from .starting import Launch, launch, parts_of


def launch_again(
    selection: Selection, options: Options, wait: bool, redo: bool = False, set_aside: bool = False
) -> Launch:
    """Launch the chosen jobs, with whatever they need or were holding back.

    If the selection is of an experiment, the jobs get its settings and code as they are now.
    """
    folders = selection.all_folders
    study = current_stages(folders, backends_of(folders))
    chosen = selection.at_least_one({folder: study[folder] for folder in selection.folders})
    flags = {}
    if selection.grids:
        flags = {f: selection.default_flags(f, study[f]) for f in folders if f in selection.grids}
        chosen = _still_in_file(selection, chosen, flags)
    along = brought_along(study, chosen, redo)
    if selection.grids:
        along = _given_today(selection, along, flags)

    def draft_of(folder: RunFolder, is_chosen: bool, statuses: Sequence[JobStatus]) -> Draft:
        if selection.grids:
            draft = as_in_file(folder, statuses, selection.grids[folder], flags[folder])
        else:
            draft = as_launched(folder, statuses)
        if is_chosen:
            return replace(draft, redo=redo, set_aside=set_aside)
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
            for reason in why_stale(folder, statuses):
                log.warning(reason)
    return launched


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
