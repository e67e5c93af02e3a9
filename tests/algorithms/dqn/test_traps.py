"""Faults that public implementations have had."""

import types

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from gen_sweep.algorithms.common.environments import Step
from gen_sweep.algorithms.common.seeds import Dice
from gen_sweep.algorithms.common.tasks import Task
from gen_sweep.algorithms.dqn import losses
from gen_sweep.algorithms.dqn.config import DQNConfig, parse_flags
from gen_sweep.algorithms.dqn.priorities import Priorities, SumTree
from gen_sweep.algorithms.dqn.replay import Replay
from gen_sweep.algorithms.dqn.train import Training


def test_importance_weights_multiply_each_rows_huber_loss():
    loss = losses.huber_loss(torch.tensor([0.5, 3.0]), torch.zeros(2), torch.tensor([1.0, 0.1]))
    assert loss == pytest.approx((0.125 + 0.1 * 2.5) / 2)


def test_double_q_values_the_online_networks_choice_for_whole_batches():
    q_t, online = torch.tensor([[[1.0, 5.0], [7.0, 2.0]]]), torch.tensor([[[9.0, 0.0], [1.0, 0.0]]])
    r_t, discount_t = torch.ones(1, 2), torch.tensor([[0.5, 0.5]])
    assert losses.q_targets(r_t, discount_t, q_t, None).tolist() == [[3.5, 4.5]]
    assert losses.q_targets(r_t, discount_t, q_t, online).tolist() == [[1.5, 4.5]]


def test_a_dueling_head_centres_advantages_within_each_state():
    q = losses.dueling_q(torch.tensor([[10.0, 1, 3], [0, 5, 5]]))
    assert q.tolist() == [[9, 11], [0, 0]]


def test_priorities_come_from_the_errors_size_and_the_target_stops_at_termination():
    flags = "--prioritized --priority_alpha 1 --learning_starts 300 --updates 1 --batch_size 256"
    config = parse_flags(flags.split())
    training = Training(config, Task(config), torch.device("cpu"), [1], [])
    agent, replay = training.agent, training.replay
    for network, value in ((agent.online, 5), (agent.target, 100)):
        network.layers.linears[-1].weight.data.zero_()
        network.layers.linears[-1].bias.data.fill_(value)
    training._play(Dice([1], 0))
    training._learn(Dice([1], 1))
    terminated = replay[np.arange(256)[None]].terminated
    assert terminated.any()
    expected = np.where(terminated, 5 - 1, 1 + 0.99 * 100 - 5)
    np.testing.assert_allclose(replay.priorities.tree.leaves[:, :256], expected, rtol=1e-5)


@given(
    st.lists(st.sampled_from([0, 0, 1e-9, 0.3, 7]), min_size=1, max_size=70),
    st.sampled_from([1, 40]),
)
def test_the_tree_finds_what_a_running_sum_does_and_never_an_empty_leaf(values, repeats):
    values = np.array([*values * repeats, 0.1, 0])
    tree = SumTree(2, len(values))
    tree.set(np.arange(len(values))[None], np.stack([values, values[::-1]]))
    fractions = np.array([0, *np.random.default_rng(0).random(50), 1])
    for found, leaves in zip(tree.find(np.stack([fractions] * 2)), tree.leaves, strict=True):
        assert leaves[found].all()
        expected = np.searchsorted(leaves.cumsum(), fractions[:-1] * leaves.sum(), side="right")
        assert found[:-1].tolist() == expected.tolist()


def test_draws_follow_priorities_and_weights_undo_that_as_beta_reaches_1():
    priorities = Priorities(1, 2, alpha=0.5)
    priorities.update(np.array([[0, 1]]), np.array([[1.0, -9.0]]))
    slots, weight = priorities.sample(np.full((1, 400), 0.5), beta=1)
    assert np.bincount(slots[0]).tolist() == [100, 300]
    assert np.bincount(slots[0], weight[0]) == pytest.approx([100, 100])
    config = DQNConfig(total_steps=100)
    assert [config.beta(step) for step in (0, 50, 100)] == pytest.approx([0.4, 0.7, 1])


@given(
    st.integers(0, 99),
    st.sampled_from([1, 4]),
    st.integers(1, 3),
    st.integers(1, 40),
    st.booleans(),
)
@settings(max_examples=25)
def test_stacks_come_back_as_they_were_seen(seed, stack, copies, size, prioritized):
    """Through wrapping, time-outs, lost lives and a resume. An action is its step's number."""
    rng, count = np.random.default_rng(seed), 2 * copies
    task = types.SimpleNamespace(stack=stack, shape=(stack, 2, 2), brightest=255)
    config = DQNConfig(num_envs=copies, buffer_size=size, prioritized=prioritized)
    replay, seen = Replay(task, config, 2), []

    def frames():
        return rng.integers(256, size=(count, 1, 2, 2), dtype=np.uint8)

    observation = frames().repeat(stack, 1)
    replay.begin(observation)
    for time in range(60):
        reached = np.concatenate([observation[:, 1:], frames()], axis=1)
        step = Step(rng.random(count).astype("f"), reached, *(rng.random((2, count)) < 0.15))
        seen += zip(observation, step.reward, step.terminated, reached, strict=True)
        observation = np.where(step.ended[:, None, None, None], frames().repeat(stack, 1), reached)
        replay.add(time * count + np.arange(count), step, observation)
        if time == 45:
            states = [replay.state_of(member) for member in range(2)]
            replay, observation = Replay(task, config, 2), frames().repeat(stack, 1)
            replay.load_states(states)
            replay.begin(observation)
        assert len(replay._last_frames) == replay._cut_off.sum()
        draws = rng.random((2, 30))
        slots = (
            replay.priorities.sample(draws, 1)[0] if prioritized else replay.uniform_slots(draws)
        )
        for member, own in enumerate(zip(*replay[slots], strict=True)):
            for before, action, reward, terminated, after in zip(*own, strict=True):
                assert action % count // copies == member
                assert action // count > time - size / copies - 1
                assert np.array_equal(before, seen[action][0])
                assert (reward, terminated) == seen[action][1:3]
                assert terminated or np.array_equal(after, seen[action][3])


def test_100k_atari_steps_take_under_800_mb():
    config = parse_flags(["-t", "ALE/Breakout-v5", "--prioritized"])
    replay = Replay(Task(config), config, 1)
    assert config.buffer_size == 100_000
    assert 700e6 < sum(array.nbytes for array in replay._arrays().values()) < 800e6
