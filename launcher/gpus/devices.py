"""The GPUs that a sweep may use on this machine, and how many workers it has room for."""

import os
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..errors import SweepError
from ..planning.settings import Resources
from ..records.plans import Plan, PlannedGpu
from ..text import count
from .amd import AMD, count_amd_gpus
from .nvidia_smi import Gpu, NoAnswer, installed_gpus
from .visibility import HIP_VISIBLE, VISIBLE, keeps_cudas_order, showing_none, showing_only

_MOST_CPU_WORKERS_BY_DEFAULT = 16  # past this, memory runs out before cores do
_FILLING_WORKERS_A_GPU = (2, 8)  # the fewest and the most, for jobs_per_gpu="auto"
_TRIES, _SECONDS_BETWEEN_TRIES, _TRYING_SECONDS = 3, 0.3, 5


@dataclass(frozen=True)
class Devices:
    gpus: tuple[Gpu, ...] = ()
    why_none: str = ""
    unavailable: tuple[str, ...] = ()
    """GPUs that were asked for, but that a working nvidia-smi does not show as visible."""
    trouble: str = ""
    """Why nvidia-smi's word is lacking. Then `gpus` are those last seen, or else those named."""
    is_ruled_out: bool = False
    """The user's own choice leaves no GPU here, so jobs must see none."""
    unplaced_amd_gpus: int = 0
    """This counts the machine's AMD GPUs, unless the user has named those to place jobs on."""

    def variables(self, chosen: Sequence[Gpu], environment: Mapping[str, str]) -> dict[str, str]:
        """Return the variables that give a job the GPUs that were chosen for it.

        If we merely found no GPU, nothing is hidden, because the job may know of one.
        """
        if chosen:
            return showing_only(chosen, environment)
        if self.is_ruled_out:
            return showing_none(environment)
        return {}

    def __str__(self) -> str:
        if self.unplaced_amd_gpus:
            return (
                f"{count(self.unplaced_amd_gpus, 'AMD GPU')} found, but jobs are not placed on "
                "AMD GPUs unless you name them, as with --gpus 0,1. All jobs see the same ones"
            )
        if not self.gpus and self.trouble:
            return f"unknown ({self.trouble}), so each job sees all that there are"
        if not self.gpus:
            return f"none ({self.why_none}), so jobs run on the CPU"
        about = self.trouble or ", ".join(dict.fromkeys(g.name for g in self.gpus if not g.fault))
        shown = ", ".join(gpu.device[:12] for gpu in self.gpus if not gpu.fault)
        faults = [f"{gpu.device[:12]} is not used: {gpu.fault}" for gpu in self.gpus if gpu.fault]
        return ". ".join([*[f"{shown} ({about})"] * bool(shown), *faults])


def find_gpus(
    environment: Mapping[str, str], wanted: Sequence[str] | None, seen: Sequence[Gpu] = ()
) -> Devices:
    """nvidia-smi's GPUs, within CUDA_VISIBLE_DEVICES and then within `wanted`."""
    if wanted is not None and not wanted:
        return Devices(why_none="none was asked for", is_ruled_out=True)
    inherited = environment.get(VISIBLE)
    try:
        gpus: Sequence[Gpu] = _installed(environment, 1 if seen else _TRIES)
    except NoAnswer as silence:
        return _without_an_answer(silence, environment, wanted, seen)
    if inherited is not None:
        is_reordered = keeps_cudas_order(environment) and len({g.name for g in gpus}) > 1
        gpus = _visible(gpus, inherited)
        if is_reordered:  # CUDA counts the fastest first, so these may be other cards' figures
            gpus = [Gpu(gpu.device, gpu.device, "in CUDA's order") for gpu in gpus]
    if wanted is None:
        return Devices(tuple(gpus), f"{VISIBLE} is {inherited!r}", is_ruled_out=not gpus)
    named = tuple(gpu for gpu in gpus if any(map(gpu.is_named, wanted)))
    return Devices(
        named,
        f"{','.join(wanted)} is not visible here",
        tuple(name for name in wanted if not any(gpu.is_named(name) for gpu in gpus)),
        is_ruled_out=not named,
    )


