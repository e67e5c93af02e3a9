"""Compare two methods with a table from elsewhere, and write the tables of a paper."""

from gen_sweep.launcher import Study, Sweep


def method(name, **parameters):
    return Sweep(
        name=name,
        command="{python} bandit.py",
        base={"output_dir": "{job_dir}", **parameters},
        exclusive={"task": ["quiet", "noisy"], "seed": [1, 2, 3]},
        metric="reward",
        gpus=[],
    )


study = Study(
    [
        method("epsilon_greedy", epsilon=0.1),
        method("optimistic", epsilon=0.0, initial_value=5),
        "published.csv",  # Its figures are made up for this example.
    ],
    labels={"epsilon_greedy": "Epsilon-greedy", "optimistic": "Optimistic"},
    outputs={"paper/table.md": {}, "paper/table.tex": {"transpose": True}},
)
