import os
from concurrent.futures import ThreadPoolExecutor

import minari
import numpy as np
import pytest
from minari.data_collector import EpisodeBuffer
from support.datasets import as_neorl, episodes, serving, write

from gen_sweep.algorithms.common.exits import BadInput, TrainingFailed
from gen_sweep.algorithms.morec.config import MorecConfig
from gen_sweep.algorithms.morec.data.loading import load

HOPPER_FILE = "hopper_medium-v2.hdf5"
MINARI_ID = "lab/hopper/mine-v0"


def load_hopper(mirror):
    return load(MorecConfig(task="hopper-medium-v2", dataset_mirror=mirror))[1].transitions


@pytest.fixture
def hopper_bytes(tmp_path):
    return write(tmp_path / "source.hdf5", episodes()).read_bytes()


def test_a_users_file_is_taken_as_it_is(tmp_path, monkeypatch):
    write(tmp_path / "d4rl" / HOPPER_FILE, episodes())
    assert len(load_hopper(None)) == 1033
    monkeypatch.setenv("NEORL_DATASET_DIR", str(tmp_path))
    write(tmp_path / "Hopper-v3-low-1000-train-noise.npz", as_neorl(episodes(states=12)))
    assert len(load(MorecConfig(task="Hopper-v3-L"))[1].transitions) == 1033


def test_eight_jobs_download_once(hopper_bytes):
    with serving(hopper_bytes) as (url, asked), ThreadPoolExecutor(8) as pool:
        assert {len(data) for data in pool.map(load_hopper, [url] * 8)} == {1033}
    assert asked == [f"/{HOPPER_FILE}"]


@pytest.mark.parametrize("fault", [{"cut_after": 9000}, {"status": 404}, {"body": b"<html>Log in"}])
def test_a_failed_download_leaves_nothing_and_the_next_try_works(tmp_path, hopper_bytes, fault):
    with serving(**{"body": hopper_bytes, **fault}) as (url, _), pytest.raises(TrainingFailed):
        load_hopper(url)
    assert not [name for name in os.listdir(tmp_path / "d4rl") if not name.endswith(".lock")]
    with serving(hopper_bytes) as (url, _):
        assert len(load_hopper(url)) == 1033


def test_with_no_network_the_message_has_the_url_the_place_and_an_alternative(tmp_path):
    with serving(b"") as (closed, _):
        pass
    with pytest.raises(TrainingFailed) as failure:
        load_hopper(closed)
    assert f"Fetch {closed}/{HOPPER_FILE}" in str(failure.value)
    assert f"put it at {tmp_path}/d4rl/{HOPPER_FILE}" in str(failure.value)
    assert "morec.collect --task Hopper-v4" in str(failure.value)


@pytest.mark.parametrize(
    ("task", "reason"),
    [("hoper-medium-v2", "Did you mean 'hopper-medium-v2'"), ("Hopper-v4", "Add --dataset")],
)
def test_a_task_with_no_data_says_what_to_do(task, reason):
    with pytest.raises(BadInput, match=reason):
        load(MorecConfig(task=task))


def create_minari_set(dataset_id, **scores):
    arrays = episodes(lengths=[30], falls=[True])
    episode = EpisodeBuffer(
        observations=np.r_[arrays["observations"], arrays["next_observations"][-1:]],
        actions=arrays["actions"],
        rewards=arrays["rewards"],
        terminations=arrays["terminals"],
        truncations=arrays["timeouts"],
    )
    minari.create_dataset_from_buffers(dataset_id, [episode] * 2, env="Hopper-v5", **scores)


@pytest.mark.filterwarnings("ignore::UserWarning")
class TestMinari:
    def test_a_local_set_brings_its_environment_and_scores(self):
        create_minari_set(MINARI_ID, ref_min_score=10.0, ref_max_score=30.0)
        task, dataset = load(MorecConfig(task=MINARI_ID))
        assert (task.env_id, task.normalized_score(20)) == ("Hopper-v5", 50)
        assert dataset.transitions.terminal.nonzero().tolist() == [[29], [59]]
        assert dataset.transitions.delta[:, 0].unique().tolist() == [1]

    def test_a_download_appears_only_when_whole(self, tmp_path, monkeypatch):
        def breaking_off(dataset_id):
            create_minari_set(dataset_id)
            raise ConnectionError("reset")

        monkeypatch.setattr(minari, "download_dataset", breaking_off)
        with pytest.raises(TrainingFailed, match=f"minari download {MINARI_ID}"):
            load(MorecConfig(task=MINARI_ID))
        assert not (tmp_path / "minari" / MINARI_ID).exists()

        monkeypatch.setattr(minari, "download_dataset", create_minari_set)
        task, dataset = load(MorecConfig(task=MINARI_ID))
        assert (len(dataset.transitions), task.normalized_score(1)) == (60, None)
