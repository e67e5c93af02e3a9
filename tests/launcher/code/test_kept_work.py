"""`defaults`, `start_from` and a larger budget: changes of a study that repeat no finished work."""

import shutil
from pathlib import Path

import pytest
from support.project import edit, means, run, starts, write_project, write_stages, write_sweep

import gen_sweep.launcher as gs

SEEDS = {"seed": [1, 2]}


def ids(**settings):
    return [job.id for job in gs.jobs(gs.Sweep("s", "true", shuffle_seed=None, **settings))]


@pytest.mark.parametrize("style", [None, "hydra", "negate", "sacred"])
@pytest.mark.parametrize("value", [0.01, 3, "adam", [64, 64], True, False])
def test_a_parameter_at_its_default_has_the_id_of_the_job_without_it(here, style, value):
    plain = ids(exclusive=SEEDS, style=style)
    assert ids(exclusive=SEEDS, style=style, base={"new": value}, defaults={"new": value}) == plain
    other = ids(exclusive=SEEDS, style=style, base={"new": "other"}, defaults={"new": value})
    assert other == ids(exclusive=SEEDS, style=style, base={"new": "other"}) != plain


def test_numbers_are_compared_as_numbers_but_true_is_not_one(here):
    assert ids(base={"a": 1.0}, defaults={"a": 1}) == ids()
    assert ids(base={"a": True}, defaults={"a": 1}) != ids()


def test_a_false_that_would_run_as_its_default_of_true_is_refused(here):
    with pytest.raises(gs.SweepError, match="negate"):
        ids(exclusive={"norm": [True, False]}, defaults={"norm": True})


def test_a_launch_gives_the_defaults_line_and_with_it_finished_runs_are_a_column(here, caplog):
    write_project(exclusive=SEEDS)
    run()
    write_sweep(exclusive={"x": [0, 10], **SEEDS})
    gs.run("exp.py", dry_run=True)
    assert "4 jobs to run, differing from finished ones only in x" in caplog.text
    assert 'defaults={"x": <the value that they ran with>}' in caplog.text
    write_sweep(exclusive={"x": [0, 10], **SEEDS}, defaults={"x": 0})
    assert run().granted == 2
    for source in ("exp.py", "runs/study"):
        columns = {group.settings["x"]: group.mean for group in gs.report(source).groups}
        assert columns == {0: 101.5, 10: 111.5}


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"base": {"steps": 3, "x": 1}}, "only in steps and x."),
        ({"base": {"steps": 2, "x": 1}}, 'keep them: defaults={"x": 1}'),
        ({"base": {"steps": 2}, "defaults": {"steps": 2}}, "take that out of defaults"),
        ({"base": {"steps": 2}, "exclusive": {"seed": [1, 2]}}, None),
        ({"base": {"steps": 2}, "exclusive": {"seed": [3]}}, None),
        ({"base": {"a": 1, "b": 1, "c": 1}}, None),
    ],
)
def test_a_launch_names_the_keys_that_set_its_jobs_apart(here, caplog, settings, said):
    write_project(base={"steps": 2})
    run()
    write_sweep(**settings)
    gs.plan("exp.py")
    assert said in caplog.text if said else "finished ones" not in caplog.text


def test_a_finished_seed_that_the_grid_has_lost_stays_in_its_group(here):
    write_project(exclusive={"seed": [1, 2, 3]})
    run()
    write_sweep(exclusive={"x": [0, 10], **SEEDS}, defaults={"x": 0})
    run()
    assert sorted(means(all=True)) == [(102, 3), (111.5, 2)]


@pytest.mark.parametrize(("default", "is_right"), [(0, True), (10, False)])
def test_check_tests_defaults_even_if_no_file_has_changed(here, default, is_right):
    write_project()
    run()
    write_sweep(base={"x": default}, defaults={"x": default})
    result = gs.accept("exp.py", check=True)
    assert (result.ok, len(result.replays)) == (is_right, 1)


def write_longer(**settings):
    short = {"name": "short", "base": {"steps": 2}, "exclusive": SEEDS}
    long = {"needs": "short", "start_from": "short", "base": {"steps": 4}, "exclusive": SEEDS}
    write_stages(short, long | settings)


@pytest.mark.parametrize(
    "log",
    [
        '"/log.jsonl", "a"',
        '"/log.jsonl", "w" if step == done + 1 else "a"',
        'f"/{done}.jsonl", "a"',
    ],
)
def test_start_from_goes_on_from_a_copy_and_joins_the_curves(here, log):
    write_project()
    edit("train.py", '"/log.jsonl", "a"', log)
    edit("model.py", "100", "step")
    write_longer()
    run()
    curve = gs.curves("exp.py", where={"seed": 1})
    assert [(point.step, point.value) for point in curve] == [(1, 2), (2, 3), (3, 4), (4, 5)]
    assert {path.read_text() for path in Path("runs/short").glob("*/state")} == {"2"}
    assert gs.report("exp.py").notes == []


def test_start_from_copies_anew_once_its_start_has_been_run_again(here):
    write_project()
    write_longer()
    run()
    edit("model.py", "100", "200")
    gs.rerun("exp.py", outdated=True, tmux=False)
    assert {point.value for point in gs.curves("exp.py", where={"seed": 1})} == {201}


def test_a_link_in_the_copy_does_not_lead_back_to_the_original(here):
    write_project()
    link = 'os.path.lexists(folder + "/last") or os.symlink(folder + "/state", folder + "/last")'
    edit("train.py", 'state = folder + "/state"', f'{link}\nstate = folder + "/last"')
    write_longer()
    run()
    assert {path.read_text() for path in Path("runs/short").glob("*/state")} == {"2"}


