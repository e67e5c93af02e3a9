"""What the trainer asks of an environment. Arrays have a leading axis of E copies in a `Team`."""

import abc
import difflib
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...common.environments import Array, derived_seed
from ...common.exits import BadInput
from ..config import QMIXConfig


class Spec(NamedTuple):
    """The sizes of an environment. `observation` and `actions` are those of one agent."""

    agents: int
    observation: int
    state: int
    actions: int
    limit: int
    """The most steps in an episode."""
    targets: int = 0
    """The number of enemies, or of whatever else the reward can be credited to."""
    target_types: tuple[int, ...] | None = None
    can_win: bool = False


class View(NamedTuple):
    """What the team sees at one time step."""

    observation: Array
    """[agents, observation]"""
    state: Array
    available: Array
    """[agents, actions]: whether each agent may take each action."""


class Result(NamedTuple):
    """The outcome of a step. A step that is `ended` but not `terminated` is a time-out."""

    reward: Any
    credit: Array
    """[targets]: the reward that each accounts for. The rest, such as a win bonus, is shared."""
    terminated: Any
    ended: Any
    won: Any = False
    crashed: Any = False
    """Whether the episode broke off, and so says nothing about the policy."""
    hint: Any = 0.0
    """A shaping term, which is added to the reward for learning but is no part of the return."""


class Team(abc.ABC):
    """Copies of an environment. All start an episode together, and each stops at its own end."""

    spec: Spec
    copies: int

    @abc.abstractmethod
    def reset(self, seed: int) -> View:
        """Start an episode in every copy."""

    @abc.abstractmethod
    def step(self, actions: Array, live: Array) -> tuple[View, Result]:
        """Step the copies whose indices are `live`. All arrays have a row for each of those."""

    @abc.abstractmethod
    def frame(self) -> Array | None:
        """Return a picture of the first copy, or None if the environment draws none."""

    def save_replay(self, path: Path) -> Path | None:
        """Save the last episode in the environment's own format, if it has one."""
        return None

    def close(self) -> None:  # noqa: B027
        """Release any processes or windows that the environment has."""


class Game(abc.ABC):
    """One copy of an environment that cannot step a batch. Its methods mirror `Team`'s."""

    spec: Spec

    @abc.abstractmethod
    def reset(self, seed: int) -> View: ...

    @abc.abstractmethod
    def step(self, actions: Array) -> tuple[View, Result]: ...

    def frame(self) -> Array | None:
        return None

    def save_replay(self, path: Path) -> Path | None:
        return None

    def close(self) -> None:  # noqa: B027
        """Release any processes or windows that the environment has."""


class Games(Team):
    """A team that is made of separate `Game` copies."""

    def __init__(self, make: Callable[[int], Game], copies: int, threaded: bool = False) -> None:
        """Call `make` with the index of each copy.

        `threaded` steps the copies in threads. That pays where each copy is a process of its own,
        and Python only waits for it.
        """
        self._games = [make(index) for index in range(copies)]
        self._pool = ThreadPoolExecutor(copies) if threaded else None
        self.spec = self._games[0].spec
        self.copies = copies

    def reset(self, seed: int) -> View:
        views = [game.reset(derived_seed(seed, i)) for i, game in enumerate(self._games)]
        return View(*_stacked(views))

    def step(self, actions: Array, live: Array) -> tuple[View, Result]:
        each = self._pool.map if self._pool else map
        steps = each(lambda index, action: self._games[index].step(action), live, actions)
        views, results = zip(*steps, strict=True)
        return View(*_stacked(views)), Result(*_stacked(results))

    def frame(self) -> Array | None:
        return self._games[0].frame()

    def save_replay(self, path: Path) -> Path | None:
        return self._games[0].save_replay(path)

    def close(self) -> None:
        for game in self._games:
            game.close()
        if self._pool:
            self._pool.shutdown()


def _stacked(rows: Sequence[tuple[Any, ...]]) -> list[Array]:
    return [np.array(field) for field in zip(*rows, strict=True)]


def require_known(task: str, known: Iterable[str]) -> None:
    """Raise BadInput, with suggestions, unless the task is one of those that are known."""
    known = list(known)
    if task not in known:
        near = difflib.get_close_matches(task, known, n=3, cutoff=0.7)
        if near:
            hint = f"Did you mean {' or '.join(near)}?"
        else:
            hint = f"Choose from: {', '.join(known)}."
        raise BadInput(f"there is no task {task!r}. {hint}")


def env_options(config: QMIXConfig, **flags: str) -> dict[str, Any]:
    """Return --env_kwargs, or raise BadInput if it holds an argument that a flag sets.

    `flags` maps each such argument's name to its flag.
    """
    options = config.env_options()
    for name, flag in flags.items():
        if name in options:
            raise BadInput(f"{flag} sets {name}. Take {name} out of --env_kwargs.")
    return options


def construct(make: Callable[..., Any], **options: Any) -> Any:
    """Call `make` with the user's options, and raise BadInput if it does not take them."""
    try:
        return make(**options)
    except TypeError as error:
        raise BadInput(f"the environment does not take these --env_kwargs: {error}") from error
