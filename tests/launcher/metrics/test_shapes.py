"""Files as other people's loggers write them, and as their users' scripts damage them."""

import json
import math
import os

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.results import read, reading

from gen_sweep.launcher import SweepError
from gen_sweep.launcher.metrics import discovery
from gen_sweep.launcher.metrics.reading import metric_names

CURVE = [(100, 1.5), (200, -2), (300, 7)]
COUNTED = [(1, 1.5), (2, -2), (3, 7)]


def write(folder, files, at=None):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        text = content if isinstance(content, str) else json.dumps(content, indent=1)
        path.write_bytes(text.encode())
        if at is not None:
            os.utime(path, (at, at))
    return folder


def rows(*pairs, key="r"):
    return "".join(json.dumps({"step": step, key: value}) + "\n" for step, value in pairs)


def numpy(value):
    return {"dtype": "float64", "py/object": "numpy.float64", "value": value}


HISTORY = [{"step": step, "r": value} for step, value in CURVE]
SHAPES = {
    "tabs": "Epoch\tr\tTotalEnvInteracts\n0\t1.5\t100\n1\t-2\t200\n2\t7\t300\n",
    "spaces": "# run 4\n  step    r\n   100  1.5\n   200   -2\n   300    7\n",
    "semicolons": "\ufeffStep;r\r\n100;1,5\r\n\r\n200;-2\r\n300;7",
    "a title": "Run 4, second try\n\nsep=,\nstep,r\n100,1.5\n200,\u22122\n250,n/a\n300,7\n",
    "Excel's hint": "sep=;\r\nstep;r\r\n100;1,5\r\n200;-2\r\n300;7\r\n",
    "rows with commas": rows(*CURVE).replace("\n", ",\n"),
    "padded": "step, r, \n100, 1.5, \n200, -2\n300, 7, \n",
    "quoted": '"step","note","r"\n100,"a,\nb","1.5"\n200,,-2\n300,"",7\n',
    "an index": ",global_step,r\n0,100,1.5\n1,200,-2\n2,300,7\n",
    "sparse": "epoch,step,loss,r\n0,100,9,\n0,100,,1.5\n0,200,,-2\n1,300,,7\n1,301,8,\n",
    "new headers": "step,r\n100,1.5\nr,x,step\n-2,0,200\nstep,x\n250,9\nx,step,r\n0,300,7\n",
    "a long cell": f'step,all,r\n100,"[{"1, " * 90_000}]",1.5\n200,[],-2\n300,[],7\n',
    "tensors": "step,r\n100,tensor(1.5)\n200,np.float32(-2.)\n300,\"tensor(7., device='cpu')\"\n",
    "a figure a row": "key,value,step\nr,1.5,100\nx,0,100\nr,-2,200\nr,7,300\nx,0,300\n",
    "lengths": "#{}\nr,l,t\n1.5,100,0.1\n-2,100,0.2\n7,100,0.3\n",
    "among prints": f"starting up\n{rows(*CURVE)}done\n",
    "a list of rows": HISTORY,
    "rows dumped in turn": "".join(json.dumps(row, indent=2) for row in HISTORY),
    "a history": {"best": None, "log_history": [*HISTORY, {"step": 300, "loss": 1}]},
    "a history and its end": {"r": 7, "history": HISTORY},
    "steps beside": {"r": [numpy(v) for _, v in CURVE], "r_T": [100, 200, 300]},
    "steps within": {
        "r": {"steps": [100, 200, 300], "timestamps": list("abc"), "values": [1.5, -2, 7]}
    },
    "columns": json.dumps({"timesteps": [100, 200, 300], "r": [1.5, -2, 7], "x": [0]}),
    "pairs": {"r": CURVE},
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_shape_is_known_by_its_content(tmp_path, shape):
    write(tmp_path, {"logs/run 1/anything.out": SHAPES[shape], "notes.txt": "r is the return\n"})
    assert read(tmp_path) == CURVE
    assert "r" in metric_names(str(tmp_path))


@pytest.mark.parametrize(
    "text",
    [
        'step,r\n"1,000","1,234.5"\n"20,000",7\n',
        "step;r\n1.000;1.234,5\n20.000;7\n",
        "step;r\n1 000;1\u202f234,5\n20 000;7\n",
        "step;r\n1000;1234.5\n20000;7.000\n",
    ],
)
def test_numbers_as_spreadsheets_group_them(tmp_path, text):
    assert read(write(tmp_path, {"a.csv": text})) == [(1000, 1234.5), (20000, 7)]


def test_damaged_rows_are_counted(tmp_path):
    write(tmp_path, {"a.jsonl": rows((1, 1)) + '{"step": 2, "r": 1.2.3}\n' + rows((3, 2))})
    assert reading(tmp_path).dropped == ["1 unreadable row"]


@pytest.mark.parametrize("cases", ["metric_files", "more_metric_files"])
def test_the_recorded_cases(tmp_path, reference_data, cases):
    for line in (reference_data.parent / f"cases/{cases}.jsonl").read_text().splitlines():
        case = json.loads(line.replace("@LONG@", "x" * 200_000))
        folder = write(tmp_path / case["name"], case["files"])
        if case["expected"] is None:
            with pytest.raises(SweepError, match=r"disagree|has it for .* and for"):
                read(folder, case["metric"])
        else:
            assert read(folder, case["metric"])[-1][1] == case["expected"], case["name"]


def test_nested_keys_read_with_slashes(tmp_path):
    lines = ({"iter": n, "a/b": {"c": {"step": s, "r": v}}} for n, (s, v) in enumerate(CURVE))
    write(tmp_path, {"x.json": "\n".join(map(json.dumps, lines)), "y.json": {"test": {"r": 4}}})
    assert read(tmp_path, "a/b/c/r") == CURVE
    assert read(tmp_path, "test/r") == [(1, 4)]
    assert metric_names(str(tmp_path)) >= {"a/b/c/r", "test/r"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("steps,r\n200,1.5\n90,-2\n120,7\n", COUNTED),
        ("steps,r\n200,1.5\n200,-2\n200,7\n", COUNTED),
        ("episode,step,r\n1,200,1.5\n2,90,-2\n3,120,7\n", COUNTED),
        ("epoch,r\n0,1.5\n0,-2\n0,7\n", COUNTED),
        ("episode,steps,r\n1,100,1.5\n2,200,-2\n3,300,7\n", CURVE),
        ("epoch,step,r\n1,90,99\n9,990,99\n1,100,1.5\n2,200,-2\n3,300,7\n", [(90, 99), *CURVE]),
    ],
)
def test_a_column_is_the_step_only_if_it_counts_on(tmp_path, text, expected):
    assert read(write(tmp_path, {"a.csv": text})) == expected


