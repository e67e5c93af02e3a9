"""A plan's searches, kept up to date with the run folder's decisions."""

from collections import defaultdict
from collections.abc import Callable, Iterable

from ...records.plans import Plan, PlannedJob
from ...state.facts import Entry
from ...state.reading import entries_of
from ...store.decisions import Decision
from ...store.plans import read_jobs
from ...tuning.choosing import chooser_for
from ...tuning.records import Ask, Close, Trial
from ...tuning.rules import rule_for
from ...tuning.rules.base import Rule
from ...tuning.standings import Standings
from ..view import View
from .code import SearchCode


class Searches:
    """The rule and the standings of each of a plan's searches."""

    def __init__(self, view: View, plan: Plan) -> None:
        self.plan = plan
        self._reader = view.reader
        jobs = read_jobs(view.folder, plan.id)
        self.entries = {entry.job.id: entry for entry in entries_of(plan, jobs)}
        by_search = defaultdict(list)
        for entry in self.entries.values():
            if entry.job.role:
                by_search[entry.job.role.search].append(entry.job)
        self.open: dict[str, Rule] = {}
        """This has the rule of each search that this plan still has to decide, by its name."""
        for name, members in by_search.items():
            standings = Standings(plan.search_setup, members)
            self.open[name] = rule_for(standings, chooser_for(standings))
        self._rules = {job_id: rule for rule in self.open.values() for job_id in rule.search.jobs}
        self._undecidable: set[Rule] = set()
        """These rules had nothing to say, and have learnt nothing since."""
        self.code = SearchCode(view.folder, plan)
        self._scored_by: dict[str, dict[str, list[str]]] = defaultdict(dict)
        """For each search, this has the versions of the code behind each job's scores."""
        self._changes_seen = 0
        self.records_seen = 0
        self.refresh()

    def rule_of(self, job_id: str) -> Rule:
        return self._rules[job_id]

    def trial(self, job_id: str) -> Trial:
        return self._reader.trial(job_id)

    def versions_of(self, name: str) -> set[str]:
        """Return the ids of the versions of the code behind a search's scores."""
        return set().union(*self._scored_by[name].values())

    def can_rank(self, name: str) -> bool:
        """Say whether all of a search's scores come from code that agrees."""
        return self.code.agree(self.versions_of(name))

    def refresh(self) -> None:
        """Bring the standings up to date, and drop the searches that are over."""
        decisions = self._reader.decisions
        decisions.refresh()
        changed: dict[Rule, dict[str, Trial]] = defaultdict(dict)
        for job_id in dict.fromkeys(decisions.changed_jobs[self._changes_seen :]):
            if job_id in self._rules:
                changed[self._rules[job_id]][job_id] = self.trial(job_id)
        self._changes_seen = len(decisions.changed_jobs)
        self.records_seen = decisions.count
        for rule, trials in changed.items():
            rule.search.update(trials, trials)
            self._undecidable.discard(rule)
            for job_id, trial in trials.items():
                self._scored_by[rule.search.roles[job_id].search][job_id] = trial.scored_code
        for name in list(self.open):
            if Close(name, self.plan.id) in decisions.closed:
                del self.open[name]

    def try_add(self, record: Decision) -> bool:
        """Add a record, unless another worker has added one that this one has not seen."""
        is_up_to_date = self.records_seen == self._reader.decisions.count
        was_added = is_up_to_date and self._reader.decisions.try_add(record)
        self.refresh()
        return was_added

    def decide(self, name: str) -> bool:
        """Ask a search's rule what is next, and return whether the records have changed."""
        rule = self.open[name]
        if rule in self._undecidable or not self.can_rank(name):
            return False
        record: Ask | Close | None = rule.next()
        if record is None and not rule.search.open:
            record = Close(name, self.plan.id, rule.search.winning_jobs())
        if record is None:
            self._undecidable.add(rule)
            return False
        self.try_add(record)
        return True

    def send_on(self, job_id: str) -> bool:
        """Send a job that has reached its rung further with no pause, if its turn has come."""
        rule = self._rules[job_id]
        while rule in self.open.values() and self.can_rank(rule.search.roles[job_id].search):
            ask = rule.next()
            if ask is None or job_id not in ask.jobs:
                break
            if self.try_add(ask):
                return True
        return False

    def bar(self, is_barred: Callable[[Entry], bool]) -> None:
        """Let each search go on without the jobs that were stopped, if it has any others."""
        for name, rule in list(self.open.items()):
            search = rule.search
            barred = {job_id for job_id in search.jobs if is_barred(self.entries[job_id])}
            if barred:
                search.bar(barred)
                self._undecidable.discard(rule)
                others = search.jobs.keys() - barred - search.open.keys()
                if all(search.of_job[job_id].has_ended for job_id in others):
                    del self.open[name]

    def give_way(self, later: Plan, jobs: Iterable[PlannedJob], is_for_us: bool) -> None:
        """Leave to a later launch each search that it has.

        The exception is a launch for other workers that joins in the very same search.
        """
        for job in jobs:
            if job.id in self._rules:
                name = self._rules[job.id].search.roles[job.id].search
                if is_for_us or later.searches.get(name) != self.plan.searches.get(name):
                    self.open.pop(name, None)
