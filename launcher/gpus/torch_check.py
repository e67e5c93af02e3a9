"""Checking that the jobs' torch can use the GPUs that they will be given.

Most scripts take the CPU without a word when `torch.cuda.is_available()` is false.
"""

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..records.plans import Program
from .amd import AMD
from .devices import Devices
from .job_python import imported_modules, python_of
from .nvidia_smi import read_driver
from .torch_faults import TorchFault, amd_fault, nvidia_fault
from .torch_probe import ProbeFailed, probe_torch

_TORCH_PACKAGES = {
    "torch",
    "torchrl",
    "torchvision",
    "lightning",
    "pytorch_lightning",
    "stable_baselines3",
    "sb3_contrib",
    "tianshou",
    "d3rlpy",
}
_OTHER_GPU_PACKAGES = {"jax", "flax", "sbx", "tensorflow", "cupy"}
_LOGGER = "torch.utils.tensorboard"


class TorchCheck(NamedTuple):
    """The result of checking one Python's torch against the GPUs."""

    text: str
    """This says what was found, whether or not it is a fault."""
    fault: TorchFault | None = None
    is_inconclusive: bool = False
    """torch could not be imported, or took too long."""

    @property
    def refusal(self) -> str:
        """This is the message of a launch that stops because of the fault."""
        assert self.fault
        return (
            f"the jobs' torch cannot use the GPUs that they would get: {self.fault.cause}. "
            f"To train on the CPU, give --gpus none. Otherwise: {self.fault.fix}"
        )


def trains_with_torch(program: Program) -> bool:
    """Return whether the project's code imports torch, and nothing else that would use a GPU.

    A JAX script often imports a CPU build of torch, for its logger or its data loader.
    """
    modules = [name for name in imported_modules(program) if not name.startswith(_LOGGER)]
    packages = {name.partition(".")[0] for name in modules}
    return bool(packages & _TORCH_PACKAGES) and not packages & _OTHER_GPU_PACKAGES


def check_jobs_torch(
    program: Program, devices: Devices, environment: Mapping[str, str], runs_kernel: bool
) -> TorchCheck:
    """Check the torch of the Python that the command starts, if the command shows which it is."""
    python = python_of(program, environment)
    if python is None:
        return TorchCheck(
            "not checked, because the command does not start Python itself. "
            "Run `gen-sweep doctor` with no file in the jobs' environment"
        )
    directory = program.directory
    if not os.path.isdir(directory):  # on a host, --sync has yet to make it
        directory = "/"
    return check_torch(python, directory, devices, environment, runs_kernel)


def check_torch(
    python: Sequence[str],
    directory: str,
    devices: Devices,
    environment: Mapping[str, str],
    runs_kernel: bool,
) -> TorchCheck:
    """Check one Python's torch on the working GPUs. With none of those, nothing is started."""
    gpus = [gpu for gpu in devices.gpus if not gpu.fault]
    if not gpus:
        return TorchCheck("not checked, because no GPU works")
    as_in_job = {**environment, **devices.variables(gpus, environment)}
    try:
        report = probe_torch(python, directory, as_in_job, runs_kernel)
    except ProbeFailed as failure:
        return TorchCheck(f"torch could not be checked: {failure}", is_inconclusive=True)
    if report is None:
        return TorchCheck(f"not installed in {python[0]}")
    if gpus[0].name == AMD:
        fault = amd_fault(report)
    else:
        fault = nvidia_fault(report, read_driver(environment, gpus), python[0])
    if fault:
        return TorchCheck(fault.cause, fault)
    return TorchCheck(f"{report.version} can use the GPUs")
