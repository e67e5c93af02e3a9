"""Choosing the torch device, setting it up, and keeping its random state across a resume."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

import torch

from . import cards
from .exits import BadInput
from .progress import say
from .torch_builds import why_unusable


def choose_device(name: str, flag: str = "device", needs_gpu: bool = True) -> torch.device:
    """Return the device that `--flag name` asks for, or raise BadInput if torch cannot use it.

    If `needs_gpu` is false, auto means the CPU: for such small networks, a trip to the GPU at each
    step costs more than the faster updates save.
    """
    if name == "cpu":
        return torch.device("cpu")
    if name == "auto":
        return _choose_automatically(flag, needs_gpu)
    kind, _, number = name.partition(":")
    if kind != "cuda" or not (name == kind or number.isdecimal()):
        raise BadInput(f"--{flag} must be auto, cpu, cuda or cuda:N, not {name!r}.")
    index = int(number or 0)
    if index >= torch.cuda.device_count() and (torch.cuda.is_available() or not _has_a_gpu()):
        raise BadInput(
            f"--{flag} is {name}, but torch sees {torch.cuda.device_count()} GPUs here. "
            f"Use --{flag} auto. In a sweep, a job's own GPU is always cuda:0."
        )
    trouble = why_unusable(index)
    if trouble:
        raise BadInput(f"--{flag} is {name}, but torch cannot use that GPU. {trouble}")
    return torch.device(name)


def _choose_automatically(flag: str, needs_gpu: bool) -> torch.device:
    if not _has_a_gpu():
        return torch.device("cpu")
    trouble = why_unusable(0)
    if not trouble and needs_gpu:
        return torch.device("cuda")
    if not trouble:
        say(f"note: networks this small train on the CPU. --{flag} cuda uses the GPU.")
    elif not needs_gpu:
        say(
            "warning: networks this small train on the CPU, and torch could not use the GPU "
            f"for larger ones. {trouble}"
        )
    elif cards.job_was_given_a_gpu():
        raise BadInput(
            "this job was given a GPU that torch cannot use. It trains on the CPU only with "
            f"--{flag} cpu. {trouble}"
        )
    else:
        say(f"warning: training on the CPU, because torch cannot use the GPU. {trouble}")
    return torch.device("cpu")


def _has_a_gpu() -> bool:
    """Return whether there is a GPU for this process, whether or not torch can use it."""
    if torch.cuda.is_available() or cards.naming_variables():
        return True
    if cards.hiding_variables():
        return False
    return cards.has_amd_card() or cards.find_nvidia_card() is not None


def cpu_has_bfloat16() -> bool:
    """Return whether the CPU has bfloat16 instructions.

    Any other CPU emulates them, many times slower than float32.
    """
    return not {"avx512_bf16", "amx_bf16"}.isdisjoint(Path("/proc/cpuinfo").read_text().split())


@contextlib.contextmanager
def set_for_training(threads: int | None, tf32: bool) -> Iterator[None]:
    """Set torch's threads and precision for the block.

    With no `threads`, torch keeps the number that OMP_NUM_THREADS gave it. `tf32` applies to
    products and to convolutions, which torch would otherwise run in TF32 on its own.
    """
    products = torch.backends.cuda.matmul
    convolutions = torch.backends.cudnn
    allowed = torch.get_num_threads()
    had_tf32 = (products.allow_tf32, convolutions.allow_tf32)
    torch.set_num_threads(threads or allowed)
    products.allow_tf32 = convolutions.allow_tf32 = tf32
    torch.set_flush_denormal(True)  # Adam's moments fade into that range, where some CPUs crawl
    try:
        yield
    finally:
        torch.set_flush_denormal(False)
        products.allow_tf32, convolutions.allow_tf32 = had_tf32
        torch.set_num_threads(allowed)


def random_state(device: torch.device) -> dict[str, torch.Tensor]:
    """Return the state of torch's global generators for the CPU and for this device."""
    state = {"cpu": torch.get_rng_state()}
    if device.type == "cuda":
        state["cuda"] = torch.cuda.get_rng_state(device)
    return state


def restore_random_state(state: dict[str, torch.Tensor], device: torch.device) -> None:
    torch.set_rng_state(state["cpu"])
    if device.type == "cuda" and "cuda" in state:
        torch.cuda.set_rng_state(state["cuda"], device)
