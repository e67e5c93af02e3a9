"""Evaluating a saved team."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
import tyro

from ..common.config import parse_config, require_fraction, require_non_negative, require_positive
from ..common.devices import choose_device
from ..common.environments import Array
from ..common.exits import BadInput
from ..common.progress import say
from ..common.run import CHECKPOINT_FORMAT
from ..common.storage import atomic_path, load_versioned
from .config import QMIXConfig
from .decomposition import make_tasks
from .learner import Model
from .playing import Player
from .teams.tasks import make_team

_FRAME_MILLISECONDS = 150


@dataclass(frozen=True, kw_only=True)
class EvaluationConfig:
    """Play a trained team, and print its results as JSON."""

    checkpoint: tyro.conf.Positional[Path]
    """A checkpoint.pt, or the folder that holds it."""
    episodes: int = 100
    """Episodes to play."""
    seed: int = 0
    """Chooses their starts."""
    epsilon: float = 0.0
    """The chance of a random action. Greedy episodes from one fixed start are much alike."""
    replay: Path | None = None
    """Save one more episode here, as a .gif. SMAC saves a StarCraft replay beside this name."""
    device: str = "cpu"
    """cpu, cuda, cuda:N or auto."""

    def __post_init__(self) -> None:
        require_positive(self, "episodes")
        require_non_negative(self, "seed")
        require_fraction(self, "epsilon")
        if self.replay and not self.replay.parent.is_dir():
            raise BadInput(f"--replay: there is no folder {self.replay.parent}.")


def parse_flags(argv: Sequence[str] | None = None) -> EvaluationConfig:
    prog = "python -m gen_sweep.algorithms.qmix.evaluate"
    return parse_config(EvaluationConfig, argv, prog=prog)


def evaluate(request: EvaluationConfig) -> dict[str, float]:
    """Play a checkpoint's team, and return its metrics with the step that it was saved at."""
    path = request.checkpoint
    if path.is_dir():
        path = path / "checkpoint.pt"
    if not path.is_file():
        raise BadInput(f"there is no checkpoint at {path}.")
    stored = load_versioned(path, "qmix checkpoint", CHECKPOINT_FORMAT)
    settings = stored["settings"]
    config = QMIXConfig(**settings | {"seed": request.seed, "buffer_size": settings["batch_size"]})
    torch.manual_seed(request.seed)
    with contextlib.closing(make_team(config, copies=1)) as team:
        tasks = make_tasks(config, team.spec)
        model = Model(config, team.spec, tasks.number).to(choose_device(request.device))
        model.load_state_dict(stored["state"]["learner"]["model"])
        player = Player(team, model.agents, tasks)
        if request.replay:
            say(f"Saved {_film(player, request.replay, request.seed, request.epsilon)}")
        metrics = player.evaluate(request.episodes, request.seed, request.epsilon)
    return {"step": stored["state"]["counts"]["steps"], **metrics}


def _film(player: Player, path: Path, seed: int, epsilon: float) -> Path:
    """Play one episode, save it as the game's own replay or as a GIF, and return the path."""
    frames: list[Array] = []

    def watch() -> None:
        frame = player.team.frame()
        if frame is not None:
            frames.append(frame)

    player.play(seed, epsilon, watch=watch)
    native = player.team.save_replay(path)
    if native:
        return native
    if not frames:
        raise BadInput("this task offers neither pictures nor replays. Leave out --replay.")
    if path.suffix.lower() != ".gif":
        raise BadInput(f"--replay is a GIF for this task. Use {path.with_suffix('.gif')}.")
    from PIL import Image

    first, *rest = map(Image.fromarray, frames)
    with atomic_path(path) as partial:
        first.save(partial, save_all=True, append_images=rest, duration=_FRAME_MILLISECONDS, loop=0)
    return path
