import dataclasses
import math
import re

import pytest
import torch
from support.datasets import as_neorl, episodes, write
from support.training import interrupted, read_metrics

from gen_sweep.algorithms.common.config import TrainerConfig
from gen_sweep.algorithms.common.exits import BadInput, TrainingFailed
from gen_sweep.algorithms.morec import precision
from gen_sweep.algorithms.morec.config import DynamicsConfig, MorecConfig, RewardConfig, idle_flags
from gen_sweep.algorithms.morec.learner import Learner
from gen_sweep.algorithms.morec.model.dynamics_training import DynamicsTraining
from gen_sweep.algorithms.morec.model.reward_training import RewardTraining
from gen_sweep.algorithms.morec.rollouts import Simulator
from gen_sweep.algorithms.morec.sac import SAC
from gen_sweep.algorithms.morec.train import train

# A flag, and the flags under which it matters.
EFFECTS = {
    **dict.fromkeys(
        [
            *("--seed 2", "--algo_name mobile", "--no_use_dynamics_reward", "--precision bfloat16"),
            *("--n_ensemble 4", "--n_elites 1", "--dynamics_hidden_dims 8", "--dynamics_lr 0.01"),
            *("--dynamics_weight_decay 1 1 1", "--dynamics_max_epochs 1"),
            *("--dynamics_reward_iterations 2", "--dynamics_reward_steps 1"),
            *("--dynamics_reward_seed 1", "--max_retain_num 2", "--ensemble_choosing_interval 2"),
            *("--d_clip 0.5", "--load_min_max", "--distill_dynamics_reward"),
            "--no_calibrate_dynamics_reward",
            *("--reward_use_type select_elite", "--resample_num_in_transition 2"),
            *("--terminal_dynamics_reward 0", "--penalty_coef 0", "--model_retain_epochs 1"),
            *("--rollout_freq 7", "--rollout_batch_size 9", "--rollout_length 1"),
            *("--hidden_dims 8", "--num_q_ensemble 3", "--actor_lr 0.01", "--critic_lr 0.01"),
            *("--gamma 0.5", "--tau 0.5", "--alpha 0.5", "--auto_alpha", "--deterministic_backup"),
            *("--epoch 1", "--step_per_epoch 4", "--batch_size 9", "--real_ratio 1"),
            *("--no_lr_scheduler", "--eval_episodes 3"),
        ],
        "",
    ),
    "--minimal_rollout_length 2": "--terminal_dynamics_reward 2",
    "--alpha_lr 0.1": "--auto_alpha",
    "--target_entropy 5": "--auto_alpha",
    "--num_samples 2": "--algo_name mobile",
    "--transition_choice mean": "--no_use_dynamics_reward",
    "--transition_choice oracle": "--no_use_dynamics_reward",
    "--resample_num_in_transition 3": "--no_use_dynamics_reward --transition_choice oracle",
}


@pytest.fixture(scope="module")
def metrics_with(tiny, tmp_path_factory):
    known = {}

    def run(flags=""):
        if flags not in known:
            folder = tmp_path_factory.mktemp("run")
            train(tiny(folder, flags))
            known[flags] = read_metrics(folder)
        return known[flags]

    return run


@pytest.mark.parametrize("flag", EFFECTS)
def test_each_flag_has_an_effect(metrics_with, flag):
    assert metrics_with(f"{EFFECTS[flag]} {flag}") != metrics_with(EFFECTS[flag])


def test_no_flag_is_missing_from_that_list():
    listed = {flag.split()[0].removeprefix("--").removeprefix("no_") for flag in EFFECTS}
    common = {field.name for field in dataclasses.fields(TrainerConfig)}
    paths = {"load_dynamics_path", "dynamics_reward_path"}
    flags = {field.name for field in dataclasses.fields(MorecConfig)}
    assert flags <= listed | common | paths | MorecConfig.FREE_ON_RESUME


