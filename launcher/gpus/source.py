"""What a worker needs from whatever gives its jobs their GPUs."""

import contextlib
import functools
from collections.abc import Mapping, Sequence
from typing import Protocol

from ..records.attempts import Outcome
from ..records.code import GpuModel
from ..state.inputs import Assignment
from .devices import Devices
from .nvidia_smi import Gpu, NoAnswer, installed_gpus


class DeviceSource(Protocol):
    """`GpuPool` shares out a machine's GPUs, and `FixedGpus` passes on those of a scheduler."""

    devices: Devices
    why_none: str
    """This says what the attempt is waiting for, once `has_room` has found no room."""

    def has_room(self, assignment: Assignment) -> bool:
        """Say whether the attempt could have its GPUs now."""

    def leasing(
        self, assignment: Assignment
    ) -> contextlib.AbstractContextManager[Sequence[Gpu] | None]:
        """Yield the attempt's GPUs, or None if too few have room. They are held until `release`."""

    def variables(self, gpus: Sequence[Gpu]) -> dict[str, str]:
        """Return the variables that show a job these GPUs."""

    def models(self, gpus: Sequence[Gpu]) -> Sequence[GpuModel]:
        """Return each GPU's model."""

    def look(self, assignment: Assignment) -> None:
        """Learn what a running attempt takes of its GPUs."""

    def judged(self, assignment: Assignment, outcome: Outcome, log: str) -> Outcome:
        """Return the outcome, changed to a free retry if the fault may be the GPU's."""

    def release(self) -> None:
        """Give back the GPUs that were leased."""


class FixedGpus(DeviceSource):
    """GPUs that were given to this worker alone, so that each of its jobs gets them all."""

    why_none = ""

    def __init__(self, devices: Devices, env: Mapping[str, str]) -> None:
        self.devices = devices
        self._env = env

    def has_room(self, assignment: Assignment) -> bool:
        return True

    def leasing(
        self, assignment: Assignment
    ) -> contextlib.AbstractContextManager[Sequence[Gpu] | None]:
        return contextlib.nullcontext(self.devices.gpus)

    def variables(self, gpus: Sequence[Gpu]) -> dict[str, str]:
        if gpus:  # the worker's own variables already show them
            return {}
        return self.devices.variables((), self._env)

    def models(self, gpus: Sequence[Gpu]) -> Sequence[GpuModel]:
        """A scheduler gives only numbers, so nvidia-smi is asked what those are."""
        if not gpus:
            return []
        installed = self._installed
        named = [card for card in installed if any(card.is_named(gpu.device) for gpu in gpus)]
        cards = named or installed[: len(gpus)] or gpus
        return [GpuModel(card.name, card.total_mib) for card in cards]

    @functools.cached_property
    def _installed(self) -> list[Gpu]:
        try:
            return installed_gpus(self._env)
        except NoAnswer:
            return []

    def judged(self, assignment: Assignment, outcome: Outcome, log: str) -> Outcome:
        return outcome

    def look(self, assignment: Assignment) -> None:
        """Do nothing, since no other job could use what this one leaves free."""

    def release(self) -> None:
        """Do nothing, since no other worker could take these GPUs."""
