"""`accept`: recording that the edits so far change no result, after a check if one is asked for."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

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
from .launches import Gpus
from .looking import backends_of, code_of, current_stages
from .replays import Replay, replay, todays_batches


@dataclass(frozen=True)
class Accepted:
    """What `accept` did."""

    ok: bool
    """This is false if a check failed. Then nothing was accepted."""
    jobs: list[str]
    """These are the ids of the jobs that were outdated."""
    changed: list[str]
    """These are the files and variables whose edits were to be accepted."""
    replays: list[Replay]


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
    folder, and accept only if it logs the same values of `metric`. That cannot show an edit which
    acts only later in training, and it fails for a script that is not deterministic.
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
        version_ids = (each for s in statuses for each in code.jobs(folder)[s.job.id].versions)
        acceptances[folder] = acceptance_of(code.stage(folder), version_ids)
    codes = {s.job.id: code.jobs(folder)[s.job.id] for folder in outdated for s in outdated[folder]}
    changed = list({name: None for job in codes.values() for name in job.changed})

    replays = []
    for folder, statuses in outdated.items():
        if check and acceptances[folder]:
            batches = todays_batches(selection, folder, code.statuses(folder), statuses)
            chosen = _one_for_each_task(code, folder, statuses, batches)
            fetch(backends_of([folder]), chosen)
            for status in chosen:
                log.info("Replaying %s of %s.", short_id(status.job.id), folder.name)
                replays.append(
                    replay(folder, status, batches[status.job.id], metric, seconds, gpus)
                )
                if not replays[-1].matches:
                    return Accepted(False, list(codes), changed, replays)
    for folder, acceptance in acceptances.items():
        if acceptance:
            write_acceptance(folder, acceptance)
    return Accepted(True, list(codes), changed, replays)


def _outdated(code: StudyCode, folder: RunFolder, statuses: Sequence[JobStatus]) -> list[JobStatus]:
    codes = code.jobs(folder)
    return [s for s in statuses if s.job.id in codes and codes[s.job.id].is_outdated]


def _one_for_each_task(
    code: StudyCode,
    folder: RunFolder,
    outdated: Sequence[JobStatus],
    replayable: Mapping[str, object],
) -> list[JobStatus]:
    """Return the jobs to replay: one for each task, and each set of edits that it has missed.

    A job that ran in one attempt is preferred, since resuming may itself change a curve.
    """
    stage = code.stage(folder)
    chosen: dict[object, JobStatus] = {}
    finished = (s for s in outdated if s.is_finished and s.job.id in replayable)
    for status in sorted(finished, key=lambda s: (not s.is_done, s.last.number, s.job.position)):
        versions = code.jobs(folder)[status.job.id].versions
        edits = frozenset(each[:2] for version in versions for each in stage.differences(version))
        task = repr(status.params.get(status.plan.origin.good_config_key))
        if edits:
            chosen.setdefault((task, edits), status)
    if not chosen:
        raise SweepError(
            f"--check replays a finished job, and no outdated job in today's grid of {folder.name} "
            "has finished. Wait for one, or accept without --check."
        )
    return list(chosen.values())