def test_with_no_flag_scoring_is_exact_and_arithmetic_is_float32(metrics_with, monkeypatch):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: True)
    for config in (MorecConfig(), DynamicsConfig(task="t"), RewardConfig(task="t")):
        for device in map(torch.device, ("cpu", "cuda")):
            assert precision.inner_dtype(config.precision, device) == torch.float32
            assert not precision.uses_tf32(config.precision, device)
    assert metrics_with() == metrics_with("--precision float32 --no_distill_dynamics_reward")


@pytest.mark.parametrize(
    ("flag", "device", "dtype", "tf32"),
    [
        ("auto", "cpu", torch.bfloat16, False),
        ("auto", "cuda", torch.float32, True),
        ("tf32", "cpu", torch.float32, False),
        ("tf32", "cuda", torch.float32, True),
        ("bfloat16", "cuda", torch.bfloat16, False),
    ],
)
def test_faster_arithmetic_is_given_on_request(monkeypatch, flag, device, dtype, tf32):
    monkeypatch.setattr(precision, "cpu_has_bfloat16", lambda: True)
    assert precision.inner_dtype(flag, torch.device(device)) == dtype
    assert precision.uses_tf32(flag, torch.device(device)) == tf32


def test_flags_that_others_switch_off_are_named():
    config = MorecConfig(d_clip=1.0, auto_alpha=True, alpha=0.1, calibrate_dynamics_reward=False)
    assert idle_flags(config) == [
        "no effect without --use_dynamics_reward: --no_calibrate_dynamics_reward, --d_clip",
        "no effect with --auto_alpha: --alpha",
    ]


@pytest.mark.parametrize(
    ("task", "name", "arrays"),
    [
        ("hopper-medium-v2", "hopper_medium-v2.hdf5", episodes()),
        ("HalfCheetah-v3-L", "HalfCheetah-v3-low-1000-train-noise.npz", as_neorl(episodes(18, 6))),
    ],
    ids=["D4RL", "NeoRL"],
)
def test_a_published_task_goes_from_its_file_to_a_score(tiny, tmp_path, task, name, arrays):
    write(tmp_path / "d4rl" / name, arrays)
    train(tiny(tmp_path / "out", f"--task {task} --dataset None"))
    start, first, last = read_metrics(tmp_path / "out")
    assert start["dataset/return"] == 345
    scores = [row["eval/normalized_score"] for row in (first, last)]
    assert last["eval/normalized_score_last10"] == pytest.approx(sum(scores) / 2)
    assert {"rollout/length", "rollout/dynamics_reward", "loss/critic", "loss/actor"} < set(last)
    assert 0 <= last["rollout/ended_early"] <= 1


@pytest.mark.parametrize("kill", [False, True], ids=["SIGTERM", "kill"])
@pytest.mark.parametrize(
    ("owner", "method", "call"),
    [
        (DynamicsTraining, "advance", 2),
        (RewardTraining, "advance", 3),
        (Simulator, "step", 5),
        (SAC, "update", 13),
    ],
)
def test_resuming_in_any_stage_gives_the_uninterrupted_result(
    tiny, metrics_with, tmp_path, capsys, owner, method, call, kill
):
    flags = "--auto_alpha --distill_dynamics_reward"
    config = tiny(tmp_path, flags + " --checkpoint_seconds 0" * kill)
    with interrupted(owner, method, call, kill):
        train(config)
    train(config)
    assert "Resuming" in capsys.readouterr().err
    assert read_metrics(tmp_path) == metrics_with(flags)


