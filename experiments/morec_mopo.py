"""MOREC-MOPO on the 12 D4RL and 9 NeoRL tasks, with the settings of polixir/morec.

gen-sweep experiments/morec_mopo.py -idx 0 -tn 8
tmuxp load run_all.json
"""

from gen_sweep.launcher import Sweep

SELECT, SOFTMAX = "select_elite", "softmax_elite"


def config(penalty_coef, reward_use_type, **others):
    return {"penalty_coef": penalty_coef, "reward_use_type": reward_use_type, **others}


good_config = {
    "hopper-random-v2": config(10.0, SELECT),
    "hopper-medium-v2": config(15.0, SOFTMAX),
    "hopper-medium-expert-v2": config(15.0, SOFTMAX),
    "hopper-medium-replay-v2": config(15.0, SOFTMAX),
    "walker2d-random-v2": config(1.0, SOFTMAX),
    "walker2d-medium-v2": config(0.5, SOFTMAX),
    "walker2d-medium-expert-v2": config(1.0, SOFTMAX),
    "walker2d-medium-replay-v2": config(0.25, SELECT),
    "halfcheetah-medium-v2": config(0.5, SELECT),
    "halfcheetah-medium-replay-v2": config(0.5, SOFTMAX),
    "halfcheetah-random-v2": config(0.5, SOFTMAX),
    "halfcheetah-medium-expert-v2": config(0.5, SELECT),
    "HalfCheetah-v3-L": config(2.0, SELECT),
    "HalfCheetah-v3-M": config(2.0, SELECT),
    "HalfCheetah-v3-H": config(2.0, SOFTMAX),
    "Hopper-v3-L": config(2.0, SELECT, alpha=0.1, auto_alpha=False),
    "Hopper-v3-M": config(20.0, SELECT, real_ratio=0.5),
    "Hopper-v3-H": config(20.0, SELECT, real_ratio=0.5, auto_alpha=False),
    "Walker2d-v3-L": config(2.0, SOFTMAX),
    "Walker2d-v3-M": config(2.0, SOFTMAX),
    "Walker2d-v3-H": config(2.0, SELECT),
}


def name_dynamics_cache(job):
    name = f"{job['task']}_seed_{job['seed']}-BASELINE"
    job["load_dynamics_path"] = f"pretrained/learned_dynamics/{name}"


sweep = Sweep(
    name="OfflineRL",
    command="{python} -m gen_sweep.algorithms.morec",
    style="default",  # the trainer's switches are off unless they are given
    base={
        "algo_name": "mopo",
        "ensemble_choosing_interval": 10,
        "max_retain_num": 400,
        "reward_infer_batch_num": 4,
        "rollout_batch_size": 2000,
        "dynamics_reward_path": "pretrained/dynamics_reward_models",
        "load_min_max": False,
        "auto_alpha": True,
        "d_clip": 1.0,
        "minimal_rollout_length": 0,
        "penalty_coef": 0.1,
        "resample_num_in_transition": 2,
        "reward_use_type": SOFTMAX,
        "use_dynamics_reward": True,
        "terminal_dynamics_reward": 0.6,
        "rollout_length": 100,
    },
    exclusive={"seed": [1], "task": list(good_config)},
    aligned={"information": ["MOREC_RERUN_MOPO_1110"], "reward_use_type": [SELECT]},
    good_config=good_config,
    refine=name_dynamics_cache,
    metric={"name": "eval/normalized_score_last10", "shared_scale": True},
    env={"OMP_NUM_THREADS": 1, "D4RL_DATASET_DIR": "pretrained/d4rl_dataset/datasets"},
    parallel=2,
    panes_per_window=2,
    layout="even-horizontal",
    monitors=["htop", "watch -n 1 nvidia-smi"],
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
