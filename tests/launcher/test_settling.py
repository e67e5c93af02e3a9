"""`settle`, with real workers."""

import csv
import io
import json
from collections import Counter

import pytest
from support.lab import wait_until
from support.settling import SCORER, settling, verdicts
from support.tuning import tuned

import gen_sweep.launcher as gs
from gen_sweep.launcher.api.statuses import overview

BASELINE = (None, None)


def run(**options):
    return gs.run("exp.py", tmux=False, parallel=1, **options)


def seeds_run(key="mean"):
    return Counter(job.params[key] for job in gs.status("exp.py"))


def recorded():
    """Return each comparison as `status` has it, after checking that the reports agree."""
    comparisons = overview("exp.py").comparisons
    assert comparisons == gs.report("exp.py").comparisons
    from_folder = gs.report("runs/study").comparisons
    assert {each.name: each.summary for each in from_folder} == {
        each.name: each.summary for each in comparisons
    }
    return comparisons


def test_each_column_stops_at_its_verdict_and_every_format_says_so(here):
    settling(here, [100, 140, 60, 100.5, 102.5], seeds=12, margin=3.5)
    launch = run()
    assert launch.ok and launch.counts.keys() == {"done"}
    assert verdicts() == {
        100: BASELINE,
        140: ("better", 5),
        60: ("worse", 5),
        100.5: ("same", 10),
        102.5: ("open", 12),
    }
    assert seeds_run() == {100: 12, 140: 5, 60: 5, 100.5: 10, 102.5: 12}
    assert [each.seeds_needed for each in recorded()] == [None, None, None, 3]

    report = gs.report("exp.py")
    board = here.gen_sweep("status", "exp.py").stdout
    table = here.gen_sweep("report", "exp.py", "-o", "page.html").stdout
    page = (here.directory / "page.html").read_text()
    latex = report.text("latex").replace(r"}\split {\scriptsize", "")
    for text in (report.text("markdown"), latex, table, page):
        assert "(5, better at 5 seeds)" in text and "(12, open, needs about 3 more)" in text
        assert "(12, baseline)" in text and "Not counted" not in text
    assert "mean=60 against mean=100: worse at 5 seeds" in board and "pending" not in board
    assert "Add seeds at its end" in board and "Tuning" not in board + table
    rows = list(csv.DictReader(io.StringIO(report.text("csv"))))
    lines = list(map(json.loads, report.text("json").splitlines()))
    assert [row["verdict"] for row in rows] == ["", "better", "worse", "same", "open"]
    assert [line["verdict"] for line in lines] == [None, "better", "worse", "same", "open"]
    assert list(report.to_pandas()["verdict"])[1:] == ["better", "worse", "same", "open"]
    assert run().granted == 0

    settling(here, [100, 140, 60, 100.5, 102.5], seeds=40, margin=3.5)
    assert run().ok and verdicts()[102.5] == ("better", 15)
    assert seeds_run() == {100: 15, 140: 5, 60: 5, 100.5: 10, 102.5: 15}
    assert {job.attempts for job in gs.status("exp.py")} == {1}


def test_a_report_gives_no_verdict_on_other_scores_and_no_fixed_tests(here):
    settling(here, [100, 140, 60], axes={"task": ["a", "bb"]})
    run()
    own = {100: BASELINE, 140: ("better", 5), 60: ("worse", 5)}
    for options in (
        {"normalize": "range"},
        {"where": "task=bb"},
        {"group_by": "mean"},
        {"metric": "score"},
        {"all": True},
        {"baseline": "mean=60"},
    ):
        assert verdicts(**options) == own, options
    for options in (
        {"last": 2},
        {"at": 50},
        {"best": True},
        {"auc": True},
        {"minimize": True},
        {"metric": "pack"},
        {"where": "seed=0,1,2,3"},
        {"where": "mean=140"},
        {"ignore": "task"},
        {"ignore": "mean"},
    ):
        report = gs.report("exp.py", **options)
        assert {group.verdict for group in report.groups} == {None}, options
        assert any("only" in note and "verdict" in note for note in report.notes), options

    report = gs.report("exp.py", baseline="mean=100")
    assert "**" not in report.text() and "CI" not in report.text()
    group = next(group for group in report.groups if group.best)
    assert (group.params["mean"], group.within_noise, group.ci_low) == (140, None, None)
    assert group.improvement == {"probability": 1, "ci_low": None, "ci_high": None}
    winners = gs.best("exp.py")
    assert winners.good_config == {"a": {"mean": 140}, "bb": {"mean": 140}}
    assert "n=5. Clearly ahead of mean=100" in winners.text()


