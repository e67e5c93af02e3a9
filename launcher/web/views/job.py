"""One job: its settings, command, attempts, log, images and videos."""

import shlex

from ...api.live.files import list_media, log_tail
from ...api.live.snapshots import KnownJob
from ...store.attempts import Attempt
from ...store.output import ESCAPES
from ...store.paths import command_of
from ...text import duration, near_path, value_text
from ..asking import Asked, Data
from .jobs import progress_of

_MOST_MEDIA = 24


def data(asked: Asked) -> Data:
    job = asked.snapshot.job(asked.query.get("job", ""))
    media = list_media(job)
    answer: Data = {
        "address": job.address,
        "state": job.state,
        "folder": job.dir and near_path(job.dir),
        "settings": list(settings_of(job, asked).items()),
        "media": [each._asdict() for each in media[:_MOST_MEDIA]],
        "mediaCount": len(media),
    }
    status = job.described()
    if not (status and job.stage and job.status):
        return answer
    argv = status.argv or command_of(job.stage.folder, job.status.plan, job.status.job)
    attempt = asked.number("attempt") or status.attempts
    log, is_cut = log_tail(job, attempt)
    return answer | {
        "status": progress_of(status, ()),
        "command": shlex.join(asked.secrets.rewritten(argv)),
        "commit": status.commit,
        "code": status.code,
        "attempts": [_attempt(job, number) for number in range(1, status.attempts + 1)],
        "attempt": attempt,
        "log": _as_shown(log),
        "isLogCut": is_cut,
    }


def settings_of(job: KnownJob, asked: Asked) -> dict[str, str]:
    """Return a job's parameters as text. Secrets are masked while each still has its name."""
    return {name: value_text(value) for name, value in asked.secrets.rewritten(job.params).items()}


def _attempt(job: KnownJob, number: int) -> Data:
    assert job.stage and job.status
    last = job.status.last
    if number == last.number:  # only this one is known of a job on a host's own disk
        claim, outcome, state = last.claim, last.outcome, str(last.state)
    else:
        files = Attempt(job.stage.folder, job.id, number)
        claim, outcome = files.read_claim(), files.read_outcome()
        state = "lost" if claim else "on another disk"
    return {
        "number": number,
        "state": outcome.state if outcome else state,
        "host": claim and claim.host,
        "gpu": claim and claim.gpu,
        "started": claim and claim.started,
        "took": claim and outcome and duration(outcome.ended - claim.started),
        "exitCode": outcome and outcome.exit_code,
        "error": outcome and outcome.error,
    }


def _as_shown(log: str) -> str:
    """Return a log without colours, and with only the last drawing of each progress bar."""
    lines = (ESCAPES.sub("", line) for line in log.split("\n"))
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
