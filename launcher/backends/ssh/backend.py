"""The backend that starts a tmux session on each of several hosts."""

import shlex
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...errors import ActionFailed, SweepError
from ...gpus.torch_probe import PROBE_SECONDS
from ...launch.drafts import Draft
from ...launch.provenance import git
from ...launch.stops import still_running
from ...launch.torch_jobs import needs_torch_check
from ...planning.hosts import Host
from ...records.hosts import Action, KnownHost
from ...records.plans import Plan
from ...runtime import version
from ...state.copies import every_copy
from ...state.states import JobStatus
from ...store.folder import RunFolder
from ...store.hosts import HostFiles, host_troubles, known_hosts
from ...text import count, duration
from ..local.workspace import typeable
from ..protocol import Backend, Finding, HostsChecked, Options, Silence, Started
from ..registry import SSH, open_study
from .checks import Checked, check_hosts, refuse_in_a_copy, remember, with_defaults
from .connection import HostFailed, Unreachable
from .contact import ask_hosts, contact, reachable_from_here
from .messages import AskAttach, AskCheck
from .outputs import pull_outputs
from .rsync import sync_code
from .shares import Allotment, allot, for_any_host, send_again, send_shares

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
            refuse_in_a_copy(self.folder, (batch.host for batch in draft.batches if batch.host))
            return
        options, experiment = self.options, draft.request.experiment
        hosts = [host for host in options.hosts if host.name not in options.hand_over]
        refuse_in_a_copy(self.folder, (host.name for host in hosts))
        if not hosts:
            raise SweepError(
                "--hand-over leaves no host to take the jobs. Name another in --hosts."
            )
        checks_torch = not options.dry_run and needs_torch_check(draft, open_study())
        checked = self._ask_for_checks(for_any_host(draft.plan, experiment), hosts, checks_torch)
        self._usable = self._without_problems(checked)
        if not options.dry_run:
            remember(self.folder, checked, options.sync)

    @classmethod
    def arrange(cls, stages: "Sequence[tuple[SshBackend, Draft]]") -> None:
        last, last_draft = stages[-1]
        drafts = [draft for _, draft in stages]
        if not last_draft.request:
            _sync_again(drafts)
            return
        hosts = list(last._usable)
        for backend, _ in stages:
            usable = {host.name for host in backend._usable}
            hosts = [host for host in hosts if host.name in usable]
        if not hosts:
            raise ActionFailed("no host can run every stage, so nothing was started.")
        if last.options.sync:
            directory = last_draft.plan.program.directory
            failures = sync_code(directory, [host.known for host in hosts])
            synced = [replace(host, problems=failures.get(host.name, [])) for host in hosts]
            hosts = last._without_problems(synced)
        names = {host.name for host in hosts}
        allotments = allot(drafts, hosts, last.options.hand_over)
        for (backend, _), allotment in zip(stages, allotments, strict=True):
            backend._usable = [host for host in backend._usable if host.name in names]
            backend._allotment = allotment

    def start(self, draft: Draft) -> None:
        if self._allotment:
            launches = send_shares(draft, self._usable, self._allotment, self.options.hand_over)
        else:
            launches = send_again(draft, self.options)
        granted = 0
        notes = list(draft.notes)
        facts = {}
        failures = {}
        for name, launch in launches.items():
            if isinstance(launch, HostFailed):
                failures[name] = f"{str(launch).rstrip('.')}."
                if isinstance(launch, Unreachable):
                    failures[name] += " It may have started, so its jobs stay its own."
                continue
            granted += launch.granted
            notes += (f"{name}: {note}" for note in launch.notes)
            facts[name] = "nothing to run"
            if launch.granted:
                facts[name] = f"{launch.granted:,} to run, on {count(launch.workers, 'worker')}"
        self.options.progress(Started(SSH, granted, facts, notes, failures, draft=draft))

    def refresh(self) -> list[str]:
        ask_hosts(self.folder, reachable_from_here(self.folder))
        troubles = []
        for name, trouble in host_troubles(self.folder).items():
            seen = HostFiles(self.folder, name).read_contact().seen or time.time()
            age = duration(max(0, time.time() - seen))
            troubles.append(f"{name}: {trouble.rstrip('.')}. It last answered {age} ago.")
        self._silence.note(has_answered=not troubles)
        return troubles

    def is_at_work(self, advancing: Sequence[JobStatus]) -> bool:
        for name in {status.host for status in advancing if status.host}:
            last_contact = HostFiles(self.folder, name).read_contact()
            if last_contact.attended and not (last_contact.trouble and self._silence.is_too_long):
                return True
        return False

    def stop(self, job_ids: Sequence[str], now: bool) -> list[str]:
        # Even a host that shares the folder is told, since only it can end a job with no worker.
        chosen = set(job_ids)
        by_host = defaultdict(list)
        for status in every_copy(open_study().look(), self.folder):
            if status.job.id in chosen and status.is_live:
                by_host[status.host].append(status.job.id)
        hosts = [known for known in reachable_from_here(self.folder) if known.name in by_host]
        refuse_in_a_copy(self.folder, (known.name for known in hosts))
        action: Action = "stop-after"
        if now:
            action = "stop"
        for known in hosts:
            HostFiles(self.folder, known.name).add_order(action, by_host[known.name])
        replies = ask_hosts(self.folder, hosts, waits=True)
        unended = []
        failures = []
        for known in hosts:
            reply = replies[known.name]
            if not isinstance(reply, HostFailed):
                unended += reply.unended
            elif not known.shared:
                failures.append(f"{known.name}: {reply}\nIt is told to stop when it next answers.")
        if failures and unended:
            failures.append(still_running(unended))
        if failures:
            raise ActionFailed("\n".join(failures))
        return unended

    def fetch(self, statuses: Sequence[JobStatus]) -> list[str]:
        results = pull_outputs(self.folder, statuses).items()
        return [f"{name}: {result}" for name, result in results if isinstance(result, HostFailed)]

    def attach(self, chosen: Sequence[JobStatus], to_pane: bool) -> list[str]:
        known = known_hosts(self.folder)[chosen[0].host or ""]
        job_ids = None
        if to_pane:
            job_ids = [status.job.id for status in chosen]
        try:
            words = contact(self.folder, known, AskAttach(job_ids)).command
        except HostFailed as failure:
            raise ActionFailed(f"{known.name}: {failure}") from None
        return ["ssh", "-t", "-oRemoteCommand=none", "--", known.name, typeable(shlex.join(words))]

    def diagnose(self, draft: Draft | None) -> list[Finding]:
        hosts = self.options.hosts or [Host(name) for name in known_hosts(self.folder)]
        if not (hosts and draft):
            return []
        plan = draft.plan
        if draft.experiment:
            plan = for_any_host(plan, draft.experiment)
        return list(map(_finding, self._ask_for_checks(plan, hosts, checks_torch=True)))

    def _ask_for_checks(
        self, plan: Plan, hosts: Sequence[Host], checks_torch: bool
    ) -> list[Checked]:
        options, resources = self.options, plan.resources

        def action_for(host: Host) -> AskCheck:
            choices = (gpus for gpus in (options.gpus, host.gpus) if gpus is not None)
            slots = options.parallel or host.slots or resources.parallel
            for_host = plan.with_resources(next(choices, resources.gpus), slots)
            return AskCheck(for_host, version(), options.sync, checks_torch)

        extra_seconds = 0
        if checks_torch:
            extra_seconds = PROBE_SECONDS
        hosts = with_defaults(self.folder, hosts)
        checked = check_hosts(self.folder, hosts, action_for, extra_seconds)
        options.progress(HostsChecked([host.summary for host in checked]))
        ours = (git(plan.program.directory, "rev-parse", "HEAD") or "").strip()
        for host in checked:
            if host.answer:
                self._warn_of(host, ours)
        return checked

    def _warn_of(self, host: Checked, our_commit: str) -> None:
        findings = host.reply.findings
        if findings.warning:
            self.options.warn(f"{host.name}: {findings.warning}.")
        if our_commit and findings.commit and findings.commit != our_commit:
            commits = f"{findings.commit[:8]}, and we at {our_commit[:8]}"
            self.options.warn(f"{host.name} is at commit {commits}. See --sync.")

    def _without_problems(self, checked: Sequence[Checked]) -> list[Checked]:
        usable = [host for host in checked if not host.problems]
        problems = [f"{host.name}: {problem}" for host in checked for problem in host.problems]
        if problems and not usable:
            raise ActionFailed(
                "\n".join(["no host can be used, so nothing was started.", *problems])
            )
        if problems and not self.options.skip_bad_hosts:
            bad = ", ".join(host.name for host in checked if host.problems)
            verdict = f"nothing was started. --skip-bad-hosts goes on without {bad}."
            raise ActionFailed("\n".join([verdict, *problems]))
        for problem in problems:
            self.options.warn(problem)
        return usable


