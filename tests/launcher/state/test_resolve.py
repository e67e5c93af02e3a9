"""`resolve` is pure, so each state is checked from facts alone, with no file or process."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gen_sweep.launcher.planning.settings import Measure, Policy, Resources, Session
from gen_sweep.launcher.records.attempts import Claim, Outcome, Process
from gen_sweep.launcher.records.plans import Origin, Plan, PlannedJob, Program
from gen_sweep.launcher.state.facts import Allocation, AttemptFacts, Entry, Grant, JobFacts, Wait
from gen_sweep.launcher.state.resolve import SILENT_UNTIL_LOST, resolve
from gen_sweep.launcher.state.states import Ended, NotLaunched, Ready, Running, Waiting

PLAN = Plan(
    "1-a",
    "host",
    0,
    Origin("exp.py", [], [-1, 8], "", []),
    Program("/project", ["true"], {}, [], {}),
    *(Resources(), Policy(), Session(), Measure()),
)
PAUSED, SCHEDULED = replace(PLAN, is_paused=True), replace(PLAN, scheduler={})
JOB = PlannedJob("abc", 1, {}, {}, [])
CLAIM = Claim("host", "boot", 1, 1, PLAN.id, None, 0, "marker")
DONE, FAILED, STOPPED = Outcome("done", 0, 1), Outcome("failed", 1, 1), Outcome("stopped", 143, 1)
RETRIED = replace(FAILED, retry_at=10)
COMING, BLOCKED = Wait("data", "d", "running", True), Wait("data", "d", "failed", False)


def granted(attempt=1, plan=PLAN):
    return Entry(JOB, plan, attempt and Grant(plan, attempt, None))


def first(outcome=None, **facts):
    return AttemptFacts(1, CLAIM, outcome, **facts)


CASES = {
    "granted": (JobFacts(granted()), Ready(1)),
    "withdrawn": (JobFacts(granted(None)), NotLaunched()),
    "stopped before it began": (JobFacts(granted(), is_stopped=True), Ended("stopped")),
    "no worker": (JobFacts(granted(), workers="none"), Waiting("worker", is_coming=False)),
    "worker to come": (JobFacts(granted(), workers="expected"), Waiting("worker")),
    "halted": (JobFacts(granted(), halt="max_failures"), Waiting("halt", is_coming=False)),
    "paused": (JobFacts(granted(plan=PAUSED)), Waiting("pause")),
    "needs": (JobFacts(granted(), waits=[COMING]), Waiting("needs", True, [COMING])),
    "held back": (JobFacts(granted(), waits=[BLOCKED]), Waiting("needs", False, [BLOCKED])),
    "running": (JobFacts(granted(), first(worker="alive")), Running()),
    "orphaned": (JobFacts(granted(), first(orphans=(Process("h", "b", 2, 2),))), Running(True)),
    "lost": (JobFacts(granted(), first()), Ended("lost")),
    "elsewhere": (JobFacts(granted(), first(worker="unseen", heartbeat_age=1)), Running()),
    "silent elsewhere": (
        JobFacts(granted(), first(worker="unseen", heartbeat_age=SILENT_UNTIL_LOST)),
        Ended("lost"),
    ),
    "done": (JobFacts(granted(), first(DONE)), Ended("done")),
    "deleted": (JobFacts(granted(), first(DONE, is_folder_gone=True)), Ended("lost")),
    "stale": (JobFacts(granted(), first(DONE, is_stale=True)), Ended("stale")),
    "failed": (JobFacts(granted(), first(FAILED)), Ended("failed")),
    "backing off": (JobFacts(granted(), first(RETRIED), now=9), Waiting("retry", until=10)),
    "retry due": (JobFacts(granted(), first(RETRIED), now=10), Ready(2)),
    "retry stopped": (JobFacts(granted(), first(RETRIED), is_stopped=True), Ended("failed")),
    "launched again": (JobFacts(granted(2), first(RETRIED), now=0), Ready(2)),
    "rerun": (JobFacts(granted(2), first(DONE, is_void=True)), Ready(2)),
    "queued": (
        JobFacts(granted(plan=SCHEDULED), allocation=Allocation(0, "queued", note="Priority")),
        Waiting("scheduler", note="Priority"),
    ),
    "requeued": (JobFacts(granted(plan=SCHEDULED), first(STOPPED)), Ready(2)),
    "cancelled": (
        JobFacts(granted(plan=SCHEDULED), allocation=Allocation(0, "left")),
        Ended("stopped"),
    ),
    "node failed": (
        JobFacts(granted(plan=SCHEDULED), allocation=Allocation(0, "failed", note="NODE_FAIL")),
        Ended("lost", note="NODE_FAIL"),
    ),
}


@pytest.mark.parametrize(("facts", "state"), CASES.values(), ids=CASES)
def test_the_state_that_facts_give(facts, state):
    assert resolve(facts).state == state


ANY_FACTS = st.builds(
    JobFacts,
    entry=st.builds(
        granted, st.sampled_from([None, 1, 2]), st.sampled_from([PLAN, PAUSED, SCHEDULED])
    ),
    attempt=st.just(AttemptFacts())
    | st.builds(
        first,
        st.sampled_from([None, DONE, FAILED, STOPPED, RETRIED]),
        is_void=st.booleans(),
        worker=st.sampled_from(["alive", "dead", "unseen"]),
    ),
    is_stopped=st.booleans(),
    halt=st.sampled_from([None, None, "max_failures"]),
    workers=st.sampled_from(["present", "present", "none"]),
    allocation=st.none(),
    waits=st.sampled_from([(), (), [COMING], [BLOCKED]]),
    search=st.none(),
    now=st.sampled_from([0, 10]),
)


@given(st.lists(ANY_FACTS, min_size=10, max_size=10))
def test_finished_or_running_work_is_never_started_again_unless_it_was_voided(many):
    for facts in many:
        state, attempt = resolve(facts).state, facts.attempt
        if attempt.outcome == DONE and not attempt.is_void:
            assert state == Ended("done")
        if attempt.worker != "dead" and not (attempt.outcome or attempt.is_void):
            assert state == Running()
        if isinstance(state, Ready):
            assert state.attempt > attempt.number and facts.entry.grant
            assert not (facts.is_stopped or facts.halt or facts.waits or facts.entry.plan.is_paused)
