"""A study of two scripts that log in different ways, and a file of published results."""

import json
from pathlib import Path

import gen_sweep.launcher as gs

STUDY = """
from gen_sweep.launcher import Study, Sweep

ours = Sweep(
    "ours", "true", exclusive={"task": ["cheetah-run", "walker-walk"], "seed": [1, 2, 3]},
    metric={"name": "charts/episodic_return", "label": "return"},
)
drq = Sweep(
    "drq", "true", exclusive={"env": ["cheetah_run", "walker_walk"], "seed": [1, 2, 3]},
    good_config_key="env",
    metric={"name": "eval/episode_reward", "label": "return", "step": "frame"},
)
labels = {
    "drq": "DrQ-v2", "cheetah-run": "Cheetah", "cheetah_run": "Cheetah",
    "walker-walk": "Walker", "walker_walk": "Walker",
}
study = Study([ours, drq, "published.csv"], labels=labels, outputs=%r)
"""
PUBLISHED = "method,task,mean,std,n\nSAC,Cheetah,300,20,10\nSAC,walker_walk,450,,\n"


def log_rows(folder, rows, name="log.jsonl"):
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, name).write_text("".join(json.dumps(row) + "\n" for row in rows))


def finished_study(outputs=None):
    """Write and run study.py here. Returns rise by 100 or 80 in 1,000 frames, from the seed."""
    Path("published.csv").write_text(PUBLISHED)
    Path("study.py").write_text(STUDY % (outputs or {}))
    for name in ("ours", "drq"):
        gs.run("study.py", stage=name, tmux=False, parallel=1)
    frames = range(1000, 5001, 1000)
    for job in gs.status("runs/ours"):
        seed = job.params["seed"]
        log_rows(job.dir, [{"step": f, "charts/episodic_return": f / 10 + seed} for f in frames])
    for job in gs.status("runs/drq"):
        seed = job.params["seed"]
        rows = [
            {"step": f // 2, "frame": f, "eval/episode_reward": f * 0.08 + seed} for f in frames
        ]
        log_rows(job.dir, rows)
    return "study.py"


def means(report):
    return {(group.row, group.column): group.mean for group in report.groups}
