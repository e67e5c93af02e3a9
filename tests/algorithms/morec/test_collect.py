import h5py
import pytest
import torch

from gen_sweep.algorithms.common.exits import BadInput
from gen_sweep.algorithms.morec.collecting import run
from gen_sweep.algorithms.morec.collecting.config import parse_flags
from gen_sweep.algorithms.morec.data.files import read_file
from gen_sweep.algorithms.morec.data.tank import WaterTank
from gen_sweep.algorithms.morec.data.tasks import gymnasium_task
from gen_sweep.algorithms.morec.train import train


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def collect(flags):
    config = parse_flags(flags.split())
    run.collect(config)
    return read_file(config.path, gymnasium_task(config.task))


def test_random_data_has_d4rls_keys_and_is_seeded():
    first = collect("--task Pendulum-v1 --transitions 450").transitions
    again = collect("--task Pendulum-v1 --transitions 450 --output again.h5").transitions
    assert torch.equal(first.rows, again.rows)
    assert first.action.abs().max() > 1.9
    with h5py.File("datasets/collected-Pendulum-v1-random-seed1.hdf5") as file:
        assert file["timeouts"][()].nonzero()[0].tolist() == [199, 399]
        assert not file["terminals"][()].any()


def test_a_job_that_is_started_again_keeps_the_file_that_it_wrote(tmp_path, monkeypatch):
    monkeypatch.setenv("GEN_SWEEP_JOB_DIR", str(tmp_path / "job"))
    flags = "--task Pendulum-v1 --transitions 50"
    for output in ("job/data.hdf5", "outside.hdf5"):
        collect(f"{flags} --output {output}")
    monkeypatch.delattr(run, "_record")
    collect(f"{flags} --output job/data.hdf5")
    for other in ("--output job/data.hdf5 --transitions 60", "--output outside.hdf5"):
        with pytest.raises(BadInput, match="exists already"):
            collect(f"{flags} {other}")


def test_a_trained_policy_can_record_more_data(tiny, tmp_path):
    train(tiny(tmp_path / "job"))
    flags = "--kind policy --policy job/checkpoint.pt --transitions 50"
    assert len(collect(f"--task InvertedPendulum-v5 {flags}").transitions) >= 49
    with pytest.raises(BadInput, match="another task's"):
        collect(f"--task Pendulum-v1 {flags}")


def test_a_stable_baselines_actor_runs_well_and_noise_makes_it_worse(reference_data):
    actor = reference_data / "sb3/sac_HalfCheetah-v3_actor.npz"
    flags = f"--task HalfCheetah-v4 --kind policy --policy {actor} --transitions 1000"
    assert collect(flags).episode_return > 8000
    assert collect(f"{flags} --noise 0.8 --output noisy.hdf5").episode_return < 4000


def test_a_scripted_controller_is_played_with_the_noise_that_was_asked_for():
    steps = collect(
        "--task WaterTank-v0 --kind scripted --noise 0.05 --transitions 2000"
    ).transitions
    noise = steps.action - 0.4 * (1 - steps.observation)
    assert (noise.mean(), noise.std()) == pytest.approx((0, 0.05), abs=0.004)


@pytest.mark.parametrize("action", [[float("nan")], [0.0, 0.0]])
def test_a_broken_controller_is_named_and_leaves_no_file(monkeypatch, tmp_path, action):
    monkeypatch.setattr(WaterTank, "scripted_action", lambda *_: action)
    with pytest.raises(BadInput, match="scripted_action must return"):
        collect("--task WaterTank-v0 --kind scripted --transitions 50")
    assert not list(tmp_path.rglob("*.hdf5"))


def test_medium_stops_at_its_target_and_medium_replay_is_the_way_there(monkeypatch):
    monkeypatch.setattr(run, "_RANDOM_STEPS", 200)
    monkeypatch.setattr(run, "_EVALUATION_INTERVAL", 50)
    flags = "--task InvertedPendulum-v5 --target_return 20 --train_steps 3000"
    replay = collect(f"{flags} --kind medium-replay")
    medium = collect(f"{flags} --kind medium --transitions 500")
    assert 200 < len(replay.transitions) < 2900
    assert medium.episode_return > replay.episode_return


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--task Hopper-v4 --output hopper_medium-v2.hdf5", "named like a published dataset"),
        ("--task hopper-medium-v2", "Its task is Hopper-v4"),
        ("--task Pendulum-v1 --kind medium", "--target_return or --train_steps"),
        ("--task Pendulum-v1 --kind scripted", "a method scripted_action"),
        ("--task Pendulum-v1 --noise 0.1", "--noise is for"),
        ("--task Pendulum-v1 --output mine.hdf5", "exists already"),
    ],
)
def test_refusals(tmp_path, flags, reason):
    (tmp_path / "mine.hdf5").write_text("kept")
    with pytest.raises(BadInput, match=reason):
        collect(flags)
    assert (tmp_path / "mine.hdf5").read_text() == "kept"
