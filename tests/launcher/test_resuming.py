"""No candidate loses because tuning paused it, however badly its script takes a pause."""

import json
import os
import random
import shutil
from pathlib import Path

import pytest
from support.tuning import decisions, steps_run

import gen_sweep.launcher as gs
from gen_sweep.launcher.metrics.additions import added_by_last_attempt
from gen_sweep.launcher.metrics.kept import keep_metric_files
from gen_sweep.launcher.metrics.reading import Output, read_metric
from gen_sweep.launcher.parameters.metric import Metric
from gen_sweep.launcher.tuning.resuming import Added, Span, has_run_on, mark_of, span_of

TUNE = {"budget": 4, "steps": 10, "rungs": [[0.3, 1], [0.6, 1], [1, 1]]}
WHOLE_CURVE = [(step, 29 * step) for step in range(1, 11)]


def fragile(lab, kind, log="append", env=(), **settings):
    """The best candidate goes first, so that it is paused before anything is known."""
    shutil.copy(Path(__file__).parents[1] / "support/fragile.py", lab.directory)
    own = {
        "command": "{python} -S fragile.py",
        "exclusive": {"x": [9, 1, 2, 3, 4, 5], "seed": [1]},
        "shuffle_seed": None,
        "parallel": 1,
        "max_failures": 1,
        "metric": "score",
        "tune": TUNE,
        "env": {"KIND": kind, "LOG": log, **dict(env)},
    }
    if log == "print":
        own["metric"] = {"name": "score", "regex": r"step (?P<step>\d+) score (\S+)"}
    lab.experiment(**own | settings)


def faults(lab):
    paths = lab.directory.glob("runs/study/attempts/*.outcome")
    return list(filter(None, (json.loads(path.read_text())["fault"] for path in paths)))


def logged(lab, job):
    lines = (lab.directory / "runs/study" / job.id / "log.jsonl").read_text().splitlines()
    return [(row["step"], row["score"]) for row in map(json.loads, lines)]


def assert_the_best_has_won(lab):
    [winner], [search] = gs.best("exp.py"), gs.report("exp.py").searches
    assert (winner.params, winner.mean, search.lost) == ({"x": 9}, 290, 0)
    assert {job.state for job in gs.status("exp.py")} <= {"done", "pruned"}
    results = {(one["job"], one["attempt"]): one for one in decisions(lab, "result")}.values()
    xs = {job.id: job.params["x"] for job in gs.status("exp.py")}
    for result in results:
        for step, score in result["scores"]:
            if step == 6 and "no steps" in (lab.directory / "exp.py").read_text():
                step = None  # such a job has only its first rung and its end
            assert score == (20 + xs[result["job"]]) * (step or 10)
    return sum(result["cost"] for result in results)


@pytest.mark.parametrize(
    ("kind", "log", "fault", "most_wasted"),
    [
        ("refuses", "append", "failed", 2),
        ("fails late", "append", "failed", 4),
        ("diverges", "append", "diverged", 2),
        ("sees its lock", "append", "stood still", 2),
        ("counts anew", "append", "went back", 1),
        ("counts anew", "overwrite", "went back", 1),
        ("counts anew", "new file", "went back", 1),
        ("counts anew", "print", "went back", 1),
        ("jumps", "append", "jumped", 1),
        ("logs its end", "append", "jumped", 8),
        ("runs on", "append", "ran on", 1),
        ("runs on", "no steps", "ran on", 1),
    ],
)
def test_a_job_that_does_not_go_on_starts_again_in_an_empty_folder(
    here, kind, log, fault, most_wasted
):
    fragile(here, kind, log)
    assert gs.run("exp.py", tmux=False).ok
    cost = assert_the_best_has_won(here)
    assert set(faults(here)) == {fault} and len(faults(here)) <= most_wasted
    assert cost == pytest.approx(len(steps_run(here)) / 10, abs=0.11)
    [best] = gs.status("exp.py", where={"x": 9})
    assert list(here.directory.glob(f"runs/study/earlier/{best.id}.*/model.pt"))
    if log == "append":
        assert logged(here, best) == WHOLE_CURVE


def test_a_job_whose_pause_has_emptied_its_log_starts_again(here):
    fragile(here, "ruins its log")
    assert gs.run("exp.py", tmux=False).ok
    assert assert_the_best_has_won(here) == pytest.approx(len(steps_run(here)) / 10)


@pytest.mark.parametrize(
    ("kind", "log"),
    [
        ("goes back", "append"),
        ("goes back", "print"),
        ("resumes", "overwrite"),
        ("resumes", "new file"),
        ("resumes", "no steps"),
    ],
)
def test_a_job_that_resumes_keeps_its_folder_and_pays_for_what_it_repeats(here, kind, log):
    fragile(here, kind, log)
    assert gs.run("exp.py", tmux=False).ok
    assert assert_the_best_has_won(here) == pytest.approx(len(steps_run(here)) / 10)
    assert not faults(here) and not (here.directory / "runs/study/earlier").exists()
    assert not gs.report("exp.py").searches[0].notes


def test_one_broken_checkpoint_is_no_proof_that_a_script_cannot_resume(here):
    fragile(here, "breaks once")
    assert gs.run("exp.py", tmux=False).ok
    assert_the_best_has_won(here)
    assert len(list(here.directory.glob("runs/study/earlier/*"))) == 1
    assert not gs.report("exp.py").searches[0].notes


