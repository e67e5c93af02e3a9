"""Which code an attempt runs: the git commit, and what has changed since."""

import hashlib
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from ..parameters.checks import looks_secret
from ..store import files
from ..store.folder import RunFolder

_GIT_SECONDS = 20
_SHORTEST_SECRET = 6  # masking a shorter value, such as 1, would mangle the diff


class Code(NamedTuple):
    commit: str | None = None
    diff: str | None = None


def git(directory: str, *arguments: str) -> str | None:
    """None outside a repository, or where git is missing or stuck."""
    if not any(
        (folder / ".git").exists() for folder in (Path(directory), *Path(directory).parents)
    ):
        return None
    command = ["git", "--no-optional-locks", "-C", directory, *arguments]
    try:
        result = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_GIT_SECONDS, check=True
        )
    except (OSError, subprocess.SubprocessError):
        return None
    return os.fsdecode(result.stdout)


def record_code(folder: RunFolder, directory: str, environment: Mapping[str, str]) -> Code:
    """Attempts with the same changes share one file."""
    if not (commit := git(directory, "rev-parse", "HEAD")):
        return Code()
    if not (diff := git(directory, "diff", "--no-color", "--no-ext-diff", "HEAD")):
        return Code(commit.strip())
    for name, value in environment.items():
        if looks_secret(name) and len(value) >= _SHORTEST_SECRET:
            diff = diff.replace(value, f"<{name}>")
    name = f"{hashlib.sha256(os.fsencode(diff)).hexdigest()[:16]}.patch"
    if not os.path.exists(f"{folder.diffs}/{name}"):
        # The changed files may be ones that only their owner can read.
        files.replace(f"{folder.diffs}/{name}", [diff], private=True)
    return Code(commit.strip(), name)
