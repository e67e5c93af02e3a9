"""The sweep that `make demo` runs: PPO on two tasks with two seeds."""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="ppo_demo",
    command="{python} -m gen_sweep.algorithms.ppo",
    base={"device": "cpu"},  # networks this small are faster on a CPU
    exclusive={"task": ["pendulum", "CartPole-v1"], "seed": [1, 2]},
    env={"OMP_NUM_THREADS": 1},
    gpus=[],
    smoke={"total_steps": 2000, "evaluations": 1, "eval_episodes": 1},
)