def test_tasks_settle_alone_even_with_no_variance_and_a_goal_of_min(here):
    settling(here, [100, 60], 8, axes={"task": ["steep", "flat"]}, metric="score:min")
    with pytest.raises(gs.SweepError, match="whole tasks"):
        run(where="mean=60")
    assert run(machine_idx=0, total_machine_num=2).ok and seeds_run("task") == {"flat": 16}
    assert run().ok and seeds_run("task") == {"flat": 16, "steep": 10}
    summaries = {each.task: each.summary for each in recorded()}
    assert summaries == {"steep": "better at 5 seeds", "flat": "open, needs over 1,000 more"}
    settling(here, [100, 60], 8, 1, axes={"task": ["steep", "flat"]}, metric="score:min")
    assert run().ok and seeds_run("task") == {"flat": 16, "steep": 10}
    assert {each.task: each.summary for each in recorded()}["flat"] == "same at 5 seeds"


@pytest.mark.parametrize(
    ("fate", "words"),
    [("fail", "has failed"), ("nan", "has diverged"), ("short", "ended far short")],
)
def test_a_bad_seed_blocks_its_own_comparison_until_it_is_mended(here, caplog, fate, words):
    settling(here, [100, 140, 60])
    here.touch(f"{fate}-140-2")
    assert run().ok == (fate != "fail")
    assert verdicts() == {100: BASELINE, 140: ("open", 2), 60: ("worse", 5)}
    assert seeds_run() == {100: 5, 140: 5, 60: 5}
    [bad] = gs.status("exp.py", where=["mean=140", "seed=2"])
    blocked = recorded()[0].blocked
    assert f"job {bad.id[:8]} {words}" in blocked and words in caplog.text
    assert any(blocked in note for note in gs.report("exp.py").notes)

    (here.directory / f"{fate}-140-2").unlink()
    if fate == "fail":
        assert run().ok
    else:
        assert gs.rerun("exp.py", bad.id, tmux=False, parallel=1).ok
    assert [each.summary for each in recorded()] == ["better at 5 seeds", "worse at 5 seeds"]


def test_early_stop_lets_a_short_seed_count(here):
    settling(here, [100, 140], seeds=6)
    here.touch("short-140-2")
    run()
    settling(here, [100, 140], seeds=6, metric={"name": "score", "early_stop": True})
    assert run().ok and [(each.seeds, each.blocked) for each in recorded()] == [(6, None)]


def test_seeds_that_are_twins_are_no_evidence(here):
    settling(here, [100, 140])
    here.touch("ignore-seed")
    run()
    [comparison] = recorded()
    assert (comparison.verdict, comparison.seeds) == ("open", 1) and seeds_run()[140] == 5
    assert "the very same curve" in comparison.blocked


def test_it_uses_a_plain_launchs_jobs_and_removing_it_runs_the_rest(here):
    settling(here, [100, 140], seeds=8, settle=None)
    plain = {job.id for job in gs.jobs("exp.py")}
    here.touch("fail-140-7")
    assert not run(where="seed=0,1,7").ok
    settling(here, [100, 140], seeds=8)
    assert {job.id for job in gs.jobs("exp.py")} == plain
    launch = run()
    assert (launch.ok, launch.counts) == (True, {"done": 11}), "seed 7 was not needed"
    assert "(5, better at 5 seeds)" in gs.report("exp.py").text() and run().granted == 0
    assert {job.attempts for job in gs.status("exp.py")} == {1}

    (here.directory / "fail-140-7").unlink()
    settling(here, [100, 140], seeds=8, settle=None)
    assert run().counts == {"done": 16}
    assert verdicts() == verdicts("runs/study") == {100: BASELINE, 140: BASELINE}


def test_a_slow_seed_is_waited_for_and_a_stopped_one_is_not_skipped(here):
    settling(here, [100, 140, 101], seeds=7, parallel=2)
    here.touch("wait-140-1")
    launch = here.start("run", "exp.py", "--no-tmux")
    wait_until(lambda: len(gs.status("exp.py", state="done")) == 7 + 4 + 7)
    assert verdicts()[140] == ("open", 1)
    gs.stop("exp.py", where=["mean=140", "seed=1"])
    assert launch.wait() == 1 and "was stopped" in recorded()[0].blocked
    (here.directory / "wait-140-1").unlink()
    assert run().ok and verdicts()[140] == ("better", 5)


def test_a_seed_that_was_stopped_before_its_turn_runs_at_the_next_launch(here):
    settling(here, [100, 140], parallel=1)
    here.touch("wait-100-0")
    launch = here.start("run", "exp.py", "--no-tmux")
    wait_until(lambda: gs.status("exp.py", state="running"))
    gs.stop("exp.py", where=["mean=140", "seed=3"])
    (here.directory / "wait-100-0").unlink()
    launch.wait()
    assert [(each.seeds, each.advice) for each in recorded()] == [(3, "Launch again to go on.")]
    assert run().ok and verdicts()[140] == ("better", 5)


