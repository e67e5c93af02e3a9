"""The ablation of DQN's three switches on Breakout: 8 settings by 3 seeds, 10M steps each.

The quick form takes a few minutes a job on one core:

    gen-sweep run experiments/dqn_breakout.py --set task=MinAtar/Breakout-v1
"""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="dqn_breakout",
    command="{python} -m gen_sweep.algorithms.dqn",
    style="negate",
    base={"task": "ALE/Breakout-v5"},
    exclusive={
        "double": [False, True],
        "dueling": [False, True],
        "prioritized": [False, True],
        "seed": [1, 2, 3],
    },
    env={"OMP_NUM_THREADS": 1},
    smoke={"total_steps": 200, "learning_starts": 100, "evaluations": 1, "eval_episodes": 1},
)
