"""From dataset to score: data, dynamics, dynamics reward, policy."""

import statistics
from typing import Any

import torch

from ..common.buffers import Transitions
from ..common.devices import choose_device, random_state, restore_random_state
from ..common.environments import Evaluator, derived_seed
from ..common.exits import BadInput
from ..common.progress import progress, say
from ..common.run import Run
from ..common.stopping import deferred_stop
from .config import MorecConfig, idle_flags
from .data.loading import load
from .data.tasks import Task
from .learner import Learner
from .model.stages import fingerprint, obtain_models

_SCORED_EPOCHS = 10


def train(config: MorecConfig) -> None:
    device = choose_device(config.device)
    reward_device = choose_device(
        config.dynamics_reward_device or config.device, "dynamics_reward_device"
    )
    task, dataset = load(config)
    data, data_return = dataset.transitions, dataset.episode_return
    del dataset
    _remark(config, task, data, data_return)
    data_id = fingerprint(data)
    data = data.to(device)

    run = Run("morec", config)
    checkpoint = run.take_checkpoint()
    if checkpoint and checkpoint["data"] != data_id:
        raise BadInput(
            f"{run.folder} holds a run on other data ({checkpoint['data']}) than this "
            f"({data_id}). Restore that data to resume it, or choose another --output_dir."
        )
    models = obtain_models(config, data, data_id, run.folder, reward_device)

    torch.manual_seed(derived_seed(config.seed, 3))  # the same, whether or not caches were there
    learner = Learner(config, task, data, models)
    returns: list[float] = []
    if checkpoint:
        learner.load_state_dict(checkpoint)
        returns = checkpoint["returns"]
        restore_random_state(checkpoint["random"], device)
        say(f"Resuming at update {learner.step:,} from {run.folder}")
    else:
        known = {} if data_return is None else _with_score(task, "dataset/{}", data_return)
        run.log(0, known | models.metrics)
    del checkpoint

    def save(random: dict[str, Any]) -> None:
        learner.require_finite()
        run.save({**learner.state_dict(), "returns": returns, "data": data_id, "random": random})

    evaluate = Evaluator(task.make_env, config.eval_episodes, derived_seed(config.seed, 4))
    total = config.epoch * config.step_per_epoch
    note = ""
    with deferred_stop() as stop, progress("policy", total, learner.step) as report:
        while learner.step < total:
            if learner.round_due():
                before_round = random_state(device)
                if not learner.roll_out(stop):
                    save(before_round)
                    break
            learner.update()

            if learner.step % config.step_per_epoch == 0:
                learner.require_finite()
                metrics = evaluate(learner.agent.actor.greedy)
                returns.append(metrics["eval/return"])
                metrics |= _with_score(task, "eval/{}", returns[-1])
                metrics |= _with_score(task, "eval/{}_last10", _final_return(returns))
                run.log(learner.step, metrics | learner.epoch_metrics())
                note = _describe(task, returns[-1])
            report(learner.step, note)

            if learner.step == total:
                learner.model_buffer.clear()  # most of a checkpoint's size, and soon made again
            if (stopping := bool(stop)) or learner.step == total or run.checkpoint_due():
                save(random_state(device))
                if stopping:
                    break
    print(
        f"Mean of the last {min(len(returns), _SCORED_EPOCHS)} epochs: "
        f"{_describe(task, _final_return(returns))}. Results are in {run.folder}"
    )


def _final_return(returns: list[float]) -> float:
    return statistics.fmean(returns[-_SCORED_EPOCHS:])


def _with_score(task: Task, name: str, episode_return: float) -> dict[str, float]:
    values = {"return": episode_return, "normalized_score": task.normalized_score(episode_return)}
    return {name.format(kind): value for kind, value in values.items() if value is not None}


def _describe(task: Task, episode_return: float) -> str:
    score = task.normalized_score(episode_return)
    return f"return {episode_return:.1f}" + ("" if score is None else f", score {score:.1f}")


def _remark(config: MorecConfig, task: Task, data: Transitions, data_return: float | None) -> None:
    quality = "" if data_return is None else f", {_describe(task, data_return)}"
    say(f"{task.name}: {len(data):,} transitions{quality}.")
    for remark in idle_flags(config):
        say(f"note: {remark}")
    if data.terminal.any() and not task.knows_termination:
        say(
            f"warning: episodes of {task.env_id} can end, but model rollouts have no rule for that."
        )
    if (config.use_dynamics_reward or config.algo_name == "mobile") and data.reward.max() <= 0:
        say(
            "warning: no reward in the data is above 0. MOREC and MOBILE value what the model "
            "does not know at 0, so here the policy will seek it out. Shift the rewards up."
        )
