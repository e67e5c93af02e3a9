"""MOREC-MOPO against MOPO on three bodies, on recorded data, scaled down for two CPU cores.

Record each body's data first, from a SAC actor as docs/morec-data.md describes:

python -m gen_sweep.algorithms.morec.collect --task Hopper-v4 --kind policy --noise 0.6 \\
    --policy sac_Hopper-v3_actor.npz --transitions 200000
"""

from gen_sweep.launcher import Sweep

# Those of morec_mopo.py for each body's medium dataset, but for Hopper's penalty. That is 15
# there, which on this noisier data would cost twice the reward of a step.
BODIES = {
    "Hopper-v4": {"penalty_coef": 3.0, "reward_use_type": "softmax_elite"},
    "Walker2d-v4": {"penalty_coef": 0.5, "reward_use_type": "softmax_elite"},
    "HalfCheetah-v4": {"penalty_coef": 0.5, "reward_use_type": "select_elite"},
}
MOREC = {
    "use_dynamics_reward": True,
    "dynamics_reward_path": "pretrained/bodies/dynamics_reward",
    "max_retain_num": 400,
    "ensemble_choosing_interval": 40,
    "resample_num_in_transition": 2,
    "d_clip": 1.0,
}
METHODS = {
    "MOPO": {},
    "MOREC-MOPO": MOREC,
    "MOREC-MOPO, approximate": {**MOREC, "precision": "auto", "distill_dynamics_reward": True},
}


def apply_method(job):
    job.update(METHODS[job["information"]])


sweep = Sweep(
    name="morec_bodies",
    command="{python} -m gen_sweep.algorithms.morec",
    base={
        "dynamics_max_epochs": 30,
        "hidden_dims": [128, 128],
        "batch_size": 128,
        "actor_lr": 5e-4,
        "critic_lr": 5e-4,
        "alpha_lr": 3e-4,
        "tau": 0.01,
        "auto_alpha": True,
        "epoch": 60,
        "eval_episodes": 3,
        "rollout_batch_size": 400,
        "rollout_length": 20,
        "model_retain_epochs": 20,
    },
    exclusive={"task": list(BODIES), "information": list(METHODS), "seed": [1, 2, 3]},
    good_config=BODIES,
    templates={
        "dataset": "datasets/collected-{task}-policy-seed1.hdf5",
        "load_dynamics_path": "pretrained/bodies/dynamics/{task}",  # one for all seeds
    },
    refine=apply_method,
    metric="eval/return_last10",
    env={"OMP_NUM_THREADS": 1},
    parallel=2,
    pack=3,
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
