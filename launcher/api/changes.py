"""`changes`: the versions of the code that a study's jobs ran, and their diffs from today's."""

import difflib
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ..backends.registry import fetch
from ..code.stage import Difference, StageCode
from ..code.study import JobCode, StudyCode
from ..loading.sources import Source
from ..recorder.gen_sweep_recorder import masked
from ..records.code import MISSING, Acceptance, Setup
from ..state.selection import Filters, Selection
from ..state.states import JobStatus, StateName
from ..store.code import read_copy, read_setup
from ..store.folder import RunFolder
from .arguments import public
from .looking import backends_of, code_of, current_stages


@dataclass(frozen=True)
class CodeVersion:
    """One version of a stage's code, and the jobs that ran it."""

    stage: str
    code: str
    """This is the label that `status` and `report` give it."""
    outdated: bool
    jobs: list[str]
    states: dict[StateName, int]
    first_started: float
    last_started: float
    changed: list[str]
    """These files and variables differ today, here or in a stage that the jobs were made from."""
    diff: str
    """This is a unified diff from the stage's own files as they were to today's."""
    files: list[str]
    """These are all the files that the jobs used."""
    setups: list[Setup]
    accepted: list[str]
    """This describes each accepted edit by which some of the jobs agree with later code."""


@public
def changes(source: Source, *, stage: str | None = None, ssh: bool = True) -> list[CodeVersion]:
    """Return each version of the code that jobs have run, by stage and then oldest first.

    A job that was resumed across an edit is listed under a label that joins both versions' labels.
    A job with no record of its code is not listed.
    """
    selection = Selection(source, Filters(stage=stage))
    folders = selection.with_upstream(stage)
    backends = backends_of(folders, ssh)
    stages = current_stages(folders, backends)
    code = code_of(selection, stages)
    versions = []
    for folder, statuses in selection.among(stages).items():
        by_label = defaultdict(list)
        codes = code.jobs(folder)
        for status in statuses:
            if status.job.id in codes:
                by_label[codes[status.job.id].label].append(status)
        # A host's copies of the code come with any of its jobs.
        one_of_each_host = {status.host: status for group in by_label.values() for status in group}
        fetch([each for each in backends if each.folder == folder], [*one_of_each_host.values()])
        found = [_version(code, folder, label, group) for label, group in by_label.items()]
        versions += sorted(found, key=lambda version: version.first_started)
    return versions


def _version(
    code: StudyCode, folder: RunFolder, label: str, statuses: Sequence[JobStatus]
) -> CodeVersion:
    stage = code.stage(folder)
    codes: list[JobCode] = list({code.jobs(folder)[status.job.id]: None for status in statuses})
    version_ids = list({version_id: None for job in codes for version_id in job.versions})
    versions = filter(None, map(stage.versions.get, version_ids))
    starts = [status.last.claim.started for status in statuses if status.last.claim]
    outcomes = (status.last.outcome for status in statuses)
    setup_ids = {outcome.setup: None for outcome in outcomes if outcome and outcome.setup}
    return CodeVersion(
        stage=folder.name,
        code=label,
        outdated=any(job.is_outdated for job in codes),
        jobs=[status.job.id for status in statuses],
        states=dict(Counter(status.state.name for status in statuses)),
        first_started=min(starts),
        last_started=max(starts),
        changed=list({name: None for job in codes for name in job.changed}),
        diff="".join(_diffs(stage, version_ids, label)),
        files=sorted({file.part for version in versions for file in version.files}),
        setups=list(filter(None, (read_setup(folder, setup_id) for setup_id in setup_ids))),
        accepted=list(
            {_accepted(each): None for v in version_ids for each in stage.acceptances_of(v)}
        ),
    )


def _accepted(acceptance: Acceptance) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(acceptance.time))
    checks = " ".join(acceptance.checks) or "There was no check."
    return f"{', '.join(acceptance.edits)}, on {when}. {checks}"


def _diffs(stage: StageCode, version_ids: Sequence[str], label: str) -> Iterator[str]:
    seen = set()
    for version_id in version_ids:
        for difference in stage.differences(version_id):
            if (difference.name, difference.then) in seen:
                continue
            seen.add((difference.name, difference.then))
            if difference.file:
                yield from _file_diff(stage, difference, label)
            else:
                yield from _variables_diff(stage, version_id)


def _file_diff(stage: StageCode, difference: Difference, label: str) -> Iterator[str]:
    name = difference.name
    assert difference.file
    then = read_copy(stage.folder, difference.file.content)
    now = masked(stage.today.content(difference.file) or b"", stage.today.secrets)
    if difference.now == MISSING:
        yield f"{name} is gone.\n"
    elif then is None:
        yield f"{name} differs. There is no copy of it that you can read.\n"
    elif b"\0" in then + now:
        yield f"{name} differs, and is not text.\n"
    else:
        old, new = (content.decode(errors="replace").splitlines() for content in (then, now))
        lines = difflib.unified_diff(old, new, f"{name} ({label})", f"{name} (today)", lineterm="")
        yield from (f"{line}\n" for line in lines)


def _variables_diff(stage: StageCode, version_id: str) -> Iterator[str]:
    """Say what has become of each variable. Values are not shown, since any may be a secret."""
    version = stage.versions.get(version_id)
    assert version and stage.today.variables is not None
    for name in stage.changed_variables(version_id):
        if name not in version.variables:
            yield f"env has gained {name}.\n"
        elif name not in stage.today.variables:
            yield f"env has lost {name}.\n"
        else:
            yield f"env has another value for {name}.\n"
