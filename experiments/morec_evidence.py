"""Does choosing transitions raise returns? Four methods on HalfCheetah, with 20 paired seeds.

docs/morec-evidence.md says which files this needs, and has the results.
"""

from gen_sweep.launcher import Sweep

MOREC = "{python} -m gen_sweep.algorithms.morec"
BODIES = ["HalfCheetah", "Hopper", "Walker2d"]
TASKS = [f"{body}-v4" for body in BODIES]
ON_ONE_CORE = {"gpus": [], "env": {"OMP_NUM_THREADS": 1}, "parallel": 2}


def data_and_ensembles(name, seed):
    """Return the stages that record a dataset for each body, and fit an ensemble to it."""
    data = Sweep(
        name=f"{name}_data",
        command=f"{MOREC}.collect",
        base={
            "kind": "policy",
            "noise": 0.6,
            "transitions": 100_000,
            "seed": seed,
            "output": "{job_dir}/data.hdf5",
        },
        aligned={"task": TASKS, "policy": [f"datasets/sac_{body}-v3_actor.npz" for body in BODIES]},
        metric={"name": "dataset/return", "regex": r"transitions, return (\S+)\."},
        smoke={"transitions": 2000},
        **ON_ONE_CORE,
    )
    dynamics = Sweep(
        name=f"{name}_dynamics",
        command=f"{MOREC}.dynamics",
        needs=[data],
        base={"dataset": f"{{needs.{name}_data}}/data.hdf5", "dynamics_max_epochs": 25},
        exclusive={"task": TASKS},
        metric={"name": "dynamics/holdout_error", "goal": "min"},
        smoke={"dynamics_max_epochs": 1},
        **ON_ONE_CORE,
    )
    return data, dynamics


# Settings are chosen on the pilot's data and seeds, and reported on the final ones.
pilot_data, pilot_dynamics = data_and_ensembles("pilot", seed=1)
final_data, final_dynamics = data_and_ensembles("final", seed=2)

final_reward = Sweep(
    name="final_reward",
    command=f"{MOREC}.reward",
    needs=[final_data],
    base={"dataset": "{needs.final_data}/data.hdf5"},
    exclusive={"task": TASKS},
    metric={"name": "dynamics_reward/discriminator_loss", "goal": "min"},
    smoke={"dynamics_reward_iterations": 2},
    **ON_ONE_CORE,
)

POLICY = {
    "hidden_dims": [64, 64],
    "batch_size": 128,
    "actor_lr": 1e-3,
    "critic_lr": 1e-3,
    "alpha_lr": 3e-4,
    "tau": 0.01,
    "auto_alpha": True,
    "epoch": 30,
    "eval_episodes": 1,
    "model_retain_epochs": 20,
}
STEPS_IN_A_ROUND = 5000
METHODS = {
    "MOPO": {},
    "oracle": {"transition_choice": "oracle", "resample_num_in_transition": 2},
    "elites' mean": {"transition_choice": "mean"},
    "MOREC-MOPO": {
        "use_dynamics_reward": True,
        "dynamics_reward_from": "{needs.final_reward}",
        "reward_use_type": "select_elite",
        "resample_num_in_transition": 2,
        "max_retain_num": 400,
        "ensemble_choosing_interval": 40,
        "reward_infer_batch_num": 4,
        "d_clip": 1.0,
    },
}


def apply_method(job):
    job.update(METHODS[job["information"]])
    job["rollout_batch_size"] = STEPS_IN_A_ROUND // job["rollout_length"]


pilot = Sweep(
    name="pilot",
    command=MOREC,
    needs=[pilot_data, pilot_dynamics],
    base={
        **POLICY,
        "dataset": "{needs.pilot_data}/data.hdf5",
        "dynamics_from": "{needs.pilot_dynamics}",
    },
    exclusive={
        "task": ["HalfCheetah-v4"],
        "information": ["MOPO", "oracle"],
        "rollout_length": [5, 20, 100],
        "penalty_coef": [0.5, 2.0],
        "seed": [101, 102, 103, 104],
    },
    exclude=[
        {"penalty_coef": 2.0, "rollout_length": [20, 100]},
        {"penalty_coef": 2.0, "information": "oracle"},
    ],
    refine=apply_method,
    metric="eval/return_last10",
    smoke={"epoch": 1, "step_per_epoch": 10},
    pack=4,
    **ON_ONE_CORE,
)

# In the pilot, MOPO and the oracle both did best with 5 steps, and MOPO with a penalty of 0.5.
sweep = Sweep(
    name="morec_evidence",
    command=MOREC,
    needs=[final_data, final_dynamics, final_reward],
    base={
        **POLICY,
        "dataset": "{needs.final_data}/data.hdf5",
        "dynamics_from": "{needs.final_dynamics}",
        "rollout_length": 5,
        "penalty_coef": 0.5,
    },
    exclusive={"task": ["HalfCheetah-v4"], "information": list(METHODS), "seed": range(1, 21)},
    refine=apply_method,
    metric="eval/return_last10",
    smoke={"epoch": 1, "step_per_epoch": 10},
    pack=10,
    **ON_ONE_CORE,
)
