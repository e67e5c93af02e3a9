"""PPO with each task's defaults. The returns in docs/ppo.md come from this sweep."""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="ppo_defaults",
    command="{python} -m gen_sweep.algorithms.ppo",
    exclusive={"task": ["walker", "lunar", "pendulum", "CartPole-v1"], "seed": [1, 2, 3]},
    refine=lambda job: job["task"] != "walker" or job["seed"] == 1,  # the longest by far
    shuffle_seed=None,  # longest first
    pack=3,
    env={"OMP_NUM_THREADS": 1},
    smoke={"total_steps": 2000, "evaluations": 1, "eval_episodes": 1},
)
