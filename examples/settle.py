"""Add seeds until it is clear whether optimistic first estimates help."""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="settle",
    command="{python} bandit.py",
    base={"output_dir": "{job_dir}", "epsilon": 0.0},
    # The seed axis is the most that may be run.
    exclusive={"task": ["quiet"], "initial_value": [0, 5], "seed": range(20)},
    settle={"baseline": {"initial_value": 0}, "margin": 0.02},
    metric="reward",
    parallel=1,  # More workers may run a few seeds ahead, and the means would vary with that.
    gpus=[],
)
