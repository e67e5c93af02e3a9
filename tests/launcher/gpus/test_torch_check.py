"""`doctor` and a launch, when the jobs' torch cannot use the GPUs. torch is a stand-in."""

import sys

import pytest

from gen_sweep import launcher
from gen_sweep.launcher.gpus.job_python import python_of
from gen_sweep.launcher.gpus.nvidia_smi import Driver
from gen_sweep.launcher.gpus.torch_check import trains_with_torch
from gen_sweep.launcher.gpus.torch_faults import amd_fault, nvidia_fault
from gen_sweep.launcher.gpus.torch_probe import TorchReport
from gen_sweep.launcher.records.plans import Program

CUDA_13 = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
CUDA_12_6 = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]
TOO_OLD = "CUDA initialization: The NVIDIA driver on your system is too old (found version 12040)."
STAND_IN = """
import os, warnings
from types import SimpleNamespace

open("probed", "a").write(os.environ["CUDA_VISIBLE_DEVICES"])
__version__ = "2.13.0"
version = SimpleNamespace(cuda="13.0", hip=None)

def is_available():
    if {warning!r}:
        warnings.warn({warning!r})
    return not {warning!r}

def ones(size, device):
    if {kernel_error!r}:
        raise RuntimeError({kernel_error!r})
    return SimpleNamespace(item=float)

cuda = SimpleNamespace(
    is_available=is_available,
    device_count=lambda: 1,
    get_arch_list=lambda: {architectures!r},
    get_device_capability=lambda device: {capability!r},
)
"""


def machine(lab, driver=580, capability=(8, 0), warning="", kernel_error=""):
    """Give the lab two GPUs, a torch for CUDA 13.0, and a sweep whose script imports it."""
    lab.gpus(0, 0)
    (lab.bin / "driver").write_text(f"{driver}.54.15\n")
    (lab.bin / "capabilities").write_text("GPU-0f0e-aa, {}.{}\n".format(*capability))
    source = STAND_IN.format(
        warning=warning, kernel_error=kernel_error, architectures=CUDA_13, capability=capability
    )
    (lab.directory / "torch.py").write_text(source)
    (lab.directory / "train.py").write_text("import torch\n")
    lab.experiment(command="{python} -S train.py")


def torch_finding(*source):
    (finding,) = (finding for finding in launcher.doctor(*source) if finding.subject == "torch")
    return finding


def install_line(wheel, python="python"):
    index = f"https://download.pytorch.org/whl/{wheel}"
    return f"{python} -m pip install torch==2.13.0+{wheel} --index-url {index}"


def working(cuda, architectures, *capabilities):
    return TorchReport("2.13.0", cuda, None, True, "", architectures, list(capabilities))


CPU_BUILD = TorchReport("2.13.0+cpu", None, None, False)
ROCM_BUILD = TorchReport("2.13.0+rocm7.1", None, "7.1", False)
NOT_STARTING = TorchReport("2.13.0", "13.0", None, False, TOO_OLD)


@pytest.mark.parametrize(
    ("report", "driver", "cause", "wheel"),
    [
        (NOT_STARTING, Driver(550, [80]), "needs driver 580 or later, and this is 550", "cu126"),
        (NOT_STARTING, Driver(570, [120]), "needs driver 580", "cu129"),
        (NOT_STARTING, Driver(None, []), "too old", "cu126"),
        (working("13.0", CUDA_13, 80, 70), Driver(580, [80, 70]), "capability 7.0", "cu126"),
        (working("12.6", CUDA_12_6, 120), Driver(580, [120]), "capability 12.0", "cu130"),
        (CPU_BUILD, Driver(580, [90]), "the CPU only", "cu130"),
        (CPU_BUILD, Driver(580, [70]), "the CPU only", "cu126"),
        (ROCM_BUILD, Driver(535, [86]), "for AMD GPUs", "cu126"),
    ],
)
def test_each_fault_has_its_cause_and_a_wheel_that_suits_the_machine(report, driver, cause, wheel):
    fault = nvidia_fault(report, driver, "python")
    assert cause in fault.cause
    assert fault.fix == install_line(wheel)


@pytest.mark.parametrize(
    "report",
    [
        working("13.0", CUDA_13, 89, 121),
        working("12.6", ["sm_90a", "compute_90"], 120),
        working("13.0", [], 70),
    ],
)
def test_a_torch_that_works_is_no_fault_even_on_an_older_driver(report):
    assert nvidia_fault(report, Driver(550, []), "python") is None


@pytest.mark.slow
@pytest.mark.parametrize("driver", [470, 550, 580])
@pytest.mark.parametrize("capability", [70, 86, 120])
def test_the_bundled_trainers_advise_the_same_line(driver, capability):
    from gen_sweep.algorithms.common import cards, torch_builds

    ours = nvidia_fault(CPU_BUILD, Driver(driver, [capability]), "python").fix
    theirs = torch_builds._nvidia_advice(cards.NvidiaCard(driver, divmod(capability, 10)))
    assert ours.split(" -m pip ")[1] == theirs.split(" -m pip ")[1]
    assert ("Update the driver" in ours) == ("Update the driver" in theirs) == (driver < 525)


def test_no_wheel_is_advised_where_none_would_help():
    broken = TorchReport("2.13.0", "13.0", None, False, "CUDA unknown error")
    fault = nvidia_fault(broken, Driver(580, [80]), "python")
    assert "CUDA unknown error" in fault.cause and "pip" not in fault.fix
    assert "--gpus" in nvidia_fault(CPU_BUILD, Driver(580, [70, 120]), "python").fix
    assert "ROCm" in amd_fault(NOT_STARTING).fix