def test_seeds_are_asked_for_in_whole_packs(here):
    settling(here, [100, 140], pack=3)
    assert run().ok and verdicts()[140] == ("better", 5) and seeds_run() == {100: 6, 140: 6}
    assert {group.mean for group in gs.report("exp.py", metric="pack").groups} == {3}


def test_seeds_of_different_code_give_no_verdict(here):
    settling(here, [100, 140], seeds=3)
    run()
    settling(here, [100, 140], seeds=5)
    script = here.directory / "scorer.py"
    script.write_text(script.read_text().replace("[0, 3,", "[0, 4,"))
    assert not run().ok and len(gs.status("exp.py", state="done")) == 6
    for settings in ({"settle": None}, {}):  # a plain launch does mix the two versions
        settling(here, [100, 140], seeds=5, **settings)
        run()
    for options in ({}, {"ignore": "code"}):
        assert {group.verdict for group in gs.report("exp.py", **options).groups} == {None}
    assert "different code" in overview("exp.py").comparisons[0].blocked


def test_it_goes_on_with_the_jobs_that_tuning_has_paused_in_its_folder(here):
    axes = {"x": [0.1, 0.3, 0.8], "seed": [1, 2]}
    tuned(here, 2, exclusive=axes)
    assert run().counts["pruned"]
    experiment = here.directory / "exp.py"
    experiment.write_text(
        experiment.read_text()
        + "import dataclasses\n"
        + "sweep = dataclasses.replace(sweep, tune=None, settle={'baseline': {'x': 0.1}})\n"
    )
    assert run().counts == {"done": 6}
    assert all("same curve" in each.blocked for each in recorded()), "this learner has no noise"


def test_a_stage_after_tuning_compares_the_winner_on_other_seeds(here, caplog):
    settling(here, [100])
    search = {"exclusive": {"mean": [60, 140], "seed": [0]}, "tune": {"budget": 2}}

    def write(baseline, seeds):
        own = {
            "exclusive": {"mean": [100, "{needs.tuned.mean}"], "seed": list(seeds)},
            "settle": {"baseline": {"mean": baseline}},
        }
        here.write(
            "from gen_sweep.launcher import Sweep\n"
            f"tuned = Sweep('tuned', {SCORER!r}, metric='score', **{search!r})\n"
            f"sweep = Sweep('study', {SCORER!r}, metric='score', needs=[tuned], **{own!r})\n"
        )

    write(100, range(1, 21))
    assert run().ok and verdicts() == {100: BASELINE, 140: ("better", 5)}
    assert recorded()[0].name == "mean=tuned against mean=100" and "flatters" not in caplog.text
    write("{needs.tuned.mean}", range(1, 21))
    assert run().ok and verdicts() == {100: ("worse", 5), 140: BASELINE}
    write(100, range(20))
    gs.jobs("exp.py")
    assert "tuned chooses its winner on seed=0" in caplog.text


def test_a_dry_run_lists_the_comparisons_and_a_smoke_test_runs_one_job(here):
    settling(here, [100, 140], margin=25, smoke={"spread": 0})
    result = here.gen_sweep("run", "exp.py", "--dry-run")
    assert "5 to 20" in result.stderr and "up to 40 jobs" in result.stderr
    assert len(result.stdout.splitlines()) == 40 and "rung" not in result.stderr
    assert gs.run("exp.py", smoke=True).counts == {"done": 1}


def test_a_rerun_that_could_not_start_sets_nothing_aside(here):
    settling(here, [0, 100], seeds=5)
    gs.run("exp.py", tmux=False)
    with open("scorer.py", "a") as script:
        script.write("print('edited')\n")
    job = gs.status("exp.py")[0]
    with pytest.raises(gs.SweepError, match=r"never mixes versions of the code.*accept"):
        gs.rerun("exp.py", job.id, tmux=False)
    assert {status.state for status in gs.status("exp.py")} == {"done"}
    gs.accept("exp.py")
    assert gs.rerun("exp.py", job.id, tmux=False).ok


def test_status_says_that_a_new_margin_has_not_been_launched(here, caplog):
    settling(here, [0, 100], seeds=5)
    gs.run("exp.py", tmux=False)
    settling(here, [0, 100], seeds=5, margin=500)
    gs.status("exp.py")
    assert "has changed, and is not launched" in caplog.text
    for _ in range(2):  # the second launch has nothing to do
        gs.run("exp.py", tmux=False)
    caplog.clear()
    gs.status("exp.py")
    assert "has changed" not in caplog.text


def test_status_and_report_both_block_if_only_one_seed_has_its_declared_length(here):
    for seed in range(4):
        (here.directory / f"short-100-{seed}").touch()
    settling(here, [0, 100], seeds=5, base={"total_steps": 80})
    gs.run("exp.py", tmux=False)
    [comparison] = overview("exp.py").comparisons
    assert "far short" in comparison.blocked
    assert gs.report("exp.py").comparisons == [comparison]
