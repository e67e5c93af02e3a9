"""Which values of a job count, and at which steps."""

import json
import math
import os
import pickle
import statistics

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.results import read, reading

import gen_sweep.launcher as gs
from gen_sweep.launcher import SweepError
from gen_sweep.launcher.metrics import discovery
from gen_sweep.launcher.metrics.kept import drop_needless_copies, keep_metric_files
from gen_sweep.launcher.metrics.reading import metric_names
from gen_sweep.launcher.metrics.scores import Scoring
from gen_sweep.launcher.parameters.metric import Metric

RUN = "mlruns/0/" + "ab12" * 8
SEEDS = ("seed=1", "seed=2")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def events(folder, tag, points):
    from tensorboardX import SummaryWriter

    with SummaryWriter(str(folder)) as writer:
        for step, value in points:
            writer.add_scalar(tag, value, step)


@pytest.mark.parametrize("key", ["step", "global_step", "timesteps", "iteration"])
def test_values_that_share_a_step_are_averaged(tmp_path, key):
    rows = [
        f"{step},{env},{step + value}\n"
        for step in (8, 16)
        for env, value in enumerate((100, 80, 60, 0))
    ]
    assert read(write(tmp_path, {"a.csv": f"{key},env,r\n" + "".join(rows)})) == [(8, 68), (16, 76)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("9,100 9,80 9,60 9,0", [(9, 60)]),
        ("1,2 1,nan 1,4 2,5", [(1, 3), (2, 5)]),
        ("1,1 2,2 3,3 2,4 4,5", [(1, 1), (2, 3), (3, 3), (4, 5)]),
        ("1,1 1,3 2,99 3,99 2,4 2,6 3,7", [(1, 2), (2, 5), (3, 7)]),
        ("5,1 10,9 15,3 0,4", [(5, 1), (10, 9), (15, 3), (16, 4)]),
        ("0,1 10,9 -1,4", [(0, 1), (10, 9), (11, 4)]),
        ("0,1 10,9 20,9 0,2 10,3", [(0, 2), (10, 3)]),
    ],
    ids=["one step", "nan", "late", "began again", "closing 0", "closing -1", "began again at 0"],
)
def test_what_shares_a_step(tmp_path, rows, expected):
    assert read(write(tmp_path, {"a.csv": "step,r\n" + rows.replace(" ", "\n")})) == expected


def test_cleanrls_episodes_all_count(tmp_path):
    events(tmp_path, "charts/episodic_return", [(4, 9), (8, 100), (8, 80), (8, 60), (8, 0)])
    assert read(tmp_path, "charts/episodic_return") == [(4, 9), (8, 60)]


@given(
    st.lists(st.lists(st.integers(1, 6), min_size=1, max_size=6), min_size=1, max_size=4),
    st.sampled_from("aw"),
    st.sampled_from(["{step},{r}\n", '{{"step": {step}, "r": {r}}}\n']),
)
def test_a_resume_supersedes_only_what_it_repeats(tmp_path_factory, attempts, mode, layout):
    folder, counted = tmp_path_factory.mktemp("attempts"), []
    for number, steps in enumerate(map(sorted, attempts), 1):
        points = [(step, 100 * number + index) for index, step in enumerate(steps)]
        counted = [point for point in counted if point[0] < steps[0]] + points
        if number > 1:
            keep_metric_files(str(folder), number, [])
        with open(folder / "log", mode) as file:
            if layout[1] == "s" and not file.tell():
                file.write("step,r\n")
            file.writelines(layout.format(step=step, r=value) for step, value in points)
        os.utime(folder / "log", (10 * number, 10 * number))
        drop_needless_copies(str(folder), number)
        expected = [
            (step, pytest.approx(statistics.mean(v for s, v in counted if s == step)))
            for step in dict(counted)
        ]
        assert read(folder, attempts=number, began=10 * number, is_done=False) == expected
    if mode == "a":
        assert not list(folder.glob(".kept/*/log"))


