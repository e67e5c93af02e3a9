"""MOREC-MOBILE on the 12 D4RL and 9 NeoRL tasks, 5 seeds, with the settings of polixir/morec."""

from gen_sweep.launcher import Sweep

good_config = {
    "hopper-random-v2": {"penalty_coef": 7.5, "deterministic_backup": True},
    "hopper-medium-v2": {"penalty_coef": 1.5},
    "hopper-medium-expert-v2": {"penalty_coef": 1.5},
    "hopper-medium-replay-v2": {"penalty_coef": 0.5},
    "walker2d-random-v2": {"penalty_coef": 1.0},
    "walker2d-medium-v2": {"penalty_coef": 0.75, "dynamics_max_epochs": 30},
    "walker2d-medium-expert-v2": {"penalty_coef": 0.25},
    "walker2d-medium-replay-v2": {"penalty_coef": 0.1},
    "halfcheetah-medium-v2": {"penalty_coef": 0.25},
    "halfcheetah-medium-replay-v2": {"penalty_coef": 0.25},
    "halfcheetah-random-v2": {"penalty_coef": 0.25},
    "halfcheetah-medium-expert-v2": {"penalty_coef": 1.0, "real_ratio": 0.5},
    "HalfCheetah-v3-L": {"penalty_coef": 1.0},
    "HalfCheetah-v3-M": {"penalty_coef": 0.5},
    "HalfCheetah-v3-H": {"penalty_coef": 0.75},
    "Hopper-v3-L": {"penalty_coef": 0.5},
    "Hopper-v3-M": {"penalty_coef": 2.0},
    "Hopper-v3-H": {"penalty_coef": 2.5, "auto_alpha": False},
    "Walker2d-v3-L": {"penalty_coef": 0.75},
    "Walker2d-v3-M": {"penalty_coef": 0.25},
    "Walker2d-v3-H": {"penalty_coef": 0.1, "real_ratio": 0.5},
}


def name_dynamics_cache(job):
    """As in morec_mopo.py, so that the two share a model wherever they would train the same."""
    epochs = job.get("dynamics_max_epochs")
    name = f"{job['task']}_seed_{job['seed']}-{f'{epochs}_EPOCHS' if epochs else 'BASELINE'}"
    job["load_dynamics_path"] = f"pretrained/learned_dynamics/{name}"


sweep = Sweep(
    name="morec_mobile",
    command="{python} -m gen_sweep.algorithms.morec",
    style="default",  # the trainer's switches are off unless they are given
    base={
        "algo_name": "mobile",
        "information": "MOREC_MOBILE",
        "use_dynamics_reward": True,
        "dynamics_reward_path": "pretrained/dynamics_reward_models",
        "max_retain_num": 400,
        "ensemble_choosing_interval": 40,
        "reward_infer_batch_num": 4,
        "d_clip": 1.0,
        "reward_use_type": "softmax_elite",
        "resample_num_in_transition": 2,
        "terminal_dynamics_reward": 0.6,
        "minimal_rollout_length": 0,
        "rollout_batch_size": 2000,
        "rollout_length": 100,
        "auto_alpha": True,
        "alpha": 0.1,
        "lr_scheduler": True,
    },
    exclusive={"seed": [1, 2, 3, 4, 5], "task": list(good_config)},
    good_config=good_config,
    refine=name_dynamics_cache,
    metric={"name": "eval/normalized_score_last10", "shared_scale": True},
    env={"OMP_NUM_THREADS": 1, "D4RL_DATASET_DIR": "pretrained/d4rl_dataset/datasets"},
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
