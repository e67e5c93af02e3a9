"""MOREC-MOPO against MOPO in a few minutes on a CPU, on random data that it records itself."""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="morec_quick",
    command="{python} -m gen_sweep.algorithms.morec",
    base={
        "task": "InvertedPendulum-v5",
        "dataset": "pretrained/quick/random.hdf5",
        "collect_random": 20_000,
        "load_dynamics_path": "pretrained/quick/dynamics",
        "dynamics_hidden_dims": [64, 64, 64],
        "dynamics_max_epochs": 30,
        "hidden_dims": [128, 128],
        "actor_lr": 3e-4,
        "epoch": 20,
        "eval_episodes": 5,
        "rollout_batch_size": 500,
        "rollout_length": 20,
        "penalty_coef": 0.5,
    },
    exclusive={"information": ["MOREC-MOPO", "MOPO"], "seed": [1]},
    good_config_key="information",
    good_config={
        "MOREC-MOPO": {
            "use_dynamics_reward": True,
            "dynamics_reward_path": "pretrained/quick/dynamics_reward",
            "dynamics_reward_iterations": 100,
            "reward_use_type": "select_elite",
            "resample_num_in_transition": 2,
        }
    },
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
