import dataclasses
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional

from gen_sweep.algorithms.common.buffers import Transitions
from gen_sweep.algorithms.morec.config import MorecConfig
from gen_sweep.algorithms.morec.model.calibration import calibrate, levels_for, shares_below
from gen_sweep.algorithms.morec.model.distillation import DistilledReward
from gen_sweep.algorithms.morec.model.dynamics import Dynamics
from gen_sweep.algorithms.morec.model.reward import Features, load_reward, reward_of_logits
from gen_sweep.algorithms.morec.model.reward_training import RewardTraining

CONFIG = MorecConfig(
    dynamics_reward_iterations=12,
    dynamics_reward_steps=12,
    ensemble_choosing_interval=3,
    precision="float32",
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


class OffBy(Dynamics):
    """An ensemble whose steps are the data's own, plus errors of a set size."""

    def __init__(self, data, size):
        super().__init__(2, 4, 1, [1])
        self._data, self._size = data, size

    def forward(self, state_action):
        delta = self._data.delta[torch.cdist(state_action, self._data.state_action).argmin(dim=1)]
        spread = self._size * self._data.delta.std(dim=0).expand_as(delta)
        mean, std = (functional.pad(x, (0, 1), value=1).expand(2, -1, -1) for x in (delta, spread))
        return mean, 2 * std.log()


@pytest.mark.parametrize(("size", "least", "most"), [(0.01, 0, 0.05), (3, 0.85, 1)])
def test_a_calibrated_reward_passes_real_steps_and_fails_far_ones_whatever_the_ensemble(
    learned, pendulum, size, least, most
):
    torch.manual_seed(0)
    reward, seen, unseen = learned(), pendulum[:1500], pendulum[1500:]
    calibrate(reward, OffBy(seen, size), seen)
    shares = shares_below(0.6, reward, OffBy(seen, size), seen)
    assert shares["dynamics_reward/real_below"] < 0.03
    assert least <= shares["dynamics_reward/model_below"] <= most
    below = (reward(unseen.state_action, candidates(unseen, [0, 3])) < 0.6).float().mean(dim=0)
    assert below[0] < 0.04 and below[1] > 0.85


@given(st.floats(-50, 50), st.floats(0.01, 100), st.floats(0, 20))
def test_the_threshold_means_the_same_whatever_the_logits_scale(shift, scale, gap):
    noise = torch.randn(2, 1, 1000, generator=torch.Generator().manual_seed(0)).double()
    real, wrong = shift + scale * noise[0], shift + scale * (noise[1] - gap)
    rewards = (reward_of_logits(x, levels_for(real, wrong), 1, 1) for x in (real, wrong))
    real_below, wrong_below = ((reward < 0.6).double().mean() for reward in rewards)
    assert real_below <= 0.021
    assert wrong_below == pytest.approx(0.5, abs=0.01) or real_below >= 0.019


def test_the_student_mostly_picks_the_snapshots_candidate(learned, pendulum):
    torch.manual_seed(0)
    teacher, sizes = learned(), [0.2] * 4
    student = DistilledReward(teacher, 4, torch.device("cpu"))
    assert student.refit(pendulum.state_action, candidates(pendulum, sizes)) == {}

    inputs = pendulum.state_action, candidates(pendulum, sizes)
    exact = teacher(*inputs)
    picked = exact.gather(1, student(*inputs).argmax(dim=1, keepdim=True)).squeeze(1)
    assert (picked == exact.amax(dim=1)).float().mean() > 0.7  # chance is 0.25
    assert student.refit(*inputs)["distill/same_candidate"] > 0.6
