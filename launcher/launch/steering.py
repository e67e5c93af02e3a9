"""What `steer` changes in the plan of the jobs that it launches again."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ..errors import SweepError, suggest
from ..gpus.nvidia_smi import Gpu
from ..planning.settings import Policy, Resources, check_settings
from ..records.plans import Plan, PlannedGpu
from ..state.states import JobStatus
from ..store.encoding import as_json, decode


@dataclass(frozen=True)
class Steering:
    """The changes that one call of `steer` asks for."""

    settings: Mapping[str, object]
    """These are new values for fields of `Resources` and `Policy`."""
    variables: Mapping[str, str]
    released: Sequence[str]
    """These GPUs are given back."""
    is_urgent: bool
    is_paused: bool | None
    """None leaves each job paused or not, as it is."""
    evicts: bool

    def applied(self, plan: Plan, chosen: Sequence[JobStatus], every: Sequence[JobStatus]) -> Plan:
        """Return the new plan for the chosen jobs of one plan, given all jobs of their stage."""
        plan = _without_gpus(plan, self.released)
        plan = replace(
            plan,
            resources=_changed(plan.resources, self.settings),
            policy=_changed(plan.policy, self.settings),
            program=replace(plan.program, env={**plan.program.env, **self.variables}),
            is_urgent=self.is_urgent or plan.is_urgent,
            evicts=self.evicts,
        )
        if self.is_paused is None:
            return plan
        if not plan.tuning:
            return replace(plan, is_paused=self.is_paused)
        return _with_jobs_paused(plan, self.is_paused, chosen, every)


def check_released(live: Sequence[JobStatus], released: Sequence[str]) -> None:
    """Raise SweepError unless these jobs are on one host, which has each of these GPUs."""
    plans = {id(status.entry.plan_in_force): status.entry.plan_in_force for status in live}.values()
    hosts = {plan.host for plan in plans}
    if len(hosts) > 1:
        raise SweepError(f"these jobs are on {len(hosts)} hosts. Say whose GPU with --host.")
    cards = [card for plan in plans for card in plan.cards]
    for name in released:
        if not any(_is_named(card, name) for card in cards):
            advice = suggest("", dict.fromkeys(card.device for card in cards))
            raise SweepError(f"--release {name}: the sweep has no such GPU. {advice}")


Group = TypeVar("Group", Resources, Policy)


def _changed(group: Group, settings: Mapping[str, object]) -> Group:
    """Return a group of settings with those of the new values that are its own, once checked."""
    changed = copy.copy(group)
    for name in settings.keys() & vars(group).keys():
        object.__setattr__(changed, name, settings[name])
    check_settings(changed)
    return decode(type(group), as_json(changed))


def _with_jobs_paused(
    plan: Plan, is_paused: bool, chosen: Sequence[JobStatus], every: Sequence[JobStatus]
) -> Plan:
    """Pause or continue some jobs of a tuned plan, which lists the whole of their searches."""
    searches = {status.plan.unit(status.job) for status in chosen}
    live = {s.job.id for s in every if s.is_live and s.plan.unit(s.job) in searches}
    paused = set(filter(plan.pauses, live))
    if is_paused:
        paused.update(status.job.id for status in chosen)
    else:
        paused.difference_update(status.job.id for status in chosen)
    if paused >= live:
        return replace(plan, is_paused=True, paused_jobs=[])
    return replace(plan, is_paused=False, paused_jobs=sorted(paused))


def _without_gpus(plan: Plan, released: Sequence[str]) -> Plan:
    """Return the plan without these GPUs. Each one that is left keeps its number of jobs."""
    kept = [card for card in plan.cards if not any(_is_named(card, name) for name in released)]
    if len(kept) == len(plan.cards):
        return plan
    if not kept:
        raise SweepError(
            f"that would leave {plan.host} no GPU. Use --pause, or --gpus none for the CPU."
        )
    parallel = (plan.resources.parallel or plan.workers) * len(kept) // len(plan.cards)
    return plan.with_resources([card.device for card in kept], max(1, parallel))


def _is_named(card: PlannedGpu, name: str) -> bool:
    return Gpu(card.device, card.uuid, card.name).is_named(name)