def usable_devices(plan: Plan, environment: Mapping[str, str]) -> Devices:
    """Refuses what no amount of waiting could give a job."""
    resources, least = plan.resources, plan.resources.min_free_mib
    devices = find_gpus(environment, resources.gpu_names)
    if devices.unavailable:
        visible = ",".join(gpu.device for gpu in find_gpus(environment, None).gpus) or "none"
        limit = f", within {VISIBLE}={environment[VISIBLE]}" if VISIBLE in environment else ""
        raise SweepError(
            f"--gpus, or the sweep's gpus, names {','.join(devices.unavailable)}, but the GPUs "
            f"here are {visible} (nvidia-smi's numbers{limit}). Choose among those."
        )
    if resources.avoid_used_gpus and any(gpu.name == AMD for gpu in devices.gpus):
        raise SweepError(
            f"{plan.origin.experiment}: gen-sweep cannot see who uses an AMD GPU. "
            "Remove avoid_used_gpus, and name only the GPUs that are free."
        )
    large = [gpu for gpu in devices.gpus if (gpu.total_mib or least) >= least]
    if devices.gpus and len(large) < resources.gpus_per_job:
        size = f" of at least {least} MiB" if least else ""
        raise SweepError(
            f"{plan.origin.experiment}: a job needs {count(resources.gpus_per_job, 'GPU')}{size}, "
            f"and there are {len(large)} here. Lower gpus_per_job or min_free_memory."
        )
    return devices


def as_cards(devices: Devices) -> list[PlannedGpu]:
    """For a plan, so that a worker whose own query fails knows of them."""
    return [PlannedGpu(gpu.device, gpu.uuid, gpu.name) for gpu in devices.gpus if not gpu.fault]


def parallel_here(resources: Resources, devices: Devices, environment: Mapping[str, str]) -> int:
    if resources.parallel:
        return resources.parallel
    threads = environment.get("OMP_NUM_THREADS", "")
    by_cores = len(os.sched_getaffinity(0)) // (max(1, int(threads)) if threads.isdecimal() else 1)
    if not devices.gpus:
        return max(1, min(by_cores, _MOST_CPU_WORKERS_BY_DEFAULT))
    gpus, each = sum(not gpu.fault for gpu in devices.gpus), resources.jobs_per_gpu
    fewest, most = (gpus * number for number in _FILLING_WORKERS_A_GPU)
    jobs = max(fewest, min(by_cores, most)) if isinstance(each, str) else gpus * (each or 1)
    return max(1, jobs // resources.gpus_per_job)


def _installed(environment: Mapping[str, str], tries: int) -> list[Gpu]:
    deadline = time.monotonic() + _TRYING_SECONDS
    for _ in range(tries - 1):
        try:
            return installed_gpus(environment)
        except NoAnswer as silence:
            if silence.means_no_gpus or time.monotonic() > deadline:
                raise
            time.sleep(_SECONDS_BETWEEN_TRIES)
    return installed_gpus(environment)


def _without_an_answer(
    silence: NoAnswer,
    environment: Mapping[str, str],
    wanted: Sequence[str] | None,
    seen: Sequence[Gpu],
) -> Devices:
    """Return what is known of the GPUs without nvidia-smi. Those that the user named still hold."""
    inherited, trouble, model, amd_gpus = environment.get(VISIBLE), str(silence), "as named", 0
    if silence.means_no_gpus:
        amd_gpus = count_amd_gpus()
    if amd_gpus:
        inherited = environment.get(HIP_VISIBLE, inherited)
        trouble, model = "the load and memory of AMD GPUs are not read", AMD
    names = list(wanted or ())
    if inherited is not None:
        visible = re.findall(r"[^,\s]+", re.sub(r"(^|,)\s*(-|NoDevFiles).*", "", inherited))
        names = [name for name in visible if name in names] or visible
    gpus = tuple(seen) or tuple(Gpu(name, name, model) for name in names)
    if gpus:
        return Devices(gpus, trouble=trouble)
    if inherited is not None:
        return Devices(why_none=f"the visible ones are set to {inherited!r}", is_ruled_out=True)
    if silence.means_no_gpus:
        return Devices(why_none=trouble, unplaced_amd_gpus=amd_gpus)
    return Devices(why_none=trouble, trouble=trouble)


def _visible(gpus: Sequence[Gpu], inherited: str) -> tuple[Gpu, ...]:
    """Read the variable as CUDA does: the list ends at the first entry that names no one GPU."""
    visible = []
    for name in map(str.strip, inherited.split(",")):
        named = [gpu for gpu in gpus if gpu.is_named(name)]
        if len({gpu.card or gpu for gpu in named}) != 1:
            break
        visible += named
    return tuple(dict.fromkeys(visible))
