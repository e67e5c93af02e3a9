"""The tmuxp workspace of a plan: what `run_all.json` holds."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from typing import Any

from ..errors import SweepError
from ..state.folder import RunFolder
from ..state.plans import Plan
from .worker_script import script_path

Workspace = dict[str, Any]

# A terminal drops typed input past 4,095 bytes while a slow shell is still starting.
LONGEST_TYPED_LINE = 4000

# tmux cannot split a pane of less than three lines, and makes a detached window only 80 by 24.
_DETACHED_SIZE = "160x48"
_MOST_PANES = {"tiled": 64, "even-horizontal": 32, "main-horizontal": 16}
_MOST_PANES_OTHERWISE = 10

# Left alone by tmuxp (which expands $VAR and ~), by tmux (which ends a command at ;) and by the
# line editor and history of every common shell.
_SAFE_TO_TYPE = re.compile(r"[^~][^$!;\\]*")


def session_name(folder: RunFolder, plan_id: str) -> str:
    """Free, since a plan's id is part random. tmux and tmuxp mishandle most punctuation."""
    stem = re.sub(r"[^A-Za-z0-9_-]+", "_", folder.name).strip("_-")[:40] or "sweep"
    return f"{stem}-{plan_id}"


def make_workspace(folder: RunFolder, plan: Plan, workers: int) -> Workspace:
    windows = worker_windows(folder, plan, range(1, workers + 1))
    for window, name in zip(windows, plan.window_names, strict=False):
        window["window_name"] = _window_name(name)
    for name, own in plan.windows.items():
        typed = [typeable(line or "true") for line in own]
        windows += _windows(_window_name(name), typed, plan.layout, len(typed) or 1)
    if plan.monitors:
        status = f"sh {shlex.quote(script_path(folder, plan.id))} --watch"
        lines = [status, *(line for line in plan.monitors if _is_installed(line, plan.directory))]
        windows += _windows("monitors", list(map(typeable, lines)), plan.layout, len(lines))
    windows[0]["focus"] = True
    workspace: Workspace = {"session_name": session_name(folder, plan.id)}
    # Only a convenience for the panes' shells: workers go by the plan.
    if not re.search(r"[$#;]", plan.directory):
        workspace["start_directory"] = plan.directory
    return {**workspace, "options": {"default-size": _DETACHED_SIZE}, "windows": windows}


def worker_windows(folder: RunFolder, plan: Plan, numbers: range) -> list[Workspace]:
    lines = [typeable(_worker_line(folder, plan.id, number)) for number in numbers]
    return _windows("workers", lines, plan.layout, plan.panes_per_window)


def check_typeable(folder: RunFolder, monitors: Sequence[str]) -> None:
    """Refuse, before anything is written, a line that the terminal would cut."""
    longest_worker_line = _worker_line(folder, "0" * 16, 9999)
    if len(typeable(longest_worker_line)) > LONGEST_TYPED_LINE:
        raise SweepError("directory is too long a path for tmux. Use a shorter one, or --no-tmux.")
    if any(len(typeable(line)) > LONGEST_TYPED_LINE for line in monitors):
        raise SweepError(
            "one of monitors or windows is too long to type into tmux. Put it in a script."
        )


def typeable(line: str) -> str:
    """A line that runs `line` unchanged after tmuxp has loaded it and typed it into any shell."""
    if line.isascii() and line.isprintable() and _SAFE_TO_TYPE.fullmatch(line):
        return line
    octal = re.sub(rb"[^A-Za-z0-9_ ./]", lambda m: b"\\%03o" % m[0][0], os.fsencode(line))
    return f"""sh -c 'eval "$(printf "{octal.decode()}")"'"""


def _window_name(name: str) -> str:
    """Less what tmuxp or tmux would expand."""
    return re.sub(r"[^\w +=,@/()-]|^-", "_", name)[:60] or "window"


def _worker_line(folder: RunFolder, plan_id: str, number: int) -> str:
    return f"sh {shlex.quote(script_path(folder, plan_id))} --pane {number}"


def _windows(name: str, lines: Sequence[str], layout: str, per_window: int) -> list[Workspace]:
    size = min(per_window, _MOST_PANES.get(layout, _MOST_PANES_OTHERWISE))
    return [
        {
            "window_name": name if len(lines) <= size else f"{name}-{start // size + 1}",
            "layout": layout,
            "panes": [{"shell_command": [line]} for line in lines[start : start + size]],
        }
        for start in range(0, len(lines), size)
    ]


def _is_installed(line: str, directory: str) -> bool:
    """Check a monitor's program and, for `watch`, the program that it watches."""
    words = [word.strip("'\"") for word in line.split() if not re.match(r"\w+=", word)]
    programs = words[:1]
    if programs == ["watch"]:
        programs += [word for word in words[1:] if not re.fullmatch(r"-.*|[0-9.]+", word)][:1]
    return bool(programs) and all(
        not re.fullmatch(r"[\w./+-]+", program)  # shell syntax: only running it can tell
        or program in ("cd", "for", "while", "until", "if", "source", ".", "export", "exec")
        or shutil.which(os.path.join(directory, program) if "/" in program else program)
        for program in programs
    )
