"""PPO's train loop."""

import functools
import math
import statistics

import numpy as np
import torch

from ..common.devices import choose_device, random_state, restore_random_state
from ..common.environments import (
    UNLIMITED_EPISODE_STEPS,
    EnvBatch,
    Evaluator,
    derived_seed,
    make_env,
)
from ..common.progress import progress
from ..common.run import Run, require_finite
from ..common.stopping import deferred_stop
from .agent import Agent, Rollout
from .config import PPOConfig


def train(config: PPOConfig) -> None:
    device = choose_device(config.device)
    torch.manual_seed(config.seed)
    make = functools.partial(make_env, config.env_id)
    agent = Agent(make(), config, device)
    run = Run("ppo", config)

    step = updates = 0
    if checkpoint := run.take_checkpoint():
        step, updates = checkpoint["step"], checkpoint["updates"]
        agent.load_state_dict(checkpoint["agent"])
        restore_random_state(checkpoint["random"], device)
        print(f"Resuming at step {step:,} from {run.folder}")

    # A simulator's state cannot be saved, so a resumed run starts new episodes.
    num_envs = 1 if config.episodes else config.num_envs
    envs = EnvBatch(make, num_envs, derived_seed(config.seed, 0, step))
    evaluate = Evaluator(make, config.eval_episodes, derived_seed(config.seed, 1))
    total = config.episodes or config.total_steps
    done = updates if config.episodes else step
    note = ""

    with deferred_stop() as stop, progress(config.task, total, done) as report:
        while done < total and not stop:
            if config.episodes:
                rollout = collect(agent, envs, UNLIMITED_EPISODE_STEPS, one_episode=True)
            else:
                steps_left = math.ceil((total - step) / num_envs)
                rollout = collect(agent, envs, min(config.rollout_steps, steps_left))
            lr = config.lr * (1 - done / total if config.lr_schedule == "linear" else 1)
            metrics = agent.learn(rollout, lr)
            step += rollout.reward.size
            updates += 1
            require_finite(metrics, f"at step {step:,}")

            if returns := envs.take_returns():
                metrics["train/return"] = statistics.fmean(returns)
            before, done = done, updates if config.episodes else step
            if done * config.evaluations // total > before * config.evaluations // total:
                metrics |= evaluate(agent.greedy_action)
                note = f"return {metrics['eval/return']:.1f}"
            run.log(step, metrics)
            report(done, note)

            if stop or done >= total or run.checkpoint_due():
                state = {"agent": agent.state_dict(), "random": random_state(device)}
                run.save({"step": step, "updates": updates, **state})
    print(f"Trained for {step:,} steps. {note and f'Final {note}. '}Results are in {run.folder}")


def collect(agent: Agent, envs: EnvBatch, steps: int, one_episode: bool = False) -> Rollout:
    rows = []
    for _ in range(steps):
        observation = envs.observation
        action = agent.act(observation)
        result = envs.step(agent.network.head.for_env(action))
        rows.append((observation, action, *result))
        if one_episode and result.ended.any():
            break
    return Rollout(*map(np.stack, zip(*rows, strict=True)))
