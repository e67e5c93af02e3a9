import json
import os

import pytest
import torch
from support.training import read_metrics

from gen_sweep.algorithms.common.config import TrainerConfig
from gen_sweep.algorithms.common.exits import BadInput
from gen_sweep.algorithms.common.run import Run


def open_run(folder, trainer="toy", **settings):
    return Run(trainer, TrainerConfig(task="t", output_dir=folder, **settings))


def test_metrics_are_rewound_to_the_checkpoint(tmp_path):
    run = open_run(tmp_path)
    run.log(1, {"x": 1})
    run.save({"step": 1})
    run.log(2, {"x": 2})
    assert open_run(tmp_path, information="free").take_checkpoint() == {"step": 1, "format": 3}
    assert read_metrics(tmp_path) == [{"step": 1, "x": 1}]


def test_config_json_changes_only_once_the_run_goes_on_and_the_earlier_one_is_kept(tmp_path):
    def devices():
        paths = sorted(tmp_path.glob("*config.json"))
        return {path.name: json.loads(path.read_text())["device"] for path in paths}

    open_run(tmp_path, device="cuda").save({"step": 1})
    resumed = open_run(tmp_path, device="cpu")
    assert devices() == {"config.json": "cuda"}
    resumed.save({"step": 2})
    resumed.save({"step": 3})
    assert devices() == {"config.json": "cpu", "earlier-1.config.json": "cuda"}


def test_a_failed_save_keeps_the_last_checkpoint(tmp_path):
    run = open_run(tmp_path)
    run.save({"step": 1})
    with pytest.raises(TypeError):
        run.save({"step": (n for n in ())})
    assert open_run(tmp_path).take_checkpoint() == {"step": 1, "format": 3}


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"seed": 2}, "seed is 1 there and 2 here"), ({"trainer": "other"}, "not a other checkpoint")],
)
def test_another_runs_checkpoint_is_refused_and_kept(tmp_path, settings, reason):
    open_run(tmp_path).save({"step": 1})
    with pytest.raises(BadInput, match=reason):
        open_run(tmp_path, **settings)
    assert open_run(tmp_path).take_checkpoint() == {"step": 1, "format": 3}


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state": Trap()}, tmp_path / "checkpoint.pt")
    with pytest.raises(BadInput, match="could run code"):
        open_run(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_the_default_folder_is_the_jobs(tmp_path, monkeypatch):
    monkeypatch.setenv("GEN_SWEEP_JOB_DIR", str(tmp_path))
    assert open_run(None).folder == tmp_path


def test_the_launcher_finds_each_steps_time_across_a_resume(tmp_path, monkeypatch):
    from gen_sweep.launcher.metrics.reading import Output, read_metric
    from gen_sweep.launcher.parameters.metric import Metric

    now = [0]
    monkeypatch.setattr("time.monotonic", lambda: now[0])
    for steps in ([1, 2, 3], [3, 4, 5]):
        now[0] += 1000
        run = open_run(tmp_path)
        for step in steps:
            now[0] += 10
            run.log(step, {"x": step})
            if step == 2:
                run.save({})
    reading = read_metric(Output(str(tmp_path), attempts=2), Metric("x", is_timed=True))
    assert list(reading.times) == [10, 20, 30, 40, 50]