def test_a_worker_keeps_what_a_logger_empties(here):
    (here.directory / "train.sh").write_text(
        'cd "$GEN_SWEEP_JOB_DIR"; echo x >>tries.pt; n=$(wc -l <tries.pt)\n'
        'printf "step,r\\n$n,$((90 / n))\\n$((n + 1)),0\\n" >progress.csv; [ $n = 3 ]'
    )
    here.experiment(command="sh train.sh", exclusive={"seed": [1]}, retries=2, retry_backoff=0)
    assert gs.run("exp.py", tmux=False).ok
    assert gs.report("exp.py", metric="r", last=4).groups[0].mean == (90 + 45 + 30 + 0) / 4


@pytest.mark.parametrize(
    ("text", "first", "second"),
    [
        ("step,r,seed\n0,1,7\n5,3,7\n0,2,8\n5,4,8\n", "seed=7", "seed=8"),
        ("step,rank,r\n1,0,1\n1,1,2\n5,1,4\n5,0,3\n", "rank=0", "rank=1"),
        ("step,seed,r\n5,1,1\n6,1,3\n2,2,4\n", "seed=1", "seed=2"),
        ("step,seed,r\n5,1,3\n5,2,4\n", "seed=1", "seed=2"),
        ("seed,r\n1,1\n1,3\n2,2\n2,4\n", "seed=1", "seed=2"),
        ("step,lr,r\n1,0.1,1\n5,0.1,3\n1,0.2,2\n5,0.2,4\n", "lr=0.1", "lr=0.2"),
        ("step,level,r\n1,easy,1\n1,hard,2\n5,easy,3\n5,hard,4\n", "level=easy", "level=hard"),
        ("step,mode,seed,r\n1,online,1,1\n1,online,2,2\n5,online,1,3\n5,online,2,4\n", *SEEDS),
        ("step,mode,phase,r\n5,online,a,3\n5,online,b,4\n", "a", "b"),
        ("step,type,r\n1,train,1\n5,train,3\n5,eval,4\n", "train", "eval"),
        ("step,set,r\n1,Train,1\n2,Test,4\n5,Train,3\n", "Train", "Test"),
        ("step,is_eval,r\n1,0,1\n1,1,2\n5,0,3\n5,1,4\n", "is_eval=0", "is_eval=1"),
        ("step,train,r\n1,True,1\n2,False,4\n5,True,3\n", "train=True", "train=False"),
        ("step,eps,r\n1,0.0,1\n1,0.05,2\n5,0.0,3\n5,0.05,4\n", "eps=0.0", "eps=0.05"),
        ("step,n,r\n1,5,1\n1,5,1\n1,9,2\n1,9,2\n5,5,2\n5,5,4\n5,9,0\n5,9,8\n", "n=5", "n=9"),
        ("step,eps,r\n1,.1,1\n2,.1,1\n2,0,2\n3,.1,1\n4,.1,3\n4,0,4\n", "eps=.1", "eps=0"),
        ("step,foe,r\n5,random,3\n5,expert,4\n", "foe=random", "foe=expert"),
        ("step,eps,r\n5,0,2\n5,0,4\n5,0.1,0\n5,0.1,8\n", "eps=0", "eps=0.1"),
        ("foe,r\nrandom,3\nexpert,4\n", "foe=random", "foe=expert"),
    ],
)
def test_a_column_that_parts_a_file_is_no_restart(tmp_path, text, first, second):
    with pytest.raises(SweepError, match=f"{first}/r or {second}/r"):
        read(write(tmp_path, {"a.csv": text}))
    assert [read(tmp_path, f"{part}/r")[-1][1] for part in (first, second)] == [3, 4]


def test_a_part_is_parted_again_by_a_second_column(tmp_path):
    rows = [f"{s},train,0.5,9\n{s},eval,0,{s}\n{s},eval,0.1,{2 * s}\n" for s in (1, 2)]
    write(tmp_path, {"a.csv": "step,split,eps,r\n" + "".join(rows)})
    with pytest.raises(SweepError, match=r"eval/eps=0/r or eval/eps=0\.1/r"):
        read(tmp_path, "eval/r")
    assert read(tmp_path, "eval/eps=0.1/r") == [(1, 2), (2, 4)]
    assert read(tmp_path, "train/r") == [(1, 9), (2, 9)]


