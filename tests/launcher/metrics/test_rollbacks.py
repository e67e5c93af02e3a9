"""A sparse metric's values from past the step at which its job was resumed."""

import json
import os

import pytest
from support.results import reading

from gen_sweep.launcher.metrics.kept import drop_needless_copies, keep_metric_files

FIRST, RESUMED = range(10, 120, 10), range(60, 260, 10)
CRASH = [(FIRST, [100]), (RESUMED, [150, 250])]
MLFLOW = f"mlruns/0/{'ab12' * 8}/metrics"


def append(path, lines, header=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(path, "a") as file:
        file.writelines([header] * (not file.tell()) + lines)


def jsonl(path, key, steps, step_key="step"):
    append(path, [json.dumps({step_key: step, key: step}) + "\n" for step in steps])


def events(folder, number, purge_step=None, **steps_by_tag):
    from tensorboardX import SummaryWriter

    with SummaryWriter(str(folder), purge_step=purge_step, filename_suffix=f".{number}") as writer:
        for tag, steps in steps_by_tag.items():
            for step in steps:
                writer.add_scalar(tag, step, step)


def two_files(folder, number, losses, scores):
    jsonl(folder / "train.jsonl", "loss", losses)
    jsonl(folder / "eval.jsonl", "r", scores)


def tables(folder, number, losses, scores):
    for key, steps in (("loss", losses), ("r", scores)):
        rows = [f"{step},{step}\n" for step in steps]
        append(folder / f"version_{number}/{key}.csv", rows, f"global_step,{key}\n")


def tensorboard(folder, number, losses, scores):
    events(folder, number, loss=losses, r=scores)


def mlflow(folder, number, losses, scores):
    for key, steps in (("loss", losses), ("r", scores)):
        append(folder / MLFLOW / key, [f"1700000000000 {step} {step}\n" for step in steps])


def wandb(folder, number, losses, scores):
    def field(tag, content):
        return tag + bytes([len(content)]) + content

    def record(key, step):
        items = [
            field(b"\x12", name) + field(b"\x82\x01", b"%d" % step) for name in (key, b"_step")
        ]
        history = field(b"\x12", b"".join(field(b"\x0a", item) for item in items))
        return bytes([0, 0, 0, 0, len(history), 0, 1]) + history

    rows = sorted([(step, b"loss") for step in losses] + [(step, b"r") for step in scores])
    records = b"".join(record(key, step) for step, key in rows)
    (folder / f"run-{number}.wandb").write_bytes(b":W&B\xe1\xbe\0" + records)


def printed(folder, number, losses, scores):
    jsonl(folder / "train.jsonl", "loss", losses)
    append(folder / f"attempt-{number}.log", [f"at {step} r {step}\n" for step in scores])


def after(folder, log, attempts, **options):
    """Return the reading after each attempt has logged its losses and scores at these steps."""
    for number, (losses, scores) in enumerate(attempts, 1):
        if number > 1:
            keep_metric_files(str(folder), number, [])
        log(folder, number, losses, scores)
        drop_needless_copies(str(folder), number)
        for path in folder.rglob("*"):
            if path.stat().st_mtime > 1000:
                os.utime(path, (10 * number, 10 * number))
    return reading(folder, attempts=len(attempts), began=10 * len(attempts), **options)


@pytest.mark.parametrize(
    ("log", "options"),
    [
        (two_files, {}),
        (two_files, {"file": "eval.jsonl"}),
        (tables, {}),
        (tensorboard, {}),
        (mlflow, {}),
        (wandb, {}),
        (printed, {"regex": r"at (?P<step>\d+) r (\S+)"}),
    ],
)
def test_other_logs_show_where_the_job_went_back(tmp_path, log, options):
    found = after(tmp_path, log, CRASH, **options)
    assert (list(found.curve.values), found.doubts) == ([150, 250], [])
    assert found.dropped == ["1 value from past where it began again"]


@pytest.mark.parametrize("log", [two_files, tensorboard])
@pytest.mark.parametrize(
    ("attempts", "steps", "is_in_doubt"),
    [
        ([*CRASH, (range(210, 310, 10), [300])], [150, 300], False),
        ([(FIRST, [100]), ([60, 70], []), (RESUMED, [150, 250])], [150, 250], False),
        ([(FIRST, [60, 100]), (RESUMED, [150, 250])], [60, 150, 250], False),
        ([(FIRST, [100]), (range(120, 260, 10), [150, 250])], [100, 150, 250], False),
        ([(FIRST, [100]), (RESUMED, [300, 500])], [100, 300, 500], False),
        ([(FIRST, [100]), (range(10, 150, 10), [150, 250])], [100, 150, 250], False),
        ([(FIRST, [100]), (range(10, 260, 10), [150, 250])], [100, 150, 250], False),
        ([(FIRST, [100]), ([*RESUMED, 9, 260], [150, 250])], [100, 150, 250], False),
        ([(FIRST, [100]), (range(60, 310, 10), [200, 300])], [100, 200, 300], True),
        ([(FIRST, [100]), (RESUMED, [])], [100], True),
        ([(FIRST[:7], [100]), (RESUMED, [150, 250])], [100, 150, 250], True),
    ],
    ids=[
        "twice",
        "an attempt with no score",
        "a score at the checkpoint",
        "no step back",
        "scores by frame",
        "a count that is not saved",
        "a log that is written anew",
        "no count",
        "perhaps behind by a warm-up",
        "no later score",
        "behind at the crash",
    ],
)
def test_a_value_is_dropped_only_if_both_logs_count_the_same_steps(
    tmp_path, log, attempts, steps, is_in_doubt
):
    found = after(tmp_path, log, attempts)
    assert list(found.curve.steps) == steps
    assert any("a resume may have discarded" in doubt for doubt in found.doubts) == is_in_doubt


def test_a_log_by_epoch_says_nothing_of_steps(tmp_path):
    def log(folder, number, losses, scores):
        jsonl(folder / "train.jsonl", "loss", losses, "epoch")
        jsonl(folder / "eval.jsonl", "r", scores)

    assert list(after(tmp_path, log, CRASH).curve.steps) == [100, 150, 250]


@pytest.mark.parametrize("later", [[], [300]])
def test_a_purge_step_is_honoured_with_no_record_of_the_attempts(tmp_path, later):
    events(tmp_path, 1, r=[50, 60, 100])
    events(tmp_path, 2, purge_step=60, r=later)
    assert list(reading(tmp_path).curve.steps) == [50, *later]
