"""Installs, outside the checkout: the base one with no torch, and the oldest versions allowed."""

import re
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


def floors(*names):
    """`name==version` for their lower bounds in pyproject.toml."""
    bounds = re.findall(
        r'"([\w-]+)(?:\[.*?])?>=([\d.]+)', (REPOSITORY / "pyproject.toml").read_text()
    )
    return [f"{name}=={version}" for name, version in bounds if name in names]


@pytest.mark.parametrize(("package", "is_oldest"), [(as_wheel, True), (as_git_url, False)])
def test_an_install_runs_a_sweep_beside_the_users_own_algorithms(
    lab, tmp_path, source, package, is_oldest
):
    venv = tmp_path / "venv"
    call(sys.executable, "-m", "venv", "--without-pip", venv)
    pip = [sys.executable, "-m", "pip", "--python", venv / "bin/python"]
    oldest = floors("jiter", "libtmux", "psutil", "PyYAML", "rich", "tmuxp")
    versions = oldest if is_oldest else ["-c", REPOSITORY / "constraints.txt"]
    call(*pip, "install", "--no-compile", *versions, package(source))
    shutil.rmtree(source)
    for name in ("algorithms.py", "launcher.py"):
        (lab.directory / name).write_text("raise SystemExit('the wrong module')")
    lab.env["PYTHONPATH"] = str(lab.directory)

    lab.experiment(exclusive={"seed": [1, 2]})
    assert "2 done" in lab.call(venv / "bin/gen-sweep", "run", "exp.py", "--wait").stderr
    script = "import gen_sweep.launcher as gs; print(gs.rerun('exp.py', tmux=False).counts['done'])"
    assert lab.call(venv / "bin/python", "-c", script).stdout == "2\n"
    lab.call(venv / "bin/gen-sweep", "init", "other.yaml")
    lab.call(venv / "bin/gen-sweep", "run", "other.yaml", "--no-tmux")
    assert '"easy": {"lr": 0.01}' in lab.call(venv / "bin/gen-sweep", "best", "other.yaml").stdout
    assert list(
        venv.glob("lib/*/site-packages/gen_sweep/launcher/launch/hydra/conf/hydra/*/*.yaml")
    )
    assert list(venv.glob("lib/*/site-packages/gen_sweep/launcher/web/static/views/*.js"))
    assert not [*venv.glob("lib/*/site-packages/torch"), *venv.glob("lib/*/site-packages/pandas")]
    trainer = lab.call(venv / "bin/python", "-m", "gen_sweep.algorithms.ppo", code=2)
    assert 'pip install ".[ppo]"' in trainer.stderr


MINARI_ROUND_TRIP = """
import gymnasium, minari, numpy as np
from gen_sweep.algorithms.morec.data.minari_sets import load_minari
print(f"gymnasium=={gymnasium.__version__} minari=={minari.__version__}")
episode = minari.data_collector.EpisodeBuffer(
    observations=np.zeros((21, 3), "f"), actions=np.zeros((20, 1), "f"), rewards=[1.0] * 20,
    terminations=[False] * 20, truncations=[False] * 19 + [True],
)
minari.create_dataset_from_buffers("own/tiny-v0", [episode], env="Pendulum-v1")
load_minari("own/tiny-v0")
"""


def test_the_trainers_run_on_the_oldest_gymnasium_and_minari(lab, tmp_path):
    oldest, folder = floors("gymnasium", "minari"), tmp_path / "oldest"
    pip = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-compile", "--target", folder]
    call(*pip, *oldest)
    lab.env |= {"PYTHONPATH": str(folder), "MINARI_DATASETS_PATH": str(tmp_path / "minari")}
    assert lab.call(sys.executable, "-c", MINARI_ROUND_TRIP).stdout.split()[:2] == oldest
    lab.gen_sweep(REPOSITORY / "experiments/ppo_demo.py", "--smoke", "--set", "stepping=gymnasium")
