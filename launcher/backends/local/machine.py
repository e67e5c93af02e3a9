"""What `doctor` looks at on this machine: tmux, the GPUs, torch and the disk."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from ...errors import SweepError
from ...gpus.amd import AMD
from ...gpus.blame import is_full
from ...gpus.cards import read_card
from ...gpus.devices import Devices, find_gpus, usable_devices
from ...gpus.nvidia_smi import Gpu
from ...gpus.torch_check import check_jobs_torch, check_torch
from ...launch.drafts import Draft
from ...launch.programs import missing_program, missing_script
from ...store.folder import RunFolder
from ..protocol import Finding
from .workspace import destroys_unattached, tmux_problem

_LEAST_FREE_BYTES = 10**9


def findings(folder: RunFolder, draft: Draft | None) -> Iterator[Finding]:
    """Yield what `doctor` finds on this machine, and of the sweep's command if there is a sweep."""
    yield _tmux()
    yield from _gpus(folder, draft)
    run_folder = Path(folder.path)
    nearest_existing = next(path for path in (run_folder, *run_folder.parents) if path.is_dir())
    yield _disk(nearest_existing)
    if draft:
        problem = missing_program(draft.plan) or missing_script(draft.plan)
        if problem:
            text, _, fix = problem.partition(". ")
            yield Finding("command", text, fix)


def _tmux() -> Finding:
    problem = tmux_problem()
    if problem:
        fix = "sudo apt install tmux, or conda install -c conda-forge tmux"
        return Finding("tmux", problem, fix)
    if destroys_unattached():
        fix = "Start with `gen-sweep run`, or: tmux set -g destroy-unattached off"
        return Finding("tmux", "destroy-unattached is on, so `tmuxp load` loses its session", fix)
    return Finding("tmux", shutil.which("tmux") or "")


def _gpus(folder: RunFolder, draft: Draft | None) -> Iterator[Finding]:
    env = dict(os.environ)
    try:
        if draft:
            env |= draft.plan.program.env
            devices = usable_devices(draft.plan, env)
        else:
            devices = find_gpus(env, None)
    except SweepError as error:
        text, _, fix = str(error).rpartition(". ")
        yield Finding("GPUs", text, fix)
        return
    if devices.gpus and devices.gpus[0].name == AMD:
        yield Finding("GPUs", str(devices))
        yield _torch(draft, devices, env)
    elif devices.trouble:
        fix = "After a driver update, reboot. For the CPU alone, give --gpus none."
        yield Finding("GPUs", str(devices), fix)
    elif devices.gpus:
        for gpu in devices.gpus:
            yield _gpu(folder, gpu)
        yield _torch(draft, devices, env)
    else:
        yield Finding("GPUs", str(devices))


def _gpu(folder: RunFolder, gpu: Gpu) -> Finding:
    subject = f"GPU {gpu.device[:12]}"
    card = read_card(folder, gpu.uuid, gpu.device)
    if gpu.fault or card.is_aside:
        fix = f"It is passed over. Have it reset: sudo nvidia-smi --gpu-reset -i {gpu.device}"
        return Finding(subject, gpu.fault or f"jobs die there: {card.error}", fix)
    text = gpu.name
    if gpu.free_mib is not None:
        text += f", {gpu.free_mib:,} MiB free"
    if is_full(gpu):
        return Finding(subject, text, "It is passed over. nvidia-smi shows who has filled it.")
    if gpu.is_exclusive:
        text += ", one process at a time"
    return Finding(subject, text)


def _torch(draft: Draft | None, devices: Devices, env: Mapping[str, str]) -> Finding:
    """Check the torch of the sweep's Python, or of gen-sweep's own if no sweep is named."""
    if draft:
        check = check_jobs_torch(draft.plan.program, devices, env, runs_kernel=True)
    else:
        check = check_torch([sys.executable], os.curdir, devices, env, runs_kernel=True)
    if check.fault:
        return Finding("torch", check.text, check.fault.fix)
    if check.is_inconclusive:
        return Finding("torch", check.text, "See whether `import torch` works in the jobs' Python.")
    return Finding("torch", check.text)


def _disk(path: Path) -> Finding:
    free = shutil.disk_usage(path).free
    text = f"{free / 1e9:,.1f} GB free in {path}"
    try:
        with tempfile.TemporaryDirectory(".tmp", ".", path) as scratch:
            Path(scratch, "a").write_text("a")
            os.link(f"{scratch}/a", f"{scratch}/b")  # which is how jobs are claimed
    except OSError as error:
        fix = "Make room, or set directory to a disk that you can write to and that has hard links."
        return Finding("disk", f"{text}, but: {error.strerror}", fix)
    if free < _LEAST_FREE_BYTES:
        return Finding("disk", text, "Make room. `gen-sweep clean` shows what can go.")
    return Finding("disk", text)
