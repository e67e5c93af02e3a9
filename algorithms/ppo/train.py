"""PPO's round: play a rollout, then learn from it."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from ..common.environments import UNLIMITED_EPISODE_STEPS, Array, play_episodes
from ..common.online import Metrics, State, mean_returns, train_jobs
from ..common.packs import Job
from ..common.seeds import Dice
from ..common.stopping import StopRequest
from ..common.tasks import Task
from .agent import Agent, Rollout
from .config import PPOConfig
from .policies import make_head


def train(config: PPOConfig) -> None:
    train_pack([Job(config)])


def train_pack(jobs: Sequence[Job[PPOConfig]]) -> None:
    def check(config: PPOConfig, task: Task) -> None:
        make_head(task, config, 1)

    # With --episodes, each seed's rollout has a length of its own.
    stackable = not any(job.config.episodes for job in jobs)
    train_jobs("ppo", jobs, check, Training, stackable)


class Training:
    def __init__(
        self,
        config: PPOConfig,
        task: Task,
        device: torch.device,
        seeds: list[int],
        states: list[State],
    ) -> None:
        self._config, self._task, self._seeds = config, task, seeds
        self.agent = Agent(task, config, device, seeds)
        self.total = config.episodes or config.total_steps
        self.step = self.done = 0
        if states:
            self.step, self.done = states[0]["moment"]
            self.agent.load_states(states)
        self._copies = 1 if config.episodes else config.num_envs
        self._envs = task.for_training(seeds, self._copies, self.step)
        self._tests = task.for_evaluation(seeds, config.eval_episodes)
        self._started = np.ones((len(seeds), self._copies), bool)
        self.memory = self.agent.blank_memory(self._copies)

    def advance(self, stop: StopRequest) -> list[Metrics]:
        config, dice, memory = self._config, Dice(self._seeds, self.step), self.memory
        rollout = self.collect(dice)
        lr = config.lr * (1 - self.done / self.total if config.lr_schedule == "linear" else 1)
        losses = self.agent.learn(rollout, memory, lr, dice)
        self.step += rollout.reward[0].size
        self.done = self.done + 1 if config.episodes else self.step
        returns = mean_returns(self._envs.take_returns(len(self._seeds)))
        return [own | more for own, more in zip(losses, returns, strict=True)]

    def collect(self, dice: Dice) -> Rollout:
        config, agent, head = self._config, self.agent, self.agent.network.head
        steps = min(config.rollout_steps, math.ceil((self.total - self.step) / self._copies))
        steps = UNLIMITED_EPISODE_STEPS if config.episodes else steps
        noise = dice.roll(lambda generator: head.noise(generator, steps, self._copies))
        noises, rows = agent.tensor(noise.astype(np.float32)), []
        for t in range(steps):
            observation = self._by_seed(self._envs.observation)
            action, self.memory = agent.act(observation, self._started, self.memory, noises[:, t])
            step = self._envs.step(head.for_env(action))
            rows.append((observation, self._started, action, *map(self._by_seed, step)))
            self._started = self._by_seed(step.ended)
            if config.episodes and step.ended.any():
                break
        rollout = Rollout(*(np.stack(field, axis=2) for field in zip(*rows, strict=True)))
        return rollout._replace(reward=self._task.learning_reward(rollout.reward))

    def evaluate(self) -> list[Metrics]:
        memory = self.agent.blank_memory(self._config.eval_episodes)
        never = np.zeros(memory.shape[:2], bool)

        def policy(observation: Array) -> Array:
            nonlocal memory
            action, memory = self.agent.act(self._by_seed(observation), never, memory, None)
            return self.agent.network.head.for_env(action)

        return play_episodes(self._tests, policy, len(self._seeds))

    def largest_weights(self) -> list[float]:
        return self.agent.adam.largest_weights()

    def state_of(self, member: int) -> State:
        return {"step": self.step, "moment": [self.step, self.done], **self.agent.state_of(member)}

    def _by_seed(self, array: Array) -> Array:
        return array.reshape(len(self._seeds), -1, *array.shape[1:])
