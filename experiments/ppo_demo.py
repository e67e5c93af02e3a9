"""The sweep that `make demo` runs: PPO on two tasks, with two learning rates and three seeds."""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="ppo_demo",
    command="{python} -m gen_sweep.algorithms.ppo",
    base={"device": "cpu", "eval_episodes": 10},  # networks this small are faster on a CPU
    exclusive={"task": ["pendulum", "CartPole-v1"], "lr": [1e-4, 1e-3], "seed": [1, 2, 3]},
    pack=3,
    env={"OMP_NUM_THREADS": 1},
    gpus=[],
    smoke={"total_steps": 2000, "evaluations": 1, "eval_episodes": 1},
)