def test_series_that_take_turns_are_told_apart_after_a_resume(tmp_path):
    rows = [f"{step},0,{step}\n{step},0.1,9\n" for step in (1, 2, 3, 2, 3, 4)]
    write(tmp_path, {"a.csv": "step,eps,r\n" + "".join(rows)})
    with pytest.raises(SweepError, match=r"eps=0/r or eps=0\.1/r"):
        read(tmp_path, attempts=2)
    assert read(tmp_path, "eps=0/r", attempts=2) == [(1, 1), (2, 2), (3, 3), (4, 4)]


@pytest.mark.parametrize(
    ("key", "rows"),
    [
        ("eval_seed", "1,42,0 1,999,2 5,42,2 5,999,4"),
        ("length", "1,200,0 1,137,2 5,137,2 5,200,4"),
        ("length", "5,200,2 5,137,4"),
        ("outcome", "5,win,4 5,loss,1 5,win,4"),
        ("outcome", "1,win,1 1,loss,0 2,win,1 3,loss,0 4,win,1 4,loss,0 5,win,3"),
        ("date", "5,2024-01-01T10:00:01,2 5,2024-01-01T10:00:02,4"),
        ("video", "5,ep_0.mp4,2 5,ep_1.mp4,4"),
    ],
)
def test_what_episodes_differ_in_parts_nothing(tmp_path, key, rows):
    write(tmp_path, {"a.csv": f"step,{key},r\n" + rows.replace(" ", "\n")})
    assert read(tmp_path)[-1] == (5, 3)


def test_a_seed_is_no_restart_even_after_one(tmp_path):
    write(tmp_path, {"a.csv": "step,r,seed\n0,1,7\n5,3,7\n0,2,8\n5,4,8\n"})
    with pytest.raises(SweepError, match="seed=7 and for seed=8"):
        read(tmp_path, attempts=2)


@pytest.mark.parametrize(
    ("text", "attempts"),
    [
        ("step,seed,r\n1,7,1\n2,7,9\n3,7,9\n2,7,2\n3,7,3\n", 1),
        ("step,seed,r\n1,11,1\n2,12,1\n2,13,3\n3,14,3\n", 1),
        ("step,rank,r\n1,0,1\n2,1,2\n3,0,3\n", 1),
        ("step,training,r\n1,0,1\n2,1,2\n3,1,3\n", 1),
        ("step,name,r\n1,test,1\n2,test,2\n3,test,3\n", 1),
        ("step,pid,r\n1,70,1\n2,70,9\n3,70,9\n2,81,2\n3,81,3\n", 2),
    ],
    ids=["one seed", "episodes' seeds", "ranks in turn", "a warm-up", "a name", "a new process"],
)
def test_a_column_that_parts_nothing_is_passed_over(tmp_path, text, attempts):
    assert read(write(tmp_path, {"a.csv": text}), attempts=attempts) == [(1, 1), (2, 2), (3, 3)]


@pytest.mark.parametrize(
    ("path", "text", "name", "steps"),
    [
        (f"{RUN}/metrics/eval/r", "1700000000100 9.0 5\n1700000000200 3.0 8\n", "eval/r", (5, 8)),
        (f"{RUN}/metrics/a.r", "1700000000100 9 0 d 1f\n1700000000200 3 0\n", "a.r", (1, 2)),
        ("d3rlpy_logs/CQL/environment.csv", "1,5,9.0\n2,10,3.0\n", "environment", (5, 10)),
        ("r.txt", "5.0e+00 9.0e+00\n8.0e+00 3.0e+00\n", "r", (5, 8)),
        ("r.txt", "9\n3\n", "r", (1, 2)),
    ],
)
def test_a_file_with_no_header_is_named_after_its_metric(tmp_path, path, text, name, steps):
    write(tmp_path, {path: text, f"{RUN}/params/r": "0.1", "spread.csv": "1,50,2\n2,40,3\n3,9,1\n"})
    assert read(tmp_path, name) == list(zip(steps, (9, 3), strict=True))
    assert metric_names(str(tmp_path)) == {name}


