"""Battles with no game installed: QMIX on 3m, and QMIX, VDN and task decomposition on 2s3z."""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="qmix_smax",
    command="{python} -m gen_sweep.algorithms.qmix",
    base={"eval_episodes": 256},
    exclusive={"task": ["smax/3m", "smax/2s3z"], "seed": [1, 2, 3]},
    aligned={
        "information": ["QMIX", "VDN", "task decomposition"],
        "mixer": ["qmix", "vdn", "qmix"],
        "decomposition": [None, None, "task_rnn_all_wo_task"],
        "task_groups": [None, None, "unit_type"],
    },
    refine=lambda job: job["task"] != "smax/3m" or job["information"] == "QMIX",
    env={"OMP_NUM_THREADS": 1},
    smoke={"total_steps": 200, "num_envs": 2, "batch_size": 2, "eval_episodes": 1},
)
