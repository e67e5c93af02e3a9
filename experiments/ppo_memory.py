"""PPO with and without memory, on a CartPole whose velocities are hidden."""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="ppo_memory",
    command="{python} -m gen_sweep.algorithms.ppo",
    style="negate",
    base={"task": "CartPoleNoVel-v1"},
    exclusive={"recurrent": [False, True], "seed": [1, 2, 3]},
    pack=3,
    env={"OMP_NUM_THREADS": 1},
    smoke={"total_steps": 2000, "evaluations": 1, "eval_episodes": 1},
)
