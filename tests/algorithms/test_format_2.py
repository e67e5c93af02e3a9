"""`format_2/` is a MOREC run from when distillation was the default, stopped half-way.

It was trained on the dataset and the models of `format_1/`, with the same flags.
"""

import json
import shutil
from pathlib import Path

import pytest
import torch
from support.training import read_metrics

from gen_sweep.algorithms.common.exits import BadInput
from gen_sweep.algorithms.morec.config import parse_flags
from gen_sweep.algorithms.morec.train import Training, train

HERE = Path(__file__).parent
FLAGS = json.loads((HERE / "format_1/flags.json").read_text())["morec"]


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(HERE / "format_1", tmp_path / "copy"))
    shutil.copytree(HERE / "format_2", "morec", dirs_exist_ok=True)


def resume(flags):
    train(parse_flags(f"{FLAGS} --device cpu {flags}".split()))


@pytest.mark.parametrize("flags", ["", "--distill_dynamics_reward --precision auto"])
def test_a_distilled_run_goes_on_with_or_without_its_approximations(monkeypatch, capsys, flags):
    stored = torch.load("morec/checkpoint.pt", weights_only=True)
    advance, opened = Training.advance, []

    def after_a_look(self, *arguments):
        opened.append(self.state_of(0))
        return advance(self, *arguments)

    monkeypatch.setattr(Training, "advance", after_a_look)
    resume(f"--output_dir morec {flags}")

    assert stored["format"] == 2
    parts = [("agent", "actor"), ("agent", "critics"), ("model_buffer", "rows")]
    if flags:
        parts += [("student", "student"), ("student", "groups")]
    for part, name in parts:
        torch.testing.assert_close(opened[0][part][name], stored["state"][part][name])
    assert [row["step"] for row in read_metrics(Path("morec"))] == [0, 5, 10, 15, 20]
    warned = "was trained with --distill_dynamics_reward up to step 8" in capsys.readouterr().err
    assert warned == (not flags)


def test_a_flag_that_came_later_counts_as_its_default():
    with pytest.raises(BadInput, match="calibrate_dynamics_reward is True there and False here"):
        resume("--output_dir morec --no_calibrate_dynamics_reward")


def test_a_run_by_hand_with_such_a_flag_gets_a_folder_of_its_own():
    older = Path(shutil.copytree("morec", "outputs/morec/Pendulum-v1-seed1-0a1b2c"))
    resume("--no_calibrate_dynamics_reward")
    assert len(list(older.parent.iterdir())) == 2
    assert read_metrics(older) == read_metrics(Path("morec"))
