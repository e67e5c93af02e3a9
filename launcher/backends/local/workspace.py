"""A plan's tmuxp workspace, which `run_all.json` holds, and the script that each pane runs."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

from ...errors import SweepError
from ...records.plans import Plan
from ...store import files
from ...store.encoding import read_json
from ...store.folder import RunFolder
from ...store.plans import tmux_session

Workspace = dict[str, Any]

# A terminal drops typed input past 4,095 bytes while a slow shell is still starting.
LONGEST_TYPED_LINE = 4000

_OLDEST_TMUX = (3, 2, "a")

# tmux cannot split a pane of less than three lines, and makes a detached window only 80 by 24.
_DETACHED_SIZE = "160x48"
_MOST_PANES = {"tiled": 64, "even-horizontal": 32, "main-horizontal": 16}
_MOST_PANES_OTHERWISE = 10

# Such a line is left alone by tmuxp (which expands $VAR and ~), by tmux (which ends a command at ;)
# and by the line editor and history of every common shell.
_SAFE_TO_TYPE = re.compile(r"[^~][^$!;\\]*")

# The interpreter needs these in order to start and find gen-sweep. The worker applies the rest.
_INTERPRETER_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH")

_SHELL_KEYWORDS = ("cd", "for", "while", "until", "if", "source", ".", "export", "exec")


def make_workspace(folder: RunFolder, plan: Plan, workers: int) -> Workspace:
    """Return a workspace with a pane for each worker, the user's own windows, and the monitors."""
    session = plan.session
    windows = worker_windows(folder, plan, range(1, workers + 1))
    for window, name in zip(windows, session.window_names, strict=False):
        window["window_name"] = _window_name(name)
    for name, commands in session.windows.items():
        typed = [typeable(line or "true") for line in commands]
        windows += _windows(_window_name(name), typed, session.layout, len(typed) or 1)
    if session.monitors:
        windows += _monitor_windows(folder, plan)
    windows[0]["focus"] = True
    workspace: Workspace = {"session_name": tmux_session(folder, plan)}
    # The start directory is only a convenience for the panes' shells. Workers go by the plan.
    if not re.search(r"[$#;]", plan.program.directory):
        workspace["start_directory"] = plan.program.directory
    options = {"default-size": _DETACHED_SIZE, "destroy-unattached": "off"}
    return {**workspace, "options": options, "windows": windows}


def write_workspace(path: str, workspace: Workspace) -> None:
    """Write a tmuxp file. If it has an earlier stage of the same session, add to its windows."""
    before = read_json(path) or {}
    if before.get("session_name") == workspace["session_name"]:
        windows = list(before["windows"])
        for window in workspace["windows"]:
            windows.append({key: value for key, value in window.items() if key != "focus"})
        workspace = {**before, "windows": windows}
    text = json.dumps(workspace, indent=2, ensure_ascii=path.endswith(".json"))
    files.replace(path, [text, "\n"])


def worker_windows(folder: RunFolder, plan: Plan, numbers: range) -> list[Workspace]:
    """Return the windows that hold a pane for each of these workers."""
    lines = [typeable(_worker_line(folder, plan.id, number)) for number in numbers]
    name = _window_name(folder.name) if plan.tmux_session else "workers"
    return _windows(name, lines, plan.session.layout, plan.session.panes_per_window)


def _monitor_windows(folder: RunFolder, plan: Plan) -> list[Workspace]:
    """Return the windows for `status --watch`, and for each monitor that is installed."""
    lines = [f"sh {shlex.quote(script_path(folder, plan.id))} --watch"]
    lines += [line for line in plan.session.monitors if _is_installed(line, plan.program.directory)]
    typed = [typeable(line) for line in lines]
    return _windows("monitors", typed, plan.session.layout, len(typed))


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
    """Return a line that runs `line` unchanged after tmuxp has typed it into any shell."""
    if line.isascii() and line.isprintable() and _SAFE_TO_TYPE.fullmatch(line):
        return line
    octal = re.sub(rb"[^A-Za-z0-9_ ./]", lambda match: b"\\%03o" % match[0][0], os.fsencode(line))
    return f"""sh -c 'eval "$(printf "{octal.decode()}")"'"""


def _window_name(name: str) -> str:
    """Return the name without the characters that tmuxp or tmux would expand."""
    return re.sub(r"[^\w +=,@/()-]|^-", "_", str(name))[:60] or "window"


def _worker_line(folder: RunFolder, plan_id: str, number: int) -> str:
    return f"sh {shlex.quote(script_path(folder, plan_id))} --pane {number}"


