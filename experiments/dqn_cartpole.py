"""DQN with CartPole's defaults, three seeds in one process."""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="dqn_cartpole",
    command="{python} -m gen_sweep.algorithms.dqn",
    base={"task": "CartPole-v1"},
    exclusive={"seed": [1, 2, 3]},
    pack=3,
    env={"OMP_NUM_THREADS": 1},
    smoke={"total_steps": 2000, "evaluations": 1, "eval_episodes": 1},
)
