import pytest
import torch

from gen_sweep.algorithms.common.exits import BadInput
from gen_sweep.algorithms.morec.data.recording import Recorder
from gen_sweep.algorithms.morec.data.tank import WaterTank
from gen_sweep.algorithms.morec.data.tasks import PUBLISHED, gymnasium_task
from gen_sweep.algorithms.morec.oracle import Oracle


def recorded(name):
    task = PUBLISHED.get(name) or gymnasium_task(name)
    recorder = Recorder(task, 200, seed=0)
    recorder.fill(recorder.random_action)
    return task, recorder.transitions


@pytest.mark.parametrize(
    "name",
    [
        *("HalfCheetah-v4", "Hopper-v5", "Walker2d-v4", "InvertedPendulum-v5", "WaterTank-v0"),
        *("hopper-medium-v2", "HalfCheetah-v3-M", "Walker2d-v3-L"),
    ],
)
def test_real_steps_have_no_error_and_others_are_measured_in_the_datas_deviations(name):
    task, data = recorded(name)
    oracle = Oracle(task, data)
    known = data[oracle.sees_whole_state(data.observation)]
    offsets = torch.tensor([[0.0], [2.0]]) * data.delta.std(dim=0)
    errors = oracle.errors(known.state_action, known.delta.unsqueeze(1) + offsets)
    assert len(known) > 20
    torch.testing.assert_close(errors, torch.tensor([0.0, 2]).expand_as(errors), atol=1e-3, rtol=0)


def test_a_state_with_a_clipped_velocity_is_not_known():
    task, data = recorded("Walker2d-v4")
    is_clipped = (data.observation[:, 8:].abs() == 10).any(dim=1)
    assert is_clipped.any()
    assert not Oracle(task, data).sees_whole_state(data.observation)[is_clipped].any()


def test_impossible_states_leave_no_log_and_spoil_no_other_row(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    task, data = recorded("HalfCheetah-v4")
    state_action = data.state_action.clone()
    state_action[::2] = 1e12
    capfd.readouterr()
    errors = Oracle(task, data).errors(state_action, data.delta.unsqueeze(1))
    assert errors[1::2].max() < 1e-3
    assert not list(tmp_path.iterdir()) and capfd.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda levels: levels[0], r"in the shape \(200, 1\), and it returned the shape \(1,\)"),
        (lambda levels: levels * float("nan"), "by nan deviations"),
        (lambda levels: levels + 1, "misses the data's own next observations"),
    ],
)
def test_an_environment_whose_own_rule_is_wrong_is_refused(monkeypatch, spoil, reason):
    task, data = recorded("WaterTank-v0")
    rule = WaterTank.next_observations
    monkeypatch.setattr(WaterTank, "next_observations", lambda *given: spoil(rule(*given)))
    with pytest.raises(BadInput, match=reason):
        Oracle(task, data)


@pytest.mark.parametrize("name", ["Pendulum-v1", "Reacher-v5"])
def test_a_task_whose_state_cannot_be_restored_is_refused(name):
    with pytest.raises(BadInput, match=f"cannot set {name} to a given observation"):
        Oracle(*recorded(name))