@pytest.mark.parametrize(
    ("settings", "problem"),
    [({"start_from": "shrot"}, "Did you mean 'short'"), ({"exclusive": {}}, "axis seed")],
)
def test_start_from_must_name_one_job(here, settings, problem):
    write_longer(**settings)
    with pytest.raises(gs.SweepError, match=problem):
        gs.jobs("exp.py")


def write_tuned(xs, **tune):
    tuned = {"name": "tuned", "exclusive": {"x": xs, "seed": [0]}, "shuffle_seed": None}
    tuned["tune"] = {"steps": 4, "rungs": [[1, 1]], **tune}
    final = {"name": "final", "needs": "tuned", "exclusive": {"seed": [11, 12]}}
    last = {"needs": "final", "base": {"from": "{needs.final}"}, "exclusive": {"seed": [11, 12]}}
    write_stages(tuned, final, last)


def downstream_starts():
    return sum("/tuned/" not in line for line in Path("starts.txt").read_text().splitlines())


def test_a_larger_budget_keeps_downstream_jobs_unless_the_winner_changes(here):
    write_project()
    write_tuned([1, 2], budget=3, confirm=1)
    run()
    write_tuned([1, 2, 0], budget=6, confirm=2)
    run()
    assert downstream_starts() == 4
    assert means(stage="final") == [(113.5, 2)] and means() == [(111.5, 2)]
    before = starts()
    gs.rerun("exp.py", tmux=False)
    assert starts() == before + 2
    write_tuned([1, 2, 0, 5], budget=9, confirm=2)
    run()
    assert downstream_starts() == 10 and means(stage="final") == [(116.5, 2)]


def test_a_kept_copy_starts_from_nothing_once_it_is_stale(here):
    write_project()
    for budget in (2, 3):
        write_tuned([1, 2], budget=budget)
        run()
    edit("model.py", "100", "200")
    gs.accept("exp.py")
    gs.rerun("exp.py", stage="tuned", tmux=False)
    run()
    assert means(stage="final") == [(213.5, 2)]


def write_settled(budget):
    tuned = {"name": "tuned", "exclusive": {"x": [10, 20], "seed": [0]}, "tune": {"budget": budget}}
    axes = {"x": ["{needs.tuned.x}", 0], "seed": range(11, 16)}
    write_stages(tuned, {"needs": "tuned", "exclusive": axes, "settle": {"baseline": {"x": 0}}})


def test_a_larger_budget_keeps_a_settled_stage_too(here):
    write_project()
    write_settled(2)
    run()
    write_settled(3)
    waiting = gs.report("exp.py")
    assert [group.not_counted for group in waiting.groups] == [{"not launched": 5}] * 2
    run()
    assert downstream_starts() == 10
    assert [(g.mean, g.verdict) for g in gs.report("exp.py").groups] == [
        (133, "better"),
        (113, None),
    ]
    assert [winner.params for winner in gs.best("exp.py")] == [{"x": 20}]


def test_deleting_a_searchs_output_repeats_no_finished_stage(here):
    write_project()
    edit("model.py", "return", "import time; time.sleep(0.1); return")
    write_tuned([1, 2, 3], budget=2, rungs=[[0.25, 1], [1, 1]])
    run()
    assert gs.status("runs/tuned", state="pruned")
    for job in gs.status("runs/tuned"):
        shutil.rmtree(job.dir)
    before = starts()
    gs.run("exp.py", tmux=False)
    assert starts() == before and means() == [(111.5, 2)]


@pytest.mark.parametrize("base", [{}, {"x": 0}, {"x": "{needs.final.x}"}])
def test_training_a_winner_longer_must_keep_its_settings(here, base):
    def write(*needs):
        tuned = {"name": "tuned", "exclusive": {"x": [1, 2], "seed": [0]}, "tune": {"budget": 2}}
        final = {"name": "final", "needs": "tuned", "base": {"x": 0}, "exclusive": SEEDS}
        longer = {"needs": needs, "start_from": "final", "base": base | {"steps": 6}}
        write_stages(tuned, final, longer | {"exclusive": SEEDS})

    write_project()
    write("final")
    with pytest.raises(gs.SweepError, match="Add tuned to its needs"):
        gs.jobs("exp.py")
    write("final", "tuned")
    run()
    assert means() == [(103.5, 2)]


def test_a_variant_that_trains_longer_keeps_its_values_and_a_dropped_one_is_named(here, caplog):
    write_project()
    short = {"name": "short", "base": {"steps": 2, "x": 1, "width": 8}, "ablate": {"v": {"x": 5}}}
    longer = {"needs": "short", "start_from": "short", "base": {"steps": 4, "x": 1}}
    write_stages(short, longer)
    with pytest.raises(gs.SweepError, match="in this stage's ablate too"):
        gs.jobs("exp.py")
    write_stages(short, longer | {"ablate": {"v": {}}})
    run()
    assert means() == [(102, 1), (106, 1)]
    assert "go on from short without its width," in caplog.text


def test_an_unfinished_job_that_starts_from_a_new_copy_has_run_only_the_new_code(here):
    write_project()
    edit("model.py", "return 100", "assert step < 4\n    return 100")
    write_longer()
    assert not gs.run("exp.py", tmux=False).ok
    edit("model.py", "assert step < 4\n    return 100", "return 200")
    gs.rerun("exp.py", outdated=True, stage="short", tmux=False)
    run()
    assert means() == [(201.5, 2)] and not any(job.outdated for job in gs.status("exp.py"))
