"""Try two rates of exploration on two tasks, with three seeds each."""

from gen_sweep.launcher import Sweep

sweep = Sweep(
    name="grid",
    command="{python} bandit.py",  # {python} is the interpreter that runs gen-sweep.
    base={"output_dir": "{job_dir}"},  # Each job writes in a folder of its own.
    exclusive={"task": ["quiet", "noisy"], "epsilon": [0.1, 0.5], "seed": [1, 2, 3]},
    metric="reward",
    gpus=[],
)