def test_the_step_can_be_named(tmp_path):
    write(tmp_path, {"a.csv": "step,games,r\n1,100,1.5\n2,200,-2\n3,300,7\n"})
    assert read(tmp_path, step_key="games") == CURVE
    with pytest.raises(SweepError, match="not the step 'game'"):
        read(tmp_path, step_key="game")


def test_a_last_row_with_no_ending_counts_only_once_the_job_is_done(tmp_path):
    write(tmp_path, {"a.csv": "step,r\n1,5\n2,31"})
    assert (read(tmp_path), read(tmp_path, is_done=False)) == ([(1, 5), (2, 31)], [(1, 5)])


def test_unreadable_rows_are_counted(tmp_path):
    found = reading(write(tmp_path, {"a.csv": "step,r\n1,5\n2,62,7\n3,#REF!\n4,8\n"}))
    assert (list(found.curve.values), found.dropped) == ([5, 8], ["2 unreadable rows"])


@given(
    st.lists(
        st.lists(st.integers(1, 60), min_size=1, max_size=8, unique=True), min_size=1, max_size=4
    ),
    st.booleans(),
)
def test_nothing_counts_that_a_dead_attempt_wrote_past_its_successors_start(
    tmp_path_factory, attempts, own_files
):
    folder, expected, text = tmp_path_factory.mktemp("attempts"), [], ""
    for number, steps in enumerate(map(sorted, attempts), 1):
        points = [(step, number) for step in steps]
        expected = [point for point in expected if point[0] < steps[0]] + points
        text = rows(*points) if own_files else text + rows(*points)
        write(folder, {f"version_{number if own_files else 0}/log.json": text}, at=10 * number)
    assert read(folder, attempts=len(attempts), began=10 * len(attempts) - 1) == expected


def test_other_rows_show_where_the_successor_began(tmp_path):
    text = rows((100, 1), (200, 99)) + rows((150, 0), (190, 0), key="loss")
    assert read(write(tmp_path, {"a.jsonl": text}), attempts=2) == [(100, 1)]
    assert read(tmp_path) == [(100, 1), (200, 99)]  # in one attempt, those count something else


