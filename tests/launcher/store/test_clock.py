"""This machine's clock is moved, while the disk goes on stamping files with the true time."""

import os
import time
from pathlib import Path

import pytest

import gen_sweep.launcher as gs
from gen_sweep.launcher.store.output import silence

# It fails once, and logs to a new folder each time. The first attempt gets further.
TWO_ATTEMPTS = """
import json, os, sys
folder = os.environ["GEN_SWEEP_JOB_DIR"]
is_first = not os.path.exists(folder + "/1")
os.mkdir(folder := folder + ("/1" if is_first else "/2"))
with open(folder + "/log.jsonl", "w") as log:
    for step in range(1, 9 if is_first else 4):
        print(json.dumps({"step": step, "score": 1 if is_first else 2}), file=log)
sys.exit(is_first)
"""


@pytest.mark.parametrize("shift", [-3600, 10, 3600])
def test_silence_is_measured_by_the_disks_clock(tmp_path, monkeypatch, shift):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + shift)
    log = tmp_path / "job/attempt-1.log"
    log.parent.mkdir()
    log.touch()
    assert silence(str(log), 9) is None
    os.utime(log, (now() - 100,) * 2)
    assert silence(str(log), 9) == pytest.approx(100, abs=5)


@pytest.mark.parametrize("shift", [-3600, 3600])
def test_the_last_attempts_files_are_known_by_the_disks_clock(here, monkeypatch, shift):
    (here.home / "sitecustomize.py").write_text(
        f"import time\nnow = time.time\ntime.time = lambda: now() + {shift}\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(here.home))
    Path("job.py").write_text(TWO_ATTEMPTS)
    here.experiment(command="{python} -S job.py", metric="score", retries=1, retry_backoff=0.1)
    assert gs.run("exp.py", tmux=False).ok
    points = gs.curves("exp.py")
    assert [(point.step, point.value) for point in points] == [(1, 2), (2, 2), (3, 2)]
