"""Finding the GPUs that jobs may use."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

QUERY_SECONDS = 10

_QUERY = (
    "nvidia-smi",
    "--query-gpu=index,uuid,memory.used,utilization.gpu,name",
    "--format=csv,noheader,nounits",
)
_ROW = re.compile(r"^\s*([0-9]+), *(GPU-[^,]+), *([^,]*), *([^,]*), *(.*?)\s*$", re.MULTILINE)


@dataclass(frozen=True)
class Gpu:
    device: str
    """What a job gets as CUDA_VISIBLE_DEVICES."""
    uuid: str
    name: str
    used_mib: int = 0
    utilization: int = 0

    def is_named(self, name: str) -> bool:
        return name == self.device or (name.startswith("GPU-") and self.uuid.startswith(name))


@dataclass(frozen=True)
class Devices:
    gpus: tuple[Gpu, ...] = ()
    why_none: str = ""
    unavailable: tuple[str, ...] = ()
    """GPUs that were asked for, but that a working nvidia-smi does not show as visible."""

    def __str__(self) -> str:
        if not self.gpus:
            return f"none ({self.why_none}), so jobs run on the CPU"
        names = ", ".join(dict.fromkeys(gpu.name for gpu in self.gpus))
        return f"{', '.join(gpu.device for gpu in self.gpus)} ({names})"


def find_gpus(environment: Mapping[str, str], wanted: Sequence[str] | None) -> Devices:
    """nvidia-smi's GPUs, within CUDA_VISIBLE_DEVICES and then within `wanted`."""
    if wanted is not None and not wanted:
        return Devices(why_none="none was asked for")
    installed = _query(environment)
    if not installed.gpus:
        return installed
    gpus = installed.gpus
    inherited = environment.get("CUDA_VISIBLE_DEVICES")
    if inherited is not None:
        gpus = _visible(gpus, inherited)
    if wanted is None:
        return Devices(gpus, f"CUDA_VISIBLE_DEVICES is {inherited!r}")
    return Devices(
        tuple(gpu for gpu in gpus if any(map(gpu.is_named, wanted))),
        f"{','.join(wanted)} is not visible here",
        tuple(name for name in wanted if not any(gpu.is_named(name) for gpu in gpus)),
    )


def _visible(gpus: Sequence[Gpu], inherited: str) -> tuple[Gpu, ...]:
    """Read the variable as CUDA does: the list ends at the first entry that names no one GPU."""
    visible = []
    for name in map(str.strip, inherited.split(",")):
        # The query does not list MIG slices, so an inherited one is taken at its word.
        slices = [Gpu(name, name, "MIG slice")] if name.startswith("MIG-") else []
        named = slices or [gpu for gpu in gpus if gpu.is_named(name)]
        if len(named) != 1:
            break
        visible += named
    return tuple(dict.fromkeys(visible))


def _query(environment: Mapping[str, str]) -> Devices:
    try:
        process = subprocess.Popen(
            _QUERY,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env=environment,
            errors="replace",
        )
        output, _ = process.communicate(timeout=QUERY_SECONDS)
    except FileNotFoundError:
        return Devices(why_none="nvidia-smi is not installed")
    except OSError as error:
        return Devices(why_none=f"nvidia-smi cannot be run: {error.strerror}")
    except subprocess.TimeoutExpired:
        process.kill()  # and no wait: stuck in the driver, it may outlast even SIGKILL
        return Devices(why_none=f"nvidia-smi gave no answer in {QUERY_SECONDS} s")
    rows = _ROW.findall(output) if process.returncode == 0 else []
    said = output.strip().partition("\n")[0] or f"nothing, exit code {process.returncode}"
    return Devices(
        tuple(
            Gpu(i, uuid, name, _number(used), _number(load)) for i, uuid, used, load, name in rows
        ),
        f"nvidia-smi said: {said}",
    )


def _number(field: str) -> int:
    return int(field) if field.isdecimal() else 0  # some cards and modes report [N/A]
