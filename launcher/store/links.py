"""A tree of links with readable names, such as `by-name/task=hopper/lr=0.1/seed=1_3fa9c2d1`.

The links are only for people and their tools. Nothing of ours reads them, so a disk that cannot
hold them loses nothing else.
"""

import contextlib
import os
import re

from ..planning.needs import in_short
from ..records.plans import Plan, PlannedJob
from ..text import short_id, value_text
from .folder import RunFolder

_LONGEST_NAME = 60  # characters, of up to four bytes each, where a name may have 255 bytes
_AWKWARD = re.compile(r"[^\w.,=+-]+")


def link_job(folder: RunFolder, plan: Plan, job: PlannedJob) -> None:
    """Link to a job's folder by its task, its other settings, and then its seed.

    The name ends in the job's id, because jobs from before and after an edit may share the rest.
    """
    task_key = plan.origin.good_config_key
    keys = sorted(plan.origin.label_keys, key=lambda key: (key != task_key, key in plan.seed_keys))
    names = [_name(key, job) for key in keys if key in job.coordinates and key in job.params]
    last = "_".join([*names[-1:], short_id(job.id)])
    parent = os.path.join(folder.links, *names[:-1])
    with contextlib.suppress(OSError):
        if not os.path.isdir(parent) and folder.exists():  # a deleted run folder stays deleted
            os.makedirs(parent, exist_ok=True)
        os.symlink("../" * max(len(names), 1) + job.id, f"{parent}/{last}")


def remove_dead_links(folder: RunFolder) -> None:
    """Remove the links whose folders are gone, and the folders of links that this empties."""
    for parent, _, names in os.walk(folder.links, topdown=False):
        with contextlib.suppress(OSError):
            for path in (f"{parent}/{name}" for name in names):
                if os.path.islink(path) and not os.path.exists(path):
                    os.unlink(path)
            os.rmdir(parent)


def _name(key: str, job: PlannedJob) -> str:
    value = in_short(key, job.coordinates[key])  # a winner's setting is named by its stage
    if value == job.coordinates[key]:
        value = in_short(key, job.params[key])  # `good_config` or `refine` may have replaced it
    text = f"{key}={value_text(value).strip('[]').replace(', ', ',')}"
    return _AWKWARD.sub("_", text)[:_LONGEST_NAME]
