"""The trainers' paths for a GPU. Stand-ins check them anywhere, and `make gpu` on a real one."""

import importlib
import shutil

import pytest
import torch
from support import graph_stand_in
from support.datasets import episodes, write
from support.graph_stand_in import Graph, Stream
from support.lab import unavailable
from support.second_device import DEVICE, SecondDevice
from support.training import interrupted, read_metrics

from gen_sweep.algorithms.common.graphs import Graphed
from gen_sweep.algorithms.common.packs import Job
from gen_sweep.algorithms.common.run import Run

PPO = (
    "--total_steps 200 --num_envs 2 --rollout_steps 25 --epochs 2 --evaluations 1 --eval_episodes 1"
)
DQN = "--total_steps 200 --learning_starts 50 --train_steps 20 --updates 2 --eval_episodes 1"
QMIX = """--task matrix/dependency --total_steps 200 --num_envs 4 --batch_size 4 --eval_interval 50
    --updates_per_episode 1 --target_update_episodes 8"""
# No rollout ends, because a graph goes on stepping those that have, and so draws other numbers.
MOREC = """--task Pendulum-v1 --dataset {data} --n_ensemble 3 --n_elites 2 --dynamics_hidden_dims 8
    --dynamics_max_epochs 6 --dynamics_reward_iterations 3 --dynamics_reward_steps 3 --epoch 3
    --step_per_epoch 3 --hidden_dims 16 16 --rollout_batch_size 8 --rollout_length 3 --batch_size 16
    --eval_episodes 1 --max_retain_num 2 --ensemble_choosing_interval 1 --auto_alpha --real_ratio .5
    --use_dynamics_reward --terminal_dynamics_reward 0 --rollout_freq 2 --precision float32"""
PLANET = """--task support.ledge:Ledge-v0 --total_steps 40 --seed_episodes 1 --updates 2 --horizon 2
    --batch_size 2 --chunk_length 2 --belief_size 4 --state_size 2 --hidden_size 8 --candidates 6
    --elites 2 --iterations 1 --action_repeat 6 --evaluations 1 --eval_episodes 1 --free_nats 0"""
CASES = {
    "ppo": PPO,
    "ppo bounded": f"{PPO} --gaussian bounded",
    "ppo recurrent": f"{PPO} -t support.toy_tasks:Spot-v0 --recurrent --sequence_steps 5",
    "dqn": DQN,
    "dqn pixels": f"{DQN} -t support.toy_tasks:Spot-v0 --double --dueling --prioritized",
    "qmix": QMIX,
    "qmix decomposed": f"{QMIX} --decomposition task_rnn --optimizer rmsprop",
    "morec": f"{MOREC} --distill_dynamics_reward",
    "morec mobile": f"{MOREC} --algo_name mobile --no_distill_dynamics_reward",
    "planet": PLANET,
    "planet pixels": f"{PLANET} --pixels --conv_channels 2 2",
    "planet patches": f"{PLANET} --pixels --conv_channels 2 2 --conv_stride 4 --overshooting 1",
}
TRAINERS = [case for case in CASES if " " not in case]
STAGES = {
    "morec": {
        "DynamicsTraining._descend",
        "RewardTraining._train_discriminator",
        "RewardTraining._train_generator",
        "DistilledReward._descend",
        "Simulator.step",
        "Learner._learn_from_draws",
    },
    "planet": {"Agent._descend", "Agent._filter_and_plan"},
}


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Trains a pack, and returns its last seed's metrics."""
    write(data := tmp_path / "data.hdf5", episodes(3, 1, lengths=(200, 200), falls=(False, False)))

    def train(case, folder, flags="", seeds=(1,)):
        package = f"gen_sweep.algorithms.{case.split()[0]}"
        parse = importlib.import_module(f"{package}.config").parse_flags
        words = f"{CASES[case].format(data=data)} --checkpoint_seconds 0 {flags}".split()
        configs = [
            parse([*words, "-s", str(seed), "--output_dir", str(tmp_path / folder / str(seed))])
            for seed in seeds
        ]
        importlib.import_module(f"{package}.train").train_pack(list(map(Job, configs)))
        return read_metrics(configs[-1].output_dir)

    torch.compiler.reset()
    monkeypatch.setattr(Graphed, "_capture_has_failed", False)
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
    for module in ("common.online", "qmix.train", "morec.train", "planet.train"):
        target = f"gen_sweep.algorithms.{module}.choose_device"
        monkeypatch.setattr(target, lambda *_, **__: DEVICE)
    with SecondDevice() as device:
        with interrupted(Run, "save", call=3, kill=True):
            train(case, "out", seeds=(1, 2))
        assert "eval/return" in train(case, "out", seeds=(1, 2))[-1]
    assert device.products


