"""The two stages before the policy: load each model from its cache, training it if need be."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import torch

from ...common.buffers import Transitions
from ...common.config import file_name
from ...common.exits import BadInput
from ...common.locks import is_being_made
from ...common.loop import Seed
from ...common.progress import say
from ..config import (
    DynamicsConfig,
    DynamicsSettings,
    MorecConfig,
    RewardConfig,
    RewardSettings,
    settings_of,
)
from ..precision import inner_dtype
from .cache import RECORD_NAME, Cache, Origin, Training
from .calibration import calibrate, shares_below
from .dynamics import Dynamics, load_dynamics
from .dynamics_training import DynamicsTraining
from .reward import FILE_NAME, DynamicsReward, load_reward
from .reward_training import RewardTraining


class Models(NamedTuple):
    """The trained models that a policy learns in, and the metrics of their training."""

    dynamics: Dynamics
    reward: DynamicsReward | None
    metrics: dict[str, float]
    given: Mapping[str, Any] = {}
    """The record of each model that another job trained, by its flag."""


def fingerprint(data: Transitions) -> str:
    """Return a text that identifies the data by its content."""
    digest = hashlib.sha256(data.rows.cpu().numpy().data).hexdigest()[:16]
    return f"{len(data)} transitions, sha256 {digest}"


def require_same_data(seed: Seed[Any], data_id: str) -> None:
    """Raise BadInput if the seed resumes from a checkpoint that was trained on other data."""
    if seed.checkpoint and seed.checkpoint["data"] != data_id:
        raise BadInput(
            f"{seed.run.folder} holds a run on other data ({seed.checkpoint['data']}) than this "
            f"({data_id}). Restore that data to resume it, or choose another --output_dir."
        )


def obtain_models(
    config: MorecConfig, data: Transitions, data_id: str, output: Path, reward_device: torch.device
) -> Models:
    """Load the dynamics and any dynamics reward, after training whichever is not yet cached."""
    device = data.rows.device
    dynamics_cache, reward_cache = _caches(config, data_id, output)
    graphs = config.cuda_graphs
    stages: list[tuple[Cache, Callable[[], Training], torch.device]] = [
        (dynamics_cache, lambda: DynamicsTraining(data, config, config.seed, graphs), device),
        (
            reward_cache,
            lambda: RewardTraining(data.to(reward_device), config, graphs),
            reward_device,
        ),
    ]
    if not config.use_dynamics_reward:
        stages = stages[:1]
    # Any refusal comes before hours of training, and a model that another job is on comes last.
    missing = [stage for stage in stages if not stage[0].is_filled()]
    for cache, _, _ in missing:
        if cache.read_only:
            raise BadInput(
                f"--{cache.flag}: there is no finished model at {cache.folder}. Give the folder "
                "of a job that has trained one, and let that job finish first."
            )
    for cache, start, where in sorted(missing, key=lambda stage: is_being_made(stage[0].folder)):
        cache.fill(start, where, config.checkpoint_seconds)

    dynamics = load_dynamics(dynamics_cache.folder, data.observation_size, data.action_size)
    dynamics = dynamics.to(device).requires_grad_(False)
    dynamics.net.inner_dtype = inner_dtype(config.precision, device)
    if config.algo_name == "mobile" and len(dynamics.elites) < 2:
        raise BadInput(
            f"MOBILE's penalty is a spread over elites, and {dynamics_cache.folder} has only one. "
            "Train it with --n_elites 2 or more."
        )
    given = {cache.flag: cache.record() for cache, _, _ in stages if cache.read_only}
    record = dynamics_cache.record()
    if record is None:
        _remark_on_foreign(dynamics, dynamics_cache.folder, data)
        metrics = {}
    else:
        metrics = record["metrics"]
    if not config.use_dynamics_reward:
        return Models(dynamics, None, metrics, given)

    metrics |= (reward_cache.record() or {}).get("metrics", {})
    reward = load_reward(reward_cache.folder, config, reward_device)
    if config.calibrate_dynamics_reward:
        calibrate(reward, dynamics, data)
    metrics |= shares_below(config.terminal_dynamics_reward, reward, dynamics, data)
    return Models(dynamics, reward, metrics, given)


def dynamics_cache_in(job: Path, config: DynamicsConfig | MorecConfig, data_id: str) -> Cache:
    """Return the cache of the dynamics ensemble inside a job's folder."""
    return Cache(
        (job / "dynamics").expanduser().resolve(),
        "output_dir",
        ("dynamics.pth", "mu.npy", "std.npy"),
        Origin(config.task, data_id, settings_of(config, DynamicsSettings), config.seed),
    )


def reward_cache_in(job: Path, config: RewardConfig | MorecConfig, data_id: str) -> Cache:
    """Return the cache of the task's dynamics reward inside a job's folder."""
    settings = settings_of(config, RewardSettings)
    return Cache(
        (job / "dynamics_reward" / file_name(config.task)).expanduser().resolve(),
        "output_dir",
        (FILE_NAME, RECORD_NAME),
        Origin(config.task, data_id, settings, config.dynamics_reward_seed),
    )


def _caches(config: MorecConfig, data_id: str, output: Path) -> tuple[Cache, Cache]:
    """Return the caches of the dynamics and of the dynamics reward, where the flags put them."""

    def at(cache: Cache, flag: str, folder: Path | None) -> Cache:
        return replace(cache, flag=flag, folder=(folder or cache.folder).expanduser().resolve())

    def of_a_job(cache: Cache, flag: str, group: type[Any]) -> Cache:
        # The model's settings need not be repeated, but any that is given must be true of it.
        origin = replace(cache.origin, settings=settings_of(config, group, changed_only=True))
        return replace(cache, flag=flag, origin=origin, read_only=True)

    dynamics = dynamics_cache_in(config.dynamics_from or output, config, data_id)
    reward = reward_cache_in(config.dynamics_reward_from or output, config, data_id)
    if config.dynamics_from:
        dynamics = of_a_job(dynamics, "dynamics_from", DynamicsSettings)
    else:
        dynamics = at(dynamics, "load_dynamics_path", config.load_dynamics_path)
    if config.dynamics_reward_from:
        reward = of_a_job(reward, "dynamics_reward_from", RewardSettings)
    else:
        rewards = config.dynamics_reward_path
        reward = at(reward, "dynamics_reward_path", rewards and rewards / file_name(config.task))
    return dynamics, reward


def _remark_on_foreign(dynamics: Dynamics, folder: Path, data: Transitions) -> None:
    """Describe an ensemble that has no record, and warn if it seems to be another dataset's."""
    say(
        f"{folder} is OfflineRL-Kit's, and records no data or settings. It is used as it is: "
        f"{dynamics.net.members} members, {len(dynamics.elites)} elites, "
        f"hidden layers {list(dynamics.hidden_dims)}."
    )
    shift = (data.state_action.mean(dim=0) - dynamics.input_mean) / dynamics.input_std
    if shift.abs().max() > 0.25:
        say(f"warning: {folder}/mu.npy is far from this dataset's mean. Is it another dataset's?")
