"""Asking a sweep's backends for their news, and then reading the state of its jobs."""

from collections.abc import Iterable, Sequence

from ..backends.protocol import Backend
from ..backends.registry import open_study, refresh, remote_backends
from ..code.study import StudyCode
from ..runtime import gc_paused, log
from ..state.copies import Stages, read_stages
from ..state.selection import Selection
from ..store.events import TAKES_NO_PACKS, ignores_packs
from ..store.folder import RunFolder


def backends_of(folders: Iterable[RunFolder], ssh: bool = True) -> list[Backend]:
    """Return the backends that may know more of these stages than their folders do."""
    return [backend for folder in folders for backend in remote_backends(folder, ssh).values()]


def current_stages(folders: Sequence[RunFolder], backends: Iterable[Backend]) -> Stages:
    """Return every launched job after asking these backends, and log what a reader should know."""
    for trouble in refresh(backends):
        log.warning(trouble)
    look = open_study().look()
    with gc_paused():
        stages = read_stages(look, folders)
    for folder, statuses in stages.items():
        for path in sorted(look.at(folder).reader.damaged):
            log.warning(
                "%s is damaged, so some jobs may not show. Launching again restores them.", path
            )
        grants = (status.entry.grant for status in statuses)
        plans = {grant.plan.id: grant.plan for grant in grants if grant}
        if any(ignores_packs(folder, plan) for plan in plans.values()):
            log.warning(TAKES_NO_PACKS)
    return stages


def launched_jobs(selection: Selection, ssh: bool = True) -> Stages:
    """Return all the jobs of the selection's stages, as they stand now."""
    return current_stages(selection.folders, backends_of(selection.folders, ssh))


def chosen_jobs(selection: Selection, ssh: bool = True) -> Stages:
    """Return the jobs that a command is to act on, or raise SweepError if there is none."""
    return selection.at_least_one(launched_jobs(selection, ssh))


def code_of(selection: Selection, stages: Stages) -> StudyCode:
    """Return the code of the study's jobs, given the stages that have already been read."""
    envs = {folder: grids.experiment.env for folder, grids in selection.grids.items()}
    return StudyCode(open_study().look(), stages, envs)
