"""Search for the best rate of exploration, then score it on seeds that the search never saw."""

from gen_sweep.launcher import Sweep

search = Sweep(
    name="search",
    command="{python} bandit.py",
    base={"output_dir": "{job_dir}"},
    exclusive={"task": ["noisy"], "seed": [1, 2]},
    search={"epsilon": {"from": 0.01, "to": 1.0, "log": True}},
    tune={"budget": 10},  # The search may cost this many runs.
    parallel=1,  # Results then come in one order, so the search is repeatable.
    metric="reward",
    gpus=[],
)
sweep = Sweep(
    name="final",
    command="{python} bandit.py",
    needs=[search],  # These jobs wait for the search, and take its winner's epsilon.
    base={"output_dir": "{job_dir}"},
    exclusive={"task": ["noisy"], "seed": [11, 12, 13]},
    metric="reward",
    gpus=[],
)
