import contextlib
import dataclasses
import functools
import signal

import pytest
import torch
from support.training import interrupted, read_metrics

from gen_sweep.algorithms.common import memory
from gen_sweep.algorithms.common.config import TrainerConfig
from gen_sweep.algorithms.common.exits import BadInput, Stopped
from gen_sweep.algorithms.dqn.config import DQNConfig, parse_flags
from gen_sweep.algorithms.dqn.train import Training, train

SHORT = """--total_steps 400 --learning_starts 100 --train_steps 10 --updates 2 --target_steps 50
    --hidden_dims 16 16 --exploration_steps 200 --evaluations 4 --eval_episodes 2 --lr 0.02"""
EFFECTS = [
    *("--double", "--dueling", "--prioritized", "--hidden_dims 8", "--lr 0.1", "--gamma 0.5"),
    *("--lr_schedule constant", "--max_grad_norm 0.01", "--batch_size 5", "--buffer_size 120"),
    *("--learning_starts 200", "--train_steps 5", "--updates 1", "--target_steps 300"),
    *("--exploration_steps 900", "--epsilon_end 0.5", "--eval_epsilon 1", "--num_envs 2"),
    *("--total_steps 300", "--evaluations 2", "--eval_episodes 5", "--seed 2"),
]
PRIORITY_EFFECTS = ["--priority_alpha 1", "--priority_beta 1"]


def run(folder, flags):
    train(parse_flags([*flags.split(), "--device", "cpu", "--output_dir", str(folder)]))
    return read_metrics(folder)


@pytest.mark.parametrize("switches", ["", "--double --dueling --prioritized"])
def test_it_learns_cartpole(tmp_path, monkeypatch, switches):
    """Training is stopped once an evaluation has passed, since later ones could not undo that."""
    evaluate, least = Training.evaluate, 120

    def stopping_once_passed(training, members):
        results = evaluate(training, members)
        if results[0]["eval/return"] > least:
            signal.raise_signal(signal.SIGTERM)
        return results

    monkeypatch.setattr(Training, "evaluate", stopping_once_passed)
    flags = "--total_steps 12000 --hidden_dims 64 64 --exploration_steps 3000 --eval_episodes 5"
    with contextlib.suppress(Stopped):
        run(tmp_path, f"{flags} --updates 64 --train_steps 128 --target_steps 128 {switches}")
    assert max(row.get("eval/return", 0) for row in read_metrics(tmp_path)) > least


def test_it_learns_from_pixels(tmp_path):
    assert run(tmp_path, f"{SHORT} -t support.toy_tasks:Spot-v0 --lr 3e-3")[-1]["eval/return"] == 1


@pytest.mark.parametrize("task", ["ALE/Breakout-v5", "MinAtar/Breakout-v1", "FrozenLake-v1"])
def test_the_same_seed_gives_the_same_result(tmp_path, task):
    flags = f"{SHORT} -t {task} --total_steps 130 --evaluations 1 --eval_episodes 1 --batch_size 8"
    assert run(tmp_path / "first", flags) == run(tmp_path / "again", flags)


def test_each_flag_has_an_effect(tmp_path):
    for base, effects in ((SHORT, EFFECTS), (f"{SHORT} --prioritized", PRIORITY_EFFECTS)):
        plain = run(tmp_path / str(len(effects)), base)
        for flag in effects:
            assert run(tmp_path / flag, f"{base} {flag}") != plain, flag
    tested = {flag.split()[0][2:] for flag in EFFECTS + PRIORITY_EFFECTS}
    tested |= {field.name for field in dataclasses.fields(TrainerConfig)}
    tested |= {"checkpoint_replay", "threads", "stepping"}  # below, and with the environments
    assert {field.name for field in dataclasses.fields(DQNConfig)} == tested


@pytest.mark.parametrize(
    ("flags", "threads"), [("", 1), ("--threads 2", 2), ("-t support.toy_tasks:Spot-v0", 3)]
)
def test_only_pixel_tasks_use_many_threads_unasked(tmp_path, monkeypatch, request, flags, threads):
    request.addfinalizer(functools.partial(torch.set_num_threads, torch.get_num_threads()))
    torch.set_num_threads(3)
    monkeypatch.setattr(Training, "evaluate", lambda *_: [{"eval/return": torch.get_num_threads()}])
    assert run(tmp_path, f"{SHORT} --total_steps 50 {flags}")[-1]["eval/return"] == threads
    assert torch.get_num_threads() == 3


@pytest.mark.parametrize("kill", [False, True])
@pytest.mark.parametrize("keep", ["--checkpoint_replay", "--no_checkpoint_replay"])
def test_resuming_logs_each_step_once_and_learns_at_once_if_the_replay_was_kept(
    tmp_path, kill, keep
):
    flags = f"{SHORT} --checkpoint_seconds 0 --learning_starts 150 {keep}"
    with interrupted(Training, "checked_values", call=2 + kill, kill=kill):
        run(tmp_path, flags)
    rows = run(tmp_path, flags)
    assert [row["step"] for row in rows] == [100, 200, 300, 400]
    assert ("loss/td" in rows[2]) == (keep == "--checkpoint_replay")
    assert run(tmp_path, flags) == rows


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("-t Pendulum-v1", "Discrete actions"),
        ("--epsilon_end 2", "between 0 and 1"),
        ("--priority_alpha 1", "needs --prioritized"),
        ("-t ALE/Breakout-v5", "--buffer_size 12711 fits"),
    ],
)
def test_bad_flags_write_nothing(tmp_path, monkeypatch, flags, reason):
    monkeypatch.setattr(memory, "available_bytes", lambda: 10**8)
    with pytest.raises(BadInput, match=reason):
        run(tmp_path / "out", flags)
    assert not (tmp_path / "out").exists()
