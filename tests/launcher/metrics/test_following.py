"""Reading files as streams, and only once."""

import bisect
import json
import os
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.results import read, reading

from gen_sweep.launcher.metrics import columns, discovery, following
from gen_sweep.launcher.metrics.reading import Output, metric_names, read_newest
from gen_sweep.launcher.parameters.metric import Metric

REGEX = r"at (?P<step>\d+) r (\S+)"
LAYOUTS = {
    "a.csv": ("step,note,r\n", '{},"x,\ny",{}\n'),
    "b.csv": ("step;r\r\n", "{};{},0\r\n"),
    "a.jsonl": ("", '{{"step": {}, "r": {}}}\n'),
    "list.json": ("[\n", ' {{\n  "step": {},\n  "r": {}\n }},\n'),
    "r.txt": ("", "{} {}\n"),
    "attempt-1.log": ("", "at {} r {}\n"),
}


def content(name, points):
    if name == "events":
        from tensorboard.compat.proto.event_pb2 import Event

        records = []
        for step, value in points:
            summary = {"value": [{"tag": "r", "simple_value": value}]}
            record = Event(wall_time=1, step=step, summary=summary).SerializeToString()
            records.append(len(record).to_bytes(8, "little") + b"\1\1\1\1" + record + b"\1\1\1\1")
        return b"".join(records)
    header, row = LAYOUTS[name]
    return (header + "".join(row.format(*point) for point in points)).encode()


def regex_for(name):
    return REGEX if name.endswith(".log") else None


@pytest.fixture
def bytes_read(monkeypatch):
    """This lists the length of each piece that a follower reads."""
    lengths = []
    feed = following._feed

    def counting_feed(place, file, end):
        lengths.append(max(0, end - place.offset))
        return feed(place, file, end)

    monkeypatch.setattr(following, "_feed", counting_feed)
    return lengths


@given(
    st.sampled_from([*LAYOUTS, "events"]),
    st.lists(st.tuples(st.integers(1, 9), st.integers(0, 99)), min_size=2, max_size=14),
    st.lists(st.integers(1, 40), max_size=12),
)
def test_polling_a_growing_file_gives_what_one_reading_does(tmp_path_factory, name, points, pieces):
    polled, fresh = tmp_path_factory.mktemp("polled"), tmp_path_factory.mktemp("fresh")
    data, options = content(name, points), {"regex": regex_for(name)}
    (fresh / name).write_bytes(data)
    expected = read(fresh, **options)
    with pytest.MonkeyPatch.context() as patch, open(polled / name, "wb", buffering=0) as file:
        patch.setattr(following, "CHUNK_BYTES", 16)
        for length in (*pieces, len(data)):
            file.write(data[file.tell() :][:length])
            read(polled, is_done=False, **options)
        assert expected and read(polled, **options) == expected


@pytest.mark.parametrize("name", [*LAYOUTS, "events"])
def test_a_poll_reads_only_what_is_new(tmp_path, name, bytes_read):
    points = [(1 + index // 2, index) for index in range(400)]
    (tmp_path / name).write_bytes(content(name, points[:-1]))
    read(tmp_path, regex=regex_for(name), is_done=False)
    bytes_read.clear()
    (tmp_path / name).write_bytes(content(name, points))
    found = read(tmp_path, regex=regex_for(name), is_done=False)
    assert found == [(1 + index, 2 * index + 0.5) for index in range(200)]
    assert 0 < sum(bytes_read) < 100


@pytest.mark.parametrize("rows", ["1,7\n", "1,7\n2,8\n", "1,7\n2,8\n3,9\n"])
def test_a_file_that_is_written_anew_is_read_anew(tmp_path, rows):
    (tmp_path / "a.csv").write_text("step,r\n1,5\n2,6\n")
    read(tmp_path, is_done=False)
    (tmp_path / "a.csv").write_text(f"step,r\n{rows}")
    assert read(tmp_path, is_done=False) == [(1, 7), (2, 8), (3, 9)][: rows.count("\n")]


@pytest.mark.parametrize("name", ["a.jsonl", "r.txt", "attempt-1.log", "events"])
def test_the_newest_value_is_read_from_the_end(tmp_path, name, bytes_read, monkeypatch):
    monkeypatch.setattr(following, "CHUNK_BYTES", 1000)
    (tmp_path / name).write_bytes(content(name, [(step, 2 * step) for step in range(1, 3001)]))
    curve = read_newest(Output(str(tmp_path), False), Metric("r", regex=regex_for(name))).curve
    assert (curve.steps[-1], curve.values[-1]) == (3000, 6000)
    assert sum(bytes_read) < 1500
    assert metric_names(str(tmp_path)) == (set() if regex_for(name) else {"r"})


@pytest.mark.parametrize(
    ("text", "newest"),
    [
        ("step,x,r\n" + "1,0,1\n" * 999 + "step,r,x\n" + "2,5,0\n" * 999, (2, 5)),
        ("x,r\n" + "0,1\n" * 3000, (3000, 1)),
        ("step,r\n1,1\n" + "2,\n" * 999 + "3,7\n" + "4,\n" * 2000, (3, 7)),
    ],
    ids=["a new header", "no steps", "a rare metric"],
)
def test_the_middle_is_read_if_the_end_does_not_tell(tmp_path, monkeypatch, text, newest):
    monkeypatch.setattr(following, "CHUNK_BYTES", 1000)
    (tmp_path / "a.csv").write_text(text)
    curve = read_newest(Output(str(tmp_path), False), Metric("r")).curve
    assert (curve.steps[-1], curve.values[-1]) == newest


def test_memory_does_not_grow_with_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(following, "CHUNK_BYTES", 4000)
    monkeypatch.setattr(discovery, "_HEAD_BYTES", 4000)
    peaks = []
    for rows in (10, 25_000, 50_000):  # the first only imports what is needed
        lines = (json.dumps({"step": index // 2, "r": index}) + "\n" for index in range(rows))
        (tmp_path / "a.jsonl").write_text("".join(lines))
        os.utime(tmp_path / "a.jsonl", (rows, rows))
        following._remembered.clear()
        tracemalloc.start()
        curve = reading(tmp_path).curve
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert (len(curve.values), curve.values[-1]) == (rows // 2, rows - 1.5)
    assert peaks[2] - peaks[1] < 25_000 * 16


@given(st.lists(st.lists(st.integers(0, 5), max_size=9)), st.slices(30))
def test_a_column_behaves_as_a_list(pieces, part):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(columns, "BLOCK_LENGTH", 4)
        patch.setattr(columns, "_scratch_of_process", {})
        column, plain = columns.Column(), []
        for piece in pieces:
            before = column[:]
            column.extend(piece)
            assert list(before) == plain
            plain += piece
            falls = [at for at in range(1, len(plain)) if plain[at] < plain[at - 1]]
            assert list(column.trend().falls) == falls
        assert list(column[part]) == plain[part]
        assert bisect.bisect(column, 3) == bisect.bisect(plain, 3)
