"""QMIX's train loop: play a round of episodes, then update."""

import contextlib
from dataclasses import asdict, dataclass, replace

import torch

from ..common.devices import choose_device, random_state, restore_random_state
from ..common.environments import derived_seed
from ..common.progress import passed, progress, say, say_trained
from ..common.run import Run, require_finite
from ..common.stopping import deferred_stop
from .config import QMIXConfig
from .decomposition import make_tasks
from .learner import Learner
from .playing import Player
from .replay import Replay, require_room
from .teams.interface import Team
from .teams.tasks import make_team

_LOSS_NAMES = ("loss/td", "loss/tasks", "train/q", "train/grad_norm")


@dataclass
class Counts:
    steps: int = 0
    episodes: int = 0
    updates: int = 0
    crashes: int = 0
    updates_owed: float = 0.0


def train(config: QMIXConfig) -> None:
    device = choose_device(config.device)
    with contextlib.closing(make_team(config, config.num_envs)) as team:
        _train(config, team, device)


def _train(config: QMIXConfig, team: Team, device: torch.device) -> None:
    torch.manual_seed(config.seed)
    tasks = make_tasks(config, team.spec)
    learner = Learner(config, team.spec, tasks.number, device)
    player = Player(team, learner.model.agents, tasks)
    require_room(config.buffer_size, player.layout, team.spec.limit, config.total_steps)
    replay = Replay(config.buffer_size, player.layout, team.spec.limit if config.compile else None)
    run = Run("qmix", config)

    def evaluate() -> dict[str, float]:
        return player.evaluate(config.eval_episodes, derived_seed(config.seed, 1))

    counts, note = Counts(), ""
    if checkpoint := run.take_checkpoint():
        counts = Counts(**checkpoint["counts"])
        learner.load_state_dict(checkpoint["learner"])
        replay.episodes.extend(checkpoint.pop("replay"))
        restore_random_state(checkpoint["random"], device)
        say(f"Resuming at step {counts.steps:,} from {run.folder}")
    else:
        run.log(0, evaluate())

    total = config.total_steps
    played, losses = [], []
    with deferred_stop() as stop, progress(config.task, total, counts.steps) as report:
        while counts.steps < total:
            before = replace(counts)
            epsilon = config.epsilon(counts.steps)
            episodes = player.play(derived_seed(config.seed, 0, counts.episodes), epsilon)
            replay.episodes.extend(episode.rows for episode in episodes)
            played += episodes
            counts.steps += sum(len(episode.rows) - 1 for episode in episodes)
            counts.episodes += len(episodes)
            counts.crashes += team.copies - len(episodes)

            if len(replay.episodes) >= config.batch_size:
                counts.updates_owed += config.updates_per_episode * len(episodes)
            while counts.updates_owed >= 1:
                losses.append(learner.update(replay.sample(config.batch_size, device)))
                counts.updates += 1
                counts.updates_owed -= 1
            if passed(before.episodes, counts.episodes, config.target_update_episodes):
                learner.sync_target()

            finished, stopping = counts.steps >= total, bool(stop)
            evaluating = finished or passed(before.steps, counts.steps, config.eval_interval)
            saving = finished or stopping or run.checkpoint_due()
            if evaluating or saving:
                metrics = player.summarise("train", played) | _mean_losses(config, losses)
                require_finite(metrics, f"by step {counts.steps:,}")
                metrics |= {"train/epsilon": epsilon, "train/crashes": counts.crashes}
                if evaluating:
                    metrics |= evaluate()
                    note = describe(metrics)
                run.log(counts.steps, metrics)
                played, losses = [], []
            report(counts.steps, note)
            if saving:
                kept = list(replay.episodes) if config.checkpoint_replay and not finished else []
                state = {"learner": learner.state_dict(), "random": random_state(device)}
                run.save({"counts": asdict(counts), "replay": kept, **state})
            if stopping:
                break
    say_trained(counts.steps, note, run.folder)


def describe(metrics: dict[str, float]) -> str:
    wins = f", won {metrics['eval/win_rate']:.0%}" if "eval/win_rate" in metrics else ""
    return f"return {metrics['eval/return']:.2f}{wins}"


def _mean_losses(config: QMIXConfig, losses: list[torch.Tensor]) -> dict[str, float]:
    if not losses:
        return {}
    means = dict(zip(_LOSS_NAMES, torch.stack(losses).mean(dim=0).tolist(), strict=True))
    if config.decomposition == "none":
        del means["loss/tasks"]
    return means
