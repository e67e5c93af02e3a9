"""Stopping, rerunning or hurrying jobs that a view has listed."""

from collections.abc import Sequence
from typing import Literal

from ...errors import ActionFailed, SweepError
from ...text import count
from ..control import stop
from ..launches import rerun
from ..steering import steer
from .snapshots import KnownJob

Action = Literal["stop", "rerun", "first"]


def act(action: Action, jobs: Sequence[KnownJob]) -> str:
    """Do what `stop`, `rerun` or `steer --first` does to jobs of one sweep, and say so."""
    if len({job.sweep for job in jobs}) != 1:
        raise SweepError("choose one or more jobs, all of one sweep.")
    stage, source = jobs[0].stage, jobs[0].source
    if stage is None or source is None or not all(job.stage for job in jobs):
        raise SweepError("these jobs were not launched here, so they can only be read.")
    ids = [job.id for job in jobs]
    folder = stage.folder
    if action == "stop":
        stopped = stop(folder.path, ids, stage=folder.name)
        return f"Stopped {count(len(stopped.pending) + len(stopped.running), 'job')}."
    if action == "rerun":
        ended = [job.id for job in jobs if job.state != "running"]
        if not ended:
            raise SweepError("a running job is not started again. Stop it first.")
        launch = rerun(source, ended, stage=folder.name)
        done = f"Launched {count(len(ended), 'job')} again."
        if len(ended) < len(ids):
            done += f" Left {count(len(ids) - len(ended), 'running job')} alone."
    else:
        launch = steer(folder.path, ids, stage=folder.name, first=True)
        done = f"Moved {count(sum(job.state == 'pending' for job in jobs), 'job')} to the front."
    if not launch.ok:
        raise ActionFailed("not every place has started its part. The page's terminal says why.")
    return done
