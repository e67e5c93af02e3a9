import pytest

from gen_sweep.algorithms.morec.config import parse_flags
from gen_sweep.algorithms.morec.data import download
from gen_sweep.algorithms.morec.data.files import read_file
from gen_sweep.algorithms.morec.data.recording import Recorder
from gen_sweep.algorithms.morec.data.tasks import gymnasium_task

TINY = """
    --task InvertedPendulum-v5 --device cpu --epoch 2 --step_per_epoch 10 --eval_episodes 1
    --hidden_dims 16 16 --batch_size 40 --rollout_freq 5 --rollout_batch_size 40 --rollout_length 3
    --n_ensemble 3 --n_elites 2 --dynamics_hidden_dims 16 16 --dynamics_max_epochs 3
    --use_dynamics_reward --dynamics_reward_iterations 4 --dynamics_reward_steps 2
    --ensemble_choosing_interval 1 --reward_infer_batch_num 1
    --minimal_rollout_length 1
"""


@pytest.fixture(autouse=True)
def no_real_hosts(tmp_path, monkeypatch):
    """Data folders are the test's own, and a download from anywhere but loopback fails the test."""
    monkeypatch.setenv("D4RL_DATASET_DIR", str(tmp_path / "d4rl"))
    monkeypatch.delenv("NEORL_DATASET_DIR", raising=False)
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("minari.download_dataset", lambda *_: pytest.fail("reached for Minari"))
    fetch = download._download

    def loopback_only(url, *rest):
        assert url.startswith("http://127.0.0.1:")
        fetch(url, *rest)

    monkeypatch.setattr(download, "_download", loopback_only)


@pytest.fixture(scope="session")
def pendulum_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "pendulum.hdf5"
    recorder = Recorder(gymnasium_task("InvertedPendulum-v5"), 2000, seed=0)
    recorder.fill(recorder.random_action)
    recorder.save(path, {})
    return path


@pytest.fixture(scope="session")
def pendulum(pendulum_file):
    return read_file(pendulum_file, gymnasium_task("InvertedPendulum-v5")).transitions


@pytest.fixture(scope="session")
def tiny_flags(pendulum_file):
    return [*TINY.split(), "--dataset", str(pendulum_file)]


@pytest.fixture(scope="session")
def tiny(tiny_flags):
    """A config for all stages in a second. Later flags replace earlier ones."""
    return lambda folder, flags="": parse_flags(
        [*tiny_flags, "--output_dir", str(folder), *flags.split()]
    )