def test_a_mean_beside_its_deviation_is_not_taken_for_a_step(tmp_path):
    np.savetxt(tmp_path / "r.txt", [(10, 1), (20.5, 2), (30.25, 3)])
    assert read(tmp_path) is None


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (f"{RUN}/metrics/{{}}", "1700000000100 1 5\n1700000000200 {} 8\n"),
        ("dvclive/plots/metrics/{}.tsv", "step\tr\n5\t1\n8\t{}\n"),
    ],
)
def test_a_stores_metric_is_not_confused_with_one_whose_name_ends_in_it(tmp_path, path, text):
    values = {"r": 2, "eval/r": 3, "final/eval/r": 4}
    write(tmp_path, {path.format(name): text.format(value) for name, value in values.items()})
    assert {name: read(tmp_path, name)[-1][1] for name in values} == values


def test_a_summary_gives_way_to_the_curve_that_it_agrees_with(tmp_path):
    curve = "timestamp\tstep\tr\n1700000000100\t0\t10\n1700000000200\t1\t90\n1700000000300\t2\t31\n"
    write(tmp_path, {"dvclive/plots/metrics/eval/r.tsv": curve})
    for value, step in ((31, 2), (31, 7), (90, 1)):
        write(tmp_path, {"dvclive/metrics.json": json.dumps({"eval": {"r": value}, "step": step})})
        assert read(tmp_path, "eval/r") == [(0, 10), (1, 90), (2, 31)]
    keep_metric_files(str(tmp_path), 2, [])
    write(tmp_path, {"dvclive/metrics.json": json.dumps({"eval": {"r": 31}, "step": 7})})
    assert read(tmp_path, "eval/r", attempts=2) == [(0, 10), (1, 90), (2, 31)]
    write(tmp_path, {"dvclive/metrics.json": json.dumps({"eval": {"r": 5}})})
    with pytest.raises(SweepError, match="disagree"):
        read(tmp_path, "eval/r")


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", "CF")
def test_an_evaluations_episodes_are_averaged(tmp_path, save, order):
    results = np.array([[8, 12, 10], [30, 32, 31]], order=order)
    save(tmp_path / "evaluations.npz", timesteps=[100, 200], results=results)
    assert read(tmp_path, "results") == [(100, 10), (200, 31)]
    assert metric_names(str(tmp_path)) == {"results"}


@pytest.mark.parametrize("dtype", ["<f8", ">f4", "f2", "i8", "u1"])
def test_a_plain_array_goes_by_its_name_or_folder_or_as_the_named_file(tmp_path, dtype):
    (tmp_path / "results").mkdir()
    np.save(tmp_path / "results/TD3_Hopper_0.npy", np.array([10, 20, 31], dtype))
    curve = [(1, 10), (2, 20), (3, 31)]
    assert read(tmp_path, "TD3_Hopper_0") == read(tmp_path, "results") == curve
    assert (read(tmp_path, "r", file="*.npy"), read(tmp_path, "r")) == (curve, None)


def test_a_list_with_no_steps_gives_way_to_a_logs_curve_but_not_to_its_figure(tmp_path):
    np.save(tmp_path / "r.npy", [7.0, 8.0, 9.0])
    assert read(write(tmp_path, {"last.json": '{"r": 9}'})) == [(1, 7), (2, 8), (3, 9)]
    write(tmp_path, {"log.csv": "step,r\n10,1\n20,2\n", "r.txt": "5\n6\n"})
    os.remove(tmp_path / "last.json")
    assert read(tmp_path) == [(10, 1), (20, 2)]
    assert read(tmp_path, file="r.npy") == [(1, 7), (2, 8), (3, 9)]