def _finding(host: Checked) -> Finding:
    subject = f"host {host.name}"
    if host.answer is None:
        return Finding(subject, " ".join(host.problems), _HOST_FIX)
    if host.problems:
        return Finding(subject, " ".join(host.problems), "Mend that there.")
    findings = host.reply.findings
    return Finding(subject, f"{count(findings.slots or 0, 'slot')}, GPUs: {findings.gpus}")


def _sync_again(drafts: Sequence[Draft]) -> None:
    """Before a rerun with today's code, send that to the hosts that got their code from here."""
    by_directory: dict[str, dict[str, KnownHost]] = defaultdict(dict)
    for draft in drafts:
        if not (draft.experiment or draft.takes_todays_code):
            continue
        known = known_hosts(draft.folder)
        ours = draft.plan.program.directory if draft.experiment else draft.folder.project
        for batch in draft.batches:
            if batch.host and known[batch.host].is_synced:
                host = known[batch.host]
                # A study's sweeps may have been sent to different folders of one host.
                place = f"{host.name}:{host.host.directory}"
                by_directory[ours][place] = host
    failures: dict[str, list[str]] = {}
    for directory, hosts in by_directory.items():
        failures |= sync_code(directory, list(hosts.values()))
    if failures:
        problems = [f"{name}: {problem}" for name, [problem] in failures.items()]
        raise ActionFailed("\n".join(["the code could not be sent, so nothing ran.", *problems]))
