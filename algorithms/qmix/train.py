"""QMIX's round: each seed plays some episodes, and then all update."""

import contextlib
import copy
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import torch

from ..common import loop
from ..common.devices import choose_device
from ..common.environments import derived_seed
from ..common.extensions import warn_of_an_empty_replay
from ..common.loop import Metrics, Position, Seed, State
from ..common.packs import Job
from ..common.progress import passed
from ..common.stopping import StopRequest
from .config import QMIXConfig
from .decomposition import make_tasks
from .learner import FIGURE_NAMES, Learner
from .playing import Outcome, Player
from .replay import Layout, Replay, require_room
from .teams.interface import Team
from .teams.tasks import make_team
from .updates import Updates

_PLAY_STREAM, _EVALUATION_STREAM, _BATCH_STREAM = range(3)
# Hidden units times the rows of a batch. The matrix games are below it, and the others above.
_LEAST_WORK_FOR_A_GPU = 100_000


def train(config: QMIXConfig) -> None:
    """Train one seed of QMIX, VDN or IQL."""
    train_pack([Job(config)])


def train_pack(jobs: Sequence[Job[QMIXConfig]]) -> None:
    """Train these jobs, together where their settings allow it."""
    loop.train_jobs(Trainer, jobs)


class Trainer(loop.Trainer[QMIXConfig]):
    """Owns each seed's environments, and checks that the replay buffers fit in memory."""

    name = "qmix"

    def __init__(self, config: QMIXConfig, seeds: int) -> None:
        self._teams: dict[QMIXConfig, Team] = {}
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(self.close)
            spec = self._team(config).spec
            layout = Layout(spec, make_tasks(config, spec).number)
            require_room(config.buffer_size, layout, spec.limit, config.total_steps, seeds)
            work = config.batch_size * spec.limit * spec.agents * config.rnn_hidden_dim
            self.device = choose_device(config.device, needs_gpu=work >= _LEAST_WORK_FOR_A_GPU)
            on_failure.pop_all()

    def start(self, seeds: Sequence[Seed[QMIXConfig]]) -> "Training":
        members = []
        for seed in seeds:
            members.append(Member(seed.job.config, self._team(seed.job.config), self.device))
            if seed.checkpoint:
                members[-1].load_state_dict(seed.checkpoint)
        return Training(seeds[0].job.config, members, self.device)

    def close(self) -> None:
        for team in self._teams.values():
            team.close()

    def _team(self, config: QMIXConfig) -> Team:
        if config not in self._teams:
            self._teams[config] = make_team(config, config.num_envs)
        return self._teams[config]


@dataclass
class Counts:
    """One seed's progress.

    `updates_owed` is the updates that its episodes have earned and not had.
    """

    steps: int = 0
    episodes: int = 0
    updates: int = 0
    crashes: int = 0
    updates_owed: float = 0.0


