import signal
import subprocess
import sys

import pytest
from support.lab import wait_until
from support.training import interrupted, read_metrics

from gen_sweep.algorithms.common.exits import BadInput, TrainingFailed
from gen_sweep.algorithms.ppo.agent import Agent
from gen_sweep.algorithms.ppo.config import parse_flags
from gen_sweep.algorithms.ppo.train import train

SHORT = "--total_steps 400 --num_envs 2 --rollout_steps 50 --evaluations 1 --eval_episodes 1"


def run(folder, flags):
    train(parse_flags([*flags.split(), "--device", "cpu", "--output_dir", str(folder)]))
    return read_metrics(folder)


@pytest.mark.parametrize(
    ("flags", "least"),
    [
        ("-t CartPole-v1 --total_steps 20000", 150),
        ("-t InvertedPendulum-v5 --total_steps 20000", 80),
    ],
)
def test_it_learns(tmp_path, flags, least):
    shared = "--rollout_steps 64 --lr 1e-3 --evaluations 1 --eval_episodes 5"
    assert run(tmp_path, f"{flags} {shared}")[-1]["eval/return"] > least


@pytest.mark.parametrize("task", ["pendulum", "lunar", "walker", "FrozenLake-v1"])
def test_the_same_seed_gives_the_same_result(tmp_path, task):
    first, again, other = (
        run(tmp_path / str(n), f"{SHORT} -t {task} -s {seed}") for n, seed in enumerate((1, 1, 2))
    )
    assert first == again != other
    assert "eval/return" in first[-1]


def test_episodes_gives_an_update_after_each(tmp_path):
    rows = run(tmp_path, "-e 3 --gaussian bounded --minibatch_size 0 --eval_episodes 1")
    assert [row["step"] for row in rows] == [200, 400, 600]


@pytest.mark.parametrize("kill", [False, True])
def test_resuming_keeps_what_was_learned_and_logs_each_step_once(tmp_path, kill):
    flags = f"{SHORT} --checkpoint_seconds 0"
    with interrupted(Agent, "learn", call=3, kill=kill):
        run(tmp_path, flags)
    before = read_metrics(tmp_path)
    rows = run(tmp_path, flags)
    assert [row["step"] for row in rows] == [100, 200, 300, 400]
    assert rows[: len(before)] == before
    assert run(tmp_path, flags) == rows


def test_sigterm_saves_and_exits_143(tmp_path):
    command = [sys.executable, "-m", "gen_sweep.algorithms.ppo", "--output_dir", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as trainer:
        wait_until(lambda: (tmp_path / "metrics.jsonl").exists() and read_metrics(tmp_path))
        trainer.send_signal(signal.SIGTERM)
        assert "ETA" in trainer.stderr.read()
    assert trainer.returncode == 143
    assert (tmp_path / "checkpoint.pt").exists()


def test_a_diverged_model_is_not_saved(tmp_path):
    with pytest.raises(TrainingFailed, match="lower learning rate"):
        run(tmp_path, f"{SHORT} --lr 1e30 --checkpoint_seconds 0")
    assert not (tmp_path / "checkpoint.pt").exists()


def test_a_flag_overrides_a_tasks_own_default():
    assert parse_flags(["--task", "pendulum"]).total_steps == 150_000
    assert parse_flags(["--total-steps", "7", "--task", "pendulum"]).total_steps == 7


@pytest.mark.parametrize(
    ("flags", "reason"),
    [("-t Pendlum-v1", "Did you mean"), ("--gamma 2", "between 0 and 1"), ("--lr nan", "above 0")],
)
def test_bad_flags_write_nothing(tmp_path, flags, reason):
    with pytest.raises(BadInput, match=reason):
        run(tmp_path / "out", flags)
    assert not (tmp_path / "out").exists()
