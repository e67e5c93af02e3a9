"""The rules of tuning, with jobs that are only numbers."""

import itertools
import math
import random
from collections import defaultdict
from dataclasses import replace

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from gen_sweep.launcher import Sweep
from gen_sweep.launcher.launch.drafts import from_request
from gen_sweep.launcher.loading.request import Choice, make_request
from gen_sweep.launcher.records.plans import planned
from gen_sweep.launcher.tuning.choosing import chooser_for
from gen_sweep.launcher.tuning.records import Ask, Result, Trial, step_of, stored_step
from gen_sweep.launcher.tuning.rules import rule_for
from gen_sweep.launcher.tuning.settings import END
from gen_sweep.launcher.tuning.standings import Standings


class Simulation:
    """`score(params, step)` is None for a job that diverges. Jobs log every `gap` of 100 steps."""

    def __init__(self, score, tune, resumes=True, gap=10, trials=None, metric="r", **grid):
        tune = tune if "early_terminate" in tune else {"steps": 100, **tune}
        draws = grid.pop("grid_trials", None)
        sweep = Sweep("s", "true", metric=metric, tune=tune, trials=draws, **grid)
        draft = from_request(make_request(sweep, Choice(None, None, None, None, False)))
        self.plan, self.trials = replace(draft.plan, id="1-0"), trials or defaultdict(Trial)
        jobs = (planned(job, None) for job in draft.batches[0].jobs)
        self.search = Standings(self.plan.search_setup, jobs)
        self.search.update(self.trials, list(self.trials))
        self.rule = rule_for(self.search, chooser_for(self.search))
        self.score, self.resumes, self.gap = score, resumes, gap

    def decide(self, ask):
        for job_id in ask.jobs:
            assert self.trials[job_id].asked < step_of(ask.step), "decided twice"
            self.trials[job_id].asked = step_of(ask.step)
        self.search.update(self.trials, ask.jobs)

    def finish(self, job_id, step=None, state="paused"):
        trial, params = self.trials[job_id], self.search.jobs[job_id].params
        attempt = len(trial.results) + 1
        first = trial.results[attempt - 1].step if attempt > 1 and self.resumes else 0
        step = step or min(100, -(-min(trial.asked, 100) // self.gap) * self.gap)
        steps = {rung.step for rung in self.search.rungs if min(rung.step, 100) <= step}
        scores = [(stored_step(at), self.score(params, min(at, 100))) for at in steps]
        facts = (
            "done" if END in steps else state,
            (step - first) / 100,
            step,
            stored_step(trial.asked),
        )
        trial.results[attempt] = Result(
            job_id,
            attempt,
            "1-0",
            self.plan.search_setup.measure,
            *facts,
            scores,
            None,
            not first and attempt > 1,
            0,
        )
        self.search.update(self.trials, [job_id])

    def run(self, workers=1, seed=0, is_stuck=lambda _: False, late=0, delays=(20,)):
        """`late` is the share of pauses that come after their rung, by one of `delays` steps."""
        rng = random.Random(seed)
        while True:
            while len(self.search.open) < workers and (ask := self.rule.next()):
                self.decide(ask)
            free = [job for job in self.search.open if not is_stuck(self.search.jobs[job].params)]
            if not free:
                return self
            job_id = rng.choice(free[:workers])
            is_late = late and rng.random() < late
            self.finish(
                job_id, is_late and min(100, self.trials[job_id].asked + rng.choice(delays))
            )

    @property
    def tried(self):
        return {self.search.jobs[job].params["x"] for job, one in self.trials.items() if one.asked}

    @property
    def winner(self):
        search = self.search
        return search.jobs[search.candidates[search.ranking()[0][0]][0]].params


def axes(count, seeds=3, **more):
    return {"exclusive": {"x": range(count), "seed": range(seeds), **more}}


@given(
    st.integers(1, 60), st.integers(1, 5), st.integers(4, 40), st.integers(0, 2),
    st.integers(1, 8), st.booleans(), st.sampled_from([10, 25, 100]), st.integers(0, 99),
)  # fmt: skip
@example(3, 4, 4, 2, 1, False, 10, 16)  # a restart takes more than is left
@example(18, 2, 4, 1, 1, False, 25, 80)
@example(5, 3, 7, 0, 7, True, 10, 25)  # the best is still running, and one place is paid for
def test_the_budget_holds_and_the_best_that_was_tried_wins(
    count, seeds, budget, confirm, workers, resumes, gap, seed
):
    def score(params, step):
        return None if params["x"] % 7 == 6 else params["x"] * step

    tune = {"budget": budget, "confirm": confirm}
    run = Simulation(score, tune, resumes, gap, **axes(count, seeds)).run(workers, seed)
    search = run.search
    assert search.spent <= budget + workers
    if resumes and gap == 10:
        assert search.spent <= budget + 1e-6
    assert run.winner["x"] == max(x for x in run.tried if x % 7 != 6) and search.scored[2]
    fresh = [job for job in search.jobs if search.roles[job].seed < 0 and run.trials[job].asked]
    assert [search.jobs[job].params["x"] for job in fresh] == [run.winner["x"]] * confirm


@pytest.mark.parametrize("budget", [1, 2, 3, 4, 5, 6, 7, 8, 10, 13])
def test_on_curves_that_never_cross_the_best_that_was_tried_always_wins(budget):
    cases = itertools.product([1, 2, 3, 4, 8], [0, 0.3, 1], [True, False], [2, 4, 9, 20])
    for seed, (workers, late, resumes, count) in enumerate(cases, 1000 * budget):
        rng = random.Random(seed)
        quality = rng.sample(range(count), count)

        def score(params, step, quality=quality):
            return (quality[params["x"]] - 5) * step + 7 * params["seed"]

        grid = axes(count, seeds=rng.choice([1, 2, 4]))
        run = Simulation(score, {"budget": budget}, resumes, shuffle_seed=seed, **grid)
        search = run.run(workers, seed, late=late, delays=(10, 30, 70)).search
        case = workers, late, resumes, count, seed
        assert run.winner["x"] == max(run.tried, key=quality.__getitem__), case
        assert search.ranking()[0][1] >= search.first_full_rung, case
        if resumes and not late:
            assert search.spent <= budget + 1e-6, case
        assert search.spent <= budget + workers + 1, case


def test_candidates_that_all_fail_late_do_not_take_the_search_far_past_its_budget():
    run = Simulation(lambda p, step: p["x"] if step < 100 else None, {"budget": 8}, **axes(40))
    assert 7 < run.run().search.spent <= 8 + 3 and not run.search.scored[2]


def test_after_the_leader_candidates_go_up_by_their_smoothed_scores():
    run = Simulation(lambda p, _: p["x"], {"budget": 4}, shuffle_seed=None, **axes(8, 1))
    for x in range(8):
        [job_id] = run.search.jobs_at(x, 0)
        run.decide(Ask([job_id], 30))
        run.finish(job_id)
        results = run.trials[job_id].results
        results[1] = replace(results[1], smoothed=[(30, -abs(x - 2))])
        run.search.update(run.trials, [job_id])
    promoted = []
    for _ in range(2):
        run.decide(ask := run.rule.next())
        promoted.append(run.search.jobs[ask.jobs[0]].params["x"])
    assert promoted == [7, 2]


@pytest.mark.parametrize("goal", ["max", "min"])
def test_new_candidates_gather_where_earlier_ones_have_scored_well(goal):
    def score(params, _step):
        loss = abs(math.log10(params["lr"]) + 3) + (params["kind"] != "b")
        return loss if goal == "min" else -loss

    search = {
        "lr": {"from": 1e-6, "to": 1.0, "log": True},
        "kind": ["a", "b", "c"],
        "idle": {"from": 0.0, "to": 1.0, "when": {"kind": "a"}},
    }
    tune = {"budget": 40, "rungs": [[1, 1]]}
    run = Simulation(score, tune, metric=f"r:{goal}", search=search, grid_trials=256).run()
    tried = [run.search.jobs[job].params for job, trial in run.trials.items() if trial.asked]
    assert len(tried) == 40 and sum(abs(score(params, 0)) < 1 for params in tried) > 15  # not 4


@pytest.mark.parametrize("budget", [12, 16, 40])
def test_luck_on_one_seed_does_not_win(budget):
    def score(params, _step):
        return {(0, 0): 100}.get((params["x"], params["seed"]), params["x"] * 6)

    assert Simulation(score, {"budget": budget}, **axes(12)).run().winner["x"] == 11


def test_to_be_alone_at_the_top_rung_is_no_win():
    run = Simulation(lambda params, _: params["x"], {"budget": 9}, shuffle_seed=None, **axes(2))
    for job_id in (*run.search.jobs_at(0, 3), *run.search.jobs_at(1, 2)):
        run.decide(Ask([job_id], None))
        run.finish(job_id)
    assert run.search.ranking() == [(1, 2), (0, 3)]


@pytest.mark.parametrize("resumes", [True, False])
@pytest.mark.parametrize("budget", [7, 8, 10, 16])
def test_two_finalists_get_a_second_seed(budget, resumes):
    run = Simulation(lambda params, _: params["x"], {"budget": budget}, resumes, **axes(40)).run()
    assert len(run.search.scored[3]) >= 2 and budget - 2 < run.search.spent <= budget


@pytest.mark.parametrize("budget", [7, 8, 10])
def test_late_pauses_neither_cost_them_that_seed_nor_leave_the_budget_unspent(budget):
    for seed in range(30):
        run = Simulation(lambda p, _: p["x"], {"budget": budget}, shuffle_seed=seed, **axes(40))
        search = run.run(2, seed, late=0.15).search
        assert len(search.scored[3]) >= 2 and budget - 1.5 < search.spent <= budget + 2, seed


@pytest.mark.parametrize("budget", [6, 7, 8])
def test_a_lesser_candidate_never_takes_the_last_of_a_tight_budget(budget):
    for seed in range(40):
        run = Simulation(lambda p, _: p["x"], {"budget": budget}, shuffle_seed=seed, **axes(40))
        assert run.run(2, seed).winner["x"] == max(run.tried), seed


def test_a_final_that_is_past_saving_leaves_its_budget_to_other_candidates():
    def simulation(budget, trials=None):
        return Simulation(lambda p, _: p["x"], {"budget": budget}, trials=trials, **axes(40))

    assert simulation(7, simulation(5.5).run().trials).run().search.spent > 6


def test_a_lower_score_can_be_the_goal():
    run = Simulation(lambda params, _: params["x"], {"budget": 12}, metric="r:min", **axes(12))
    assert run.run().winner["x"] == 0


def test_one_slow_job_holds_up_no_rung_and_can_still_win():
    run = Simulation(lambda params, _: -params["x"], {"budget": 40}, shuffle_seed=None, **axes(99))
    run.run(4, is_stuck=lambda params: params["x"] == 0)
    assert run.search.scored[3], "others have reached a second seed"
    assert run.run(4).winner["x"] == 0


def test_a_larger_budget_goes_on_from_a_smaller():
    def score(params, _step):  # no smooth model finds the best of these at once
        return random.Random(params["x"]).random()

    small = Simulation(score, {"budget": 10}, shuffle_seed=None, **axes(99)).run()
    same = Simulation(score, {"budget": 10}, trials=small.trials, shuffle_seed=None, **axes(99))
    assert same.rule.next() is None
    large = Simulation(score, {"budget": 30}, trials=small.trials, shuffle_seed=None, **axes(99))
    assert 27 < large.run().search.spent <= 30 and score(large.winner, 0) > score(small.winner, 0)


def test_across_tasks_no_tasks_scale_decides():
    table = {"big": [1000, 900, 0], "small": [0, 0.9, 1]}
    tune = {"budget": 9, "across_tasks": True}
    run = Simulation(lambda p, _: table[p["task"]][p["x"]], tune, **axes(3, task=[*table]))
    assert run.run().winner["x"] == 1


def test_a_target_ends_the_search():
    tune = {"budget": 50, "target": 5, "rungs": [[1, 1]]}
    run = Simulation(lambda params, _: params["x"], tune, shuffle_seed=None, **axes(50, 1)).run()
    assert run.search.spent == 6


def test_hyperband_stops_what_is_below_the_top_third_at_its_band():
    tune = {"early_terminate": {"type": "hyperband", "max_iter": 27, "s": 2}}
    values = [5, 1, 9, 5, 7, 6]
    run = Simulation(lambda p, _: values[p["x"]], tune, shuffle_seed=None, **axes(6, 1))
    assert [rung.step for rung in run.search.rungs] == [3, 9, END]
    verdicts = []
    while ask := run.rule.next():
        run.decide(ask)
        run.finish(ask.jobs[0], 3, "running")
        verdicts.append(run.rule.is_behind(ask.jobs[0]))
    assert verdicts == [False, True, False, False, False, False]


@pytest.mark.slow
def test_the_sampler_gathers_near_the_best():
    def score(params, _step):
        return -abs(params["x"] - 0.3) - (params["kind"] != "b")

    search = {"x": {"from": 0.0, "to": 1.0}, "kind": ["a", "b", "c"]}
    tune = {"budget": 40, "sampler": "tpe", "rungs": [[1, 1]]}
    run = Simulation(score, tune, search=search).run()
    tried = [run.search.jobs[job].params for job, trial in run.trials.items() if trial.asked]
    assert len(tried) == 40 and sum(score(params, 0) > -0.15 for params in tried) > 12  # not 4


@pytest.mark.parametrize("budget", [2, 3, 8, 20])
@pytest.mark.parametrize("workers", [1, 4])
def test_a_task_that_is_added_later_ousts_no_candidate(budget, workers):
    def search(tasks, trials=None):
        tune = {"budget": budget, "across_tasks": True}
        axes = {"x": list(range(40)), "task": tasks, "seed": [1]}
        simulation = Simulation(
            lambda job, step: job["x"] * step, tune, trials=trials, exclusive=axes
        )
        simulation.run(workers)
        return simulation

    def xs(simulation, job_ids):
        return {simulation.search.jobs[job_id].params["x"] for job_id in job_ids}

    before = search(["a", "b"])
    [old_winner] = xs(before, before.search.winning_jobs())
    after = search(["a", "b", "c"], before.trials)
    tried = xs(after, [job_id for job_id, trial in after.trials.items() if trial.asked])
    assert xs(after, after.search.winning_jobs()) == {max(tried)} and max(tried) >= old_winner
    assert len(after.search.scored[0]) == len(tried)
    assert after.search.spent <= budget + 1e-9
