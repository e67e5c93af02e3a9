"""MOREC on a toy task, beside MOPO and the oracle, in a few minutes on two cores.

gen-sweep run experiments/morec_tank.py --wait
gen-sweep report experiments/morec_tank.py
python benchmarks/morec_tank_plot.py runs/morec_tank tank.png
"""

from gen_sweep.launcher import Sweep

MOREC = "{python} -m gen_sweep.algorithms.morec"
TASKS = ["WaterTank-v0"]
SEEDS = range(1, 9)
DATASET = "{needs.tank_data}/data.hdf5"
ON_ONE_CORE = {"gpus": [], "env": {"OMP_NUM_THREADS": 1}, "parallel": 2}

# The operator hardly varies the pump, so the data says little about what other settings do.
data = Sweep(
    name="tank_data",
    command=f"{MOREC}.collect",
    base={"kind": "scripted", "noise": 0.1, "transitions": 4000, "output": "{job_dir}/data.hdf5"},
    exclusive={"task": TASKS},
    metric={"name": "dataset/return", "regex": r"transitions, return (\S+)\."},
    **ON_ONE_CORE,
)

# Each seed has an ensemble and a reward of its own, and all of its methods share them.
dynamics = Sweep(
    name="tank_dynamics",
    command=f"{MOREC}.dynamics",
    needs=[data],
    base={"dataset": DATASET, "dynamics_hidden_dims": [32, 32, 32]},
    exclusive={"task": TASKS, "seed": SEEDS},
    metric={"name": "dynamics/holdout_error", "goal": "min"},
    smoke={"dynamics_max_epochs": 1},
    pack=4,
    **ON_ONE_CORE,
)

reward = Sweep(
    name="tank_reward",
    command=f"{MOREC}.reward",
    needs=[data],
    base={"dataset": DATASET, "dynamics_reward_iterations": 50, "dynamics_reward_steps": 10},
    exclusive={"task": TASKS, "seed": SEEDS},
    metric={"name": "dynamics_reward/discriminator_loss", "goal": "min"},
    smoke={"dynamics_reward_iterations": 2},
    pack=4,
    **ON_ONE_CORE,
)

WITH_REWARD = {
    "use_dynamics_reward": True,
    "dynamics_reward_from": "{needs.tank_reward}",
    "reward_use_type": "select_elite",
    "resample_num_in_transition": 2,
}
METHODS = {
    "MOPO": {},
    "MOREC-MOPO": WITH_REWARD,
    "no early ends": {**WITH_REWARD, "terminal_dynamics_reward": 0},
    "oracle": {"transition_choice": "oracle", "resample_num_in_transition": 2},
}

sweep = Sweep(
    name="morec_tank",
    command=MOREC,
    needs=[data, dynamics, reward],
    base={
        "dataset": DATASET,
        "dynamics_from": "{needs.tank_dynamics}",
        "hidden_dims": [32, 32],
        "batch_size": 128,
        "actor_lr": 3e-3,
        "critic_lr": 3e-3,
        "gamma": 0.9,
        "tau": 0.05,
        "alpha": 0.02,
        "epoch": 10,
        "step_per_epoch": 300,
        "eval_episodes": 10,
        "rollout_freq": 300,
        "rollout_batch_size": 100,
        "rollout_length": 20,
        "penalty_coef": 0.5,
    },
    exclusive={"task": TASKS, "information": list(METHODS), "seed": SEEDS},
    refine=lambda job: job | METHODS[job["information"]],
    metric="eval/return",
    smoke={"rollout_batch_size": 20, "epoch": 1, "step_per_epoch": 10, "eval_episodes": 1},
    pack=8,
    **ON_ONE_CORE,
)
