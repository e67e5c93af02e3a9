"""Recording one dataset."""

import json
import os
from pathlib import Path

import h5py
import torch

from ...common.config import plain_settings
from ...common.environments import Evaluator, derived_seed
from ...common.exits import BadInput
from ...common.locks import sole_writer
from ...common.progress import progress, say
from ...common.run import require_finite
from ..config import SACSettings
from ..data.files import read_file
from ..data.recording import Recorder, check_new_name
from ..data.tasks import D4RL_SCORES, PUBLISHED, Task, gymnasium_task
from ..sac import SAC, Actor
from .config import CollectConfig
from .policies import load_actor, scripted, stochastic

_DEFAULT_STEPS = 1_000_000
_RANDOM_STEPS = 1000
_BATCH_SIZE = 256
_EVALUATION_INTERVAL = 1000
_ONLINE_SAC = SACSettings(actor_lr=3e-4, alpha_lr=3e-4, auto_alpha=True, precision="float32")


def collect(config: CollectConfig) -> None:
    """Record the dataset that the flags describe, and print its size and its mean return."""
    published = PUBLISHED.get(config.task)
    if published:
        raise BadInput(f"{config.task} is a published dataset. Its task is {published.env_id}.")
    task = gymnasium_task(config.task)
    path = config.path
    check_new_name(path)
    task.make_env().close()
    with sole_writer(path):
        if not path.exists():
            torch.manual_seed(config.seed)
            metadata = {"kind": config.kind, "seed": config.seed, "noise": config.noise}
            _record(task, config).save(path, metadata | {"flags": _flags(config)})
        elif not _is_from_an_earlier_attempt(path, config):
            raise BadInput(f"{path} exists already. Delete it, or choose another --output.")
    dataset = read_file(path, task)
    quality = ""
    if dataset.episode_return is not None:
        quality = f", return {dataset.episode_return:.1f}"
    print(f"Wrote {path}: {len(dataset.transitions):,} transitions{quality}.")


def _flags(config: CollectConfig) -> str:
    """Return the flags as JSON, without paths, which would go wherever the file is shared."""
    return json.dumps(plain_settings(config) | {"output": None, "policy": None})


def _is_from_an_earlier_attempt(path: Path, config: CollectConfig) -> bool:
    """Return whether this same job has already written the file.

    A job that was stopped just after it wrote its file is started again, and must not fail.
    """
    job = os.environ.get("GEN_SWEEP_JOB_DIR")
    if not job or not path.resolve().is_relative_to(Path(job).resolve()):
        return False
    try:
        with h5py.File(path, "r", locking=False) as file:
            return bool(file["metadata/flags"].asstr()[()] == _flags(config))
    except (OSError, KeyError):
        return False


def _record(task: Task, config: CollectConfig) -> Recorder:
    policy = None
    if config.policy:
        policy = stochastic(load_actor(config.policy.expanduser(), task.make_env()), config.noise)
    elif config.kind == "scripted":
        policy = scripted(task.make_env(), config.noise)
    elif config.kind != "random":
        actor, replay = _train_online(task, config)
        if config.kind == "medium-replay":
            return replay
        policy = stochastic(actor, config.noise)
    recorder = Recorder(task, config.transitions or _DEFAULT_STEPS, config.seed)
    recorder.fill(policy or recorder.random_action)
    return recorder


def _train_online(task: Task, config: CollectConfig) -> tuple[Actor, Recorder]:
    """Train SAC up to the target return. Return its actor, and every step that it took."""
    target = _target_return(task, config)
    limit = config.train_steps or _DEFAULT_STEPS
    replay = Recorder(task, limit, derived_seed(config.seed, 2))
    agent = SAC(replay.env, _ONLINE_SAC, torch.device("cpu"), [config.seed])
    evaluate = Evaluator(task.make_env, 5, derived_seed(config.seed, 3))
    explore = stochastic(agent.actor)
    note = ""
    with progress("SAC", limit) as report:
        while replay.steps < limit:
            replay.step(replay.random_action if replay.steps < _RANDOM_STEPS else explore)
            if replay.steps > _RANDOM_STEPS:
                batch = replay.transitions[torch.randint(replay.steps, (1, _BATCH_SIZE))]
                agent.update(batch, torch.randn(1, 2, _BATCH_SIZE, batch.action_size))
                if replay.steps % _EVALUATION_INTERVAL == 0:
                    largest = agent.largest_weights().item()
                    require_finite({"a weight": largest}, f"at step {replay.steps}")
                    score = evaluate(agent.actor.greedy)["eval/return"]
                    note = f"return {score:.1f}"
                    if target is not None and score >= target:
                        break
            report(replay.steps, note)
        else:
            if target is not None:
                say(f"warning: SAC stopped at --train_steps, short of a return of {target:.0f}.")
    return agent.actor, replay


def _target_return(task: Task, config: CollectConfig) -> float | None:
    if config.target_return is not None:
        return config.target_return
    if task.body in D4RL_SCORES:
        return D4RL_SCORES[task.body][1] / 3
    if not config.train_steps:
        raise BadInput(
            f"say what medium is for {task.name}: give --target_return or --train_steps."
        )
    return None
