"""Reading a saved actor, and playing one."""

import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...common.environments import Array, Env
from ...common.exits import BadInput
from ...common.run import CHECKPOINT_FORMAT
from ...common.storage import load_versioned
from ..checkpoints import actor_weights
from ..data.recording import Policy
from ..sac import Actor


def load_actor(path: Path, env: Env) -> Actor:
    """Load an actor for `env` from a MOREC checkpoint or a Stable-Baselines3 .npz file."""
    if not path.is_file():
        raise BadInput(f"--policy: there is no file {path.absolute()}.")
    if path.suffix.lower() == ".npz":
        weights = _stable_baselines_weights(path)
    else:
        checkpoint = load_versioned(path, "morec checkpoint", CHECKPOINT_FORMAT)
        weights = actor_weights(checkpoint["state"])
    widths = [weight.shape[-1] for name, weight in weights.items() if name.endswith(".bias")]
    actor = Actor(env, widths[:-1])
    try:
        actor.load_state_dict(weights)
    except RuntimeError as error:
        raise BadInput(
            f"{path} is not an actor for {actor.observation_size} observations and "
            f"{actor.action_size} actions. Is it another task's?"
        ) from error
    return actor


def _stable_baselines_weights(path: Path) -> dict[str, Tensor]:
    """Read a Stable-Baselines3 SAC actor, and return its weights as `Actor` names them."""
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file, allow_pickle=False) as saved:
            depth = sum(key.startswith("latent_pi.") for key in saved) // 2
            layers = [*([f"latent_pi.{2 * i}"] for i in range(depth)), ["mu", "log_std"]]
            weights = {}
            for i, names in enumerate(layers):
                for kind, new_axes in (("weight", 1), ("bias", 2)):
                    joined = np.concatenate([saved[f"{name}.{kind}"] for name in names])
                    weights[f"net.layers.{i}.{kind}"] = torch.tensor(joined.T)[(None,) * new_axes]
            return weights
    except (KeyError, ValueError, zipfile.BadZipFile) as error:
        raise BadInput(
            f"{path} is not a SAC actor with latent_pi, mu and log_std layers ({error})."
        ) from error


def stochastic(actor: Actor, noise: float = 0.0) -> Policy:
    """Return a policy that samples from the actor, with Gaussian noise on its actions."""

    @torch.no_grad()
    def act(observation: Array) -> Array:
        action = actor.explore(torch.tensor(observation[None], dtype=torch.float32))[0]
        action += noise * actor.radius * torch.randn_like(action)
        return action.clamp(actor.centre - actor.radius, actor.centre + actor.radius).numpy()

    return act


def scripted(env: Env, noise: float) -> Policy:
    """Return the environment's own controller, with Gaussian noise on its actions."""
    controller = getattr(env.unwrapped, "scripted_action", None)
    if controller is None:
        raise BadInput(
            "--kind scripted needs an environment with a method scripted_action(observation), "
            "such as WaterTank-v0. Choose another --kind."
        )
    bounds: Any = env.action_space
    radius = (bounds.high - bounds.low) / 2

    def act(observation: Array) -> Array:
        action = np.asarray(controller(observation), dtype=float)
        if action.shape != bounds.shape or not np.isfinite(action).all():
            raise BadInput(
                f"scripted_action must return finite numbers of the shape {bounds.shape}, "
                f"and it returned {action}."
            )
        noisy: Array = action + noise * radius * torch.randn(len(radius)).numpy()
        return noisy.clip(bounds.low, bounds.high)

    return act