def test_doctor_gives_the_cause_and_the_install_line(here):
    machine(here, driver=550, warning=TOO_OLD)
    for finding in (torch_finding("exp.py"), torch_finding()):
        assert "needs driver 580 or later, and this is 550" in finding.text
        assert finding.fix == install_line("cu126", sys.executable)


@pytest.mark.parametrize(
    ("kernel_error", "is_fault"),
    [("", False), ("CUDA error: out of memory", False), ("CUDA error: no kernel image", True)],
)
def test_doctor_runs_a_kernel_and_does_not_blame_torch_for_a_full_card(
    here, kernel_error, is_fault
):
    machine(here, kernel_error=kernel_error)
    assert bool(torch_finding("exp.py").fix) == is_fault


def test_having_no_torch_is_no_fault(here):
    machine(here)
    (here.directory / "torch.py").unlink()
    finding = torch_finding("exp.py")
    assert finding.text.startswith("not installed") and finding.fix is None
    assert launcher.plan("exp.py").ok


def test_a_torch_that_hangs_is_given_up_on_and_stops_no_launch(here, monkeypatch):
    monkeypatch.setattr("gen_sweep.launcher.gpus.torch_probe.PROBE_SECONDS", 0.2)
    machine(here)
    (here.directory / "torch.py").write_text("import time; time.sleep(600)")
    finding = torch_finding("exp.py")
    assert "no answer" in finding.text and finding.fix
    assert launcher.plan("exp.py").ok


def test_a_launch_refuses_jobs_that_would_train_on_the_cpu_in_silence(here):
    machine(here, driver=550, warning=TOO_OLD)
    with pytest.raises(launcher.SweepError, match=r"needs driver 580.*--gpus none.*whl/cu126$"):
        launcher.plan("exp.py", gpus=[1])
    assert (here.directory / "probed").read_text() == "1"
    assert not (here.directory / "runs").exists()


def test_torch_is_not_asked_unless_it_would_be_given_a_gpu(here):
    machine(here, driver=550, warning=TOO_OLD)
    assert launcher.plan("exp.py", gpus=[]).ok
    (here.directory / "train.py").write_text("import jax\n")
    assert launcher.plan("exp.py").ok
    (here.directory / "train.py").write_text("import torch\n")
    here.program("nvidia-smi", "echo No devices were found; exit 6")
    assert launcher.plan("exp.py").ok
    assert "torch" not in [finding.subject for finding in launcher.doctor("exp.py")]
    assert "probed" not in here.files()


def test_torch_is_not_asked_about_jobs_that_are_done_or_that_ask_for_the_cpu(here):
    machine(here, driver=550, warning=TOO_OLD)
    assert launcher.run("exp.py", gpus=[], tmux=False).ok
    (here.directory / "probed").unlink()  # the job itself has imported torch
    assert launcher.run("exp.py", tmux=False).ok
    assert launcher.plan("exp.py", set={"device": "cpu"}).ok
    assert "probed" not in here.files()
    with pytest.raises(launcher.SweepError, match="needs driver 580"):
        launcher.rerun("exp.py", gpus=[0])


def test_a_host_whose_torch_cannot_use_its_gpus_is_refused(lab, fleet):
    fleet.add("a")
    machine(lab, driver=550, warning=TOO_OLD)
    hosts = fleet.hosts_file(a={"directory": str(lab.directory)})
    said = lab.gen_sweep("run", "exp.py", "--hosts", hosts, code=1).stderr
    assert "needs driver 580" in " ".join(said.split())


@pytest.mark.parametrize(
    ("command", "files", "expected"),
    [
        ("train.py", {"train.py": "import os, torch.nn as nn"}, True),
        ("train.py", {"train.py": "from stable_baselines3 import (\n    PPO,\n)"}, True),
        ("src/a.py", {"src/a.py": "import b", "src/b.py": "def f():\n    import torch"}, True),
        ("-m rl.a", {"rl/a.py": "from . import b", "rl/b.py": "from torch import *"}, True),
        ("-m rl", {"rl/__main__.py": "from rl.b import f", "rl/b.py": "import torch"}, True),
        ("train.py", {"train.py": "# import torch\nimport train", "b.py": "import torch"}, False),
        ("train.py", {"train.py": "from torch.utils.tensorboard import SummaryWriter"}, False),
        ("train.py", {"train.py": "import torch, b", "b.py": "import jax.numpy as jnp"}, False),
    ],
)
def test_a_script_is_seen_to_train_with_torch(tmp_path, command, files, expected):
    for name, source in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(source)
    program = Program(str(tmp_path), ["python", *command.split()], {}, [], {})
    assert trains_with_torch(program) == expected


def test_the_jobs_python_is_the_one_that_the_command_starts(here):
    here.program("python", "true")
    here.program("uv", "true")
    script = here.directory / "train.py"
    script.write_text("#!/usr/bin/env python\n")
    script.chmod(0o755)

    def python(command):
        return python_of(Program(str(here.directory), command.split(), {}, [], {}), here.env)

    assert python("python -u -s train.py -I") == [str(here.bin / "python"), "-s"]
    assert python("./train.py") == [str(here.bin / "python")]
    assert python("uv run python train.py") is None