@pytest.mark.parametrize("case", CASES)
def test_replayed_graphs_learn_what_plain_updates_do(train, monkeypatch, capsys, case):
    graph_stand_in.install(monkeypatch)
    plain = train(case, "plain", "--device cpu --no_cuda_graphs", seeds=[2])
    assert Graph.replays == 0
    assert_alike(train(case, "graphs", "--device cpu", seeds=(1, 2)), plain)
    assert Graph.replays and "could not be captured" not in capsys.readouterr().err


@pytest.mark.parametrize("case", STAGES)
def test_every_stage_is_captured(train, monkeypatch, case):
    graph_stand_in.install(monkeypatch)
    capture, captured = Graphed._capture, set()

    def noted(graphed, inputs):
        captured.add(graphed._update.__qualname__)
        return capture(graphed, inputs)

    monkeypatch.setattr(Graphed, "_capture", noted)
    train(case, "out", "--device cpu")
    assert captured == STAGES[case]


@pytest.mark.parametrize("case", TRAINERS)
def test_a_checkpoint_resumes_with_graphs_or_without(train, monkeypatch, case):
    graph_stand_in.install(monkeypatch)
    results = []
    for folder, *modes in (("a", "", "no_"), ("b", "no_", ""), ("c", "no_", "no_")):
        with interrupted(Run, "save", call=2, kill=True):
            train(case, folder, f"--device cpu --{modes[0]}cuda_graphs")
        results.append(train(case, folder, f"--device cpu --{modes[1]}cuda_graphs"))
    assert_alike(results[0], results[2])
    assert_alike(results[1], results[2])


@pytest.mark.parametrize("case", TRAINERS)
def test_training_goes_on_if_no_capture_works(train, monkeypatch, capsys, case):
    graph_stand_in.install(monkeypatch)
    monkeypatch.setattr(graph_stand_in, "_needs_the_host", lambda *_: True)
    plain = train(case, "plain", "--device cpu --no_cuda_graphs")
    assert_alike(train(case, "fallen back", "--device cpu"), plain)
    assert capsys.readouterr().err.count("could not be captured") == 1


@pytest.mark.parametrize("case", TRAINERS)
def test_a_capture_that_fails_after_the_backward_pass_leaves_no_gradient(
    train, monkeypatch, capsys, case
):
    def is_adams_step(operation, _arguments):
        return "_fused_adam" in str(operation)

    graph_stand_in.install(monkeypatch)
    monkeypatch.setattr(graph_stand_in, "_needs_the_host", is_adams_step)
    flags = "--device cpu"
    if case == "planet":  # or a decision is captured before any update
        flags += " --updates 4"
    plain = train(case, "plain", f"{flags} --no_cuda_graphs", seeds=[2])
    assert_alike(train(case, "fallen back", flags, seeds=(1, 2)), plain)
    assert capsys.readouterr().err.count("could not be captured") == 1


def test_a_pack_that_trains_its_own_models_uses_one_stream_and_frees_its_graphs(train, monkeypatch):
    graph_stand_in.install(monkeypatch)
    train("morec", "out", "--device cpu", seeds=(1, 2))
    assert Stream.made == 1
    assert [workspace.is_freed for workspace in Graph.workspaces.values()] == [True]


def test_a_qmix_pack_of_nine_keeps_its_shape_as_its_seeds_finish(train, monkeypatch, tmp_path):
    sizes = []

    def noting_the_stack(function, **_options):
        def noted(weights, rows, real):
            sizes.append(len(rows))
            return function(weights, rows, real)

        return noted

    # Seeds that resume from different steps finish in different rounds.
    seeds = range(1, 10)
    for seed in seeds:
        train("qmix", "packed", f"--device cpu --total_steps {10 * seed}", seeds=[seed])
    shutil.copytree(tmp_path / "packed", tmp_path / "alone")
    monkeypatch.setattr(torch, "compile", noting_the_stack)
    flags = "--device cpu --total_steps 130"
    packed = train("qmix", "packed", f"{flags} --compile", seeds=seeds[::-1])
    assert set(sizes) == {9}
    assert_alike(packed, train("qmix", "alone", flags, seeds=[1]))


