"""PPO's round: play a rollout, then learn from it."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from ..common.environments import UNLIMITED_EPISODE_STEPS, Array, play_episodes
from ..common.loop import Metrics, Position, State, train_jobs
from ..common.online import OnlineTrainer, OnlineTraining
from ..common.packs import Job
from ..common.seeds import Dice
from ..common.stopping import StopRequest
from ..common.tasks import Task
from .agent import Agent, Rollout
from .config import PPOConfig
from .policies import make_head
from .tasks import register_tasks


def train(config: PPOConfig) -> None:
    """Train one seed of PPO."""
    train_pack([Job(config)])


def train_pack(jobs: Sequence[Job[PPOConfig]]) -> None:
    """Train these jobs, together where their settings allow it."""
    train_jobs(Trainer, jobs)


class Training(OnlineTraining):
    """The training of a pack of PPO seeds. Each `advance` plays one rollout and learns from it."""

    def __init__(
        self,
        config: PPOConfig,
        task: Task,
        device: torch.device,
        seeds: list[int],
        states: list[State],
    ) -> None:
        super().__init__(config, task, device, seeds, states)
        self._config = config
        self.agent = Agent(task, config, device, seeds)
        self.done = 0
        if states:
            self.done = states[0]["moment"][1]
            self.agent.load_states(states)
        self._started = np.ones((len(seeds), config.copies), bool)
        self.memory = self.agent.blank_memory(config.copies)

    def position(self, member: int) -> Position:
        return Position(self.step, self.done)

    def advance(self, members: Sequence[int], stop: StopRequest) -> list[Metrics]:
        config = self._config
        dice = Dice(self._seeds, self.step)
        memory = self.memory
        rollout = self.collect(dice)
        lr = config.lr
        if config.lr_schedule == "linear":
            lr *= 1 - self.done / self.total
        losses = self.agent.learn(rollout, memory, lr, dice)
        self.step += rollout.reward[0].size
        if config.episodes:
            self.done += 1
        else:
            self.done = self.step
        return [loss | returns for loss, returns in zip(losses, self._mean_returns(), strict=True)]

    def collect(self, dice: Dice) -> Rollout:
        """Play one rollout, which with --episodes is one whole episode."""
        config = self._config
        agent = self.agent
        head = self.agent.network.head
        if config.episodes:
            steps = UNLIMITED_EPISODE_STEPS
        else:
            steps = min(config.rollout_steps, math.ceil((self.total - self.step) / config.copies))
        noise = dice.roll(lambda generator: head.noise(generator, steps, config.copies))
        noises = agent.tensor(noise.astype(np.float32))
        rows = []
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

    def evaluate(self, members: Sequence[int]) -> list[Metrics]:
        memory = self.agent.blank_memory(self._config.eval_episodes)
        never = np.zeros(memory.shape[:2], bool)

        def policy(observation: Array) -> Array:
            nonlocal memory
            action, memory = self.agent.act(self._by_seed(observation), never, memory, None)
            return self.agent.network.head.for_env(action)

        return play_episodes(self._tests, policy, len(self._seeds))

    def checked_values(self) -> list[Metrics]:
        return self.agent.adam.largest_weights()

    def state_of(self, member: int) -> State:
        return {"step": self.step, "moment": [self.step, self.done], **self.agent.state_of(member)}

    def _by_seed(self, array: Array) -> Array:
        return array.reshape(len(self._seeds), -1, *array.shape[1:])


class Trainer(OnlineTrainer[PPOConfig]):
    """Checks that PPO can train on the task."""

    name = "ppo"
    training = Training

    def __init__(self, config: PPOConfig, seeds: int) -> None:
        register_tasks()
        super().__init__(config, seeds)
        make_head(self.task, config, 1)  # refuses actions that PPO cannot take
