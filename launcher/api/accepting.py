"""`accept`: recording that the edits so far change no result, after a check if one is asked for."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain

from ..backends.registry import fetch
from ..code.accepting import acceptance_of
from ..code.study import StudyCode
from ..errors import SweepError
from ..loading.sources import Source
from ..parameters.metric import Declared, read_metrics
from ..runtime import log
from ..state.selection import Filters, Selection
from ..state.states import JobStatus
from ..store.code import write_acceptance
from ..store.folder import RunFolder
from ..text import short_id
from .arguments import public
from .checks import plan_checks
from .launches import Gpus
from .looking import backends_of, code_of, current_stages
from .replays import Replay, replay


@dataclass(frozen=True)
class Accepted:
    """What `accept` did."""

    ok: bool
    """This is false if a check failed. Then nothing was accepted."""
    jobs: list[str]
    """These are the ids of the jobs that were outdated."""
    changed: list[str]
    """These are the files, and the `env`, whose edits were to be accepted."""
    replays: list[Replay]
    untried: list[str]
    """The check replayed only some of the values of these parameters."""


@public
def accept(
    source: Source,
    *,
    check: bool = False,
    seconds: int | float = 60,
    metric: Declared = None,
    stage: str | None = None,
    gpus: Gpus = None,
) -> Accepted:
    """Record that the edits so far do not change results, so that no job is outdated by them.

    With `check`, first run one finished job of each task again for about `seconds`, in a scratch
    folder, and accept only if it logs the same values of `metric` and of any loss. That cannot show
    an edit which acts only later in training, and it fails for a script that is not deterministic.
    It also tests the sweep's `defaults`.
    """
    if seconds <= 0:
        raise SweepError(f"--seconds must be above 0, not {seconds}.")
    read_metrics(metric)
    selection = Selection(source, Filters(stage=stage))
    folders = selection.with_upstream(stage)
    stages = selection.among(current_stages(folders, backends_of(folders)))
    code = code_of(selection, {})
    outdated = {folder: _outdated(code, folder, statuses) for folder, statuses in stages.items()}
    # These are worked out before the check, so that an edit made during it is not accepted too.
    acceptances = {}
    for folder, statuses in outdated.items():
        # No check covers a copy on another disk, though later jobs may have been made from it.
        spare = [] if check else code.spare_copies(folder)
        codes = filter(None, (code.of_copy(folder, status) for status in [*statuses, *spare]))
        version_ids = (each for job in codes if job.is_outdated for each in job.versions)
        acceptances[folder] = acceptance_of(code.stage(folder), version_ids)
    jobs = [status.job.id for statuses in outdated.values() for status in statuses]
    changed = list({name: None for each in acceptances.values() if each for name in each.edits})
    if jobs and not changed:
        raise SweepError("these jobs are outdated only by an earlier stage's code. Drop --stage.")

    replays: dict[RunFolder, list[Replay]] = {folder: [] for folder in stages}
    untried: list[str] = []
    for folder in stages if check else ():
        plan = plan_checks(selection, code, folder, stages[folder])
        untried += plan.untried
        fetch(backends_of([folder]), [each.status for each in plan.checks])
        for each in plan.checks:
            log.info("Replaying %s of %s.", short_id(each.status.job.id), folder.name)
            replays[folder].append(replay(folder, each, metric, seconds, gpus))
            if not replays[folder][-1].matches:
                return Accepted(False, jobs, changed, [*chain(*replays.values())], untried)
    for folder, acceptance in acceptances.items():
        if acceptance:
            write_acceptance(folder, replace(acceptance, checks=list(map(str, replays[folder]))))
    return Accepted(True, jobs, changed, [*chain(*replays.values())], untried)


def _outdated(code: StudyCode, folder: RunFolder, statuses: Sequence[JobStatus]) -> list[JobStatus]:
    codes = code.jobs(folder)
    return [s for s in statuses if s.job.id in codes and codes[s.job.id].is_outdated]
