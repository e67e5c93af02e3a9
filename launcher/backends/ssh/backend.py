"""The backend that starts a tmux session on each of several hosts."""

import dataclasses
import shlex
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ...errors import ActionFailed, SweepError, suggest
from ...gpus.torch_probe import PROBE_SECONDS
from ...launch.drafts import Draft
from ...launch.provenance import git
from ...launch.stops import still_running
from ...launch.torch_jobs import needs_torch_check
from ...planning.hosts import Host
from ...runtime import version
from ...state.overview import read_every_copy, to_listing
from ...state.settings import longest_grace
from ...state.status import JobStatus
from ...store.folder import RunFolder
from ...store.hosts import Action, HostFiles, host_troubles, known_hosts
from ...store.plans import Plan
from ...text import count, duration
from ..local.workspace import typeable
from ..protocol import Backend, Finding, HostsChecked, Options, Silence, Started
from .checks import Checked, check_hosts, remember, with_defaults
from .connection import HostFailed, Unreachable, on_each
from .contact import ask_hosts, contact, reachable_from_here
from .rsync import code_files, pull_outputs, send_code
from .shares import STARTING_SECONDS, Allotment, Reply, allot, for_any_host, send_shares

_HOST_FIX = "`ssh HOST` must work with no prompt, and find the same gen-sweep there."


