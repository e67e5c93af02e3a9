"""The base install runs a sweep from outside the checkout, with no torch."""

import shutil
import subprocess
import sys

import pytest
from support.lab import REPOSITORY


def call(*command, cwd=None):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture
def source(tmp_path):
    """A copy of the working tree, so that building leaves nothing in the real one."""
    copy = tmp_path / "source"
    for folder in ("launcher", "algorithms"):
        shutil.copytree(REPOSITORY / folder, copy / folder, ignore=shutil.ignore_patterns("*.pyc"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(REPOSITORY / name, copy)
    return copy


def as_wheel(source):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", ".", cwd=source)
    return next(source.glob("*.whl"))


def as_git_url(source):
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "Copy"]):
        call("git", *author, *command, cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_install_runs_a_sweep_beside_the_users_own_algorithms(lab, tmp_path, source, package):
    venv = tmp_path / "venv"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    call(*pip, "install", "--no-compile", "-c", REPOSITORY / "constraints.txt", package(source))
    shutil.rmtree(source)
    for name in ("algorithms.py", "launcher.py"):
        (lab.directory / name).write_text("raise SystemExit('the wrong module')")
    lab.env["PYTHONPATH"] = str(lab.directory)

    lab.experiment(exclusive={"seed": [1, 2]})
    assert "2 done" in lab.call(venv / "bin/gen-sweep", "run", "exp.py", "--wait").stderr
    assert not list(venv.glob("lib/*/site-packages/torch"))
    trainer = lab.call(venv / "bin/python", "-m", "gen_sweep.algorithms.ppo", code=2)
    assert 'pip install ".[ppo]"' in trainer.stderr
