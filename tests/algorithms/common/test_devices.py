"""Choosing a device beside a scripted nvidia-smi, with torch posing as each of its builds."""

import importlib
import sys

import pytest
import torch
from support.lab import REPOSITORY

from gen_sweep.algorithms.common import cards
from gen_sweep.algorithms.common.devices import choose_device, set_for_training
from gen_sweep.algorithms.common.exits import BadInput
from gen_sweep.algorithms.common.torch_builds import RELEASE

TURING_TO_BLACKWELL = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
MAXWELL_TO_HOPPER = ["sm_50", "sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_90"]


class Machine:
    """A machine that starts with no card and the CPU build of torch."""

    def __init__(self, monkeypatch, folder):
        self._patch, self._nvidia_smi = monkeypatch, folder / "nvidia-smi"
        for name in ("CUDA", "ROCR", "HIP"):
            monkeypatch.delenv(f"{name}_VISIBLE_DEVICES", raising=False)
        monkeypatch.delenv("GEN_SWEEP_JOB_ID", raising=False)
        monkeypatch.setattr(cards, "_NVIDIA_SMI", [str(self._nvidia_smi)])
        monkeypatch.setattr(cards, "_AMD_DRIVER", folder / "kfd")
        self.build("cpu")

    def nvidia_smi(self, script):
        self._nvidia_smi.write_text(f"#!/bin/sh\n{script}\n")
        self._nvidia_smi.chmod(0o755)

    def cards(self, driver, *capabilities):
        rows = (f"echo GPU-{n}f, {driver}.54.03, {each}" for n, each in enumerate(capabilities))
        self.nvidia_smi("\n".join(rows))

    def build(self, name, cuda=None, hip=None, error="No CUDA GPUs are available"):
        def start():
            raise RuntimeError(error)

        self._patch.setattr(torch, "__version__", f"2.12.0+{name}")
        self._patch.setattr(torch.version, "cuda", cuda)
        self._patch.setattr(torch.version, "hip", hip)
        self._patch.setattr(torch.cuda, "init", start)
        self._answer(is_available=False, device_count=0)

    def torch_sees(self, capability, architectures):
        self._answer(is_available=True, device_count=1, get_device_name="Card")
        self._answer(get_device_capability=capability, get_arch_list=architectures)

    def give_job(self, devices="0", variable="CUDA_VISIBLE_DEVICES"):
        self._patch.setenv("GEN_SWEEP_JOB_ID", "9da2")
        self._patch.setenv(variable, devices)

    def _answer(self, **answers):
        for name, answer in answers.items():
            self._patch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)


@pytest.fixture
def machine(monkeypatch, tmp_path):
    return Machine(monkeypatch, tmp_path)


def refusal(name="auto"):
    with pytest.raises(BadInput) as caught:
        choose_device(name)
    return str(caught.value)


def install_line(build):
    return (
        f"{sys.executable} -m pip install torch=={RELEASE}+{build} "
        f"--index-url https://download.pytorch.org/whl/{build}"
    )


@pytest.mark.parametrize(
    ("driver", "capability", "build"),
    [
        (580, "9.0", "cu130"),
        (550, "9.0", "cu126"),
        (580, "7.0", "cu126"),
        (575, "12.0", "cu129"),
        (580, "12.0", "cu130"),
        (580, "[N/A]", "cu126"),
    ],
)
def test_a_job_with_a_cpu_build_is_told_the_build_for_its_card(machine, driver, capability, build):
    machine.cards(driver, capability)
    machine.give_job()
    said = refusal()
    assert "built for the CPU only" in said and "--device cpu" in said
    assert said.endswith(install_line(build))


@pytest.mark.parametrize(("devices", "build"), [("0", "cu130"), ("1", "cu126"), ("GPU-1", "cu126")])
def test_the_build_is_chosen_for_the_jobs_own_card(machine, devices, build):
    machine.cards(580, "9.0", "7.0")
    machine.give_job(devices)
    assert refusal().endswith(install_line(build))


def test_the_install_line_names_the_tested_release():
    assert f"\ntorch=={RELEASE}\n" in (REPOSITORY / "constraints.txt").read_text()


def test_a_driver_that_is_too_old_for_the_build_is_named(machine):
    machine.build("cu130", cuda="13.0")
    machine.cards(550, "8.0")
    machine.give_job()
    assert "needs driver 580 or later, and this one is 550" in refusal()
    assert refusal().endswith(install_line("cu126"))


def test_a_driver_that_is_too_old_for_any_build_must_be_updated(machine):
    machine.build("cu130", cuda="13.0")
    machine.nvidia_smi("case $1 in *compute_cap) exit 2;; esac; echo GPU-0f, 470.57.02")
    machine.give_job()
    assert "this one is 470. Update the driver to 525 or later." in refusal()


