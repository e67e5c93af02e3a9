import subprocess
import sys

import pytest
from support.training import read_metrics

from gen_sweep.algorithms.common.exits import BadInput
from gen_sweep.algorithms.morec.model.dynamics_training import DynamicsTraining
from gen_sweep.algorithms.morec.model.reward_training import RewardTraining
from gen_sweep.algorithms.morec.train import train


def shared(folder):
    return f"--load_dynamics_path {folder}/dynamics --dynamics_reward_path {folder}/rewards"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("[!.]*") if path.is_file()}


@pytest.fixture
def caches(tiny, tmp_path):
    train(tiny(tmp_path / "first", shared(tmp_path / "caches")))
    return tmp_path / "caches"


def test_a_second_job_trains_neither_model_and_gets_the_same_result(
    tiny, caches, tmp_path, monkeypatch
):
    for training in (DynamicsTraining, RewardTraining):
        monkeypatch.delattr(training, "advance")
    train(tiny(tmp_path / "second", shared(caches)))
    assert read_metrics(tmp_path / "second") == read_metrics(tmp_path / "first")
    train(tiny(tmp_path / "third", shared(caches) + " --seed 2 --ensemble_choosing_interval 2"))


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--dynamics_max_epochs None", "dynamics_max_epochs is 3 there and None here"),
        ("--dynamics_reward_iterations 400", "dynamics_reward_iterations is 4 there and 400 here"),
        ("--dataset {}/other.hdf5 --collect_random 99", "trained on other data"),
    ],
)
def test_a_short_trial_never_feeds_a_real_run(tiny, caches, tmp_path, flags, reason):
    before = contents(caches)
    with pytest.raises(BadInput, match=reason):
        train(tiny(tmp_path / "real", f"{shared(caches)} {flags.format(tmp_path)}"))
    assert contents(caches) == before


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("dynamics/dynamics.pth", b"PK", "dynamics.pth"),
        ("dynamics/std.npy", None, "has no std.npy"),
        ("dynamics/cache.json", b"{", "damaged cache.json"),
        ("dynamics/cache.json", b'{"format": 99}', "newer gen-sweep"),
        ("rewards/InvertedPendulum-v5/reward.pt", None, "has no reward.pt"),
    ],
)
def test_a_folder_that_cannot_be_read_is_never_overwritten(
    tiny, caches, tmp_path, name, content, reason
):
    (caches / name).unlink()
    if content:
        (caches / name).write_bytes(content)
    before = contents(caches)
    with pytest.raises(BadInput, match=reason):
        train(tiny(tmp_path / "second", shared(caches)))
    assert contents(caches) == before


def test_an_empty_folder_is_filled(tiny, tmp_path):
    (tmp_path / "dynamics").mkdir()
    train(tiny(tmp_path / "job", shared(tmp_path)))
    assert (tmp_path / "dynamics/dynamics.pth").exists()


def test_jobs_that_start_together_train_each_model_once(tiny_flags, tmp_path):
    command = [sys.executable, "-m", "gen_sweep.algorithms.morec", *tiny_flags]
    command += [*shared(tmp_path).split(), "--dynamics_max_epochs", "100"]
    jobs = [
        subprocess.Popen([*command, "--output_dir", tmp_path / name], stderr=subprocess.PIPE)
        for name in "abc"
    ]
    said = b"".join(job.communicate()[1] for job in jobs)
    assert [job.returncode for job in jobs] == [0, 0, 0]
    assert (said.count(b"dynamics   0%"), said.count(b"dynamics reward   0%")) == (1, 1)
