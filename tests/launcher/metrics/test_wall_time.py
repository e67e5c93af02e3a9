"""The wall time of each value, as loggers write it and across restarts."""

import json
import os
import time

import pytest

from gen_sweep.launcher.metrics.kept import keep_metric_files
from gen_sweep.launcher.metrics.reading import Output, read_metric
from gen_sweep.launcher.parameters.metric import Metric

DATE = 1_700_000_000
SACRED = {
    "steps": [0, 5],
    "timestamps": ["2024-01-01T10:00:00.250000", "2024-01-01T10:00:04.750000"],
    "values": [1, 2],
}
MLFLOW = f"mlruns/0/{'a' * 32}/metrics/r"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with open(folder / name, "a") as file:
            file.write(text)


def timed(folder, name="r", **output):
    return read_metric(Output(str(folder), **output), Metric(name, is_timed=True))


def times(folder, name="r", **output):
    found = timed(folder, name, **output).times
    return found and pytest.approx(list(found))


def rows(key, points):
    return "".join(json.dumps({"step": step, "r": step, key: at}) + "\n" for step, at in points)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"eval.csv": "frame,r,total_time\n0,1,2.5\n10,2,30\n"}, [2.5, 30]),
        ({"progress.csv": "r,time/total_timesteps,time/time_elapsed\n1,5,3\n2,9,7\n"}, [3, 7]),
        ({"log.jsonl": rows("_runtime", [(1, 4), (2, 9)])}, [4, 9]),
        ({"log.jsonl": rows("time", [(1, 4), (2, 9)])}, [4, 9]),
        ({"log.jsonl": rows("timestamp", [(0, DATE), (5, DATE + 8)])}, [0, 8]),
        ({"a.csv": "step,r,time\n0,1,2024-01-01 23:59:00\n5,1,2024-01-02 00:01:00\n"}, [0, 120]),
        ({MLFLOW: f"{DATE}000 1 10\n{DATE + 6}000 2 20\n{DATE + 20}000 2 30\n"}, [6, 12, 26]),
        ({"r.json": json.dumps({"r": [[DATE, 0, 1], [DATE + 3, 5, 2]]})}, [0, 3]),
        ({"metrics.json": json.dumps({"r": SACRED})}, [0, 4.5]),
        # Several values at one step, and one that is no number.
        ({"a.csv": "step,r,wall_time\n1,1,1\n1,2,3\n2,nan,4\n3,5,9\n"}, [3, 9]),
        # Another file has the same values, and the times too.
        ({"a.csv": "step,r\n1,1\n2,2\n", "b.csv": "step,r,wall_time\n1,1,5\n2,2,6\n"}, [5, 6]),
        ({"a.csv": "step,r\n1,1\n2,2\n"}, None),
        # These are how long each epoch took.
        ({"log.jsonl": rows("time", enumerate([5, 6, 5.5, 6.1, 5.9]))}, None),
    ],
)
def test_what_loggers_write(tmp_path, files, expected):
    write(tmp_path, files)
    assert times(tmp_path) == expected
    assert read_metric(Output(str(tmp_path)), Metric("r")).times is None


def test_each_part_of_a_file_has_its_own_times(tmp_path):
    lines = "step,mode,r,wall_time\n1,train,1,1\n1,eval,5,2\n2,train,2,3\n2,eval,6,4\n"
    write(tmp_path, {"a.csv": lines})
    assert times(tmp_path, "eval/r") == [2, 4]


def test_an_evaluation_takes_its_time_from_the_rows_around_it(tmp_path):
    header = "time/total_timesteps,time/time_elapsed,eval/mean_reward\n"
    write(tmp_path, {"progress.csv": header + "50,,1\n100,10,\n150,,2\n200,30,\n250,,3\n"})
    assert times(tmp_path, "eval/mean_reward") == [5, 20, 40]
    write(tmp_path, {"progress.csv": "9000,,4\n"})
    assert times(tmp_path, "eval/mean_reward") is None


def test_monitors_count_from_their_opening_and_skip_the_wait_between_them(tmp_path):
    def monitor(start, *ends):
        return f'#{{"t_start": {start}}}\nr,l,t\n' + "".join(f"1,5,{end}\n" for end in ends)

    files = [monitor(DATE, 2, 6), monitor(DATE + 1, 3), monitor(DATE + 900, 5)]
    write(tmp_path, {f"{n}.monitor.csv": text for n, text in enumerate(files)})
    assert times(tmp_path) == [2, 4, 6, 11]


