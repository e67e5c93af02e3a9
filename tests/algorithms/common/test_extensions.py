import importlib

import pytest
import torch

from gen_sweep.algorithms.common.run import Run

NOT_ONE_RUN = "this is not one longer run with --total_steps 400."


def package(trainer, module):
    return importlib.import_module(f"gen_sweep.algorithms.{trainer}.{module}")


@pytest.fixture
def start(tmp_path, capsys):
    """Open the folder as a trainer does, save a checkpoint, and return what was said."""

    def start(flags, trainer="ppo", saves=True):
        words = [*flags.split(), "--output_dir", str(tmp_path)]
        run = Run(trainer, package(trainer, "config").parse_flags(words))
        if saves:
            run.save({})
        return capsys.readouterr().err

    return start


@pytest.mark.parametrize(
    ("trainer", "flags", "schedule"),
    [
        ("ppo", "", "the learning rate"),
        ("dqn", "--lr_schedule linear", "the learning rate"),
        ("dqn", "--lr_schedule constant --prioritized", "the power of the importance weights"),
    ],
)
def test_an_extended_run_names_the_schedule_that_moves(start, trainer, flags, schedule):
    assert start(f"{flags} --total_steps 200", trainer) == ""
    assert start(f"{flags} --total_steps 200", trainer) == ""
    said = start(f"{flags} --total_steps 400", trainer)
    assert (
        NOT_ONE_RUN in said and f"--total_steps 200, and changing that moves {schedule} to" in said
    )


@pytest.mark.parametrize(
    ("trainer", "flags"),
    [
        ("ppo", "--lr_schedule constant"),
        ("ppo", "--episodes 3"),
        ("dqn", "--lr_schedule constant"),
        ("qmix", ""),
        ("planet", ""),
    ],
)
def test_no_schedule_is_named_if_none_follows_the_length(start, trainer, flags):
    start(f"{flags} --total_steps 200", trainer)
    assert start(f"{flags} --total_steps 400", trainer) == ""


def test_every_later_resume_repeats_the_warning(start):
    for steps in (200, 300, 400):
        start(f"--total_steps {steps}")
    said = start("--total_steps 400")
    assert NOT_ONE_RUN in said and "--total_steps 200 and then 300," in said


def test_a_shortened_run_warns_too(start):
    start("--total_steps 400")
    assert "this is not one run with --total_steps 300." in start("--total_steps 300")


def test_a_length_that_was_never_trained_with_is_forgotten(start):
    start("--total_steps 200")
    start("--total_steps 400", saves=False)
    assert start("--total_steps 200") == ""


def test_an_older_checkpoints_length_is_read_from_its_config(start, tmp_path):
    start("--total_steps 200")
    checkpoint = torch.load(tmp_path / "checkpoint.pt", weights_only=True)
    del checkpoint["lengths"]
    torch.save(checkpoint, tmp_path / "checkpoint.pt")
    assert start("--total_steps 200", saves=False) == ""
    assert NOT_ONE_RUN in start("--total_steps 400", saves=False)
    (tmp_path / "config.json").unlink()
    assert start("--total_steps 400") == ""


@pytest.mark.parametrize(
    ("trainer", "flags"),
    [("dqn", "--lr_schedule constant --evaluations 1"), ("qmix", "--num_envs 2")],
)
def test_a_finished_run_says_that_it_goes_on_without_its_replay(tmp_path, capsys, trainer, flags):
    said = []
    for steps in (8, 8, 16):
        words = f"{flags} --device cpu --eval_episodes 1 --total_steps {steps}".split()
        config = package(trainer, "config").parse_flags([*words, "--output_dir", str(tmp_path)])
        package(trainer, "train").train(config)
        said.append("empty replay, so this is not one longer run" in capsys.readouterr().err)
    assert said == [False, False, True]
