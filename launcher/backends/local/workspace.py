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

# Left alone by tmuxp (which expands $VAR and ~), by tmux (which ends a command at ;) and by the
# line editor and history of every common shell.
_SAFE_TO_TYPE = re.compile(r"[^~][^$!;\\]*")

# What the interpreter needs in order to start and find gen-sweep. The worker applies the rest.
_INTERPRETER_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE", "LD_LIBRARY_PATH")


def make_workspace(folder: RunFolder, plan: Plan, workers: int) -> Workspace:
    windows = worker_windows(folder, plan, range(1, workers + 1))
    for window, name in zip(windows, plan.session.window_names, strict=False):
        window["window_name"] = _window_name(name)
    for name, own in plan.session.windows.items():
        typed = [typeable(line or "true") for line in own]
        windows += _windows(_window_name(name), typed, plan.session.layout, len(typed) or 1)
    if plan.session.monitors:
        status = f"sh {shlex.quote(script_path(folder, plan.id))} --watch"
        lines = [
            status,
            *(
                line
                for line in plan.session.monitors
                if _is_installed(line, plan.program.directory)
            ),
        ]
        windows += _windows("monitors", list(map(typeable, lines)), plan.session.layout, len(lines))
    windows[0]["focus"] = True
    workspace: Workspace = {"session_name": tmux_session(folder, plan)}
    # Only a convenience for the panes' shells: workers go by the plan.
    if not re.search(r"[$#;]", plan.program.directory):
        workspace["start_directory"] = plan.program.directory
    options = {"default-size": _DETACHED_SIZE, "destroy-unattached": "off"}
    return {**workspace, "options": options, "windows": windows}


def write_workspace(path: str, workspace: Workspace) -> None:
    """A later stage adds its windows to those of the same session."""
    before = read_json(path) or {}
    if before.get("session_name") == workspace["session_name"]:
        windows = [{k: v for k, v in own.items() if k != "focus"} for own in workspace["windows"]]
        workspace = {**before, "windows": [*before["windows"], *windows]}
    text = json.dumps(workspace, indent=2, ensure_ascii=path.endswith(".json"))
    files.replace(path, [text, "\n"])


def worker_windows(folder: RunFolder, plan: Plan, numbers: range) -> list[Workspace]:
    lines = [typeable(_worker_line(folder, plan.id, number)) for number in numbers]
    name = _window_name(folder.name) if plan.tmux_session else "workers"
    return _windows(name, lines, plan.session.layout, plan.session.panes_per_window)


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
    return re.sub(r"[^\w +=,@/()-]|^-", "_", str(name))[:60] or "window"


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


def script_path(folder: RunFolder, plan_id: str) -> str:
    return f"{folder.plans}/{plan_id}.sh"


def write_worker_script(folder: RunFolder, plan: Plan) -> None:
    program = f"{shlex.quote(sys.executable)} -m gen_sweep.launcher"
    stages = " --stage '*'" * bool(plan.needs)
    lines = [
        "#!/bin/sh",
        "# Starts one worker on this plan. Run it in any terminal to add another.",
        f"unset {' '.join(_INTERPRETER_VARIABLES)}",
        *(
            f"export {name}={shlex.quote(plan.program.carried_env[name])}"
            for name in _INTERPRETER_VARIABLES
            if name in plan.program.carried_env
        ),
        "# In the run folder, no file of yours can shadow a module that the worker imports.",
        f"cd {shlex.quote(folder.path)} || exit 1",
        f'[ "$1" = --watch ] && exec {program} status . --watch --no-ssh{stages}',
        f'exec {program} worker . {plan.id} "$@"',
    ]
    files.replace(script_path(folder, plan.id), (f"{line}\n" for line in lines), private=True)


def check_workspace_path(output: str) -> None:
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
    """Why no session can be built here, if none can. A version that we cannot read is trusted."""
    try:
        said = subprocess.run(["tmux", "-V"], capture_output=True, text=True).stdout.strip()
    except FileNotFoundError:
        return "tmux is not installed"
    found = re.match(r"tmux (?:next-)?([0-9]+)\.([0-9]+)([a-z]?)", said)
    if found and (int(found[1]), int(found[2]), found[3]) < _OLDEST_TMUX:
        return "{} is too old: tmuxp needs {}.{}{} or later".format(said, *_OLDEST_TMUX)
    return None


def destroys_unattached() -> bool:
    """Only a server that is running is asked."""
    said = subprocess.run(
        ["tmux", "show-options", "-gv", "destroy-unattached"], capture_output=True, text=True
    )
    return said.returncode == 0 and said.stdout.strip() not in ("off", "")


def tmux_attach(target: str) -> list[str]:
    """A pane as the target is also selected."""
    return ["tmux", "switch-client" if os.environ.get("TMUX") else "attach", "-t", target]
