"""The matrix games, in a few minutes. In the two-step game QMIX ends at 8, and VDN and IQL at 7."""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="qmix_matrix",
    command="{python} -m gen_sweep.algorithms.qmix",
    base={"device": "cpu"},
    exclusive={
        "task": ["matrix/two_step", "matrix/dependency"],
        "mixer": ["qmix", "vdn", "iql"],
        "seed": [1, 2, 3],
    },
    env={"OMP_NUM_THREADS": 1},
    gpus=[],
    smoke={"total_steps": 200, "num_envs": 2, "batch_size": 2, "eval_episodes": 1},
)
