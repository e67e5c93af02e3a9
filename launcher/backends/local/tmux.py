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
from ...records.plans import Plan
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
    """Start the workspace's session, or add its windows to an earlier stage's session."""
    server = libtmux.Server()
    with _tmux_errors():
        name = workspace["session_name"]
        if server.has_session(name):
            _builder(workspace, server).build(server.sessions.get(session_name=name), append=True)
            return
        # The first window runs cat, because tmuxp kills that window. A shell that is killed as it
        # starts can leave a lock behind, and pyenv's then delays every later shell by a minute.
        create = ["new-session", "-d", "-s", name, "cat"]
        keep = ["set-option", "-t", f"={name}:", "destroy-unattached", "off"]
        # Both go in one call, or with destroy-unattached on, the session would end between them.
        errors = server.cmd(*create, ";", *keep).stderr
        if errors:
            raise ActionFailed(f"tmux could not start a session: {' '.join(errors)}")
        session = server.sessions.get(session_name=name)
        try:
            _hand_over_environment(name)
            _builder(workspace, server).build(session)
        except (ActionFailed, LibTmuxException):
            server.cmd("kill-session", "-t", f"={name}")
            raise


def add_windows_here(windows: list[Workspace]) -> None:
    """Add windows to the session that this process runs in."""
    with _tmux_errors():
        builder = _builder({"session_name": "current", "windows": windows}, libtmux.Server())
        builder.build(builder.find_current_attached_session(), append=True)


def find_target(folder: RunFolder, chosen: Sequence[JobStatus], to_pane: bool) -> str:
    """Return the pane of a running job among these, or else the sweep's newest session.

    With `to_pane`, raise ActionFailed if there is no such pane.
    """
    open_panes = {}
    if shutil.which("tmux"):
        open_panes = _panes_by_session()
    sessions = [name for name in _plans_by_session(folder) if name in open_panes]
    if not sessions:
        raise ActionFailed(f"{folder.name} has no tmux session here. `logs` shows jobs' output.")
    # A pane's id is reused by the next server, so it counts only in a session of this sweep's.
    sweep_panes = {pane for name in sessions for pane in open_panes[name]}
    claims = [status.last.claim for status in chosen if status.is_running]
    for claim in claims:
        if claim and is_local(claim.worker) and claim.pane and claim.pane in sweep_panes:
            return claim.pane
    if to_pane:
        raise ActionFailed("no such job is running in a pane here. `logs` shows its output.")
    return f"={sessions[-1]}"


def _plans_by_session(folder: RunFolder) -> dict[str, Plan]:
    """Return the folder's own sessions, oldest first. A copy does not own its original's."""
    plans = (plan for plan in read_plans(folder) if not folder.is_copy_of(plan.folder))
    return {tmux_session(folder, plan): plan for plan in plans}


def _panes_by_session() -> dict[str, list[str]]:
    panes: dict[str, list[str]] = {}
    for line in libtmux.Server().cmd("list-panes", "-a", "-F", "#{pane_id} #{session_name}").stdout:
        pane, _, session = line.partition(" ")
        panes.setdefault(session, []).append(pane)
    return panes


def finished_sessions(folder: RunFolder) -> list[Leftover]:
    """Return the sweep's sessions whose workers have all left.

    A session is kept if it is attached, or if the user runs anything in it.
    """
    import psutil

    server = libtmux.Server()
    plans = _plans_by_session(folder)
    existing = set()
    busy = set()
    fields = "#{pane_pid} #{session_attached} #{session_name} #{window_name}"
    for line in server.cmd("list-panes", "-a", "-F", fields).stdout:
        pid, attached, name, window = line.split(" ", 3)
        if name in plans:
            existing.add(name)
            with contextlib.suppress(psutil.Error):
                is_in_use = window != "monitors" and psutil.Process(int(pid)).children()
                if is_in_use or attached != "0":
                    busy.add(name)
    finished = []
    for name, plan in plans.items():
        if name in existing and name not in busy and count_registered(folder, plan.id):
            kill = functools.partial(server.cmd, "kill-session", "-t", f"={name}")
            finished.append(Leftover(kind="tmux session", name=name, remove=kill))
    return finished


def session_exists(name: str) -> bool:
    return libtmux.Server().has_session(name)


def _builder(workspace: Workspace, server: libtmux.Server) -> WorkspaceBuilder:
    return WorkspaceBuilder(loader.trickle(loader.expand(copy.deepcopy(workspace))), server)


def _hand_over_environment(session: str) -> None:
    """Give the session our variables, through a pipe so that no secret is stored or in `ps`."""
    commands = []
    for name, value in os.environ.items():
        is_plain_name = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)
        if is_plain_name and not _TERMINAL_VARIABLES.fullmatch(name):
            commands.append(f'set-environment -t "={session}" {name} "{_octal(value)}"\n')
    result = subprocess.run(
        ["tmux", "source-file", "-"], input="".join(commands), capture_output=True, text=True
    )
    if result.returncode:
        raise ActionFailed(f"tmux did not take the environment: {result.stderr or result.stdout}")


def _octal(text: str) -> str:
    return "".join(f"\\{byte:03o}" for byte in os.fsencode(text))


@contextlib.contextmanager
def _tmux_errors() -> Iterator[None]:
    try:
        yield
    except LibTmuxException as error:
        raise ActionFailed(f"tmux could not build the session: {error}") from error
