import numpy as np

from gen_sweep.algorithms.common.environments import EnvBatch, Evaluator, make_env


def short_pendulum():
    return make_env("Pendulum-v1", max_episode_steps=3)


def test_a_time_out_reports_the_state_that_was_reached_and_is_no_termination():
    batch, alone = EnvBatch(short_pendulum, 1, seed=5), short_pendulum()
    alone.reset(seed=5)
    steps = [(batch.step(np.ones((1, 1))), alone.step(np.ones(1))) for _ in range(3)]
    last, (reached, *_) = steps[-1]
    assert (last.terminated[0], last.ended[0]) == (False, True)
    assert np.array_equal(last.reached[0], reached)
    assert not np.array_equal(batch.observation[0], reached)
    assert batch.take_returns() == [sum(own[1] for _, own in steps)]


def test_evaluation_repeats_exactly():
    evaluate = Evaluator(short_pendulum, episodes=4, seed=0)
    first, second = (evaluate(lambda states: states[:, :1]) for _ in range(2))
    assert first == second
    assert first["eval/length"] == 3
    assert first["eval/return_std"] > 0