def test_a_job_that_fails_in_an_empty_folder_too_has_failed_and_gets_all_its_retries(here):
    fragile(here, "fails", retries=1, retry_backoff=0)
    assert not gs.run("exp.py", tmux=False).ok
    [failed] = gs.status("exp.py", state="failed")
    assert (failed.attempts, faults(here)) == (4, ["failed"])
    assert not any("starts again" in note for note in gs.report("exp.py").searches[0].notes)


def test_the_files_show_a_restart_that_no_worker_lived_to_see(here):
    fragile(here, "kills its worker", "late")
    here.start("run", "exp.py", "--no-tmux").wait()
    assert (here.directory / "killed").exists() and not faults(here)
    assert gs.run("exp.py", tmux=False).ok
    assert_the_best_has_won(here)
    assert [one["fault"] for one in decisions(here, "result") if one["fault"]] == ["went back"]


@pytest.mark.parametrize(("kind", "pack"), [("refuses", 3), ("counts anew", 1)])
def test_a_plain_launch_finishes_the_jobs_that_tuning_left_paused(here, kind, pack):
    fragile(here, kind)
    assert gs.run("exp.py", tmux=False).counts["pruned"]
    fragile(here, kind, tune=None, pack=pack, env={"NEVER_WAITS": 1})
    gs.accept("exp.py")
    assert gs.run("exp.py", tmux=False).counts == {"done": 6}
    for job in gs.status("exp.py"):
        assert logged(here, job) == [(n, (20 + job.params["x"]) * n) for n in range(1, 11)]


def test_a_job_that_stops_early_is_charged_for_what_it_ran(here):
    fragile(here, "stops early", metric={"name": "score", "early_stop": True})
    assert gs.run("exp.py", tmux=False).ok
    [search] = gs.report("exp.py").searches
    assert search.spent == pytest.approx(len(steps_run(here)) / 10) and not faults(here)


def write_json(folder, rows):
    text = json.dumps({"step": [step for step, _ in rows], "score": [score for _, score in rows]})
    (folder / "history.json").write_text(text)


def write_table(folder, rows):
    lines = "".join(f"{step},{score}\n" for step, score in rows)
    (folder / "log.csv").write_text(f"step,score\n{lines}")


@pytest.mark.parametrize("write", [write_json, write_table])
@pytest.mark.parametrize(
    ("later", "span"),
    [
        ([(1, 0), (2, 0), (3, 0), (4, 1)], Span(3, 4)),
        ([(1, 0), (2, 0), (3, 5), (4, 1)], Span(2, 4)),
        ([(1, 4), (2, 5), (3, 6), (4, 7)], Span(0, 4, "went back")),
    ],
)
def test_a_file_that_is_written_whole_is_compared_with_its_copy(tmp_path, write, later, span):
    write(tmp_path, [(1, 0), (2, 0), (3, 0)])
    metric, output = Metric("score"), Output(str(tmp_path), attempts=2)
    before = read_metric(Output(str(tmp_path)), metric)
    keep_metric_files(str(tmp_path), 2, [metric])
    write(tmp_path, later)
    added = added_by_last_attempt(output, metric, read_metric(output, metric))
    assert span_of(mark_of(before.curve.steps, before.step_key), added, 10) == span


@pytest.mark.parametrize(("first", "span"), [(4, Span(3, 7)), (1, Span(0, 4, "went back"))])
def test_a_new_event_file_shows_where_its_attempt_began(tmp_path, first, span):
    writers = pytest.importorskip("tensorboardX")

    def write_events(suffix, steps):
        with writers.SummaryWriter(str(tmp_path), filename_suffix=suffix) as writer:
            for step in steps:
                writer.add_scalar("score", 0, step)

    write_events(".a", [1, 2, 3])
    for path in tmp_path.iterdir():
        os.utime(path, (1, 1))
    metric, output = Metric("score"), Output(str(tmp_path), attempts=2, began=2)
    keep_metric_files(str(tmp_path), 2, [metric])
    assert added_by_last_attempt(output, metric, read_metric(output, metric)) is None
    write_events(".b", range(first, first + 4))
    reading = read_metric(output, metric)
    added = added_by_last_attempt(output, metric, reading)
    assert span_of(mark_of([1, 2, 3], reading.step_key), added, 10) == span


def test_episodes_of_any_length_tell_a_resume_from_a_new_count():
    rng = random.Random(0)
    for _ in range(200):
        steps = [rng.randint(10, 30)]
        while steps[-1] < 30_000:
            steps.append(steps[-1] + rng.randint(10, 200))
        mark, episode = mark_of(steps, "step"), rng.randint(10, 500)
        checkpoint = rng.choice([steps[-1], rng.randint(5_000, 30_000)])
        resumed = span_of(mark, Added(checkpoint + episode, 100_352, 99, "step"), 100_000)
        assert resumed.fault is None and not has_run_on(mark, resumed, 100_000)
        assert has_run_on(mark, resumed._replace(last_step=checkpoint + 100_352), 100_000)
        assert span_of(mark, Added(episode, 70_000, 99, "step"), 100_000).fault == "went back"
