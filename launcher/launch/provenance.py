"""What git says of the project when an attempt starts: its commit, and what has changed since."""

import functools
import hashlib
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..code.variables import secrets_in
from ..recorder.gen_sweep_recorder import masked
from ..store import files
from ..store.folder import RunFolder

_GIT_SECONDS = 20


class GitState(NamedTuple):
    """A git commit, and the name of the file in the run folder that holds the changes since."""

    commit: str | None = None
    diff: str | None = None


def git(directory: str, *arguments: str) -> str | None:
    """Run git and return its output. Return None outside a repository, or if git fails or hangs."""
    if not any(os.access(path, os.F_OK) for path in _places_of_a_repository(directory)):
        return None
    command = ["git", "--no-optional-locks", "-C", directory, *arguments]
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(result.stdout)


@functools.cache
def _places_of_a_repository(directory: str) -> list[str]:
    return [f"{folder}/.git" for folder in (Path(directory), *Path(directory).parents)]


def record_git_state(folder: RunFolder, directory: str, environment: Mapping[str, str]) -> GitState:
    """Return the directory's commit, and store its uncommitted changes with secrets masked.

    Attempts with the same changes share one file.
    """
    commit = git(directory, "rev-parse", "HEAD")
    if not commit:
        return GitState()
    diff = git(directory, "diff", "--no-color", "--no-ext-diff", "HEAD")
    if not diff:
        return GitState(commit.strip())
    diff = os.fsdecode(masked(os.fsencode(diff), secrets_in(environment)))
    patch_name = f"{hashlib.sha256(os.fsencode(diff)).hexdigest()[:16]}.patch"
    if not os.path.exists(f"{folder.diffs}/{patch_name}"):
        # The changed files may be ones that only their owner can read.
        files.replace(f"{folder.diffs}/{patch_name}", [diff], private=True)
    return GitState(commit.strip(), patch_name)
