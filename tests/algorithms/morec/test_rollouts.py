import dataclasses

import pytest
import torch

from gen_sweep.algorithms.morec.config import MorecConfig
from gen_sweep.algorithms.morec.data.tasks import PUBLISHED
from gen_sweep.algorithms.morec.mobile import bellman_inconsistency
from gen_sweep.algorithms.morec.model.dynamics import Dynamics
from gen_sweep.algorithms.morec.rollouts import Simulator, choose
from gen_sweep.algorithms.morec.sac import SAC, Actor

CHEETAH = PUBLISHED["halfcheetah-medium-v2"]


class Drift(Dynamics):
    """Member m moves every state by m + 1 and pays 100. Only the non-elite is unsure, by 3."""

    def __init__(self):
        super().__init__(3, 17, 6, [1])
        self.elites = torch.tensor([0, 1])

    def forward(self, state_action):
        mean = torch.arange(1.0, 4).view(3, 1, 1).repeat(1, len(state_action), 18)
        mean[..., -1] = 100
        logvar = torch.full_like(mean, -80)
        logvar[2, :, 0] = torch.tensor(9.0).log()
        return mean, logvar


def roll_out(score=None, task=CHEETAH, start=0.0, **flags):
    torch.manual_seed(0)
    config = MorecConfig(**{"rollout_length": 4, "reward_use_type": "select_elite", **flags})
    simulator = Simulator(task, Drift(), score, config)
    steps = simulator.rollouts(Actor(task.make_env(), [4]), torch.full((200, 17), start))
    return [step.transitions for step in steps]


def prefers_small_steps(_state_action, deltas):
    return 1 / deltas[..., 0]


def always_low(_state_action, deltas):
    return torch.full(deltas.shape[:2], 0.5)


def test_plain_mopo_takes_a_random_elite_and_pays_for_the_least_sure_member():
    first, second, *_ = roll_out(penalty_coef=2)
    assert first.delta.unique().tolist() == [1, 2]
    assert first.reward.tolist() == pytest.approx([94] * 200)
    assert torch.equal(second.observation, first.next_observation)


def test_mobile_leaves_rewards_alone():
    assert roll_out(algo_name="mobile")[0].reward.unique().tolist() == [100]


def test_select_elite_takes_the_best_candidate():
    assert roll_out(prefers_small_steps)[-1].next_observation.unique().tolist() == [4]


def test_softmax_elite_samples_at_temperature_0_1():
    torch.manual_seed(0)
    scores = torch.tensor([0.9, 1.0, 0.7])
    counts = choose(scores.expand(50_000, 3), "softmax_elite").bincount()
    torch.testing.assert_close(counts / 50_000, (scores / 0.1).softmax(0), atol=0.01, rtol=0)


@pytest.mark.parametrize(
    ("flags", "terminals"),
    [
        ({}, [1]),
        ({"minimal_rollout_length": 2}, [0, 0, 1]),
        ({"terminal_dynamics_reward": 0.4}, [0, 0, 0, 0]),
    ],
)
def test_a_low_dynamics_reward_ends_a_rollout_with_a_kept_terminal_step(flags, terminals):
    assert [step.terminal.mean() for step in roll_out(always_low, **flags)] == terminals


def test_states_are_clipped_but_rewards_are_not():
    step = roll_out(start=24.5, penalty_coef=0)[0]
    assert (step.next_observation.max(), step.reward.min()) == (25, 100)


def test_a_rollout_that_overflows_adds_nothing():
    unbounded = dataclasses.replace(CHEETAH, state_clip=None, state_bound=None)
    assert [len(step) for step in roll_out(task=unbounded, start=3e38)] == [0]


def test_mobiles_penalty_is_the_spread_of_values_over_elites(monkeypatch):
    agent = SAC(CHEETAH.make_env(), MorecConfig(hidden_dims=(4,)), torch.device("cpu"))
    monkeypatch.setattr(agent, "target_value", lambda states: (states[:, 0].square(), None))
    batch = roll_out(prefers_small_steps)[1]  # from 1, the elites reach 2 and 3
    penalty = bellman_inconsistency(batch, Drift(), agent, num_samples=3)
    assert penalty.tolist() == pytest.approx([5 / 2**0.5] * 200)
