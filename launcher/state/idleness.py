"""Why jobs are waiting, and what else has gone wrong outside any job."""

import contextlib
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ..gpus.cards import own_cards
from ..parameters.jobs import SEARCH
from ..store import files
from ..store.events import is_halted, lacks_metric, on_finish_failure
from ..store.files import json_line
from ..store.folder import RunFolder
from ..store.hosts import HostFiles, known_hosts
from ..store.plans import Plan, plan_ids
from ..store.processes import Process, this_host
from ..store.workers import Slots, slot_group
from ..text import count, duration, short_id
from .status import JobStatus

PAUSED = "Paused. `steer --continue` goes on."


def note_waiting(folder: RunFolder, worker: Process, why: str) -> None:
    """With no reason, it has stopped waiting."""
    path = f"{folder.workers}/waiting-{worker.boot[:8]}-{worker.pid}"
    with contextlib.suppress(OSError):
        if why:
            files.replace(path, [json_line({"worker": worker, "why": why})])
        else:
            os.unlink(path)


def why_halted(folder: RunFolder, plan: Plan) -> str:
    if lacks_metric(folder, plan):
        return "There is no metric to tune by: no more jobs start."
    return f"Reached max_failures={plan.policy.max_failures}: no more jobs start."


def reasons(folder: RunFolder, statuses: Sequence[JobStatus]) -> list[str]:
    """This machine's, and then what each host last said of itself."""
    found = [*why_held_back(folder, statuses), *why_stale(folder, statuses)]
    found += own_reasons(folder, statuses)
    for name, known in known_hosts(folder).items():
        if known.machine != this_host():
            said = HostFiles(folder, name).read_contact().get("reasons", ())
            found += [f"{name}: {reason}" for reason in said if reason not in found]
    return found


def own_reasons(folder: RunFolder, statuses: Sequence[JobStatus]) -> list[str]:
    waiting = [s for s in statuses if s.state == "pending" and s.granted_by and not s.is_remote]
    waiting = [status for status in waiting if not status.is_held_back]
    found = [*_of_plans(folder, waiting), *_of_workers(folder), *_of_cards(folder)]
    if failure := (plans := plan_ids(folder)) and on_finish_failure(folder, plans[-1]):
        found.append(failure)
    return list(dict.fromkeys(found))


def why_held_back(folder: RunFolder, statuses: Sequence[JobStatus]) -> Iterator[str]:
    held = Counter(
        next(wait for wait in status.waits if not wait.is_coming)
        for status in statuses
        if status.is_held_back
    )
    causes = defaultdict(list)
    for wait in held:
        causes[wait.stage, wait.state].append(wait)
    for (stage, state), waits in causes.items():
        some = ", ".join(short_id(wait.id) for wait in waits[:3]) + ", ..." * (len(waits) > 3)
        what = "the search" if waits[0].id.startswith(SEARCH) else some
        state = "pending, with no worker" if state == "pending" else state
        number = count(sum(map(held.__getitem__, waits)), "job")
        yield f"{number} of {folder.name} held back by {what} of {stage} ({state})."


def why_stale(folder: RunFolder, statuses: Sequence[JobStatus]) -> Iterator[str]:
    if stale := sum(status.state == "stale" for status in statuses):
        yield (
            f"{count(stale, 'job')} of {folder.name} stale: made from what has since been run "
            "again. Launch again."
        )


def _of_plans(folder: RunFolder, waiting: Sequence[JobStatus]) -> Iterator[str]:
    unattended = 0
    for plan in {s.granted_by.id: s.granted_by for s in waiting if s.granted_by}.values():
        own = [status for status in waiting if status.granted_by is plan]
        if any(status.plan.is_paused for status in own):
            yield PAUSED
        elif is_halted(folder, plan):
            yield why_halted(folder, plan)
        elif plan.host == this_host() and not plan.array:
            unattended += len(own) * (not Slots(folder, slot_group(plan)).anyone_alive())
    if unattended:
        yield (
            f"There is no worker for {count(unattended, 'pending job')}. Load the tmuxp file, or "
            "launch again. If you just have, `attach` shows whether a shell is asking something."
        )


def _of_workers(folder: RunFolder) -> Iterator[str]:
    for name in sorted(files.names(folder.workers)):
        if name.startswith("waiting-"):
            match files.read_record(f"{folder.workers}/{name}"):
                case {"worker": [host, boot, pid, start], "why": str(why)}:
                    if host == this_host() and Process(host, boot, pid, start).is_alive():
                        yield why


def _of_cards(folder: RunFolder) -> Iterator[str]:
    for card in own_cards(folder):
        if card.fault:
            yield f"GPU {card.device} is set aside: nvidia-smi says {card.fault}."
        elif card.is_aside:
            yield (
                f"GPU {card.device} is set aside for {duration(card.until - time.time())}: "
                f"{card.strikes} jobs died there, and then ran on another. The last: {card.error}"
            )
