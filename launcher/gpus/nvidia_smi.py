"""Asking nvidia-smi. A failed or empty answer means that the GPUs are unknown, not absent."""

import dataclasses
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

QUERY_SECONDS = 10
WSL_FOLDER = "/usr/lib/wsl/lib"
"""WSL keeps nvidia-smi here, and an ssh login does not have this folder on its PATH."""
MEMINFO = "/proc/meminfo"

_CSV = "--format=csv,noheader,nounits"
_GPU_FIELDS = "--query-gpu=index,uuid,memory.used,memory.total,utilization.gpu,name"
_GPU_ROW = re.compile(r"^ *([0-9]+), *([^,]+),([^,]*),([^,]*),([^,]*), *(.*?)\s*$", re.M)
# memory.reserved came only with driver 510, and a field that is unknown fails the whole query.
_MODE_FIELDS = "--query-gpu=uuid,compute_mode,memory.total,memory.used,memory.free"
_MODE_ROW = re.compile(r"^ *(GPU-[^,]+), *([^,]*),([^,]*),([^,]*),([^,\n]*)$", re.M)
_DRIVER_FIELDS = "--query-gpu=driver_version"
_CAPABILITY_FIELDS = "--query-gpu=uuid,compute_cap"  # which older drivers do not know
_CAPABILITY_ROW = re.compile(r"^ *(GPU-[^,]+), *([0-9]+)\.([0-9])", re.M)
_PROCESS_FIELDS = "--query-compute-apps=gpu_uuid,pid,used_memory"
_PROCESS_ROW = re.compile(r"^ *(GPU-[^,]+), *([0-9]+),([^,\n]*)", re.M)
_SLICE_ROW = re.compile(r"MIG (\S*?([0-9]+)gb\S*) +Device +([0-9]+):.*UUID: (MIG-[^)]+)")
# A row of the table "MIG devices", such as: |  0    9   0   0  |    15MiB / 16384MiB    | 16
_SLICE_SIZE_ROW = re.compile(
    r"^\| +([0-9]+) +[0-9]+ +[0-9]+ +([0-9]+) +\| +[0-9]+MiB */ *([0-9]+)MiB", re.M
)
_MOST_SLICE_MARGIN_MIB = 4096
_FAULT = re.compile(r"GPU is lost|GPU requires reset|Unknown Error|ERR!", re.IGNORECASE)
_LOST = re.compile(r"GPU is lost|GPU requires reset", re.IGNORECASE)
_NOT_REPORTED = re.compile(r"N/A|Not Supported")
_NO_GPUS = re.compile(r"not installed|No devices were found|communicate with the NVIDIA driver")


@dataclass(frozen=True)
class Gpu:
    """A GPU, or a MIG slice of one, with the load that nvidia-smi showed for it."""

    device: str
    """A job gets this as CUDA_VISIBLE_DEVICES."""
    uuid: str
    name: str
    used_mib: int = 0
    total_mib: int | None = None
    """This leaves out the memory that the driver keeps for itself."""
    utilization: int = 0
    card: "Gpu | None" = None
    """For a MIG slice, this is the GPU that it is part of."""
    fault: str = ""
    is_exclusive: bool = False
    """The GPU takes one process at a time."""
    is_unified: bool = False
    """The GPU uses the machine's memory, so `used_mib` also counts programs on the CPU."""

    @property
    def free_mib(self) -> int | None:
        if self.total_mib is None:
            return None
        return self.total_mib - self.used_mib

    def is_named(self, name: str) -> bool:
        """Return whether an index, or the start of a UUID, names this GPU.

        A card's name stands for all of its slices.
        """
        by_uuid = name.startswith(("GPU-", "MIG-")) and self.uuid.startswith(name)
        return name == self.device or by_uuid or bool(self.card and self.card.is_named(name))


