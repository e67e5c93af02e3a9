"""Starting a workspace on the user's tmux server, as `tmuxp load -d` would."""

import contextlib
import copy
import os
import re
import subprocess
from collections.abc import Iterator

import libtmux
from libtmux.exc import LibTmuxException
from tmuxp.workspace import loader
from tmuxp.workspace.builder import WorkspaceBuilder

from ..errors import ActionFailed
from .workspace import Workspace

# These describe the caller's terminal or shell, and would be wrong in a pane.
_TERMINAL_VARIABLES = re.compile(
    r"TMUX|TMUX_PANE|TERM|TERM_PROGRAM.*|TERMCAP|COLUMNS|LINES|STY|SHLVL|PWD|OLDPWD|SSH_TTY|_"
)


def start_session(workspace: Workspace) -> None:
    server = libtmux.Server()
    with _tmux_errors():
        # tmuxp kills this first window. A shell killed as it starts can leave a lock behind, and
        # pyenv's then delays every later shell by a minute.
        session = server.new_session(workspace["session_name"], window_command="cat")
        _hand_over_environment(workspace["session_name"])
        _builder(workspace, server).build(session)


def add_windows_here(windows: list[Workspace]) -> None:
    """Add to the session that this process runs in."""
    with _tmux_errors():
        builder = _builder({"session_name": "current", "windows": windows}, libtmux.Server())
        builder.build(builder.find_current_attached_session(), append=True)


def attach_command(target: str) -> list[str]:
    """A pane as the target is also selected."""
    return ["tmux", "switch-client" if os.environ.get("TMUX") else "attach", "-t", target]


def panes_by_session() -> dict[str, list[str]]:
    panes: dict[str, list[str]] = {}
    for line in libtmux.Server().cmd("list-panes", "-a", "-F", "#{pane_id} #{session_name}").stdout:
        pane, _, session = line.partition(" ")
        panes.setdefault(session, []).append(pane)
    return panes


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