@dataclass
class SshBackend(Backend):
    folder: RunFolder
    options: Options
    _usable: Sequence[Checked] = ()
    _allotment: Allotment | None = None
    _silence: Silence = field(default_factory=Silence)

    def check(self, draft: Draft) -> None:
        if not draft.request:  # its jobs go back to their hosts, which were checked for them
            return
        known, options = known_hosts(self.folder), self.options
        if len({stage.directory for stage in draft.request.experiment.stages}) > 1:
            raise draft.error("with --hosts, all stages must have the same directory.")
        for name in options.hand_over:
            if name not in known:
                advice = suggest(name, known)
                raise SweepError(f"--hand-over: {name} has no jobs of this sweep. {advice}")
        if not (hosts := [host for host in options.hosts if host.name not in options.hand_over]):
            raise SweepError(
                "--hand-over leaves no host to take the jobs. Name another in --hosts."
            )
        hosts = with_defaults(self.folder, hosts)
        checks_torch = not options.dry_run and needs_torch_check(draft)
        checked = self._ask_for_checks(for_any_host(draft), hosts, checks_torch)
        self._usable = self._without_problems(checked)
        if not options.dry_run:
            remember(self.folder, checked)

    @classmethod
    def arrange(cls, stages: "Sequence[tuple[SshBackend, Draft]]") -> None:
        last, draft = stages[-1]
        if not draft.request:
            return
        names = set.intersection(*({one.host.name for one in own._usable} for own, _ in stages))
        if not (hosts := [one for one in last._usable if one.host.name in names]):
            raise ActionFailed("no host can run every stage, so nothing was started.")
        if last.options.sync:
            hosts = last._without_problems(_sync(draft.plan.program.directory, hosts))
        names = {one.host.name for one in hosts}
        allotments = allot([draft for _, draft in stages], hosts, last.options.hand_over)
        for (backend, _), allotment in zip(stages, allotments, strict=True):
            backend._usable = [one for one in backend._usable if one.host.name in names]
            backend._allotment = allotment

    def start(self, draft: Draft) -> None:
        if self._allotment:
            replies = send_shares(draft, self._usable, self._allotment, self.options.hand_over)
        else:
            replies = self._send_again(draft)
        granted, notes, facts, failures = 0, list(draft.notes), {}, {}
        for name, reply in replies.items():
            if isinstance(reply, HostFailed):
                doubt = " It may have started, so its jobs stay its own."
                failures[name] = (
                    f"{str(reply).rstrip('.')}.{doubt * isinstance(reply, Unreachable)}"
                )
            else:
                granted += reply["granted"]
                notes += (f"{name}: {note}" for note in reply["notes"])
                started = f"{reply['granted']:,} to run, on {count(reply['workers'], 'worker')}"
                facts[name] = started if reply["granted"] else "nothing to run"
        self.options.progress(Started("ssh", granted, facts, notes, failures, draft=draft))

    def refresh(self) -> list[str]:
        ask_hosts(self.folder, reachable_from_here(self.folder))
        troubles = []
        for name, trouble in host_troubles(self.folder).items():
            seen = HostFiles(self.folder, name).read_contact().get("seen", time.time())
            age = duration(max(0, time.time() - seen))
            troubles.append(f"{name}: {trouble.rstrip('.')}. It last answered {age} ago.")
        self._silence.note(has_answered=not troubles)
        return troubles

    def is_at_work(self, live: Sequence[JobStatus]) -> bool:
        names = {status.host for status in live if status.host}
        contacts = (HostFiles(self.folder, name).read_contact() for name in names)
        given_up = self._silence.is_too_long
        return any(c.get("attended") and not (c["trouble"] and given_up) for c in contacts)

    def stop(self, job_ids: Sequence[str], now: bool) -> list[str]:
        """Even a host that shares the folder is told: only it can end a job with no worker."""
        chosen, by_host = set(job_ids), defaultdict(list)
        for status in read_every_copy(self.folder):
            if status.job.id in chosen and status.is_live:
                by_host[status.host].append(status.job.id)
        hosts = [known for known in reachable_from_here(self.folder) if known.name in by_host]
        for known in hosts:
            action: Action = "stop" if now else "stop-after"
            HostFiles(self.folder, known.name).add_order(action, by_host[known.name])
        unended, failures = [], []
        for known, reply in zip(hosts, ask_hosts(self.folder, hosts, True).values(), strict=True):
            if not isinstance(reply, HostFailed):
                unended += reply["unended"]
            elif not known.shared:
                failures.append(f"{known.name}: {reply}\nIt is told to stop when it next answers.")
        if failures:
            raise ActionFailed("\n".join([*failures, *([still_running(unended)] * bool(unended))]))
        return unended

    def fetch(self, statuses: Sequence[JobStatus]) -> list[str]:
        results = pull_outputs(self.folder, statuses).items()
        return [f"{name}: {result}" for name, result in results if isinstance(result, HostFailed)]

    def attach(self, chosen: Sequence[JobStatus], to_pane: bool) -> list[str]:
        known = known_hosts(self.folder)[chosen[0].host or ""]
        job_ids = [status.job.id for status in chosen] if to_pane else None
        try:
            words = contact(self.folder, known, "attach", jobs=job_ids)["command"]
        except HostFailed as failure:
            raise ActionFailed(f"{known.name}: {failure}") from None
        return ["ssh", "-t", "-oRemoteCommand=none", "--", known.name, typeable(shlex.join(words))]

    def diagnose(self, draft: Draft | None) -> list[Finding]:
        hosts = self.options.hosts or [Host(name) for name in known_hosts(self.folder)]
        if not (hosts and draft):
            return []
        plan = for_any_host(draft) if draft.request else draft.plan
        return [
            Finding(
                f"host {one.host.name}",
                " ".join(one.problems),
                _HOST_FIX if not one.reply else "Mend that there.",
            )
            if one.problems
            else Finding(
                f"host {one.host.name}",
                f"{count(one.reply['slots'], 'slot')}, GPUs: {one.reply['gpus']}",
            )
            for one in self._ask_for_checks(
                plan, with_defaults(self.folder, hosts), checks_torch=True
            )
        ]

    def _ask_for_checks(
        self, plan: Plan, hosts: Sequence[Host], checks_torch: bool
    ) -> list[Checked]:
        options, resources = self.options, plan.resources

        def details(host: Host) -> dict[str, Any]:
            gpus = next((g for g in (options.gpus, host.gpus) if g is not None), resources.gpus)
            slots = options.parallel or host.slots or resources.parallel
            own = plan.changed(gpus=gpus, parallel=slots)
            request = {"plan": own.to_json(), "version": version(), "syncs": options.sync}
            if checks_torch:
                request |= {"checks_torch": True, "extra_seconds": PROBE_SECONDS}
            return request

        checked = check_hosts(self.folder, hosts, "check", details)
        options.progress(HostsChecked([one.summary for one in checked]))
        ours = (git(plan.program.directory, "rev-parse", "HEAD") or "").strip()
        for one in checked:
            if "warning" in one.reply:
                options.warn(f"{one.host.name}: {one.reply['warning']}.")
            if ours and (theirs := one.reply.get("commit")) and theirs != ours:
                name = one.host.name
                options.warn(f"{name} is at commit {theirs[:8]}, and we at {ours[:8]}. See --sync.")
        return checked

    def _without_problems(self, checked: Sequence[Checked]) -> list[Checked]:
        usable = [one for one in checked if not one.problems]
        problems = [f"{one.host.name}: {problem}" for one in checked for problem in one.problems]
        if problems and not (usable and self.options.skip_bad_hosts):
            bad = ", ".join(one.host.name for one in checked if one.problems)
            verdict = (
                f"nothing was started. --skip-bad-hosts goes on without {bad}."
                if usable
                else "no host can be used, so nothing was started."
            )
            raise ActionFailed("\n".join([verdict, *problems]))
        for problem in problems:
            self.options.warn(problem)
        return usable

    def _send_again(self, draft: Draft) -> dict[str, Reply | HostFailed]:
        folder, hosts, by_host = self.folder, known_hosts(self.folder), defaultdict(list)
        for status in draft.statuses:
            by_host[status.host or ""].append(status)
        choices: dict[str, Any] = {"parallel": self.options.parallel, "gpus": self.options.gpus}
        choices |= {"redo": draft.redo, "set_aside": draft.set_aside}
        choices |= {"tmux_session": draft.plan.tmux_session}

        def send(name: str) -> Reply:
            seconds, chosen = (
                STARTING_SECONDS + longest_grace(folder, name),
                to_listing(by_host[name]),
            )
            reply = contact(
                folder, hosts[name], "relaunch", seconds, chosen=chosen, choices=choices
            )
            for status in by_host[name] if draft.set_aside else ():
                if status.is_remote and status.state != "running":  # the copy that was pulled
                    folder.set_aside(status.job.id, status.last.number)
            return reply

        return dict(zip(by_host, on_each(send, by_host), strict=True))


def _sync(directory: str, hosts: Sequence[Checked]) -> list[Checked]:
    apart = [one for one in hosts if not one.known.shared]
    names = code_files(directory) if apart else []
    results = on_each(lambda one: send_code(directory, names, one.known), apart)
    failures = {}
    for one, result in zip(apart, results, strict=True):
        if result and not isinstance(result, Unreachable):  # two hosts may share one disk
            result = on_each(lambda one: send_code(directory, names, one.known), [one])[0]
        if isinstance(result, HostFailed):
            failures[one.host.name] = [str(result)]
    return [dataclasses.replace(one, problems=failures.get(one.host.name, [])) for one in hosts]