class NoAnswer(Exception):
    """nvidia-smi could not be run, took too long, or printed nothing that we can use."""

    @property
    def means_no_gpus(self) -> bool:
        """The failure is that of a machine with no NVIDIA GPU, or with no driver."""
        return _NO_GPUS.search(str(self)) is not None


class Use(NamedTuple):
    """The memory that one process holds on one GPU."""

    uuid: str
    pid: int
    mib: int


class Driver(NamedTuple):
    """What the NVIDIA driver reports of itself and of the GPUs."""

    version: int | None
    """This is the major version, such as 580, or None if it is unknown."""
    capabilities: list[int]
    """This has the compute capabilities that it reports for the GPUs, with 70 for 7.0."""


def installed_gpus(environment: Mapping[str, str]) -> list[Gpu]:
    """Return the machine's GPUs, with MIG slices in place of their card. May raise NoAnswer."""
    answer, code = _ask(environment, _GPU_FIELDS, _CSV)
    # With one card lost, nvidia-smi may list the others and still exit with an error.
    rows = _GPU_ROW.findall(answer)
    if not rows:
        raise _unusable_answer(answer, code)
    listing, listing_code = _ask(environment, "-L")  # only this shows MIG slices, under each card
    entries = {entry.partition(":")[0]: entry for entry in re.split(r"(?m)^GPU ", listing)}
    mode_table, _ = _ask(environment, _MODE_FIELDS, _CSV)
    modes = {row[0]: row[1:] for row in _MODE_ROW.findall(mode_table)}
    slice_sizes = {}
    if _SLICE_ROW.search(listing):
        slice_sizes = _slice_sizes(environment)
    gpus = []
    for row in rows:
        index, uuid, used, total, load, name = row
        fault = _fault(row)
        if not uuid.startswith("GPU-"):
            uuid = index
        card = Gpu(
            device=index,
            uuid=uuid,
            name=name,
            used_mib=_number(used),
            total_mib=_number(total) or None,
            utilization=_number(load),
            fault=fault,
        )
        if uuid in modes:
            card = _with_compute_mode(card, modes[uuid])
        may_be_in_mig_mode = not load.strip().isdecimal() and not _FAULT.search(load)
        if index not in entries and not fault and (listing_code or may_be_in_mig_mode):
            raise _unusable_answer(listing, listing_code)
        slices = _slices(card, entries.get(index, ""), slice_sizes)
        if slices:
            gpus += slices
        elif len(rows) == 1 and _NOT_REPORTED.search(total):
            gpus.append(_with_machine_memory(card))
        else:
            gpus.append(card)
    return gpus


def memory_by_process(environment: Mapping[str, str]) -> list[Use]:
    """Return the memory that each process holds on each GPU. May raise NoAnswer."""
    answer, code = _ask(environment, _PROCESS_FIELDS, _CSV)
    if code and not _PROCESS_ROW.search(answer):
        raise _unusable_answer(answer, code)
    return [Use(uuid, int(pid), _number(mib)) for uuid, pid, mib in _PROCESS_ROW.findall(answer)]


def read_driver(environment: Mapping[str, str], gpus: Sequence[Gpu]) -> Driver:
    """Return what nvidia-smi says of the driver and these GPUs, which may be nothing."""
    try:
        versions, _ = _ask(environment, _DRIVER_FIELDS, _CSV)
        table, _ = _ask(environment, _CAPABILITY_FIELDS, _CSV)
    except NoAnswer:
        return Driver(None, [])
    by_uuid = {uuid: int(major + minor) for uuid, major, minor in _CAPABILITY_ROW.findall(table)}
    cards = [gpu.card or gpu for gpu in gpus]
    capabilities = [by_uuid[card.uuid] for card in cards if card.uuid in by_uuid]
    if not capabilities:  # in CUDA's own order, the GPUs may be any of them
        capabilities = list(by_uuid.values())
    version = re.search(r"^ *([0-9]+)\.[0-9]", versions, re.M)
    if version is None:
        return Driver(None, capabilities)
    return Driver(int(version[1]), capabilities)


