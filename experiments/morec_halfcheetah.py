"""MOREC-MOPO against MOPO on recorded HalfCheetah data, scaled down for two CPU cores.

morec_bodies.py adds two bodies, and has the command that records the data.
"""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="morec_halfcheetah",
    command="{python} -m gen_sweep.algorithms.morec",
    base={
        "task": "HalfCheetah-v4",
        "dataset": "datasets/collected-HalfCheetah-v4-policy-seed1.hdf5",
        "load_dynamics_path": "pretrained/halfcheetah/dynamics_seed_1",  # one for all jobs
        "dynamics_max_epochs": 30,
        "hidden_dims": [128, 128],
        "actor_lr": 3e-4,
        "auto_alpha": True,
        "epoch": 100,
        "eval_episodes": 3,
        "rollout_batch_size": 500,
        "rollout_length": 20,
        "model_retain_epochs": 20,
        "penalty_coef": 0.5,
    },
    exclusive={"seed": [1, 2, 3], "information": ["MOREC-MOPO", "MOPO"]},
    good_config_key="information",
    good_config={
        "MOREC-MOPO": {
            "use_dynamics_reward": True,
            "dynamics_reward_path": "pretrained/halfcheetah/dynamics_reward",
            "max_retain_num": 400,
            "ensemble_choosing_interval": 40,
            "reward_use_type": "select_elite",
            "resample_num_in_transition": 2,
            "d_clip": 1.0,
        }
    },
    shuffle_seed=None,  # so that seed 1 comes first, and trains the dynamics
    env={"OMP_NUM_THREADS": 1},
    parallel=2,
    smoke={
        # In the job's own folder, so that no tiny model lands in a real cache.
        "load_dynamics_path": "{job_dir}/dynamics",
        "dynamics_reward_path": "{job_dir}/dynamics_reward",
        "dynamics_hidden_dims": [16],
        "dynamics_max_epochs": 1,
        "dynamics_reward_iterations": 2,
        "rollout_batch_size": 20,
        "epoch": 1,
        "step_per_epoch": 10,
        "eval_episodes": 1,
    },
)
