"""QMIX and VDN in the particle worlds: pursuers against a fleeing evader, and spreading out."""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="qmix_mpe",
    command="{python} -m gen_sweep.algorithms.qmix",
    exclusive={
        "task": ["mpe/simple_tag", "mpe/simple_spread"],
        "mixer": ["qmix", "vdn"],
        "seed": [1, 2, 3],
    },
    env={"OMP_NUM_THREADS": 1},
    smoke={"total_steps": 200, "num_envs": 2, "batch_size": 2, "eval_episodes": 1},
)
