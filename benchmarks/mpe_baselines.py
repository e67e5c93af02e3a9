"""What a random team gets in the MPE tasks, and in tag one that runs straight at the evader.

python benchmarks/mpe_baselines.py
"""

from collections.abc import Callable

import numpy as np

from gen_sweep.algorithms.common.environments import Array
from gen_sweep.algorithms.qmix.config import QMIXConfig
from gen_sweep.algorithms.qmix.teams.tasks import make_team

EPISODES = 200
RNG = np.random.default_rng(0)


def at_random(observation: Array) -> Array:
    return RNG.integers(5, size=observation.shape[:2])


def chase(observation: Array) -> Array:
    x, y = np.moveaxis(observation[..., 12:14], -1, 0)  # where the evader is, from each pursuer
    return np.where(np.abs(x) > np.abs(y), 1 + (x > 0), 3 + (y > 0))


def play(task: str, policy: Callable[[Array], Array]) -> None:
    team, returns = make_team(QMIXConfig(task=task), copies=1), np.zeros(EPISODES)
    for episode in range(EPISODES):
        view = team.reset(episode)
        for _ in range(team.spec.limit):
            view, result = team.step(policy(view.observation), np.arange(1))
            returns[episode] += result.reward[0]
    error = returns.std(ddof=1) / EPISODES**0.5
    print(f"{task}, {policy.__name__}: {returns.mean():.1f}, standard error {error:.1f}")


if __name__ == "__main__":
    play("mpe/simple_tag", at_random)
    play("mpe/simple_tag", chase)
    play("mpe/simple_spread", at_random)
