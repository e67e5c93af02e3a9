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
_FEWEST_AUTO_JOBS_PER_GPU = 2
_MOST_AUTO_JOBS_PER_GPU = 8
_TRIES = 3
_SECONDS_BETWEEN_TRIES = 0.3
_TRYING_SECONDS = 5


@dataclass(frozen=True)
class Devices:
    """The GPUs that a sweep may use here, or why it has none. `str` describes them to the user."""

    gpus: tuple[Gpu, ...] = ()
    why_none: str = ""
    unavailable: tuple[str, ...] = ()
    """These GPUs were asked for, but a working nvidia-smi does not show them as visible."""
    trouble: str = ""
    """This says why nvidia-smi gave no answer. `gpus` are then those last seen, or those named."""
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
        working = [gpu for gpu in self.gpus if not gpu.fault]
        sentences = []
        numbers = ", ".join(gpu.device[:12] for gpu in working)
        if numbers:
            models = ", ".join(dict.fromkeys(gpu.name for gpu in working))
            sentences.append(f"{numbers} ({self.trouble or models})")
        for gpu in self.gpus:
            if gpu.fault:
                sentences.append(f"{gpu.device[:12]} is not used: {gpu.fault}")
        return ". ".join(sentences)


def find_gpus(
    environment: Mapping[str, str], wanted: Sequence[str] | None, seen: Sequence[Gpu] = ()
) -> Devices:
    """Return nvidia-smi's GPUs, narrowed to CUDA_VISIBLE_DEVICES and then to the `wanted` names.

    `seen` has the GPUs of an earlier answer, which are used if nvidia-smi fails now.
    """
    if wanted is not None and not wanted:
        return Devices(why_none="none was asked for", is_ruled_out=True)
    inherited = environment.get(VISIBLE)
    try:
        gpus: Sequence[Gpu] = _installed(environment, tries=1 if seen else _TRIES)
    except NoAnswer as failure:
        return _without_an_answer(failure, environment, wanted, seen)
    if inherited is not None:
        is_reordered = keeps_cudas_order(environment) and len({gpu.name for gpu in gpus}) > 1
        gpus = _visible(gpus, inherited)
        if is_reordered:  # CUDA counts the fastest first, so these may be other cards' figures
            gpus = [Gpu(gpu.device, uuid=gpu.device, name="in CUDA's order") for gpu in gpus]
    if wanted is None:
        return Devices(tuple(gpus), why_none=f"{VISIBLE} is {inherited!r}", is_ruled_out=not gpus)
    named = tuple(gpu for gpu in gpus if any(gpu.is_named(name) for name in wanted))
    return Devices(
        named,
        why_none=f"{','.join(wanted)} is not visible here",
        unavailable=tuple(name for name in wanted if not any(gpu.is_named(name) for gpu in gpus)),
        is_ruled_out=not named,
    )


def usable_devices(plan: Plan, environment: Mapping[str, str]) -> Devices:
    """Return the plan's GPUs. Raise SweepError if no amount of waiting could satisfy a job."""
    resources = plan.resources
    devices = find_gpus(environment, resources.gpu_names)
    if devices.unavailable:
        visible = ",".join(gpu.device for gpu in find_gpus(environment, None).gpus) or "none"
        limit = ""
        if VISIBLE in environment:
            limit = f", within {VISIBLE}={environment[VISIBLE]}"
        raise SweepError(
            f"--gpus, or the sweep's gpus, names {','.join(devices.unavailable)}, but the GPUs "
            f"here are {visible} (nvidia-smi's numbers{limit}). Choose among those."
        )
    if resources.avoid_used_gpus and any(gpu.name == AMD for gpu in devices.gpus):
        raise SweepError(
            f"{plan.origin.experiment}: gen-sweep cannot see who uses an AMD GPU. "
            "Remove avoid_used_gpus, and name only the GPUs that are free."
        )
    least_mib = resources.min_free_mib
    large = [gpu for gpu in devices.gpus if not gpu.total_mib or gpu.total_mib >= least_mib]
    if devices.gpus and len(large) < resources.gpus_per_job:
        needed = count(resources.gpus_per_job, "GPU")
        if least_mib:
            needed += f" of at least {least_mib} MiB"
        raise SweepError(
            f"{plan.origin.experiment}: a job needs {needed}, "
            f"and there are {len(large)} here. Lower gpus_per_job or min_free_memory."
        )
    return devices


