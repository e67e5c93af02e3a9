"""Why a build of torch cannot use a machine's GPUs, and which build can.

The wheels are those of the table PYTORCH_RELEASES_CODE_CC in torch/cuda/__init__.py.
A compute capability is written as there, with 70 for 7.0.
"""

import re
import shlex
from collections.abc import Sequence
from typing import NamedTuple

from .nvidia_smi import Driver
from .torch_probe import TorchReport

_INDEX = "https://download.pytorch.org/whl"
_RELEASE = "2.13.0"  # each release has its own set of builds
_LEAST_DRIVER = {11: 450, 12: 525, 13: 580}  # by CUDA's major version
_MAXWELL = 50
_TURING = 75
_BLACKWELL = 100
_IS_OCCUPIED = re.compile(r"out of memory|busy or unavailable", re.IGNORECASE)
_MEND_DRIVER = "Check the GPU driver. After a driver update, reboot."
_INSTALL_ROCM = "Install a ROCm build of torch. https://pytorch.org/get-started/locally has them."


class TorchFault(NamedTuple):
    """Why torch cannot use the GPUs, and what the user can do about it."""

    cause: str
    fix: str


def nvidia_fault(report: TorchReport, driver: Driver, python: str) -> TorchFault | None:
    """Return why this torch cannot use the NVIDIA GPUs, or None if it can."""
    install = _install_advice(driver.version, report.capabilities or driver.capabilities, python)
    if report.hip:
        return TorchFault(f"torch {report.version} is built for AMD GPUs", install)
    if not report.cuda:
        return TorchFault(f"torch {report.version} is built for the CPU only", install)
    build = f"torch {report.version} is built for CUDA {report.cuda}"
    if not report.is_available:
        least = _LEAST_DRIVER.get(int(report.cuda.partition(".")[0]), 0)
        if driver.version and driver.version < least:
            cause = f"{build}, which needs driver {least} or later, and this is {driver.version}"
            return TorchFault(cause, install)
        if "too old" in report.warning:
            return TorchFault(f"{build}, and the driver is too old for that", install)
    for capability in report.capabilities:
        if report.architectures and not _has_code_for(capability, report.architectures):
            cause = f"{build}, with no code for a GPU of compute capability {capability / 10}"
            return TorchFault(cause, install)
    return _runtime_fault(report, install)


def amd_fault(report: TorchReport) -> TorchFault | None:
    """Return why this torch cannot use the AMD GPUs, or None if it can."""
    if not report.hip:
        return TorchFault(f"torch {report.version} is not built for AMD GPUs", _INSTALL_ROCM)
    return _runtime_fault(report, _INSTALL_ROCM)


def _runtime_fault(report: TorchReport, install: str) -> TorchFault | None:
    if not report.is_available:
        said = " ".join(report.warning.split()).rstrip(".") or "it gives no reason"
        return TorchFault(f"torch {report.version} finds no GPU: {said}", _MEND_DRIVER)
    for error in report.kernel_errors:
        cause = f"torch {report.version} cannot run on a GPU: {error}"
        if re.search("no kernel image|invalid device function", error):
            return TorchFault(cause, install)
        if not _IS_OCCUPIED.search(error):
            return TorchFault(cause, _MEND_DRIVER)
    return None


def _has_code_for(capability: int, architectures: Sequence[str]) -> bool:
    """Return whether a build for these architectures runs on a GPU of this capability.

    Machine code runs on later GPUs of its major version, and PTX runs on all later GPUs.
    """
    for kind, number in re.findall(r"(sm|compute)_([0-9]+)", " ".join(architectures)):
        is_same_major = int(number) // 10 == capability // 10
        if int(number) <= capability and (is_same_major or kind == "compute"):
            return True
    return False


def _install_advice(driver: int | None, capabilities: Sequence[int], python: str) -> str:
    """Return the line that installs a torch for this driver and these GPUs, if there is one."""
    if any(capability < _MAXWELL for capability in capabilities):
        return "No current torch runs on so old a GPU. Leave it out with --gpus."
    has_old_gpu = any(capability < _TURING for capability in capabilities)
    has_new_gpu = any(capability >= _BLACKWELL for capability in capabilities)
    if has_old_gpu and has_new_gpu:
        return "No current torch runs on all of these GPUs. Choose one kind with --gpus."
    if driver and driver >= _LEAST_DRIVER[13] and capabilities and not has_old_gpu:
        wheel = "cu130"
    elif has_new_gpu:
        wheel = "cu129"
    else:
        wheel = "cu126"
    # Without the build's name in the version, pip would keep the torch that is there.
    pip = f"{shlex.quote(python)} -m pip"
    line = f"{pip} install torch=={_RELEASE}+{wheel} --index-url {_INDEX}/{wheel}"
    if driver and driver < _LEAST_DRIVER[12]:
        return f"Update the driver to {_LEAST_DRIVER[12]} or later, and then run: {line}"
    return line
