"""QMIX, VDN and IQL on StarCraft II, by the usual protocol: 2M steps, 8 seeds. Needs the game."""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="qmix_smac",
    command="{python} -m gen_sweep.algorithms.qmix",
    base={"total_steps": 2_000_000, "eval_interval": 5000},
    exclusive={
        "task": [f"smac/{name}" for name in ("3m", "8m", "2s3z", "3s5z", "5m_vs_6m")],
        "mixer": ["qmix", "vdn", "iql"],
        "seed": range(1, 9),
    },
    env={"OMP_NUM_THREADS": 1},
    smoke={"total_steps": 200, "num_envs": 2, "batch_size": 2, "eval_episodes": 1},
)
