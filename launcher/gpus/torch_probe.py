"""Asking another Python what its torch makes of the GPUs. This process never imports torch."""

import json
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

PROBE_SECONDS = 60

_MARK = "gen-sweep-torch "
_SCRIPT = """
import importlib.util, json, sys, warnings

mark, runs_kernel = sys.argv[1], sys.argv[2] == "True"
if importlib.util.find_spec("torch") is None:
    print("\\n" + mark + "null")
    sys.exit()
import torch

report = {
    "version": str(torch.__version__),
    "cuda": torch.version.cuda,
    "hip": getattr(torch.version, "hip", None),
}
with warnings.catch_warnings(record=True) as caught:
    warnings.simplefilter("always")
    report["is_available"] = bool(torch.cuda.is_available())
report["warning"] = " ".join(str(warning.message) for warning in caught)
if report["is_available"]:
    devices = range(torch.cuda.device_count())
    report["architectures"] = torch.cuda.get_arch_list()
    capabilities = [torch.cuda.get_device_capability(device) for device in devices]
    report["capabilities"] = [10 * major + minor for major, minor in capabilities]
    report["kernel_errors"] = []
    for device in devices:
        try:
            if runs_kernel:
                torch.ones(1, device="cuda:%d" % device).item()
        except RuntimeError as error:
            report["kernel_errors"].append(str(error).strip().partition("\\n")[0])
print("\\n" + mark + json.dumps(report))
"""


@dataclass(frozen=True)
class TorchReport:
    """What one Python's torch says of its build, and of the GPUs that it sees."""

    version: str
    cuda: str | None
    """This is the CUDA version that torch was built for, such as 13.0."""
    hip: str | None
    is_available: bool
    warning: str = ""
    """This is what torch warned of while it looked for GPUs."""
    architectures: list[str] = field(default_factory=list)
    """The build has code for these, such as sm_86 and compute_120."""
    capabilities: list[int] = field(default_factory=list)
    """This has each GPU's compute capability, with 70 for 7.0."""
    kernel_errors: list[str] = field(default_factory=list)


class ProbeFailed(Exception):
    """The other Python gave no report, so nothing is known of its torch."""


def probe_torch(
    python: Sequence[str], directory: str, environment: Mapping[str, str], runs_kernel: bool
) -> TorchReport | None:
    """Return the report of that Python's torch, or None if it has no torch.

    Only with `runs_kernel` does the probe take any memory on a GPU.
    """
    try:
        process = subprocess.Popen(
            [*python, "-B", "-c", _SCRIPT, _MARK, str(runs_kernel)],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=directory,
            # With a 1 here, torch counts the GPUs without finding out whether CUDA can start.
            env={**environment, "PYTORCH_NVML_BASED_CUDA_CHECK": "0"},
            errors="replace",
        )
        output, errors = process.communicate(timeout=PROBE_SECONDS)
    except OSError as error:
        raise ProbeFailed(f"{python[0]} cannot be run: {error.strerror}") from None
    except subprocess.TimeoutExpired:
        process.kill()  # and no wait: stuck in the driver, it may outlast even SIGKILL
        raise ProbeFailed(f"it gave no answer in {PROBE_SECONDS} s") from None
    _, marked, rest = output.rpartition(f"\n{_MARK}")
    if not marked:
        last_line = errors.strip().rpartition("\n")[2]
        raise ProbeFailed(last_line or f"it ended with exit code {process.returncode}")
    fields = json.loads(rest.partition("\n")[0])
    if fields is None:
        return None
    return TorchReport(**fields)
