"""Tunes PPO to learn two tasks in 48,000 steps."""

from gen_sweep.launcher import Sweep

STEPS = 48_000

sweep = Sweep(
    name="ppo_tune",
    command="{python} -m gen_sweep.algorithms.ppo",
    base={"total_steps": STEPS},
    exclusive={"task": ["pendulum", "Acrobot-v1"], "seed": [1, 2, 3, 4]},
    search={
        "lr": {"from": 1e-4, "to": 1e-2, "log": True},
        "gamma": [0.9, 0.95, 0.98, 0.99],
        "gae_lambda": {"from": 0.8, "to": 1.0, "step": 0.05},
        "rollout_steps": [30, 60, 150, 300],
    },
    metric="eval/return",
    tune={"budget": 32, "steps": STEPS, "confirm": 5},
    pack=5,
    env={"OMP_NUM_THREADS": 1},
    smoke={"total_steps": 2000, "evaluations": 1, "eval_episodes": 1},
)
