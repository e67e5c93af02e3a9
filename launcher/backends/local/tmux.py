"""Starting a workspace on the user's tmux server, as `tmuxp load -d` would."""

import contextlib
import copy
import functools
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Sequence

import libtmux
from libtmux.exc import LibTmuxException
from tmuxp.workspace import loader
from tmuxp.workspace.builder import WorkspaceBuilder

from ...errors import ActionFailed
from ...state.states import JobStatus
from ...store.folder import RunFolder
from ...store.plans import read_plans, tmux_session
from ...store.processes import is_local
from ...store.workers import count_registered
from ..protocol import Leftover
from .workspace import Workspace

# These describe the caller's terminal or shell, and would be wrong in a pane.
_TERMINAL_VARIABLES = re.compile(
    r"TMUX|TMUX_PANE|TERM|TERM_PROGRAM.*|TERMCAP|COLUMNS|LINES|STY|SHLVL|PWD|OLDPWD|SSH_TTY|_"
)


def start_session(workspace: Workspace) -> None:
    server = libtmux.Server()
    with _tmux_errors():
        name = workspace["session_name"]
        if server.has_session(name):  # an earlier stage's
            _builder(workspace, server).build(server.sessions.get(session_name=name), append=True)
            return
        # tmuxp kills this first window. A shell killed as it starts can leave a lock behind, and
        # pyenv's then delays every later shell by a minute.
        # In one command, or with destroy-unattached on it would be gone before the next.
        keep = ";", "set-option", "-t", f"={name}:", "destroy-unattached", "off"
        if errors := server.cmd("new-session", "-d", "-s", name, "cat", *keep).stderr:
            raise ActionFailed(f"tmux could not start a session: {' '.join(errors)}")
        session = server.sessions.get(session_name=name)
        try:
            _hand_over_environment(workspace["session_name"])
            _builder(workspace, server).build(session)
        except (ActionFailed, LibTmuxException):
            server.cmd("kill-session", "-t", f"={workspace['session_name']}")
            raise


def add_windows_here(windows: list[Workspace]) -> None:
    """Add to the session that this process runs in."""
    with _tmux_errors():
        builder = _builder({"session_name": "current", "windows": windows}, libtmux.Server())
        builder.build(builder.find_current_attached_session(), append=True)


def find_target(folder: RunFolder, chosen: Sequence[JobStatus], to_pane: bool) -> str:
    """The pane of a running job among these, or else the sweep's newest session."""
    open_panes = _panes_by_session() if shutil.which("tmux") else {}
    names = (tmux_session(folder, plan) for plan in read_plans(folder))
    sessions = [name for name in names if name in open_panes]
    if not sessions:
        raise ActionFailed(f"{folder.name} has no tmux session here. `logs` shows jobs' output.")
    # A pane's id is reused by the next server, so it counts only in a session of this sweep's.
    ours = {pane for name in sessions for pane in open_panes[name]}
    claims = (status.last.claim for status in chosen if status.is_running)
    panes = [c.pane for c in claims if c and is_local(c.worker) and c.pane and c.pane in ours]
    if to_pane and not panes:
        raise ActionFailed("no such job is running in a pane here. `logs` shows its output.")
    return panes[0] if panes else f"={sessions[-1]}"


def _panes_by_session() -> dict[str, list[str]]:
    panes: dict[str, list[str]] = {}
    for line in libtmux.Server().cmd("list-panes", "-a", "-F", "#{pane_id} #{session_name}").stdout:
        pane, _, session = line.partition(" ")
        panes.setdefault(session, []).append(pane)
    return panes


def finished_sessions(folder: RunFolder) -> list[Leftover]:
    """Those with no worker. One that is attached, or in which the user runs anything, stays."""
    import psutil

    server, busy, names = libtmux.Server(), set(), set()
    plans = {tmux_session(folder, plan): plan for plan in read_plans(folder)}
    fields = "#{pane_pid} #{session_attached} #{session_name} #{window_name}"
    for line in server.cmd("list-panes", "-a", "-F", fields).stdout:
        pid, attached, name, window = line.split(" ", 3)
        if name in plans:
            names.add(name)
            with contextlib.suppress(psutil.Error):
                is_in_use = window != "monitors" and psutil.Process(int(pid)).children()
                busy |= {name} if is_in_use or attached != "0" else set()
    return [
        Leftover(
            "tmux session", name, 0, functools.partial(server.cmd, "kill-session", "-t", f"={name}")
        )
        for name, plan in plans.items()
        if name in names - busy and count_registered(folder, plan.id)
    ]


def session_exists(name: str) -> bool:
    return libtmux.Server().has_session(name)


def _builder(workspace: Workspace, server: libtmux.Server) -> WorkspaceBuilder:
    return WorkspaceBuilder(loader.trickle(loader.expand(copy.deepcopy(workspace))), server)


def _hand_over_environment(session: str) -> None:
    """Through a pipe, so that secrets are neither stored nor shown in `ps`."""
    commands = [
        f'set-environment -t "={session}" {name} "{"".join(map(_octal, os.fsencode(value)))}"\n'
        for name, value in os.environ.items()
        if re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and not _TERMINAL_VARIABLES.fullmatch(name)
    ]
    result = subprocess.run(
        ["tmux", "source-file", "-"], input="".join(commands), capture_output=True, text=True
    )
    if result.returncode:
        raise ActionFailed(f"tmux did not take the environment: {result.stderr or result.stdout}")


def _octal(byte: int) -> str:
    return f"\\{byte:03o}"


@contextlib.contextmanager
def _tmux_errors() -> Iterator[None]:
    try:
        yield
    except LibTmuxException as error:
        raise ActionFailed(f"tmux could not build the session: {error}") from error
