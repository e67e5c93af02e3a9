"""Each model as a job of its own, on the common train loop."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TypeVar

import torch

from ...common import loop
from ...common.devices import choose_device, random_state, restore_random_state
from ...common.exits import BadInput
from ...common.loop import Metrics, Position, Seed, State
from ...common.progress import say
from ...common.stopping import StopRequest
from ..config import DynamicsConfig, ModelConfig, RewardConfig
from ..data.loading import load
from ..precision import uses_tf32
from .cache import Cache, Training
from .dynamics_training import DynamicsTraining
from .reward_training import RewardTraining
from .stages import dynamics_cache_in, fingerprint, require_same_data, reward_cache_in

Config = TypeVar("Config", bound=ModelConfig)


class _ModelTrainer(loop.Trainer[Config]):
    def __init__(self, config: Config, seeds: int) -> None:
        self.device = choose_device(config.device)
        self.tf32 = uses_tf32(config.precision, self.device)
        task, dataset = load(config)
        self.data_id = fingerprint(dataset.transitions)
        self.data = dataset.transitions.to(self.device)
        say(f"{task.name}: {len(self.data):,} transitions.")

    @abstractmethod
    def cache(self, seed: Seed[Config]) -> Cache:
        """Return the cache that this seed's model goes to."""

    @abstractmethod
    def model(self, config: Config) -> Training:
        """Return a new training of the model."""

    def prepare(self, seed: Seed[Config]) -> None:
        require_same_data(seed, self.data_id)
        cache = self.cache(seed)
        # A cache serves any seed, but this job's result must be its own.
        if cache.is_filled() and (cache.record() or {}).get("seed") != cache.origin.seed:
            raise BadInput(f"{cache.folder} is another job's model. Choose another --output_dir.")

    def start(self, seeds: Sequence[Seed[Config]]) -> loop.Training:
        (seed,) = seeds
        return _Fitting(self.model(seed.job.config), self.cache(seed), self.device, seed.checkpoint)


class DynamicsTrainer(_ModelTrainer[DynamicsConfig]):
    """Trains the dynamics ensemble as a job of its own."""

    name = "morec-dynamics"

    def cache(self, seed: Seed[DynamicsConfig]) -> Cache:
        return dynamics_cache_in(seed.run.folder, seed.job.config, self.data_id)

    def model(self, config: DynamicsConfig) -> Training:
        return DynamicsTraining(self.data, config, config.seed, config.cuda_graphs)


class RewardTrainer(_ModelTrainer[RewardConfig]):
    """Learns the dynamics reward as a job of its own."""

    name = "morec-reward"

    def cache(self, seed: Seed[RewardConfig]) -> Cache:
        return reward_cache_in(seed.run.folder, seed.job.config, self.data_id)

    def model(self, config: RewardConfig) -> Training:
        return RewardTraining(self.data, config, config.cuda_graphs)


class _Fitting(loop.Training):
    """A model's training as a pack of one. The folder is this job's alone, so it takes no lock."""

    # Progress is in millionths, because the dynamics' own total grows while it improves.
    total = 1_000_000
    evaluation_interval = 1

    def __init__(
        self, model: Training, cache: Cache, device: torch.device, state: State | None
    ) -> None:
        self._model = model
        self._cache = cache
        self._device = device
        self._note = ""
        if state:
            model.load_state_dict(state["training"])
            restore_random_state(state["random"], device)
            self._publish_if_finished()

    def position(self, member: int) -> Position:
        return Position(self._model.done, self.total * self._model.done // self._model.total)

    def advance(self, members: Sequence[int], stop: StopRequest) -> list[Metrics]:
        before = self._model.metrics
        self._note = self._model.advance()
        self._publish_if_finished()
        metrics = self._model.metrics
        if metrics == before:
            return [{}]
        return [dict(metrics)]

    def checked_values(self) -> list[Metrics]:
        return [{}]  # each model checks its own losses

    def evaluate(self, members: Sequence[int]) -> list[Metrics]:
        return [{}]

    def describe(self, evaluations: Sequence[Metrics]) -> str:
        return self._note

    def state_of(self, member: int) -> State:
        return {
            "data": self._cache.origin.data,
            "training": self._model.state_dict(),
            "random": random_state(self._device),
        }

    def _publish_if_finished(self) -> None:
        if self._model.done >= self._model.total and not self._cache.is_filled():
            self._cache.publish(self._model)
