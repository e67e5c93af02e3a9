"""Running our agent on a host. Nothing but `sh` passes through the host's login shell."""

import json
import math
import os
import shlex
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from ...errors import ActionFailed
from ...gpus.visibility import GPU_LISTS
from ...launch.environment import KNOWN_SAFE, carried
from ...planning.hosts import Host
from ...runtime import version
from ...store.encoding import decode, json_line
from ..protocol import patience
from .messages import HostReply, HostRequest

PROTOCOL = 2
REPLY = "gen-sweep-reply "
"""Starts the one line that is ours, among whatever the host's start-up files print."""

_MOST_AT_ONCE = 64
_SSH_FAILED = 255

Item = TypeVar("Item")
Result = TypeVar("Result")


class HostFailed(ActionFailed):
    """What went wrong with one host, without its name."""


class Unreachable(HostFailed):
    """What it was asked to do may or may not have been done."""


def ssh_words() -> list[str]:
    """Host keys are checked as the user has set. BatchMode turns a question into a failure."""
    options = {
        "BatchMode": "yes",
        "ConnectTimeout": math.ceil(patience()),
        "ServerAliveInterval": math.ceil(patience() / 3),
        "ServerAliveCountMax": 3,
        "RemoteCommand": "none",
        "ClearAllForwardings": "yes",
    }
    return ["ssh", "-T", *(f"-o{name}={value}" for name, value in options.items())]


def ask(host: Host, request: HostRequest, extra_seconds: float = 0) -> HostReply:
    """Run the agent on a host, and return its reply, or raise HostFailed."""
    script = _script(host, json_line(request).rstrip())
    command = [*ssh_words(), "--", host.name, "sh"]
    code, output, errors = run_unattended(command, script, patience() + extra_seconds)
    _, marked, line = output.rpartition(f"\n{REPLY}")
    if not (marked and "\n" in line):
        said = last_words(errors, code)
        if code == _SSH_FAILED:
            raise Unreachable(f"unreachable: {said}")
        if "gen_sweep" in said or code in (126, 127):
            raise HostFailed(f"no gen-sweep ({said}). Install it there, or set the host's python.")
        raise HostFailed(f"gen-sweep failed there: {said}")
    reply: dict[str, Any] = json.loads(line.partition("\n")[0])
    if reply.get("protocol") != PROTOCOL:
        # An agent of any release refuses another's request, and names its own version.
        raise HostFailed(f"{reply.get('error')} This machine has gen-sweep {version()}.")
    if "error" in reply:
        raise HostFailed(reply["error"])
    return decode(HostReply, reply)


def run_unattended(
    command: Sequence[str], text: str, seconds: float | None
) -> tuple[int, str, str]:
    """With no terminal, since BatchMode does not reach a jump host, which could still prompt.

    Files stand in for pipes, which a ControlPersist master would hold open.
    """
    with (
        tempfile.TemporaryFile() as given,
        tempfile.TemporaryFile() as output,
        tempfile.TemporaryFile() as errors,
    ):
        given.write(os.fsencode(text))
        given.seek(0)
        try:
            process = subprocess.Popen(
                command,
                stdin=given,
                stdout=output,
                stderr=errors,
                env={**os.environ, "SSH_ASKPASS_REQUIRE": "never"},
                start_new_session=True,
            )
        except FileNotFoundError:
            raise HostFailed(f"{command[0]} is not installed on this machine.") from None
        _running.add(process)
        try:
            code = process.wait(seconds)
        except subprocess.TimeoutExpired:
            _kill(process)
            raise Unreachable(f"unreachable: no answer in {seconds:g} s") from None
        finally:
            _running.discard(process)
        output.seek(0)
        errors.seek(0)
        return code, os.fsdecode(output.read()), os.fsdecode(errors.read())


def last_words(errors: str, code: int) -> str:
    lines = [line.strip() for line in errors.splitlines() if line.strip()]
    return lines[-1][:300] if lines else f"exit code {code}"


def on_each(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result | HostFailed]:
    """All at once. One host's failure is its result, and does not hold up the others."""

    def attempt(item: Item) -> Result | HostFailed:
        try:
            return work(item)
        except HostFailed as failure:
            return failure

    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        try:
            return list(pool.map(attempt, items))
        except KeyboardInterrupt:  # which did not reach them, in their own sessions
            for process in list(_running):
                _kill(process)
            raise


_running: set["subprocess.Popen[bytes]"] = set()


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _script(host: Host, request: str) -> str:
    if host.python:
        choose = f"python={_path(host.python)}"
    else:  # the same interpreter at the same path needs the same environment
        ours = carried(os.environ, KNOWN_SAFE)
        for name in GPU_LISTS:
            ours.pop(name, None)
        path = shlex.quote(ours.pop("PATH", os.defpath))
        choose = (
            f'python={shlex.quote(sys.executable)}\nif [ -x "$python" ]; then\n'
            f'export PATH={path}:"$PATH" {_assignments(ours)}\nelse python=python3; fi'
        )
    return (
        f"{choose}\n"
        # So that a bare `python`, and what is installed beside it, come from the same place.
        + ("case $python in */*) PATH=${python%/*}:$PATH;; esac\n" if host.python else "")
        + f"export PATH {_assignments(host.env)}\n"
        f"cd / && exec \"$python\" -m gen_sweep.launcher.backends.ssh.agent <<'END'\n"
        f"{request}\nEND\n"
    )


def _path(text: str) -> str:
    """From the host's home, unless it is absolute or a bare name."""
    if text.startswith("/") or "/" not in text:
        return shlex.quote(text)
    return f'"$HOME"/{shlex.quote(text.removeprefix("~/"))}'


def _assignments(variables: Mapping[str, str]) -> str:
    usable = (item for item in variables.items() if item[0].isidentifier() and item[0].isascii())
    return " ".join(f"{name}={shlex.quote(value)}" for name, value in usable)
