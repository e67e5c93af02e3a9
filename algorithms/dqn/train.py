"""DQN's round: play a few steps, then update from the replay."""

import math
from collections.abc import Sequence

import torch

from ..common.environments import Array, play_episodes
from ..common.extensions import warn_of_an_empty_replay
from ..common.loop import Metrics, State, train_jobs
from ..common.online import OnlineTrainer, OnlineTraining
from ..common.packs import Job
from ..common.progress import passed, say
from ..common.seeds import Dice
from ..common.stopping import StopRequest
from ..common.tasks import Task
from .agent import Agent, Figures, discrete_actions
from .config import DQNConfig
from .replay import Replay, require_room

_LINE_STEPS = 1000  # between lines of metrics
_BATCHES_AT_ONCE = 8


def train(config: DQNConfig) -> None:
    """Train one seed of DQN."""
    train_pack([Job(config)])


def train_pack(jobs: Sequence[Job[DQNConfig]]) -> None:
    """Train these jobs, together where their settings allow it."""
    train_jobs(Trainer, jobs)


class Training(OnlineTraining):
    """The training of a pack of DQN seeds. Each `advance` gives one line of metrics."""

    def __init__(
        self,
        config: DQNConfig,
        task: Task,
        device: torch.device,
        seeds: list[int],
        states: list[State],
    ) -> None:
        super().__init__(config, task, device, seeds, states)
        self._config = config
        self._first_action = int(discrete_actions(config, task).start)
        self.agent = Agent(task, config, device, seeds)
        self.replay = Replay(task, config, len(seeds))
        # Priorities change with each update, and many batches of images would fill the memory.
        batches = 1 if config.prioritized or task.brightest else _BATCHES_AT_ONCE
        self._rows_at_once = batches * config.batch_size
        self._line_start = self.step
        if states:
            self.agent.load_states(states)
            if states[0]["replay"]:
                self.replay.load_states([state["replay"] for state in states])
            elif self.step < self.total:
                for seed in seeds:
                    warn_of_an_empty_replay(seed)
        self.replay.begin(self._envs.observation)

    def advance(self, members: Sequence[int], stop: StopRequest) -> list[Metrics]:
        config = self._config
        dice = Dice(self._seeds, self.step)
        line_steps = min(_LINE_STEPS, math.ceil(self.total / config.evaluations))
        end = min(self.total, (self.step // line_steps + 1) * line_steps)
        figures: list[Figures] = []
        while True:
            before = self.step
            self._play(dice)
            if passed(before, self.step, config.target_steps):
                self.agent.sync_target()
            if len(self.replay) >= min(config.learning_starts, config.buffer_size):
                figures += self._learn(dice)
            if stop or self.step >= end:
                break
        self._line_start = self.step
        metrics = self._mean_returns()
        for line in metrics:
            line["train/epsilon"] = config.epsilon(self.step)
        if figures:
            loss, q, _ = (torch.stack(column).mean(0) for column in zip(*figures, strict=True))
            for line, *means in zip(metrics, loss.tolist(), q.mean(1).tolist(), strict=True):
                line["loss/td"], line["train/q"] = means
        return metrics

    @torch.inference_mode()
    def _play(self, dice: Dice) -> None:
        """Play one round of steps, and store them in the replay buffer."""
        config = self._config
        envs = self._envs
        moments = math.ceil(min(config.train_steps, self.total - self.step) / config.num_envs)
        draws = dice.roll(lambda generator: generator.random((moments, config.num_envs)))
        for uniform in draws.swapaxes(0, 1).reshape(moments, -1):
            action = self.agent.act(envs.observation, config.epsilon(self.step), uniform)
            step = envs.step(action + self._first_action)
            step = step._replace(reward=self._task.learning_reward(step.reward))
            self.replay.add(action, step, envs.observation)
            self.step += config.num_envs

    def _learn(self, dice: Dice) -> list[Figures]:
        """Make one round of updates, and return their figures."""
        config = self._config
        replay = self.replay
        lr = config.lr
        if config.lr_schedule == "linear":
            lr *= 1 - self._line_start / self.total
        uniform = dice.roll(lambda generator: generator.random(config.updates * config.batch_size))
        figures = []
        for start in range(0, uniform.shape[1], self._rows_at_once):
            draws = uniform[:, start : start + self._rows_at_once]
            if replay.priorities:
                slots, weight = replay.priorities.sample(draws, config.beta(self.step))
                figures += self.agent.update(replay[slots], weight, lr)
                replay.priorities.update(slots, (figures[-1].target - figures[-1].q).cpu().numpy())
            else:
                figures += self.agent.update(replay[replay.uniform_slots(draws)], None, lr)
        return figures

    @torch.inference_mode()
    def evaluate(self, members: Sequence[int]) -> list[Metrics]:
        config = self._config
        dice = Dice(self._seeds, 0)

        def policy(observation: Array) -> Array:
            uniform = dice.roll(lambda generator: generator.random(config.eval_episodes)).ravel()
            return self.agent.act(observation, config.eval_epsilon, uniform) + self._first_action

        return play_episodes(self._tests, policy, len(self._seeds))

    def checked_values(self) -> list[Metrics]:
        return self.agent.adam.largest_weights()

    def state_of(self, member: int) -> State:
        replay = None
        if self._config.checkpoint_replay and self.step < self.total:
            replay = self.replay.state_of(member)
        moment = [self.step, replay and replay["added"]]
        return {
            "step": self.step,
            "moment": moment,
            "replay": replay,
            **self.agent.state_of(member),
        }


class Trainer(OnlineTrainer[DQNConfig]):
    """Checks that DQN can train on the task, and that its replay buffers fit in memory."""

    name = "dqn"
    training = Training

    def __init__(self, config: DQNConfig, seeds: int) -> None:
        super().__init__(config, seeds)
        discrete_actions(config, self.task)
        require_room(self.task, config, seeds)
        if config.total_steps < min(config.learning_starts, config.buffer_size):
            say("warning: --total_steps is below --learning_starts, so there will be no update.")
        if config.target_steps < config.train_steps:
            say(f"note: the target is copied at most once a round of {config.train_steps} steps.")
