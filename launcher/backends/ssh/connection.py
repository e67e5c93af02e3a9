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
from ..protocol import ssh_timeout
from .messages import HostReply, HostRequest

PROTOCOL = 2
REPLY = "gen-sweep-reply "
"""This starts the one line that is ours, among whatever the host's start-up files print."""

_MOST_AT_ONCE = 64
_SSH_FAILED = 255

Item = TypeVar("Item")
Result = TypeVar("Result")

_running: set["subprocess.Popen[bytes]"] = set()
"""These are the commands that `run_unattended` is waiting for, in any thread."""


class HostFailed(ActionFailed):
    """Something went wrong with one host. The message does not name the host."""


class Unreachable(HostFailed):
    """A host did not answer. What it was asked to do may or may not have been done."""


def ssh_words() -> list[str]:
    """Return the ssh command, up to the host's name.

    Host keys are checked as the user has set. BatchMode turns a question into a failure.
    """
    options = {
        "BatchMode": "yes",
        "ConnectTimeout": math.ceil(ssh_timeout()),
        "ServerAliveInterval": math.ceil(ssh_timeout() / 3),
        "ServerAliveCountMax": 3,
        "RemoteCommand": "none",
        "ClearAllForwardings": "yes",
    }
    return ["ssh", "-T", *(f"-o{name}={value}" for name, value in options.items())]


def ask(host: Host, request: HostRequest, extra_seconds: float = 0) -> HostReply:
    """Run the agent on a host, and return its reply, or raise HostFailed."""
    script = _script(host, json_line(request).rstrip())
    command = [*ssh_words(), "--", host.name, "sh"]
    code, output, errors = run_unattended(command, script, ssh_timeout() + extra_seconds)
    _, marked, line = output.rpartition(f"\n{REPLY}")
    if not (marked and "\n" in line):
        said = last_error_line(errors, code)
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
    """Run a command with `text` as its input. Return its exit code, its stdout and its stderr.

    It gets no terminal, since BatchMode does not reach a jump host, which could still prompt.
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


def last_error_line(errors: str, code: int) -> str:
    """Return the last line of a command's stderr, or its exit code if it printed nothing."""
    lines = [line.strip() for line in errors.splitlines() if line.strip()]
    if not lines:
        return f"exit code {code}"
    return lines[-1][:300]


def on_each(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result | HostFailed]:
    """Call `work` on all items at once, and return the results in order.

    One host's failure is its result, and does not hold up the others.
    """

    def attempt(item: Item) -> Result | HostFailed:
        try:
            return work(item)
        except HostFailed as failure:
            return failure

    with ThreadPoolExecutor(_MOST_AT_ONCE) as pool:
        try:
            return list(pool.map(attempt, items))
        except KeyboardInterrupt:
            # Ctrl-C did not reach the commands, which have their own sessions.
            for process in list(_running):
                _kill(process)
            raise


def _kill(process: "subprocess.Popen[bytes]") -> None:
    if process.poll() is None:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _script(host: Host, request: str) -> str:
    """Return the shell script that runs the agent on a host, with the request as its input."""
    if host.python:
        choose_python = [
            f"python={_path(host.python)}",
            # A bare `python`, and what is installed beside it, then come from the same place.
            "case $python in */*) PATH=${python%/*}:$PATH;; esac",
        ]
    else:
        choose_python = _prefer_our_python()
    lines = [
        *choose_python,
        f"export PATH {_assignments(host.env)}",
        "cd / && exec \"$python\" -m gen_sweep.launcher.backends.ssh.agent <<'END'",
        request,
        "END",
    ]
    return "".join(f"{line}\n" for line in lines)


def _prefer_our_python() -> list[str]:
    """Return shell lines that choose this interpreter if the host has it, and otherwise python3."""
    # The same interpreter at the same path needs the same environment.
    variables = carried(os.environ, KNOWN_SAFE)
    for name in GPU_LISTS:
        variables.pop(name, None)
    path = shlex.quote(variables.pop("PATH", os.defpath))
    return [
        f"python={shlex.quote(sys.executable)}",
        'if [ -x "$python" ]; then',
        f'export PATH={path}:"$PATH" {_assignments(variables)}',
        "else python=python3; fi",
    ]


def _path(text: str) -> str:
    """Quote a path for the host's shell. Unless it is absolute or a bare name, it starts at ~."""
    if text.startswith("/") or "/" not in text:
        return shlex.quote(text)
    return f'"$HOME"/{shlex.quote(text.removeprefix("~/"))}'


def _assignments(variables: Mapping[str, str]) -> str:
    return " ".join(
        f"{name}={shlex.quote(value)}"
        for name, value in variables.items()
        if name.isidentifier() and name.isascii()
    )
