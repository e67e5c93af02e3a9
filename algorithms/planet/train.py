"""PlaNet's round: update the model on the replay, then play an episode by planning in it."""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np
import torch

from ..common import loop
from ..common.devices import choose_device
from ..common.environments import Array
from ..common.loop import Metrics, Position, Seed, State
from ..common.packs import Job
from ..common.progress import say
from ..common.seeds import Dice
from ..common.stopping import StopRequest
from .agent import FIGURES, Agent
from .config import PlaNetConfig
from .playing import PlanningPolicy, Policy, play, random_policy
from .replay import Replay, require_room
from .tasks import ControlTask

_FEWEST_UNITS_FOR_A_GPU = 50_000  # candidates times the GRU's units
_STREAMS = _PLAYING, _LEARNING, _EVALUATING = range(3)


def train(config: PlaNetConfig) -> None:
    """Train one seed of PlaNet."""
    train_pack([Job(config)])


def train_pack(jobs: Sequence[Job[PlaNetConfig]]) -> None:
    """Train these jobs, together where their settings allow it."""
    loop.train_jobs(Trainer, jobs)


class Training(loop.Training):
    """The training of a pack of PlaNet seeds.

    The seeds share their counts of rounds and of updates, while their episodes may differ in
    length. Every random draw follows from the seed and those two counts, so resuming changes
    nothing.
    """

    def __init__(
        self,
        config: PlaNetConfig,
        task: ControlTask,
        device: torch.device,
        seeds: list[int],
        states: list[State],
    ) -> None:
        self._config = config
        self._task = task
        self._seeds = seeds
        self.total = config.total_steps
        self.evaluation_interval = Fraction(self.total, config.evaluations)
        self._random_rounds = math.ceil(config.seed_episodes / config.num_envs)
        self._tests = task.for_evaluation(seeds, config.eval_episodes)
        self.agent = Agent(task, config, device, seeds)
        self.replays = [Replay(task, config.buffer_size) for _ in seeds]
        self._steps = [state["step"] for state in states] or [0] * len(seeds)
        self._rounds = 0
        self._updates = 0
        if states:
            self._rounds, self._updates = states[0]["moment"]
            self.agent.adam.load_states([state["learner"] for state in states])
            for replay, state in zip(self.replays, states, strict=True):
                replay.load_state_dict(state["replay"])

    def position(self, member: int) -> Position:
        return Position(self._steps[member], self._steps[member])

    def advance(self, members: Sequence[int], stop: StopRequest) -> list[Metrics]:
        config = self._config
        count = self._config.num_envs
        metrics = self._learn(stop)
        played = play(
            self._task,
            self._task.for_training(self._seeds, count, self._rounds),
            self._policy(self._dice(_PLAYING, self._rounds), count, config.action_noise),
            config.action_repeat,
            self._copies_of(members, count),
            stop,
            record=True,
        )
        if stop:  # the updates are kept, and these episodes will be played again
            return [{} for _ in self._seeds]
        self._rounds += 1
        for member in members:
            copies = slice(member * count, (member + 1) * count)
            for episode in played.rows[copies]:
                self.replays[member].add(episode)
            self._steps[member] += int(played.lengths[copies].sum())
            metrics[member]["train/return"] = float(played.returns[copies].mean())
        return metrics

    def _learn(self, stop: StopRequest) -> list[Metrics]:
        """Make the updates that are due before this round's episodes."""
        due = (self._rounds + 1 - self._random_rounds) * self._config.updates
        figures = []
        if due > 0:
            self.agent.scales.fit(self.replays)
        while self._updates < due and not stop:
            figures.append(self.agent.update(self.replays, self._dice(_LEARNING, self._updates)))
            self._updates += 1
        if not figures:
            return [{} for _ in self._seeds]
        means = torch.stack(figures).mean(0).tolist()
        return [dict(zip(FIGURES, row, strict=False)) for row in means]

    def evaluate(self, members: Sequence[int]) -> list[Metrics]:
        config = self._config
        count = self._config.eval_episodes
        self._tests.restart()
        policy = self._policy(self._dice(_EVALUATING, 0), count, noise=0)
        wanted = self._copies_of(members, count)
        played = play(self._task, self._tests, policy, config.action_repeat, wanted)
        metrics = [
            {
                "eval/return": float(returns.mean()),
                "eval/return_std": float(returns.std()),
                "eval/length": float(lengths.mean()),
            }
            for returns, lengths in zip(
                played.returns.reshape(-1, count), played.lengths.reshape(-1, count), strict=True
            )
        ]
        if isinstance(policy, PlanningPolicy):
            for line, error in zip(metrics, policy.prediction_errors(), strict=True):
                if error is not None:
                    line["eval/prediction_error"] = error
        return metrics

    def _policy(self, dice: Dice, copies: int, noise: float) -> Policy:
        if not self._updates:
            return random_policy(dice, copies, self._task.action_size)
        return PlanningPolicy(self.agent, dice, copies, self._task.action_size, noise)

    def _dice(self, stream: int, count: int) -> Dice:
        return Dice(self._seeds, count * len(_STREAMS) + stream)

    def _copies_of(self, members: Sequence[int], count: int) -> Array:
        """Return a mask of these members' copies, where each seed has `count` copies."""
        return np.isin(np.arange(len(self._seeds)), members).repeat(count)

    def checked_values(self) -> list[Metrics]:
        return self.agent.adam.largest_weights()

    def state_of(self, member: int) -> State:
        return {
            "step": self._steps[member],
            "moment": [self._rounds, self._updates],
            "replay": self.replays[member].state_dict(),
            **self.agent.state_of(member),
        }


class Trainer(loop.Trainer[PlaNetConfig]):
    """Checks the flags and the task, and chooses the device and the threads for PlaNet."""

    name = "planet"

    def __init__(self, config: PlaNetConfig, seeds: int) -> None:
        config.require_agreement()
        self._config = config
        self.task = ControlTask(config)
        require_room(self.task, config, seeds)
        limit = self.task.for_training([config.seed], 1, 0).episode_limit  # also tries to draw
        if config.total_steps <= config.seed_episodes * limit:
            say("warning: --seed_episodes can take all of --total_steps, and leave no update.")
        has_pixels = bool(self.task.brightest)
        is_large = config.candidates * config.belief_size >= _FEWEST_UNITS_FOR_A_GPU
        self.device = choose_device(config.device, needs_gpu=has_pixels or is_large)
        default_threads = None if has_pixels else 1
        self.threads = config.threads or default_threads

    def start(self, seeds: Sequence[Seed[PlaNetConfig]]) -> Training:
        numbers = [seed.job.config.seed for seed in seeds]
        states = [seed.checkpoint for seed in seeds if seed.checkpoint]
        return Training(self._config, self.task, self.device, numbers, states)
