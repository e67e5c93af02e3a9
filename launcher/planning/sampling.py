"""The `sample` setting: keeping a random subset of a grid's jobs."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable

from ..parameters.jobs import Job
from .axes import Point


def point_identity(point: Point, ignored_keys: Collection[str]) -> bytes:
    """Return bytes that are the same for any two points that differ only in `ignored_keys`."""
    identities = [parameter.identity for parameter in point if parameter.key not in ignored_keys]
    return b"".join(sorted(identities))


def sample_jobs(jobs: list[Job], size: int, seed: int, grouped_keys: Collection[str]) -> list[Job]:
    """Return a random sample of `size` jobs, in their original order.

    If there are `grouped_keys`, `size` counts groups of jobs that differ only in those keys. A
    point's rank depends only on the point and the seed, so a larger sample holds every smaller one.
    """
    ranks = []
    for job in jobs:
        identity = point_identity(job.point, grouped_keys)
        ranks.append(hashlib.sha256(b"%d\0%s" % (seed, identity)).digest())
    if grouped_keys:
        kept_ranks = set(sorted(set(ranks))[:size])
        return [job for job, rank in zip(jobs, ranks, strict=True) if rank in kept_ranks]
    positions_by_rank = sorted(range(len(jobs)), key=ranks.__getitem__)
    return [jobs[position] for position in sorted(positions_by_rank[:size])]


def loses_seeds(sample: Iterable[Job], every_job: Iterable[Job], seeds: Collection[str]) -> bool:
    """Return whether the sample has only some of the seeds of any setting that is in it."""
    sampled = Counter(point_identity(job.point, seeds) for job in sample)
    available = Counter(point_identity(job.point, seeds) for job in every_job)
    return any(number < available[setting] for setting, number in sampled.items())
