"""The sweep's `env`, as a part of its code."""

import hashlib
import os
from collections.abc import Mapping

from ..parameters.checks import looks_secret
from ..parameters.paths import Mover
from ..records.plans import Program

_SHORTEST_SECRET = 6  # masking a shorter value, such as 1, would mangle a file


def hashed_variables(env: Mapping[str, str], directory: str) -> dict[str, str]:
    """Return a hash of each variable's value, which stays the same if the project is moved.

    Secrets are not code, and neither is the choice of a GPU. Colleagues can read these hashes, so
    they are too short to confirm a guess at a long value.
    """
    if not env:
        return {}
    without_project = Mover(directory, "{project}")
    return {
        name: hashlib.sha256(os.fsencode(without_project(value))).hexdigest()[:8]
        for name, value in env.items()
        if not looks_secret(name) and not name.endswith("_VISIBLE_DEVICES")
    }


def secrets_in(environment: Mapping[str, str]) -> dict[str, str]:
    """Return the variables whose values are to be masked wherever a file has them."""
    return {
        name: value
        for name, value in environment.items()
        if looks_secret(name) and len(value) >= _SHORTEST_SECRET
    }


def variables_of(program: Program) -> dict[str, str]:
    """Return the hashes of a plan's `env` as its sweep gave it, whatever its host has replaced."""
    hashes = hashed_variables(program.env, program.directory) | program.replaced_by_host
    return {name: value for name, value in hashes.items() if value}
