"""Fitting the `--hosts` of a launch to all of its stages, which must agree about each host."""

from collections.abc import Sequence
from dataclasses import replace

from ..backends.protocol import Options
from ..errors import SweepError, suggest
from ..launch.drafts import Draft
from ..planning.hosts import Host
from ..store.hosts import known_hosts


def for_all_stages(options: Options, drafts: Sequence[Draft]) -> Options:
    """Return the options with the settings that any stage remembers for a bare host's name."""
    _refuse_several_directories(drafts)
    known = {name: each for draft in drafts for name, each in known_hosts(draft.folder).items()}
    for name in options.hand_over:
        if name not in known:
            advice = suggest(name, known)
            raise SweepError(f"--hand-over: {name} has no jobs of this sweep. {advice}")
    hosts = []
    for host in options.hosts:
        if host.name in known and host == Host(host.name):
            host = known[host.name].host
        hosts.append(host)
    return replace(options, hosts=hosts)


def _refuse_several_directories(drafts: Sequence[Draft]) -> None:
    """A host has one `directory`, which could stand for only one of ours."""
    last = drafts[-1]
    for draft in drafts:
        ours, theirs = last.plan.program.directory, draft.plan.program.directory
        if ours != theirs:
            fix = "Give them one."
            if last.plan.study:
                fix = (
                    "Give them one, or launch each sweep with --stage and a hosts file of its own."
                )
            raise SweepError(
                f"with --hosts, all stages must have the same directory, but {draft.folder.name} "
                f"has {theirs} and {last.folder.name} has {ours}. {fix}"
            )
