"""Why the installed build of torch cannot use a GPU, and which build could."""

import dataclasses
import re
import shlex
import sys
import warnings

import torch

from . import cards
from .cards import NvidiaCard

# The install line names one release, because each release has its own set of builds.
RELEASE = "2.13.0"
_AMD_BUILD = "rocm7.2"
_OLDEST_DRIVER = {12: 525, 13: 580}  # by the major version of CUDA
_MAXWELL, _TURING, _BLACKWELL = (5, 0), (7, 5), (10, 0)


def why_unusable(index: int) -> str | None:
    """Return None if torch can use this GPU, and otherwise sentences with the cause and the fix."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # torch warns of the same causes, at far greater length
        if not torch.cuda.is_available():
            return _why_unavailable()
        if torch.version.cuda:
            return _why_no_nvidia_kernels(index)
        if torch.version.hip:
            return _why_no_amd_kernels(index)
    return None


def _why_unavailable() -> str:
    name = f"torch {torch.__version__}"
    card = cards.find_nvidia_card()
    is_amd = card is None and cards.has_amd_card()
    advice = _nvidia_advice(card or NvidiaCard())
    if is_amd:
        advice = _install_line(_AMD_BUILD)

    if not (torch.version.cuda or torch.version.hip):
        return f"{name} is built for the CPU only. {advice}"
    if is_amd and torch.version.cuda:
        return f"{name} is built for NVIDIA cards, and this one is AMD's. {advice}"
    if card and torch.version.hip:
        return f"{name} is built for AMD cards, and this one is NVIDIA's. {advice}"
    hiding = cards.hiding_variables()
    if hiding:
        return f"{hiding[0]} hides every GPU from torch. Unset it."
    if card and card.driver and torch.version.cuda:
        needed = _OLDEST_DRIVER.get(int(torch.version.cuda.partition(".")[0]), 0)
        if card.driver < needed:
            return f"{name} needs driver {needed} or later, and this one is {card.driver}. {advice}"
    error = _starting_error()
    if "too old" in error:
        return f"The driver is too old for {name}. {advice}"
    return f"{name} finds no GPU ({error}). Check the card and its driver."


def _starting_error() -> str:
    try:
        torch.cuda.init()  # type: ignore[no-untyped-call]
    except RuntimeError as error:
        return re.split(r"\. |\n", str(error))[0]
    return "it gives no reason"


def _why_no_nvidia_kernels(index: int) -> str | None:
    """Return the cause and the fix if this build has no code for the card's architecture.

    Torch calls such a card available all the same.
    """
    capability = torch.cuda.get_device_capability(index)
    architectures = torch.cuda.get_arch_list()
    if not architectures or any(_runs_on(each, capability) for each in architectures):
        return None
    card = dataclasses.replace(cards.find_nvidia_card() or NvidiaCard(), capability=capability)
    return (
        f"torch {torch.__version__} has no kernels for the {torch.cuda.get_device_name(index)}, "
        f"whose compute capability is {capability[0]}.{capability[1]}. {_nvidia_advice(card)}"
    )


def _runs_on(architecture: str, capability: tuple[int, int]) -> bool:
    """Return whether code for `architecture` runs on a card of this compute capability.

    Code for sm_80 runs on any 8.x card. The driver compiles compute_80 for any later card.
    """
    built_for = divmod(int(re.sub(r"\D", "", architecture)), 10)
    if architecture.startswith("compute_"):
        return built_for <= capability
    return built_for[0] == capability[0] and built_for <= capability


def _why_no_amd_kernels(index: int) -> str | None:
    """Return the cause and the fix if this build cannot run a kernel on the card.

    One AMD architecture can stand in for another, so only running a kernel tells.
    """
    try:
        torch.ones(1, device=torch.device("cuda", index)).item()
    except RuntimeError as error:
        if not re.search("invalid device function|no kernel image", str(error)):
            raise
        return (
            f"torch {torch.__version__} has no kernels for the "
            f"{torch.cuda.get_device_name(index)}. {_install_line(_AMD_BUILD)}"
        )
    return None


def _nvidia_advice(card: NvidiaCard) -> str:
    """Name the build for this card. cu126 suits the most cards and drivers, so it is the guess."""
    capability, driver = card.capability, card.driver
    if capability and capability < _MAXWELL:
        return "No build of torch that the trainers support runs on a card this old."
    build = "cu126"
    if capability and capability >= _TURING and driver and driver >= _OLDEST_DRIVER[13]:
        build = "cu130"
    elif capability and capability >= _BLACKWELL:
        build = "cu129"
    if driver and driver < _OLDEST_DRIVER[12]:
        return f"Update the driver to {_OLDEST_DRIVER[12]} or later. {_install_line(build)}"
    return _install_line(build)


def _install_line(build: str) -> str:
    # Without the build's name in the version, pip would be content with the torch that it has.
    wanted = f"torch=={RELEASE}+{build}"
    if f"torch=={torch.__version__}" == wanted:
        return "See https://pytorch.org/get-started/locally/ for the cards that each build takes."
    return (
        f"To install a build for this GPU, run:\n  {shlex.quote(sys.executable)} -m pip install "
        f"{wanted} --index-url https://download.pytorch.org/whl/{build}"
    )