def _windows(name: str, lines: Sequence[str], layout: str, per_window: int) -> list[Workspace]:
    """Return windows with a pane for each line. If several are needed, they are numbered."""
    size = min(per_window, _MOST_PANES.get(layout, _MOST_PANES_OTHERWISE))
    windows = []
    for number, start in enumerate(range(0, len(lines), size), 1):
        window_name = name
        if len(lines) > size:
            window_name = f"{name}-{number}"
        panes = [{"shell_command": [line]} for line in lines[start : start + size]]
        windows.append({"window_name": window_name, "layout": layout, "panes": panes})
    return windows


def _is_installed(line: str, directory: str) -> bool:
    """Check a monitor's program and, for `watch`, the program that it watches."""
    words = [word.strip("'\"") for word in line.split() if not re.match(r"\w+=", word)]
    if not words or not _may_run(words[0], directory):
        return False
    if words[0] == "watch":
        for word in words[1:]:
            is_option = re.fullmatch(r"-.*|[0-9.]+", word)
            if not is_option:
                return _may_run(word, directory)
    return True


def _may_run(program: str, directory: str) -> bool:
    if not re.fullmatch(r"[\w./+-]+", program) or program in _SHELL_KEYWORDS:
        return True  # it is shell syntax, so only running it can tell
    if "/" in program:
        program = os.path.join(directory, program)
    return shutil.which(program) is not None


def script_path(folder: RunFolder, plan_id: str) -> str:
    """Return the path of the script that starts one worker on a plan."""
    return f"{folder.plans}/{plan_id}.sh"


def write_worker_script(folder: RunFolder, plan: Plan) -> None:
    """Write the script that starts one worker, or with --watch shows the sweep's status."""
    program = f"{shlex.quote(sys.executable)} -m gen_sweep.launcher"
    watch = f"{program} status . --watch --no-ssh"
    if plan.needs:
        watch += " --stage '*'"
    exports = [
        f"export {name}={shlex.quote(plan.program.carried_env[name])}"
        for name in _INTERPRETER_VARIABLES
        if name in plan.program.carried_env
    ]
    lines = [
        "#!/bin/sh",
        "# Starts one worker on this plan. Run it in any terminal to add another.",
        f"unset {' '.join(_INTERPRETER_VARIABLES)}",
        *exports,
        "# In the run folder, no file of yours can shadow a module that the worker imports.",
        f"cd {shlex.quote(folder.path)} || exit 1",
        f'[ "$1" = --watch ] && exec {watch}',
        f'exec {program} worker . {plan.id} "$@"',
    ]
    files.replace(script_path(folder, plan.id), (f"{line}\n" for line in lines), private=True)


def check_workspace_path(output: str) -> None:
    """Refuse a path that tmuxp would not load, that is not writable, or that holds another file."""
    if os.path.splitext(output)[1] not in (".json", ".yaml", ".yml") or os.path.isdir(output):
        raise SweepError(f"-o {output}: tmuxp loads a file whose name ends in .json or .yaml.")
    folder = os.path.dirname(output) or "."
    if not os.access(folder, os.W_OK):
        raise SweepError(f"cannot write {output}: {folder} is missing or read-only. Change -o.")
    if os.path.exists(output) and os.path.getsize(output):
        with open(output, "rb") as file:
            if b"session_name" not in file.read(1 << 20):
                raise SweepError(f"{output} is not a tmuxp file, so it is kept. Change -o.")


def tmux_problem() -> str | None:
    """Return why no session can be built here, or None. An unreadable version is trusted."""
    try:
        said = subprocess.run(["tmux", "-V"], capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return "tmux is not installed"
    version = re.match(r"tmux (?:next-)?([0-9]+)\.([0-9]+)([a-z]?)", said)
    if version and (int(version[1]), int(version[2]), version[3]) < _OLDEST_TMUX:
        return "{} is too old: tmuxp needs {}.{}{} or later".format(said, *_OLDEST_TMUX)
    return None


def destroys_unattached() -> bool:
    """Return whether a running tmux server has destroy-unattached on. This starts no server."""
    said = subprocess.run(
        ["tmux", "show-options", "-gv", "destroy-unattached"], capture_output=True, text=True
    )
    return said.returncode == 0 and said.stdout.strip() not in ("off", "")


def tmux_attach(target: str) -> list[str]:
    """Return the command that takes this terminal to a session, or to a pane and selects it."""
    if os.environ.get("TMUX"):
        return ["tmux", "switch-client", "-t", target]
    return ["tmux", "attach", "-t", target]
