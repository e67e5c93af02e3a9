import numpy as np
import pytest

from gen_sweep.algorithms.morec.data.tasks import gymnasium_task


def last_step(policy):
    env = gymnasium_task("WaterTank-v0").make_env()
    level, out_of_time = env.reset(seed=0)[0], False
    while not out_of_time:
        level, reward, _, out_of_time, _ = env.step(policy(env.unwrapped, level))
        assert level in env.observation_space
    return level[0], reward


@pytest.mark.parametrize(("pump", "level", "reward"), [(-1, 0, 0), (2**0.5 - 1, 2, 1), (1, 3, 0.5)])
def test_the_level_settles_where_the_outflow_equals_the_inflow(pump, level, reward):
    assert last_step(lambda *_: np.array([pump])) == pytest.approx((level, reward), abs=0.02)


def test_the_operator_holds_half_the_wanted_level():
    outcome = last_step(lambda tank, level: tank.scripted_action(level))
    assert outcome == pytest.approx((1, 0.5), abs=0.01)
