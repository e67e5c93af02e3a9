"""The environment variables that decide which GPUs a job sees."""

from collections.abc import Mapping, Sequence

from .amd import AMD
from .nvidia_smi import Gpu

VISIBLE = "CUDA_VISIBLE_DEVICES"
ORDER = "CUDA_DEVICE_ORDER"
HIP_VISIBLE = "HIP_VISIBLE_DEVICES"
"""AMD's runtime reads this variable if it is set, and otherwise CUDA_VISIBLE_DEVICES."""
ROCR_VISIBLE = "ROCR_VISIBLE_DEVICES"
"""AMD's runtime applies this variable first. The other two count among the GPUs that it leaves."""
GPU_LISTS = (VISIBLE, HIP_VISIBLE, ROCR_VISIBLE)
"""These variables number one machine's GPUs, so they never travel to another machine."""


def keeps_cudas_order(environment: Mapping[str, str]) -> bool:
    """Return whether the caller has chosen GPUs by CUDA's numbers, rather than nvidia-smi's."""
    return environment.get(VISIBLE, "")[:1].isdigit() and environment.get(ORDER) != "PCI_BUS_ID"


def showing_only(gpus: Sequence[Gpu], environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to add to `environment` so that a job sees only these GPUs."""
    variables = {VISIBLE: ",".join(gpu.device for gpu in gpus)}
    if not keeps_cudas_order(environment):
        # Without this, CUDA numbers GPUs fastest first, and nvidia-smi's indices mislead.
        variables[ORDER] = "PCI_BUS_ID"
    if HIP_VISIBLE in environment and any(gpu.name == AMD for gpu in gpus):
        variables[HIP_VISIBLE] = variables[VISIBLE]
    return variables


def showing_none(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables to add to `environment` so that a job sees no GPU of either maker."""
    return {name: "" for name in GPU_LISTS if name == VISIBLE or name in environment}
