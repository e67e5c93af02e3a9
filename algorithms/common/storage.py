"""Files that are either whole or absent, and that run no code when read."""

import os
import pickle
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from .exits import BadInput


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which replaces `path` once the block has filled it.

    The temporary name is fixed, so that a file left by a killed writer is reused. Only one process
    may therefore write `path` at a time.
    """
    partial = path.with_name(f".partial.{path.name}")
    try:
        yield partial
        with partial.open("rb") as written:
            os.fsync(written.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def load_tensors(path: Path) -> dict[str, Any]:
    """Load a dictionary of tensors onto the CPU, without running any code from the file."""
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise BadInput(
            f"{path} holds something other than tensors and plain values. "
            "Loading it could run code, so it was not loaded."
        ) from error
    except Exception as error:  # torch raises many kinds, by where the damage lies
        raise BadInput(f"{path} is cut off, or is not a PyTorch file ({error!r:.120}).") from error
    if not isinstance(content, dict):
        raise BadInput(f"{path} holds a {type(content).__name__}, not a dictionary of tensors.")
    return content


def save_versioned(path: Path, kind: str, version: int, content: Mapping[str, Any]) -> None:
    """Save `content` atomically, marked with its kind and the version of its format."""
    with atomic_path(path) as partial, partial.open("wb") as file:
        torch.save({"kind": kind, "format": version, **content}, file)


def load_versioned(path: Path, kind: str, version: int) -> dict[str, Any]:
    """Load what `save_versioned` wrote. Raise BadInput for another kind or a newer format."""
    content = load_tensors(path)
    if content.get("kind") != kind:
        raise BadInput(f"{path} is not a {kind} of gen-sweep's. Move it, or use another folder.")
    if content["format"] > version:
        raise BadInput(
            f"{path} has format {content['format']}, and this gen-sweep reads up to {version}. "
            "Upgrade gen-sweep."
        )
    return content


def states_of(parts: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `state_dict` of each network, optimiser or other part, by its name."""
    return {name: part.state_dict() for name, part in parts.items()}


def load_states(parts: Mapping[str, Any], states: Mapping[str, Any]) -> None:
    """Load what `states_of` returned into the parts. Optimisers keep their present options."""
    for name, part in parts.items():
        state = states[name]
        if isinstance(part, torch.optim.Optimizer):
            # The stored options are those of the device that saved them.
            state = {**state, "param_groups": part.state_dict()["param_groups"]}
        part.load_state_dict(state)