@pytest.mark.parametrize("case", ["qmix", "qmix decomposed"])
def test_a_qmix_seed_with_no_batch_is_untouched_by_its_packs_updates(train, monkeypatch, case):
    graph_stand_in.install(monkeypatch)
    flags = "--device cpu --total_steps 300 --batch_size 16 --updates_per_episode 0.375"
    # Seed 1 resumes with a batch in its replay. Seed 2 has none yet, and later falls out of step.
    for seed, rounds in ((1, 4), (2, 1)):
        with interrupted(Run, "save", call=rounds + 1, kill=True):
            train(case, "packed", flags, seeds=[seed])
    packed = train(case, "packed", flags, seeds=(1, 2))
    assert Graph.replays
    assert_alike(packed, train(case, "alone", f"{flags} --no_cuda_graphs", seeds=[2]))


@pytest.mark.parametrize(
    "case", [c for c in CASES if c not in ("ppo bounded", "planet", "planet pixels")]
)
def test_the_compiled_update_matches_the_plain_one(train, monkeypatch, case):
    real, functions = torch.compile, []

    def without_code_generation(function, **options):  # which takes half a minute a trainer
        functions.append(function)
        return real(function, **options | {"backend": "aot_eager"})

    monkeypatch.setattr(torch, "compile", without_code_generation)
    assert_alike(train(case, "compiled", "--compile"), train(case, "plain"))
    assert functions


def test_so_does_generated_code(train):
    if not shutil.which("g++"):
        unavailable("g++ not installed")
    assert_alike(train("dqn", "compiled", "--compile"), train("dqn", "plain"))


@pytest.mark.parametrize(
    ("trainer", "flags", "expected"),
    [
        ("ppo", "-t CartPole-v1", "cpu"),
        ("ppo", "-t pendulum", "cpu"),
        ("ppo", "-t lunar", "cpu"),
        ("ppo", "-t MinAtar/Breakout-v1", "cuda"),
        ("dqn", "-t CartPole-v1", "cpu"),
        ("dqn", "-t CartPole-v1 --hidden_dims 512 512", "cuda"),
        ("dqn", "-t CartPole-v1 --device cuda", "cuda"),
        ("dqn", "-t MinAtar/Breakout-v1", "cuda"),
        ("qmix", "-t matrix/two_step", "cpu"),
        ("qmix", "-t matrix/dependency", "cpu"),
        ("qmix", "-t mpe/simple_spread", "cuda"),
        ("planet", "-t pendulum", "cpu"),
        ("planet", "-t pendulum --pixels", "cuda"),
        ("planet", "-t MountainCarContinuous-v0", "cuda"),
    ],
)
def test_auto_keeps_tiny_networks_on_the_cpu(monkeypatch, trainer, flags, expected):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    package = f"gen_sweep.algorithms.{trainer}"
    config = importlib.import_module(f"{package}.config").parse_flags(flags.split())
    assert importlib.import_module(f"{package}.train").Trainer(config, 1).device.type == expected


@pytest.mark.gpu
@pytest.mark.parametrize("flags", ["", "--compile"])
@pytest.mark.parametrize("case", CASES)
def test_a_real_gpu_replays_graphs_that_learn_what_plain_updates_do(train, capsys, case, flags):
    plain = train(case, "plain", "--device cuda --no_cuda_graphs", seeds=[2])
    assert_alike(train(case, "graphs", f"--device cuda {flags}", seeds=(1, 2)), plain, 0.02)
    assert "could not be captured" not in capsys.readouterr().err


@pytest.mark.gpu
@pytest.mark.parametrize(("first", "then"), [("cuda", "cpu"), ("cpu", "cuda")])
@pytest.mark.parametrize("case", CASES)
def test_a_checkpoint_moves_between_a_real_gpu_and_the_cpu(train, capsys, case, first, then):
    with interrupted(Run, "save", call=2, kill=True):
        train(case, "out", f"--device {first}")
    assert "eval/return" in train(case, "out", f"--device {then}")[-1]
    said = capsys.readouterr().err
    assert "Resuming" in said and "could not be captured" not in said
