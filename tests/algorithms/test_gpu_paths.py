"""What can be checked of the GPU's paths without one. With one, the last test uses it."""

import importlib
import shutil

import pytest
import torch
from support.datasets import episodes, write
from support.lab import unavailable
from support.second_device import DEVICE, SecondDevice
from support.training import interrupted, read_metrics

from gen_sweep.algorithms.common.run import Run

PPO = (
    "--total_steps 200 --num_envs 2 --rollout_steps 25 --epochs 2 --evaluations 1 --eval_episodes 1"
)
DQN = "--total_steps 200 --learning_starts 50 --train_steps 20 --updates 2 --eval_episodes 1"
QMIX = "--task matrix/dependency --total_steps 200 --num_envs 4 --batch_size 4 --eval_interval 50"
MOREC = """--task Pendulum-v1 --dataset {data} --n_ensemble 3 --n_elites 2 --dynamics_hidden_dims 8
    --dynamics_max_epochs 1 --dynamics_reward_iterations 2 --dynamics_reward_steps 1 --epoch 3
    --step_per_epoch 3 --hidden_dims 16 16 --rollout_batch_size 8 --rollout_length 2 --batch_size 16
    --eval_episodes 1 --max_retain_num 2 --ensemble_choosing_interval 1 --auto_alpha
    --use_dynamics_reward --load_dynamics_path {out}/dynamics --dynamics_reward_path {out}/reward"""
CASES = {
    "ppo": PPO,
    "ppo bounded": f"{PPO} --gaussian bounded",
    "ppo recurrent": f"{PPO} -t support.toy_tasks:Spot-v0 --recurrent --sequence_steps 5",
    "dqn": DQN,
    "dqn pixels": f"{DQN} -t support.toy_tasks:Spot-v0 --double --dueling --prioritized",
    "qmix": QMIX,
    "qmix decomposed": f"{QMIX} --decomposition task_rnn --optimizer rmsprop",
    "morec": MOREC,
    "morec mobile": f"{MOREC} --algo_name mobile --distill_dynamics_reward",
}


@pytest.fixture
def train(tmp_path):
    write(data := tmp_path / "data.hdf5", episodes(3, 1, lengths=(200, 200), falls=(False, False)))

    def train(case, folder, *flags):
        package = f"gen_sweep.algorithms.{case.split()[0]}"
        words = CASES[case].format(data=data, out=tmp_path / folder).split()
        words += ["--output_dir", str(tmp_path / folder), "--checkpoint_seconds", "0", *flags]
        config = importlib.import_module(f"{package}.config").parse_flags(words)
        importlib.import_module(f"{package}.train").train(config)
        return read_metrics(tmp_path / folder)

    torch.compiler.reset()
    return train


def assert_alike(rows, others, tolerance=1e-3):
    assert len(rows) == len(others)
    for row, other in zip(rows, others, strict=True):
        assert row == pytest.approx(other, rel=tolerance, abs=tolerance / 100)


def test_the_stand_in_refuses_what_cuda_would():
    with SecondDevice():
        there = torch.ones(2).to(DEVICE) * 2
        assert (there + torch.ones(2, device=there.device)).cpu().numpy().tolist() == [3, 3]
        assert there.numpy(force=True).tolist() == [2, 2]
        for wrong in (
            lambda: there + torch.ones(2),
            there.numpy,
            lambda: torch.ones(2)[there.long()],
        ):
            with pytest.raises(AssertionError):
                wrong()


@pytest.mark.parametrize("case", CASES)
def test_no_tensor_is_made_on_the_wrong_device_even_on_resuming(train, monkeypatch, case):
    for module in ("common.online", "qmix.train", "morec.train"):
        monkeypatch.setattr(f"gen_sweep.algorithms.{module}.choose_device", lambda *_: DEVICE)
    with SecondDevice() as device:
        with interrupted(Run, "save", call=2, kill=True):
            train(case, "out")
        assert "eval/return" in train(case, "out")[-1]
    assert device.products


@pytest.mark.parametrize("case", [case for case in CASES if case != "ppo bounded"])
def test_the_compiled_update_matches_the_plain_one(train, monkeypatch, case):
    real, graphs = torch.compile, []

    def without_code_generation(function, **options):  # which takes half a minute a trainer
        graphs.append(function)
        options = options if "backend" in options else {"backend": "aot_eager", "fullgraph": True}
        return real(function, **options)

    monkeypatch.setattr(torch, "compile", without_code_generation)
    assert_alike(train(case, "compiled", "--compile"), train(case, "plain"))
    assert graphs


def test_so_does_generated_code(train):
    if not shutil.which("g++"):
        unavailable("g++ not installed")
    assert_alike(train("dqn", "compiled", "--compile"), train("dqn", "plain"))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
@pytest.mark.parametrize("flags", [[], ["--compile"]])
@pytest.mark.parametrize("case", CASES)
def test_on_a_real_gpu(train, case, flags):
    assert "eval/return" in train(case, "out", "--device", "cuda", *flags)[-1]
