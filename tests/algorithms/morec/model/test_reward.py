import dataclasses
import math

import pytest
import torch

from gen_sweep.algorithms.common.buffers import Transitions
from gen_sweep.algorithms.morec.config import MorecConfig
from gen_sweep.algorithms.morec.model.distillation import DistilledReward
from gen_sweep.algorithms.morec.model.reward import Features, load_reward, reward_of_logits
from gen_sweep.algorithms.morec.model.reward_training import RewardTraining

CONFIG = MorecConfig(
    dynamics_reward_iterations=12, dynamics_reward_steps=12, ensemble_choosing_interval=3
)


@pytest.fixture(scope="module")
def learned(pendulum, tmp_path_factory):
    folder = tmp_path_factory.mktemp("reward")
    training = RewardTraining(pendulum[:1500], CONFIG)
    while training.done < training.total:
        training.advance()
    training.save(folder)
    return lambda **flags: load_reward(
        folder, dataclasses.replace(CONFIG, **flags), torch.device("cpu")
    )


def candidates(real, sizes):
    """The true s' - s, plus errors of each size."""
    noise = torch.randn(len(real), len(sizes), 4) * real.delta.std(dim=0)
    return real.delta.unsqueeze(1) + noise * torch.tensor(sizes).unsqueeze(1)


def test_the_reward_runs_from_0_313_through_0_693_to_1_313():
    logits, levels = torch.tensor([[-99.0, -4, -1, 2, 99]]), torch.tensor([[-4.0, 2]])
    rewards = reward_of_logits(logits, levels, scale=1, d_clip=1)
    assert rewards.tolist() == pytest.approx([0.313, 0.313, 0.693, 1.313, 1.313], abs=1e-3)
    assert reward_of_logits(logits, levels, 1, d_clip=0.6).max() == pytest.approx(-math.log(0.4))


def test_snapshots_are_averaged_as_probabilities():
    reward = reward_of_logits(torch.tensor([[9.0], [-9]]), torch.tensor([[-1.0, 1]] * 2), 3, 1)
    assert reward.item() == pytest.approx(math.log(2))


def test_a_constant_column_gives_finite_features(pendulum):
    flat = Transitions(pendulum.rows.clone(), 4)
    flat.observation[:, 0] = flat.next_observation[:, 0] = 7
    assert Features.fit(flat)(flat.state_action, flat.delta).isfinite().all()


def test_unseen_real_steps_pass_and_larger_errors_score_lower(learned, pendulum):
    torch.manual_seed(0)
    unseen = pendulum[1500:]
    scores = learned()(unseen.state_action, candidates(unseen, [0, 0.1, 1]))
    exact, near, far = scores.mean(dim=0)
    assert exact > near > far
    assert (scores[:, 0] > 0.6).float().mean() > 0.9
    assert (scores[:, 2] < 0.6).float().mean() > 0.7


def test_of_the_last_snapshots_every_so_manyth_is_used(learned):
    every = learned(ensemble_choosing_interval=1).levels
    chosen = learned(max_retain_num=8, ensemble_choosing_interval=3).levels
    assert len(every) == 12
    assert torch.equal(chosen, every[[4, 7, 10]])


def test_chunks_change_nothing_and_bfloat16_little(learned, pendulum):
    inputs = pendulum[:9].state_action, candidates(pendulum[:9], [0, 0.1])
    whole = learned(reward_infer_batch_num=1)(*inputs)
    torch.testing.assert_close(learned(reward_infer_batch_num=50)(*inputs), whole)
    torch.testing.assert_close(learned(precision="bfloat16")(*inputs), whole, atol=0.03, rtol=0)


def test_the_student_mostly_picks_the_snapshots_candidate(learned, pendulum):
    torch.manual_seed(0)
    teacher, sizes = learned(), [0.2] * 4
    student = DistilledReward(teacher, candidates=4)
    student(pendulum.state_action, candidates(pendulum, sizes))
    assert student.refit() == {}

    inputs = pendulum.state_action, candidates(pendulum, sizes)
    exact = teacher(*inputs)
    picked = exact.gather(1, student(*inputs).argmax(dim=1, keepdim=True)).squeeze(1)
    assert (picked == exact.amax(dim=1)).float().mean() > 0.7  # chance is 0.25
    assert student.refit()["distill/same_candidate"] > 0.6
