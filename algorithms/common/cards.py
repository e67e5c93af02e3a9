"""What the machine and the job's environment say about GPUs, without asking torch."""

import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

_AMD_VARIABLES = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES")
_VARIABLES = ("CUDA_VISIBLE_DEVICES", *_AMD_VARIABLES)
_NO_DEVICE = ("", "-1", "NoDevFiles")  # the last is Slurm's
_AMD_DRIVER = Path("/dev/kfd")
_NVIDIA_SMI = ("nvidia-smi", "/usr/lib/wsl/lib/nvidia-smi")
_NVIDIA_SMI_SECONDS = 20


@dataclass(frozen=True)
class NvidiaCard:
    """An NVIDIA card. A field is None if nvidia-smi could not tell it."""

    driver: int | None = None
    """The driver's major version, such as 580."""
    capability: tuple[int, int] | None = None
    """The card's compute capability, such as (7, 0) for a V100."""


def naming_variables() -> list[str]:
    """Return the variables, such as CUDA_VISIBLE_DEVICES, that name a GPU for this process."""
    return [name for name in _VARIABLES if _first_device(name) not in _NO_DEVICE]


def hiding_variables() -> list[str]:
    """Return the variables that are set so as to hide every GPU from this process."""
    return [name for name in _VARIABLES if name in os.environ and _first_device(name) in _NO_DEVICE]


def job_was_given_a_gpu() -> bool:
    """Return whether this process is a job of a sweep that holds a GPU."""
    return bool(os.environ.get("GEN_SWEEP_JOB_ID") and naming_variables())


def has_amd_card() -> bool:
    """Return whether AMD's compute driver is loaded, or a variable of AMD's names a card."""
    return _AMD_DRIVER.exists() or any(name in _AMD_VARIABLES for name in naming_variables())


def find_nvidia_card() -> NvidiaCard | None:
    """Return the first card that CUDA_VISIBLE_DEVICES names, or else the machine's first."""
    rows = _query("uuid,driver_version,compute_cap")
    if not rows:  # an old driver refuses the whole query over the last field
        rows = _query("uuid,driver_version")
    if not rows:
        return None
    wanted = _first_device("CUDA_VISIBLE_DEVICES")
    chosen = rows[0]
    for index, row in enumerate(rows):
        if wanted and (wanted == str(index) or row[0].startswith(wanted)):
            chosen = row
    _, driver, capability, *_ = *chosen, "", ""  # a field that is missing reads as empty
    return NvidiaCard(_driver_in(driver), _capability_in(capability))


def _first_device(variable: str) -> str:
    return os.environ.get(variable, "").split(",")[0].strip()


def _query(fields: str) -> list[list[str]]:
    """Return nvidia-smi's row for each card, or no rows if it is missing or fails."""
    for program in _NVIDIA_SMI:
        command = [program, f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            answer = subprocess.check_output(
                command, text=True, stderr=subprocess.DEVNULL, timeout=_NVIDIA_SMI_SECONDS
            )
        except (OSError, subprocess.SubprocessError):
            continue
        lines = [line for line in answer.splitlines() if "," in line]
        return [[field.strip() for field in line.split(",")] for line in lines]
    return []


def _driver_in(text: str) -> int | None:
    major = text.partition(".")[0]
    if not major.isdecimal():
        return None
    return int(major)


def _capability_in(text: str) -> tuple[int, int] | None:
    major, _, minor = text.partition(".")
    if not (major.isdecimal() and minor.isdecimal()):
        return None
    return int(major), int(minor)