def test_a_dead_attempts_file_gives_way(tmp_path):
    write(tmp_path, {"v1/log.csv": "step,r\n5,99\n", "results.json": {"r": 99}}, at=10)
    found = reading(tmp_path, attempts=2, began=15, file="results.json")
    assert (found.curve.values, found.is_from_last_attempt) == ([99], False)
    write(tmp_path, {"v2/log.csv": "step,loss\n1,0\n2,0\n"}, at=20)
    assert read(tmp_path, attempts=2, began=15, file="log.csv") is None
    write(tmp_path, {"v2/log.csv": "step,r\n1,3\n"}, at=20)
    found = reading(tmp_path, attempts=2, began=15)
    assert (found.curve.values, found.files[-1]) == ([3], "v2/log.csv")
    assert "results.json, which is an earlier attempt's" in found.dropped


@pytest.mark.parametrize(
    ("files", "choices"),
    [
        (
            {"train/a.csv": "step,r\n1,1\n2,2\n", "eval/a.csv": "step,r\n1,1\n2,3\n"},
            ("eval", "train"),
        ),
        (
            {"train.json": rows((1, 1), (3, 2)), "eval.json": rows((2, 1), (4, 3))},
            ("eval", "train"),
        ),
        ({"s_0/a.json": rows((1, 1), (2, 3)), "s_1/a.json": rows((1, 0), (2, 2))}, ("s_0", "s_1")),
        ({"final.json": {"r": 3}, "log.json": rows((1, 3), (2, 2))}, ("final", "log")),
        ({"a.csv": "step,split,r\n1,val,3\n1,train,2\n"}, ("val", "train")),
    ],
)
def test_two_that_disagree_are_both_named_and_either_can_be_chosen(tmp_path, files, choices):
    with pytest.raises(SweepError) as refusal:
        read(write(tmp_path, files))
    assert all(word in str(refusal.value) for word in [*files, *(f"{c}/r" for c in choices)])
    assert [read(tmp_path, f"{choice}/r")[-1][1] for choice in choices] == [3, 2]


def test_files_that_agree_give_the_fullest(tmp_path):
    files = {
        "checkpoint-200/state.json": {"log_history": HISTORY[:2]},
        "checkpoint-1000/state.json": {"log_history": HISTORY},
        "by_epoch.csv": "epoch,r\n0,1.5\n1,-2.0\n2,7.0000001\n",
        "results.json": {"r": 7},
        "config.json": {"r": 1234},
        "params.json": {"r": 1234},
    }
    assert read(write(tmp_path, files)) == CURVE
    assert read(tmp_path, file="config.json") == [(1, 1234)]
    write(tmp_path, {"all.jsonl": rows(*CURVE, (400, math.nan))})
    assert reading(tmp_path).curve.diverged


def test_a_log_in_parts_is_one_curve(tmp_path):
    files = {"part-9.jsonl": rows(*CURVE[:2]), "part-10.jsonl": rows(*CURVE[2:])}
    assert read(write(tmp_path, files)) == CURVE


def test_large_files_and_crowded_folders_are_not_read(tmp_path, monkeypatch):
    monkeypatch.setattr(discovery, "MOST_BYTES", 100)
    monkeypatch.setattr(discovery, "MOST_FILES", 5)
    data = rows(*((n, 0) for n in range(9000)), key="x") + rows((9000, 4), key="gain")
    write(tmp_path, {"data.jsonl": data, "a.csv": "step,r\n1,5\n"})
    write(tmp_path, {f"frames/{n}.png": "" for n in range(9)} | {"model": "\0\1\2"})
    with pytest.raises(SweepError, match=r"data\.jsonl is over"):
        read(tmp_path, "gain")
    assert read(tmp_path, "gain", file="data.jsonl") == [(9000, 4)]
    assert reading(write(tmp_path, {"b.csv": "score\n3\n"}), "score").dropped == [
        "data.jsonl, as too large"
    ]
    write(tmp_path, {f"episodes/{n}.txt": "" for n in range(9)})
    with pytest.raises(SweepError, match="over 5 files"):
        read(tmp_path)
    assert read(tmp_path, file="a.csv") == [(1, 5)]


@given(st.binary(max_size=60) | st.text('{}[]",:;\t\n\r#r1 ', max_size=40).map(str.encode))
def test_no_content_is_a_crash(tmp_path_factory, content):
    (folder := tmp_path_factory.mktemp("noise")).joinpath("a.log").write_bytes(content)
    assert all(isinstance(name, str) for name in metric_names(str(folder)))
    assert all(math.isfinite(value) for _, value in read(folder, attempts=2) or [])
