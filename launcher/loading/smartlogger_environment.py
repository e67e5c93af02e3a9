"""The environment variables and GPUs of a SmartLogger script.

SmartLogger typed its values into a shell, so scripts rely on a shell's quoting and expansion.
"""

import os
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ..parameters.checks import looks_secret

_QUERY_SECONDS = 10


class GpuSettings(NamedTuple):
    """These are the settings of a `Sweep` that a script's choice of GPUs stands for."""

    gpus: list[str] | None = None
    gpus_per_job: int = 1


def unquoted(value: object) -> str:
    """Return a value as text, with any quotes around the whole of it removed.

    Such quotes were the way to get a value past the shell.
    """
    text = str(value)
    if re.fullmatch(r"""'[^']*'|"(\\.|[^"\\])*\"""", text):
        return shlex.split(text)[0]
    return text


def read_environment(given: Mapping[str, Any], warnings: list[str]) -> dict[str, str]:
    """Return a script's environment variables, expanded as a shell would expand them.

    Scripts write values such as "$PYTHONPATH:..." and ~/data. A secret is left out of the result
    and set in this process instead, and a warning that says so is added to `warnings`.
    """
    env: dict[str, str] = {}
    for name, value in given.items():
        text = unquoted(value)
        if not str(value).startswith("'"):
            text = _expand(text, env)
        if looks_secret(name):
            os.environ[name] = text
            warnings.append(f"{name} is not stored. `gen-sweep run` passes it on; tmuxp does not.")
        else:
            env[name] = text
    return env


def _expand(text: str, earlier: Mapping[str, str]) -> str:
    variables = {name: value for name, value in os.environ.items() if not looks_secret(name)}
    variables.update(earlier)
    needs_bash = re.search(r"\$\(|`|\$\{\w+[^\w}]", text)  # $(...), `...` or ${NAME:-default}
    if needs_bash:
        command = ["bash", "-c", f'printf %s "{text}"']
        return subprocess.run(command, env=variables, capture_output=True, text=True).stdout
    text = re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda name: variables.get(name[1] or name[2], ""), text)
    return ":".join(map(os.path.expanduser, text.split(":")))


def read_gpus(listed: Sequence[int | str], visible_devices: str | None) -> GpuSettings:
    """Read a script's `GPUS`, or its CUDA_VISIBLE_DEVICES if `GPUS` is empty.

    An entry such as "0,1" gives each job several GPUs, and "" or -1 gives it none.
    """
    entries = [_split_gpus(entry) for entry in listed]
    if not entries and visible_devices not in ("", "-1"):
        visible = (visible_devices or "").replace(",", " ").split()
        if not visible:
            return GpuSettings()
        return GpuSettings(visible, gpus_per_job=len(visible))
    gpus = list(dict.fromkeys(gpu for entry in entries for gpu in entry))
    gpus_per_job = max(map(len, entries), default=1) or 1
    asks_for_no_gpu = bool(entries) and not gpus
    # Scripts count the lines of `nvidia-smi -L`, errors and all, to mean every GPU.
    if not asks_for_no_gpu and gpus == [str(index) for index in range(_count_nvidia_smi_lines())]:
        return GpuSettings(None, gpus_per_job)
    return GpuSettings(gpus, gpus_per_job)


def _split_gpus(entry: int | str) -> list[str]:
    names = [name.strip() for name in unquoted(entry).split(",")]
    return [name for name in names if name not in ("", "-1")]


def _count_nvidia_smi_lines() -> int:
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=_QUERY_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    return len([line for line in listing.stdout.splitlines() if line])
