"""A small PPO study: 3 tasks by 7 seeds, 200 episodes each, with an update after every episode.

These settings are the study's own. The trainer's defaults learn far more: see ppo_defaults.py.
"""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="ppo",
    command="{python} -m gen_sweep.algorithms.ppo",
    base={
        "episodes": 200,
        "actor_hidden_dims": [128],
        "critic_hidden_dims": [128, 128],
        "activation": "relu",
        "gaussian": "bounded",
        "lr": 2e-4,
        "lr_schedule": "constant",
        "gamma": 0.9,
        "gae_lambda": 0.9,
        "clip": 0.2,
        "epochs": 30,
        "minibatch_size": 0,
        "eval_episodes": 5,
    },
    exclusive={"task": ["pendulum", "lunar", "walker"], "seed": range(1, 8)},
    env={"OMP_NUM_THREADS": 1},
    smoke={"episodes": 1, "eval_episodes": 1},
)