@pytest.mark.parametrize(
    ("flags", "warning"),
    [
        ("--terminal_dynamics_reward 2", "ends 100.0% of rollouts.*100% of real steps score below"),
        ("--terminal_dynamics_reward 0", "ends 0.0% of rollouts.*0.0 is likely too low"),
        ("--terminal_dynamics_reward 2 --no_calibrate_dynamics_reward", "ends 100.0%.*Remove that"),
        ("--minimal_rollout_length 3", "ends 0.0% of rollouts.*--minimal_rollout_length below"),
    ],
)
def test_a_reward_that_ends_all_rollouts_or_none_gets_one_warning(
    tiny, tmp_path, capsys, flags, warning
):
    write(data := tmp_path / "data.hdf5", episodes(3, 1))  # Pendulum itself ends none
    train(tiny(tmp_path / "out", f"--task Pendulum-v1 --dataset {data} --epoch 4 {flags}"))
    assert len(re.findall(warning, capsys.readouterr().err)) == 1


@pytest.mark.parametrize("schedule", ["--lr_scheduler", "--no_lr_scheduler"])
def test_a_finished_run_is_left_as_it_is_and_can_be_extended(tiny, tmp_path, capsys, schedule):
    for flags, steps in (("", [0, 10, 20]), ("", [0, 10, 20]), ("--epoch 3", [0, 10, 20, 30])):
        train(tiny(tmp_path, f"{schedule} {flags}"))
        assert [row["step"] for row in read_metrics(tmp_path)] == steps
        assert ("this is not one longer run" in capsys.readouterr().err) == bool(flags)


def test_a_run_does_not_resume_on_other_data(tiny, tmp_path):
    train(tiny(tmp_path))
    with pytest.raises(BadInput, match="holds a run on other data"):
        train(tiny(tmp_path, f"--dataset {tmp_path}/other.hdf5 --collect_random 99"))


def test_a_non_finite_loss_stops_the_run_and_keeps_the_last_good_checkpoint(
    tiny, tmp_path, monkeypatch
):
    update = Learner.update

    def poisoned(learner, step):
        if step == 13:
            learner._buffers[0].ring.rows.fill_(math.nan)
        update(learner, step)

    monkeypatch.setattr(Learner, "update", poisoned)
    with pytest.raises(TrainingFailed, match="loss/critic is nan"):
        train(tiny(tmp_path, "--checkpoint_seconds 0"))
    assert torch.load(tmp_path / "checkpoint.pt", weights_only=True)["state"]["step"] == 10


def test_diverged_dynamics_are_not_cached(tiny, tmp_path):
    with pytest.raises(TrainingFailed, match="dynamics"):
        train(tiny(tmp_path, "--dynamics_lr 1e30"))
    assert not (tmp_path / "dynamics").exists()


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--transition_choice mean", "would both choose each rollout step"),
        ("--n_elites 9", "at most --n_ensemble"),
        ("--dynamics_weight_decay 1", "needs 3 values"),
        ("--dynamics_reward_device cuda:99", "--dynamics_reward_device is cuda:99"),
        ("--task CartPole-v1 --dataset {}/new.hdf5 --collect_random 99", "bounded vector"),
        ("--task Pendulum-v1", "was recorded in InvertedPendulum-v5"),
    ],
)
def test_bad_flags_write_nothing(tiny, tmp_path, flags, reason):
    with pytest.raises(BadInput, match=reason):
        train(tiny(tmp_path / "out", flags.format(tmp_path)))
    assert not (tmp_path / "out").exists()


def test_it_learns_to_balance_from_random_data(tiny, tmp_path):
    flags = """--dynamics_hidden_dims 32 32 --dynamics_max_epochs 60 --dynamics_lr 5e-3
        --dynamics_reward_iterations 10 --dynamics_reward_steps 10 --terminal_dynamics_reward 0
        --hidden_dims 64 64 --batch_size 128 --actor_lr 2e-3 --critic_lr 2e-3 --tau 0.05
        --epoch 4 --step_per_epoch 400 --rollout_freq 200 --rollout_batch_size 300
        --rollout_length 10 --penalty_coef 0.5"""
    train(tiny(tmp_path, flags))
    start, *_, last = read_metrics(tmp_path)
    # So short a run levels off at 20 to 40, and where depends on the CPU's rounding.
    assert last["eval/return_last10"] > 3 * start["dataset/return"]