@pytest.mark.parametrize(
    "clock_at_resume", [0, 20, 90_000], ids=["begins again", "goes on", "counts the wait"]
)
@pytest.mark.parametrize("first_attempt", [2, 3], ids=["nothing lost", "work lost"])
def test_a_resumed_job_neither_waits_nor_goes_back(tmp_path, clock_at_resume, first_attempt):
    write(tmp_path, {"a.jsonl": rows("total_time", [(1, 10), (2, 20), (3, 30)][:first_attempt])})
    keep_metric_files(str(tmp_path), 2, [])
    later = [(3, clock_at_resume + 10), (4, clock_at_resume + 20), (5, clock_at_resume + 45)]
    write(tmp_path, {"a.jsonl": rows("total_time", later)})
    assert times(tmp_path, attempts=2) == [10, 20, 30, 40, 65]


def test_a_job_that_began_anew_counts_only_its_last_attempt(tmp_path):
    write(tmp_path, {"a.jsonl": rows("total_time", [(1, 10), (2, 20), (1, 7), (2, 9)])})
    assert times(tmp_path, attempts=2) == [7, 9]


def test_a_pause_that_no_restart_explains_is_reported(tmp_path):
    write(tmp_path, {"a.jsonl": rows("total_time", [(1, 10), (2, 20), (3, 30)])})
    assert not timed(tmp_path).doubts
    write(tmp_path, {"a.jsonl": rows("total_time", [(4, 9000), (5, 9010)])})
    assert "a long pause" in timed(tmp_path).doubts[0]


def test_a_job_that_started_from_another_goes_on_from_its_time(tmp_path):
    write(tmp_path, {"up/a.jsonl": rows("total_time", [(1, 10), (2, 20)])})
    write(tmp_path, {"down/a.jsonl": rows("total_time", [(3, 4), (4, 9)])})
    assert times(tmp_path / "down", started_from=Output(str(tmp_path / "up"))) == [10, 20, 24, 29]


def test_wandbs_runtime(tmp_path):
    def field(tag, content):
        return tag + bytes([len(content)]) + content

    def record(row):
        items = (
            field(b"\x0a", field(b"\x12", key.encode()) + field(b"\x82\x01", b"%d" % value))
            for key, value in row.items()
        )
        history = field(b"\x12", b"".join(items))
        return bytes([0, 0, 0, 0, len(history), 0, 1]) + history

    history = [{"r": 1, "_step": n, "_timestamp": DATE + n, "_runtime": 4 + n} for n in (1, 3)]
    (tmp_path / "run.wandb").write_bytes(b":W&B\xe1\xbe\0" + b"".join(map(record, history)))
    assert times(tmp_path) == [5, 7]


def events(path, opened, points):
    from tensorboard.compat.proto.event_pb2 import Event
    from tensorboard.summary.writer.record_writer import RecordWriter

    with open(path, "wb") as file:
        writer = RecordWriter(file)
        writer.write(Event(wall_time=opened, file_version="brain.Event:2").SerializeToString())
        for step, seconds in points:
            event = Event(wall_time=opened + seconds, step=step)
            event.summary.value.add(tag="r", simple_value=step)
            writer.write(event.SerializeToString())


def test_tensorboards_files_count_from_their_opening(tmp_path):
    events(tmp_path / "events.out.tfevents.1.host", DATE, [(1, 15), (2, 25), (3, 35)])
    os.utime(tmp_path / "events.out.tfevents.1.host", (DATE, DATE))
    events(tmp_path / "events.out.tfevents.2.host", DATE + 9000, [(3, 14), (4, 24), (5, 30)])
    expected = [15, 25, 35, 45, 51]
    assert times(tmp_path, attempts=2, began=time.time() - 60) == expected
    assert times(tmp_path) == expected


def test_the_events_that_a_bundled_trainer_writes_anew_tell_no_time(tmp_path):
    events(tmp_path / "events.out.tfevents.1.host.gen-sweep", DATE, [(1, 1), (2, 2)])
    assert times(tmp_path, began=DATE) == [1, 2]
    assert times(tmp_path, began=DATE, attempts=2) is None
    assert times(tmp_path) is None
