import numpy as np
import pytest
import torch

from gen_sweep.algorithms.morec.data.tasks import PUBLISHED, gymnasium_task


def test_there_are_12_d4rl_and_9_neorl_tasks_each_with_its_own_file():
    files = {name: task.url.rpartition("/")[2] for name, task in PUBLISHED.items()}
    assert len(set(files.values())) == 21
    assert files["hopper-medium-replay-v2"] == "hopper_medium_replay-v2.hdf5"
    assert files["Walker2d-v3-M"] == "Walker2d-v3-medium-1000-train-noise.npz"


@pytest.mark.parametrize(
    ("name", "states", "random", "expert"),
    [
        ("hopper-random-v2", 11, -20.272305, 3234.3),
        ("walker2d-medium-v2", 17, 1.629008, 4592.3),
        ("halfcheetah-medium-expert-v2", 17, -280.178953, 12135),
        ("Hopper-v3-L", 12, 5, 3294),
        ("Walker2d-v3-M", 18, 1, 5143),
        ("HalfCheetah-v3-H", 18, -298, 12284),
    ],
)
def test_environment_and_score_range(name, states, random, expert):
    task = PUBLISHED[name]
    assert task.make_env().observation_space.shape == (states,)
    assert [task.normalized_score(r) for r in (random, expert)] == pytest.approx([0, 100])


@pytest.mark.parametrize(
    "name",
    [
        *("hopper-medium-v2", "walker2d-medium-v2", "Hopper-v3-L", "Walker2d-v3-L"),
        *("Ant-v5", "Humanoid-v5", "InvertedPendulum-v5"),
    ],
)
def test_the_termination_rule_agrees_with_the_environment(name):
    task = PUBLISHED.get(name) or gymnasium_task(name)
    env = task.make_env()
    env.reset(seed=0)
    env.action_space.seed(0)
    reached, ends = [], []
    while sum(ends) < 3:
        state, _, terminated, truncated, _ = env.step(env.action_space.sample())
        reached.append(state)
        ends.append(terminated)
        if terminated or truncated:
            env.reset()
    assert task.terminates(torch.tensor(np.stack(reached))).tolist() == ends


@pytest.mark.parametrize(
    ("name", "state", "ends"),
    [
        ("hopper-medium-v2", [1.2, 0, -150], True),
        ("halfcheetah-medium-v2", [0, 0, 150], True),
        ("Hopper-v3-L", [500, 1.2, 0, 0], False),
        ("Hopper-v3-L", [0, 1.2, 0, 150], True),
        ("HalfCheetah-v3-L", [0, 0, 150], False),
    ],
)
def test_rollouts_end_outside_100_on_either_side_but_position_is_exempt(name, state, ends):
    assert PUBLISHED[name].terminates(torch.tensor([state])).item() is ends


@pytest.mark.parametrize("body", ["Hopper", "Walker2d", "HalfCheetah"])
@pytest.mark.parametrize("neorl", [False, True])
def test_the_environment_reproduces_episodes_recorded_on_mujoco_2(reference_data, body, neorl):
    recorded = dict(np.load(reference_data / f"cs285/expert_data_{body}-v4.npz"))
    env = PUBLISHED[f"{body}-v3-H" if neorl else f"{body.lower()}-medium-v2"].make_env().unwrapped
    env.reset(seed=0)
    joints = env.model.nq - 1
    errors = []
    keys = ("observation", "action", "next_observation", "reward")
    for state, action, reached, reward in zip(*(recorded[key][0] for key in keys), strict=True):
        # Hopper and Walker2d report velocities clipped to 10. There we go on from our own.
        velocity = np.where(np.abs(state[joints:]) == 10, env.data.qvel, state[joints:])
        env.set_state(np.r_[0, state[:joints]], velocity)
        ours, our_reward, *_ = env.step(action)
        errors.append(max(np.abs(ours[neorl:] - reached).max(), abs(our_reward - reward)))
    assert len(errors) == 1000
    assert max(errors) < 1e-4
