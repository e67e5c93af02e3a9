"""Seeds in a pack share nothing, and each can go on alone."""

import json

import pytest
import torch
from support.lab import REPOSITORY
from support.training import interrupted, read_metrics

from gen_sweep.algorithms.common.exits import TrainingFailed
from gen_sweep.algorithms.common.packs import Job
from gen_sweep.algorithms.dqn import config as dqn_config
from gen_sweep.algorithms.dqn import train as dqn
from gen_sweep.algorithms.ppo import config as ppo_config
from gen_sweep.algorithms.ppo import train as ppo

SHARED = "--total_steps 400 --evaluations 4 --eval_episodes 3 --device cpu"
# The clipping is tight, so that a norm taken across seeds would show.
TRAINERS = {
    "ppo": (ppo, ppo_config, "--num_envs 4 --rollout_steps 25 --minibatch_size 50 --epochs 2"),
    "dqn": (dqn, dqn_config, "--learning_starts 50 --train_steps 10 --updates 2 --lr 1e-4"),
}


def train(trainer, flags, seeds, folder):
    module, config, own = TRAINERS[trainer]
    words = f"{SHARED} {own} --max_grad_norm 0.1 {flags}".split()
    folder.mkdir(exist_ok=True)
    folders = {seed: folder / str(seed) for seed in seeds}
    configs = (
        config.parse_flags([*words, "-s", str(s), "--output_dir", str(f)])
        for s, f in folders.items()
    )
    module.train_pack([Job(config, folder / f"{config.seed}.told") for config in configs])


def weights(folder):
    state = torch.load(folder / "checkpoint.pt", weights_only=True)["state"]
    return state["learner"]["network"]


def assert_same_run(folder, other):
    for row, alone in zip(read_metrics(folder), read_metrics(other), strict=True):
        assert row == pytest.approx(alone, rel=1e-3, abs=1e-5)
    torch.testing.assert_close(weights(folder), weights(other), rtol=1e-3, atol=2e-5)


@pytest.mark.parametrize(
    ("trainer", "flags"),
    [
        ("ppo", "-t pendulum"),
        ("ppo", "-t lunar --gaussian bounded"),
        ("ppo", "-t CartPoleNoVel-v1 --recurrent"),
        ("ppo", "-t MinAtar/Breakout-v1 --lr 1e-4"),
        ("ppo", "-t CartPole-v1 --episodes 3"),
        ("dqn", "-t CartPole-v1 --exploration_steps 100"),
        ("dqn", "-t CartPole-v1 --double --dueling --prioritized --num_envs 2 --buffer_size 90"),
    ],
)
def test_a_seed_in_a_pack_learns_what_it_would_alone(tmp_path, trainer, flags):
    train(trainer, flags, [1, 2, 3], tmp_path / "pack")
    train(trainer, flags, [2], tmp_path / "alone")
    assert_same_run(tmp_path / "pack/2", tmp_path / "alone/2")
    assert read_metrics(tmp_path / "pack/1") != read_metrics(tmp_path / "pack/2")


@pytest.mark.parametrize(("trainer", "flags"), [("ppo", ""), ("dqn", "--prioritized")])
def test_one_seeds_nan_fails_only_that_seed(tmp_path, trainer, flags):
    flags += " -t support.toy_tasks:Poisoned-v0"
    with pytest.raises(TrainingFailed, match="nan"):
        train(trainer, flags, [1, 2, 3], tmp_path / "pack")
    told = [json.loads((tmp_path / f"pack/{seed}.told").read_text()) for seed in (1, 2, 3)]
    assert [outcome["exit_code"] for outcome in told] == [0, 1, 0]
    train(trainer, flags, [3], tmp_path / "alone")
    assert_same_run(tmp_path / "pack/3", tmp_path / "alone/3")


@pytest.mark.parametrize(("trainer", "flags"), [("ppo", ""), ("dqn", "--prioritized")])
def test_a_seed_resumes_alone_or_in_any_pack(tmp_path, trainer, flags, capsys):
    for folder in ("a", "b"):
        with interrupted(TRAINERS[trainer][0].Training, "largest_weights", call=2):
            train(trainer, flags, [1, 2], tmp_path / folder)
    train(trainer, flags, [2], tmp_path / "a")
    capsys.readouterr()
    train(trainer, flags, [3, 2, 1], tmp_path / "b")
    assert "Resuming at step 200" in capsys.readouterr().err
    assert_same_run(tmp_path / "a/2", tmp_path / "b/2")
    for seed in "123":
        assert [row["step"] for row in read_metrics(tmp_path / "b" / seed)] == [100, 200, 300, 400]


@pytest.mark.parametrize("trainer", TRAINERS)
def test_a_sweep_trains_its_seeds_in_one_process(lab, trainer):
    lab.experiment(
        command=f"{{python}} -m gen_sweep.algorithms.{trainer} {SHARED} {TRAINERS[trainer][2]}"
        + " --output_dir {job_dir}",
        base={"task": "support.toy_tasks:Poisoned-v0"},
        exclusive={"seed": [1, 2, 3]},
        templates={"information": "run{seed}"},
        env={"PYTHONPATH": str(REPOSITORY / "tests")},
        pack=8,
    )
    lab.run(code=1)
    jobs = sorted(lab.jobs(), key=lambda job: job["params"]["seed"])
    assert [job["state"] for job in jobs] == ["done", "failed", "done"]
    assert "nan" in jobs[1]["error"]
    assert "3 seeds" in lab.gen_sweep("logs", "exp.py", "--where", "seed=3").stdout
    row = json.loads(lab.gen_sweep("report", "exp.py", "--metric", "eval/return", "--json").stdout)
    assert row["n"] == 2
