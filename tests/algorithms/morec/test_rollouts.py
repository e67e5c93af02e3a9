import dataclasses

import pytest
import torch
from support import graph_stand_in

from gen_sweep.algorithms.common.buffers import Transitions
from gen_sweep.algorithms.morec.config import MorecConfig
from gen_sweep.algorithms.morec.data.tasks import PUBLISHED
from gen_sweep.algorithms.morec.mobile import bellman_inconsistency
from gen_sweep.algorithms.morec.model.dynamics import Dynamics
from gen_sweep.algorithms.morec.rollouts import Simulator, choose
from gen_sweep.algorithms.morec.sac import SAC, Actor

CHEETAH = PUBLISHED["halfcheetah-medium-v2"]
UNCLIPPED = dataclasses.replace(CHEETAH, reward_clip=None)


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


def play(score=None, task=UNCLIPPED, start=0.0, graphs=False, oracle=None, **flags):
    torch.manual_seed(0)
    config = MorecConfig(**{"rollout_length": 4, "reward_use_type": "select_elite", **flags})
    policy = Actor(task.make_env(), [4]).explore
    simulator = Simulator(task, Drift(), policy, score, config, graphs, oracle)
    return simulator.play(torch.zeros(200, 17) + start)


def roll_out(*arguments, **options):
    """The transitions of each step."""
    played = play(*arguments, **options)
    return [played.transitions[played.numbers == number] for number in played.numbers.unique()]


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


def test_the_elites_mean_has_no_noise_and_keeps_the_penalty(monkeypatch):
    def noisy(self, state_action):
        mean, logvar = exact(self, state_action)
        logvar[:2, :, 1] = 0
        return mean, logvar

    exact = Drift.forward
    monkeypatch.setattr(Drift, "forward", noisy)
    first = roll_out(transition_choice="mean", penalty_coef=2)[0]
    assert first.delta.unique().tolist() == [1.5]
    assert first.reward.tolist() == pytest.approx([94] * 200)


@pytest.mark.parametrize("graphs", [False, True])
def test_the_oracle_takes_the_nearest_candidate_and_ends_no_rollout(monkeypatch, graphs):
    class TruthIsNear2:
        def errors(self, _state_action, deltas):
            return torch.from_numpy(deltas.numpy()[..., 0] - 1.9).abs()

    graph_stand_in.install(monkeypatch)
    steps = roll_out(oracle=TruthIsNear2(), graphs=graphs, rollout_length=6)
    assert steps[-1].next_observation.unique().tolist() == [12]
    assert len(steps[-1]) == 200 and not graph_stand_in.Graph.replays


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


@pytest.mark.parametrize("graphs", [False, True])
def test_the_share_ended_early_leaves_out_rollouts_that_the_task_or_their_length_ends(
    monkeypatch, graphs
):
    def low_from_6_on(state_action, deltas):
        return prefers_small_steps(state_action, deltas) * (state_action[:, :1] < 6)

    graph_stand_in.install(monkeypatch)
    bounded = dataclasses.replace(CHEETAH, state_clip=None, state_bound=9)
    # From 2 the reward ends a rollout in its fifth step, from 8 the bound in its first.
    starts = torch.tensor([2.0, 8, -5, -5]).repeat(50).unsqueeze(1)
    played = play(low_from_6_on, bounded, starts, graphs, rollout_length=7)
    assert played.metrics["rollout/ended_early"] == 0.25
    assert played.metrics["rollout/length"] == (5 + 1 + 7 + 7) / 4
    assert played.transitions.terminal.sum() == 100


def test_states_and_rewards_are_clipped_before_the_penalty():
    step = roll_out(task=CHEETAH, start=24.5, penalty_coef=2)[0]
    assert step.next_observation.max() == 25
    assert step.reward.tolist() == pytest.approx([25 - 2 * 3] * 200)


def test_the_clip_never_cuts_into_the_datas_own_rewards():
    assert CHEETAH.admitting_rewards(torch.tensor([3.0, -60])).reward_clip == 60
    assert CHEETAH.admitting_rewards(torch.tensor([3.0])).reward_clip == 25
    assert PUBLISHED["Hopper-v3-M"].admitting_rewards(torch.tensor([3.0])).reward_clip is None


def test_a_rollout_that_overflows_adds_nothing():
    unbounded = dataclasses.replace(CHEETAH, state_clip=None, state_bound=None)
    assert len(play(task=unbounded, start=3e38).transitions) == 0


def test_mobiles_penalty_is_the_spread_of_values_over_elites(monkeypatch):
    agent = SAC(CHEETAH.make_env(), MorecConfig(hidden_dims=(4,)), torch.device("cpu"), [0])
    monkeypatch.setattr(agent, "target_value", lambda states, _: (states[..., 0].square(), None))
    batch = roll_out(prefers_small_steps)[1]  # from 1, the elites reach 2 and 3
    penalty = bellman_inconsistency(
        Transitions(batch.rows[None], 17), [Drift()], agent, torch.randn(1, 200, 2, 3, 24)
    )
    assert penalty[0].tolist() == pytest.approx([5 / 2**0.5] * 200)