def as_cards(devices: Devices) -> list[PlannedGpu]:
    """Return the working GPUs as a plan stores them, for a worker whose own query fails."""
    return [PlannedGpu(gpu.device, gpu.uuid, gpu.name) for gpu in devices.gpus if not gpu.fault]


def parallel_here(resources: Resources, devices: Devices, environment: Mapping[str, str]) -> int:
    """Return how many jobs run at once: the sweep's `parallel`, or what this machine can take."""
    if resources.parallel:
        return resources.parallel
    jobs_for_cores = len(os.sched_getaffinity(0))
    threads = environment.get("OMP_NUM_THREADS", "")
    if threads.isdecimal():
        jobs_for_cores //= max(1, int(threads))
    if not devices.gpus:
        return max(1, min(jobs_for_cores, _MOST_CPU_WORKERS_BY_DEFAULT))
    working_gpus = sum(not gpu.fault for gpu in devices.gpus)
    if isinstance(resources.jobs_per_gpu, str):  # "auto"
        jobs = min(jobs_for_cores, working_gpus * _MOST_AUTO_JOBS_PER_GPU)
        jobs = max(jobs, working_gpus * _FEWEST_AUTO_JOBS_PER_GPU)
    else:
        jobs = working_gpus * (resources.jobs_per_gpu or 1)
    return max(1, jobs // resources.gpus_per_job)


def _installed(environment: Mapping[str, str], tries: int) -> list[Gpu]:
    deadline = time.monotonic() + _TRYING_SECONDS
    for _ in range(tries - 1):
        try:
            return installed_gpus(environment)
        except NoAnswer as failure:
            if failure.means_no_gpus or time.monotonic() > deadline:
                raise
            time.sleep(_SECONDS_BETWEEN_TRIES)
    return installed_gpus(environment)


def _without_an_answer(
    failure: NoAnswer,
    environment: Mapping[str, str],
    wanted: Sequence[str] | None,
    seen: Sequence[Gpu],
) -> Devices:
    """Return what is known of the GPUs without nvidia-smi. Those that the user named still hold."""
    inherited = environment.get(VISIBLE)
    trouble = str(failure)
    model = "as named"
    amd_gpus = 0
    if failure.means_no_gpus:
        amd_gpus = count_amd_gpus()
    if amd_gpus:
        inherited = environment.get(HIP_VISIBLE, inherited)
        trouble = "the load and memory of AMD GPUs are not read"
        model = AMD
    names = list(wanted or ())
    if inherited is not None:
        before_first_invalid = re.sub(r"(^|,)\s*(-|NoDevFiles).*", "", inherited)
        visible = re.findall(r"[^,\s]+", before_first_invalid)
        names = [name for name in visible if name in names] or visible
    gpus = tuple(seen) or tuple(Gpu(name, name, model) for name in names)
    if gpus:
        return Devices(gpus, trouble=trouble)
    if inherited is not None:
        return Devices(why_none=f"the visible ones are set to {inherited!r}", is_ruled_out=True)
    if failure.means_no_gpus:
        return Devices(why_none=trouble, unplaced_amd_gpus=amd_gpus)
    return Devices(why_none=trouble, trouble=trouble)


def _visible(gpus: Sequence[Gpu], inherited: str) -> tuple[Gpu, ...]:
    """Read CUDA_VISIBLE_DEVICES as CUDA does, up to an entry that names no GPU or several."""
    visible = []
    for name in map(str.strip, inherited.split(",")):
        named = [gpu for gpu in gpus if gpu.is_named(name)]
        if len({gpu.card or gpu for gpu in named}) != 1:
            break
        visible += named
    return tuple(dict.fromkeys(visible))