def test_arrays_that_are_no_curves(tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "MOST_ARRAYS", 4)
    np.save(tmp_path / "r.npy", np.array([1, None]))
    np.save(tmp_path / "grid.npy", np.ones((3, 3)))
    np.save(tmp_path / "weights.npy", np.ones(3))
    np.savez(tmp_path / "episode.npz", r=np.ones(3), observation=np.ones((3, 2)))
    (tmp_path / "buffer").mkdir()
    for episode in range(5):
        np.savez(tmp_path / f"buffer/{episode}.npz", r=np.ones(3))
    monkeypatch.delattr(pickle, "load")
    with pytest.raises(SweepError, match="pickled"):
        read(tmp_path)
    with pytest.raises(SweepError, match=r"shape \(3, 3\)"):
        read(tmp_path, "grid")
    assert discovery.curve_arrays(str(tmp_path)) == []
    assert read(write(tmp_path, {"a.csv": "step,r\n1,5\n"})) == [(1, 5)]


@pytest.mark.parametrize("name", ["r.npy", "r.npz"])
def test_an_array_that_is_half_written_has_no_values(tmp_path, name):
    np.save(tmp_path / "r.npy", [1.0, 2.0])
    np.savez(tmp_path / "r.npz", r=[1.0, 2.0])
    content = (tmp_path / name).read_bytes()
    for length in range(0, len(content), 7):
        (tmp_path / name).write_bytes(content[:length])
        assert read(tmp_path, file=name) is None


@pytest.mark.parametrize("flushed", [2, 3])
def test_steps_in_two_units_are_not_used_until_one_is_chosen(tmp_path, flushed):
    write(tmp_path, {"eval.csv": "frame,r,step\n0,1,0\n20,5,10\n40,9,20\n"})
    events(tmp_path / "tb", "eval/r", [(0, 1), (20, 5), (40, 9)][:flushed])
    curve = reading(tmp_path, "eval/r").curve
    assert Scoring(Metric("r"), best=True).score(curve)[0] == curve.values[-1]
    at_20 = Scoring(Metric("r", at=20))
    for scoring in (at_20, Scoring(Metric("r"), auc=True)):
        with pytest.raises(SweepError, match=r"tfevents.*eval\.csv.*--step"):
            scoring.score(curve)
    choices = {"step_key": "frame"}, {"step_key": "step"}, {"file": "tb/*"}, {"file": "*.csv"}
    scores = [at_20.score(reading(tmp_path, "eval/r", **choice).curve)[0] for choice in choices]
    assert scores == [5, 9, 5, 9]
    with pytest.raises(SweepError, match="not the step 'frames'"):
        read(tmp_path, "eval/r", step_key="frames")


def test_no_curve_is_drawn_and_no_rung_is_scored_from_steps_in_two_units(here):
    (here.directory / "train.sh").write_text(
        'cd "$GEN_SWEEP_JOB_DIR"; printf "step,r\\n5,1\\n10,2\\n" >a.csv\n'
        'printf "frame,r\\n10,1\\n20,2\\n" >b.csv'
    )
    settings = {"command": "sh train.sh", "exclusive": {"x": [1, 2], "seed": [1]}, "metric": "r"}
    here.experiment(**settings)
    assert gs.run("exp.py", tmux=False).ok
    assert gs.report("exp.py").groups[0].mean == 2
    with pytest.raises(SweepError, match="which steps"):
        gs.curves("exp.py")
    with pytest.raises(SweepError, match="which steps"):
        gs.report("exp.py", output="curves.png")
    here.experiment(name="tuned", tune={"budget": 2, "steps": 10}, **settings)
    assert not gs.run("exp.py", tmux=False).ok
    assert any("which steps" in (job.error or "") for job in gs.status("exp.py"))


def test_a_last_printed_line_needs_no_ending_once_the_job_is_done(tmp_path):
    write(tmp_path, {"attempt-1.log": "return: 4\nreturn: 5"})
    assert read(tmp_path, regex=r"return: (\S+)") == [(1, 4), (2, 5)]
    assert read(tmp_path, regex=r"return: (\S+)", is_done=False) == [(1, 4)]


def test_a_last_episode_of_nan_has_diverged(tmp_path):
    curve = reading(write(tmp_path, {"a.csv": f"step,r\n1,1\n2,5\n2,{math.nan}\n"})).curve
    assert (curve.diverged_at, curve.skipped) == (2, 1)