class Member:
    """One seed of a pack. Episodes differ in length, so each seed is at a step of its own."""

    def __init__(self, config: QMIXConfig, team: Team, device: torch.device) -> None:
        self._config = config
        torch.manual_seed(config.seed)
        tasks = make_tasks(config, team.spec)
        self.learner = Learner(config, team.spec, tasks.number, device)
        # A few agents' next actions are not worth a trip to a GPU.
        self.player = Player(team, copy.deepcopy(self.learner.model.agents).cpu(), tasks)
        self.counts = Counts()
        self._replay = Replay(config.buffer_size)
        self._epsilon = config.epsilon(0)
        # Since the last evaluation:
        self._outcomes: list[Outcome] = []
        self._sums = torch.zeros(len(FIGURE_NAMES), device=device)
        self._summed = 0

    def play(self) -> None:
        """Play a round of episodes into the replay buffer, and count the updates that are owed."""
        config = self._config
        counts = self.counts
        self._epsilon = config.epsilon(counts.steps)
        seed = derived_seed(config.seed, _PLAY_STREAM, counts.episodes)
        episodes = self._latest_player().play(seed, self._epsilon)
        self._replay.episodes.extend(episode.rows for episode in episodes)
        self._outcomes += [episode.outcome for episode in episodes]
        counts.steps += sum(episode.outcome.length for episode in episodes)
        counts.episodes += len(episodes)
        counts.crashes += self.player.team.copies - len(episodes)
        if len(self._replay.episodes) >= config.batch_size:
            counts.updates_owed += config.updates_per_episode * len(episodes)

    def next_batch(self) -> list[torch.Tensor]:
        seed = derived_seed(self._config.seed, _BATCH_STREAM, self.counts.updates)
        return self._replay.sample(self._config.batch_size, seed)

    def count_update(self, figures: torch.Tensor) -> None:
        """Record that an update was made, and add its `FIGURE_NAMES` to the running sums."""
        self._sums += figures
        self._summed += 1
        self.counts.updates += 1
        self.counts.updates_owed -= 1

    def losses(self) -> Metrics:
        """Return the means of the updates' figures since the last evaluation."""
        if not self._summed:
            return {}
        means = dict(zip(FIGURE_NAMES, (self._sums / self._summed).tolist(), strict=True))
        if self._config.decomposition == "none":
            del means["loss/tasks"]
        return means

    def take_training_metrics(self) -> Metrics:
        """Return the training metrics since the last call, and start them afresh."""
        metrics = self.player.summarise("train", self._outcomes) | self.losses()
        self._outcomes = []
        self._sums = torch.zeros_like(self._sums)
        self._summed = 0
        return metrics | {"train/epsilon": self._epsilon, "train/crashes": self.counts.crashes}

    def evaluate(self) -> Metrics:
        seed = derived_seed(self._config.seed, _EVALUATION_STREAM)
        return self._latest_player().evaluate(self._config.eval_episodes, seed)

    def _latest_player(self) -> Player:
        """Return the player, after copying the learner's present weights to it."""
        self.player.agents.load_state_dict(self.learner.model.agents.state_dict())
        return self.player

    def state_dict(self) -> State:
        config = self._config
        keeps_replay = config.checkpoint_replay and self.counts.steps < config.total_steps
        return {
            "counts": asdict(self.counts),
            "replay": list(self._replay.episodes) if keeps_replay else [],
            "learner": self.learner.state_dict(),
            "unlogged": [list(map(list, self._outcomes)), self._sums, self._summed],
        }

    def load_state_dict(self, state: State) -> None:
        self.counts = Counts(**state["counts"])
        self.learner.load_state_dict(state["learner"])
        self._replay.episodes.extend(state["replay"])
        if not state["replay"] and self.counts.steps < self._config.total_steps:
            warn_of_an_empty_replay(self._config.seed)
        if state["format"] > 1:  # format 1 logged all that it had before it saved
            outcomes, sums, self._summed = state["unlogged"]
            self._outcomes = [Outcome(*outcome) for outcome in outcomes]
            self._sums.copy_(sums)


class Training(loop.Training):
    """The training of a pack of QMIX seeds. Each `advance` plays a round, and then updates."""

    def __init__(self, config: QMIXConfig, members: Sequence[Member], device: torch.device) -> None:
        self._config = config
        self._members = members
        self.total = config.total_steps
        self.evaluation_interval = config.eval_interval
        player = members[0].player
        learners = [member.learner for member in members]
        self._updates = Updates(config, learners, player.layout, player.team.spec.limit, device)

    def position(self, member: int) -> Position:
        steps = self._members[member].counts.steps
        return Position(steps, steps)

    def first_line(self, member: int) -> Metrics:
        return self._members[member].evaluate()

    def advance(self, members: Sequence[int], stop: StopRequest) -> list[Metrics]:
        seeds = self._members
        before = {member: seeds[member].counts.episodes for member in members}
        for member in members:
            seeds[member].play()
        while True:
            owing = [member for member in members if seeds[member].counts.updates_owed >= 1]
            if not owing:
                break
            figures = self._updates({member: seeds[member].next_batch() for member in owing})
            for member, row in zip(owing, figures, strict=True):
                seeds[member].count_update(row)
        for member, episodes in before.items():
            if passed(episodes, seeds[member].counts.episodes, self._config.target_update_episodes):
                seeds[member].learner.sync_target()
        return [{} for _ in seeds]

    def checked_values(self) -> list[Metrics]:
        return [member.losses() for member in self._members]

    def evaluate(self, members: Sequence[int]) -> list[Metrics]:
        return [
            seed.take_training_metrics() | seed.evaluate() if member in members else {}
            for member, seed in enumerate(self._members)
        ]

    def describe(self, evaluations: Sequence[Metrics]) -> str:
        returns = statistics.fmean(metrics["eval/return"] for metrics in evaluations)
        wins = [metrics["eval/win_rate"] for metrics in evaluations if "eval/win_rate" in metrics]
        description = f"return {returns:.2f}"
        if wins:
            description += f", won {statistics.fmean(wins):.0%}"
        return description

    def state_of(self, member: int) -> State:
        return self._members[member].state_dict()
