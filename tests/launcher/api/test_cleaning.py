from pathlib import Path

import pytest
from support.tuning import tuned

import gen_sweep.launcher as gs


def test_a_pruned_job_that_a_later_launch_has_needed_is_not_removed(here):
    grid = {"x": [0.0, 0.3, 0.55, 0.9], "seed": [1]}
    tuned(here, budget=3, exclusive=grid)
    assert gs.run("exp.py", tmux=False).ok
    listed = gs.clean("exp.py")
    assert {leftover.kind for leftover in listed} == {"pruned job folder"} and len(listed) > 1
    assert listed[0].remove() and not Path(listed[0].name).exists()

    here.experiment(command="{python} -S learner.py", exclusive=grid, env={"NEVER_WAITS": 1})
    assert gs.run("exp.py", tmux=False).ok
    assert not any(leftover.remove() for leftover in listed)
    assert [job.state for job in gs.status("exp.py")] == ["done"] * 4


@pytest.mark.parametrize("source", ["exp.py", "runs/study", None])
def test_a_withdrawn_job_is_kept_once_it_is_back_in_the_grid(here, source):
    # A first attempt leaves its folder, and then a second is planned and withdrawn.
    here.experiment(base={"steps": 1000, "exit": 1})
    gs.run("exp.py", tmux=False)
    gs.plan("exp.py")
    [job] = gs.status("exp.py")
    here.experiment(base={"steps": 10})
    gs.run("exp.py", tmux=False)
    assert [leftover.name for leftover in gs.clean(source)] == [job.dir]

    here.experiment(base={"steps": 1000, "exit": 1})
    assert gs.clean(source, remove=True) == []
    assert Path(job.dir, "starts.jsonl").exists()