def test_without_nvidia_smi_torch_tells_of_an_old_driver(machine):
    machine.build("cu130", cuda="13.0", error="The NVIDIA driver on your system is too old (12040)")
    machine.give_job()
    assert "driver is too old" in refusal() and refusal().endswith(install_line("cu126"))


def test_a_card_that_is_gone_is_not_blamed_on_the_build(machine):
    machine.build("cu130", cuda="13.0")
    machine.cards(580, "9.0")
    machine.give_job()
    assert "No CUDA GPUs are available" in refusal() and "pip install" not in refusal()


@pytest.mark.parametrize("name", ["auto", "cuda"])
@pytest.mark.parametrize(
    ("capability", "architectures", "build"),
    [((7, 0), TURING_TO_BLACKWELL, "cu126"), ((12, 0), MAXWELL_TO_HOPPER, "cu130")],
)
def test_a_card_that_the_build_has_no_kernels_for_is_refused(
    machine, name, capability, architectures, build
):
    machine.build("cu128", cuda="12.8")
    machine.cards(580, "[N/A]")
    machine.torch_sees(capability, architectures)
    machine.give_job()
    assert "has no kernels" in refusal(name) and refusal(name).endswith(install_line(build))


@pytest.mark.parametrize(
    ("capability", "architectures"),
    [((8, 9), TURING_TO_BLACKWELL), ((9, 0), ["sm_90a"]), ((12, 0), ["sm_90", "compute_90"])],
)
def test_a_card_that_runs_the_builds_kernels_is_used(machine, capsys, capability, architectures):
    machine.build("cu128", cuda="12.8")
    machine.torch_sees(capability, architectures)
    machine.give_job()
    assert choose_device("auto").type == "cuda"
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize("variable", ["ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES"])
def test_a_job_with_an_amd_card_is_told_the_rocm_build(machine, variable):
    machine.build("cu130", cuda="13.0")
    machine.give_job(variable=variable)
    assert "built for NVIDIA cards" in refusal() and refusal().endswith(install_line("rocm7.2"))


def test_an_amd_card_that_the_build_has_no_kernels_for_is_refused(machine, monkeypatch):
    def kernel(*_, **__):
        raise RuntimeError("HIP error: invalid device function")

    machine.build("rocm6.4", hip="6.4")
    machine.torch_sees((12, 0), ["gfx90a"])
    machine.give_job(variable="ROCR_VISIBLE_DEVICES")
    monkeypatch.setattr(torch, "ones", kernel)
    assert "has no kernels" in refusal() and refusal().endswith(install_line("rocm7.2"))


def test_a_trainer_started_by_hand_warns_and_uses_the_cpu(machine, capsys):
    machine.cards(580, "9.0")
    assert choose_device("auto").type == "cpu"
    said = capsys.readouterr().err
    assert said.startswith("warning: training on the CPU") and install_line("cu130") in said
    assert refusal("cuda").endswith(install_line("cu130"))


def test_a_job_with_tiny_networks_warns_and_uses_the_cpu(machine, capsys):
    machine.cards(580, "9.0")
    machine.give_job()
    assert choose_device("auto", needs_gpu=False).type == "cpu"
    assert install_line("cu130") in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "devices"), [("cpu", "0"), ("auto", ""), ("auto", "-1"), ("auto", "NoDevFiles")]
)
def test_nothing_is_said_when_the_cpu_was_asked_for(machine, capsys, name, devices):
    machine.cards(580, "9.0")
    machine.give_job(devices)
    assert choose_device(name).type == "cpu"
    assert capsys.readouterr().err == ""


def test_nothing_is_said_on_a_machine_with_no_card(machine, capsys):
    machine.nvidia_smi("echo No devices were found; exit 6")
    assert choose_device("auto").type == "cpu"
    assert capsys.readouterr().err == ""
    assert "torch sees 0 GPUs" in refusal("cuda")


@pytest.mark.parametrize(
    ("trainer", "flags"),
    [
        ("ppo", "--actor_hidden_dims 512 512"),
        ("dqn", "--hidden_dims 512 512"),
        ("qmix", "-t matrix/dependency --rnn_hidden_dim 512"),
        ("planet", "-t MountainCarContinuous-v0"),
        ("morec", "-t Pendulum-v1 --dataset absent.hdf5"),
    ],
)
def test_every_trainer_refuses_to_hold_a_gpu_that_it_cannot_use(machine, trainer, flags):
    package = f"gen_sweep.algorithms.{trainer}"
    config = importlib.import_module(f"{package}.config").parse_flags(flags.split())
    machine.give_job()
    with pytest.raises(BadInput, match="given a GPU that torch cannot use"):
        importlib.import_module(f"{package}.train").Trainer(config, 1)


@pytest.mark.parametrize("tf32", [False, True])
def test_products_and_convolutions_use_tf32_only_when_it_is_asked_for(tf32):
    def allowed():
        return torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32

    before = allowed()
    with set_for_training(1, tf32):
        assert allowed() == (tf32, tf32)
    assert allowed() == before