def _fault(row: Sequence[str]) -> str:
    """Return the error that a card's row shows, or an empty string if the card works.

    A card that only fails to report its load still works, unless nvidia-smi says that it is lost.
    """
    index, uuid, used, total, load, name = row
    error = _FAULT.search(",".join([index, uuid, used, total, name])) or _LOST.search(load)
    if error is None:
        return ""
    return error[0]


def _slice_sizes(environment: Mapping[str, str]) -> dict[tuple[str, str], int]:
    """Return the MiB of each MIG slice, by its card's index and its own number on that card."""
    table, _ = _ask(environment)
    return {(index, number): int(mib) for index, number, mib in _SLICE_SIZE_ROW.findall(table)}


def _slices(card: Gpu, listing: str, sizes: Mapping[tuple[str, str], int]) -> list[Gpu]:
    """Return the MIG slices in a card's part of `nvidia-smi -L`."""
    slices = []
    for profile, gigabytes, number, uuid in _SLICE_ROW.findall(listing):
        mib = sizes.get((card.device, number)) or _least_slice_mib(int(gigabytes))
        slices.append(Gpu(uuid, uuid, f"MIG {profile}", total_mib=mib, card=card, fault=card.fault))
    return slices


def _least_slice_mib(gigabytes: int) -> int:
    """Estimate a slice's memory from its name, which overstates it.

    An H200's 1g.18gb has 16 GiB, and a GB200's 1g.24gb may have only 20.
    """
    named_mib = gigabytes * 1024
    return named_mib - min(named_mib // 6, _MOST_SLICE_MARGIN_MIB)


def _with_machine_memory(card: Gpu) -> Gpu:
    """Give the machine's memory to a GPU that has none of its own, such as a GB10."""
    with open(MEMINFO) as file:
        kib = dict(re.findall(r"^(\w+): *([0-9]+) kB", file.read(), re.M))
    total_mib = int(kib["MemTotal"]) // 1024
    used_mib = total_mib - int(kib["MemAvailable"]) // 1024
    return dataclasses.replace(card, used_mib=used_mib, total_mib=total_mib, is_unified=True)


def _with_compute_mode(card: Gpu, row: Sequence[str]) -> Gpu:
    """Apply a card's compute mode, and take the driver's own memory out of its total."""
    mode, total, used, free = row
    if card.total_mib and all(field.strip().isdecimal() for field in (total, used, free)):
        card = dataclasses.replace(card, total_mib=min(card.total_mib, int(used) + int(free)))
    if "Prohibited" in mode and not card.fault:
        card = dataclasses.replace(card, fault="its compute mode is Prohibited")
    return dataclasses.replace(card, is_exclusive="Exclusive" in mode)


def _ask(environment: Mapping[str, str], *arguments: str) -> tuple[str, int]:
    """Run nvidia-smi, and return its output and its exit code."""
    path = os.pathsep.join([*os.get_exec_path(environment), WSL_FOLDER])
    try:
        process = subprocess.Popen(
            ["nvidia-smi", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            env={**environment, "PATH": path},
            errors="replace",
        )
        return process.communicate(timeout=QUERY_SECONDS)[0], process.returncode
    except FileNotFoundError:
        raise NoAnswer("nvidia-smi is not installed") from None
    except OSError as error:
        raise NoAnswer(f"nvidia-smi cannot be run: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        process.kill()  # and no wait: stuck in the driver, it may outlast even SIGKILL
        raise NoAnswer(f"nvidia-smi gave no answer in {QUERY_SECONDS} s") from None


def _unusable_answer(output: str, code: int) -> NoAnswer:
    said = output.strip().partition("\n")[0] or f"nothing, exit code {code}"
    return NoAnswer(f"nvidia-smi said: {said}")


def _number(field: str) -> int:
    if not field.strip().isdecimal():  # some cards and modes report [N/A]
        return 0
    return int(field)
