"""From dataset to score: data, dynamics, dynamics reward, and then the policy's round."""

import statistics
from collections.abc import Sequence

import torch

from ..common import loop
from ..common.devices import choose_device
from ..common.environments import Evaluator, derived_seed
from ..common.exits import BadInput
from ..common.loop import Metrics, Position, Seed, State
from ..common.packs import Job
from ..common.progress import say
from ..common.stopping import StopRequest
from .checkpoints import upgraded
from .config import MorecConfig, idle_flags
from .data.loading import load
from .data.tasks import Task
from .learner import Learner
from .model.stages import Models, fingerprint, obtain_models, require_same_data
from .model_buffer import ModelBuffer
from .oracle import Oracle
from .precision import inner_dtype, uses_tf32
from .sac import LOSS_NAMES, SAC

_SCORED_EPOCHS = 10
_MOST_UPDATES_AT_ONCE = 200
_WEIGHT_STREAM, _EVALUATION_STREAM = 3, 4


def train(config: MorecConfig) -> None:
    """Train one seed's policy, and first any model that it lacks."""
    train_pack([Job(config)])


def train_pack(jobs: Sequence[Job[MorecConfig]]) -> None:
    """Train these jobs, together where their settings allow it."""
    loop.train_jobs(Trainer, jobs)


class Trainer(loop.Trainer[MorecConfig]):
    """Loads the dataset, which a pack shares, and the models that each seed's flags name."""

    name = "morec"

    def __init__(self, config: MorecConfig, seeds: int) -> None:
        device = choose_device(config.device)
        self._reward_device = device
        if config.dynamics_reward_device:
            self._reward_device = choose_device(
                config.dynamics_reward_device, "dynamics_reward_device"
            )
        self.tf32 = uses_tf32(config.precision, device)
        task, dataset = load(config)
        self.data_return = dataset.episode_return
        self.data_id = fingerprint(dataset.transitions)
        self.data = dataset.transitions.to(device)
        self.task = task.admitting_rewards(self.data.reward)
        self.oracle = None
        if config.transition_choice == "oracle":
            self.oracle = Oracle(self.task, self.data)
        self._models: dict[MorecConfig, Models] = {}
        self._remark(config, device)

    def prepare(self, seed: Seed[MorecConfig]) -> None:
        config = seed.job.config
        folder = seed.run.folder
        require_same_data(seed, self.data_id)
        models = obtain_models(config, self.data, self.data_id, folder, self._reward_device)
        if seed.checkpoint:
            if seed.checkpoint.get("given", {}) != models.given:
                raise BadInput(
                    f"{folder} holds a run on other models than these. Give the --dynamics_from "
                    "and --dynamics_reward_from that it began with, or choose another --output_dir."
                )
            if seed.checkpoint.get("student") and not config.distill_dynamics_reward:
                say(
                    f"warning: {folder} was trained with --distill_dynamics_reward up to step "
                    f"{seed.checkpoint['step']:,}, so it is not an exact run. For one, train in "
                    "a new folder, or use `gen-sweep rerun` on the job."
                )
            step = seed.checkpoint["step"]
            steps = config.epoch * config.step_per_epoch
            if 0 < step < steps and not len(seed.checkpoint["model_buffer"]["rows"]):
                say(
                    f"warning: seed {config.seed} goes on with an empty buffer of model steps, so "
                    "this is not one longer run. A finished run's checkpoint has no buffer."
                )
            seed.checkpoint = upgraded(seed.checkpoint)
        self._models[config] = models

    def start(self, seeds: Sequence[Seed[MorecConfig]]) -> "Training":
        configs = [seed.job.config for seed in seeds]
        states = [seed.checkpoint for seed in seeds if seed.checkpoint]
        return Training(self, configs, [self._models[config] for config in configs], states)

    def _remark(self, config: MorecConfig, device: torch.device) -> None:
        """Describe the data, and remark on flags that have no effect or that change the method."""
        task = self.task
        data = self.data
        quality = ""
        if self.data_return is not None:
            quality = f", {_describe(task, self.data_return)}"
        say(f"{task.name}: {len(data):,} transitions{quality}.")
        for remark in idle_flags(config):
            say(f"note: {remark}")
        if self.tf32 or inner_dtype(config.precision, device) != torch.float32:
            kind = "TF32" if self.tf32 else "bfloat16"
            say(f"note: large products run in {kind}, because of --precision {config.precision}.")
        if config.use_dynamics_reward and config.distill_dynamics_reward:
            say("note: --distill_dynamics_reward only approximates the dynamics reward.")
        if self.oracle:
            say("note: the oracle asks the real environment, so this run is not offline.")
        if data.terminal.any() and not task.knows_termination:
            say(
                f"warning: episodes of {task.env_id} can end, but model rollouts have no such rule."
            )
        if (config.use_dynamics_reward or config.algo_name == "mobile") and data.reward.max() <= 0:
            say(
                "warning: no reward in the data is above 0. MOREC and MOBILE value what the model "
                "does not know at 0, so here the policy will seek it out. Shift the rewards up."
            )


class Training(loop.Training):
    """The policy training of a pack of seeds: rounds of model rollouts, and SAC updates between."""

    def __init__(
        self,
        trainer: Trainer,
        configs: Sequence[MorecConfig],
        models: Sequence[Models],
        states: Sequence[State],
    ) -> None:
        self._config = config = configs[0]
        self._trainer = trainer
        self._task = trainer.task
        self._models = models
        self.total = config.epoch * config.step_per_epoch
        self.evaluation_interval = config.step_per_epoch
        task = trainer.task
        data = trainer.data
        seeds = [seed_config.seed for seed_config in configs]

        weight_seeds = [derived_seed(seed, _WEIGHT_STREAM) for seed in seeds]
        self.agent = SAC(task.make_env(), config, data.rows.device, weight_seeds, config.compile)
        self.buffers: list[ModelBuffer] = []
        for member, seed_config in enumerate(configs):
            policy = self.agent.actor_of(member).explore
            self.buffers.append(
                ModelBuffer(seed_config, task, data, models[member], policy, trainer.oracle)
            )
        self.learner = Learner(config, seeds, self.agent, data, self.buffers)
        self._evaluators = [
            Evaluator(task.make_env, config.eval_episodes, derived_seed(seed, _EVALUATION_STREAM))
            for seed in seeds
        ]
        self.step = states[0]["step"] if states else 0
        self._returns = [state["returns"] for state in states] or [[] for _ in seeds]
        if states:
            self.agent.load_states([state["agent"] for state in states])
            self.learner.loss_sums.copy_(torch.stack([state["loss_sums"] for state in states]))
            for buffer, state in zip(self.buffers, states, strict=True):
                buffer.load_state_dict(state)

    def position(self, member: int) -> Position:
        return Position(self.step, self.step)

    def first_line(self, member: int) -> Metrics:
        known = self._trainer.data_return
        scores: Metrics = {}
        if known is not None:
            scores = self._with_score("dataset/{}", known)
        return scores | self._models[member].metrics

    def advance(self, members: Sequence[int], stop: StopRequest) -> list[Metrics]:
        config = self._config
        for buffer in (self.buffers[member] for member in members):
            if buffer.round_due(self.step):
                buffer.roll_out(self.step, stop)
        intervals = config.rollout_freq, config.step_per_epoch, _MOST_UPDATES_AT_ONCE
        end = min((self.step // interval + 1) * interval for interval in intervals)
        self.learner.begin(self.step)
        while self.step < end and not stop:
            self.learner.update(self.step)
            self.step += 1
        return [{} for _ in self.buffers]

    def checked_values(self) -> list[Metrics]:
        figures = zip(self._epoch_metrics(), self.agent.largest_weights().tolist(), strict=True)
        return [metrics | {"a weight": largest} for metrics, largest in figures]

    def evaluate(self, members: Sequence[int]) -> list[Metrics]:
        lines = self._epoch_metrics()
        for member in members:
            metrics = self._evaluators[member](self.agent.cpu_actor_of(member).greedy)
            returns = self._returns[member]
            returns.append(metrics["eval/return"])
            metrics |= self._with_score("eval/{}", returns[-1])
            recent = statistics.fmean(returns[-_SCORED_EPOCHS:])
            lines[member] = metrics | self._with_score("eval/{}_last10", recent) | lines[member]
        return lines

    def describe(self, evaluations: Sequence[Metrics]) -> str:
        recent = statistics.fmean(metrics["eval/return_last10"] for metrics in evaluations)
        epochs = min(_SCORED_EPOCHS, max(map(len, self._returns)))
        if epochs == 1:
            return _describe(self._task, recent)
        return f"{_describe(self._task, recent)} over the last {epochs} epochs"

    def state_of(self, member: int) -> State:
        if self.step >= self.total:
            self.buffers[member].ring.clear()  # most of a checkpoint's size, and soon made again
        return {
            "step": self.step,
            "moment": [self.step],
            "data": self._trainer.data_id,
            "given": self._models[member].given,
            "returns": self._returns[member],
            "agent": self.agent.state_of(member),
            "loss_sums": self.learner.loss_sums[member].to("cpu", copy=True),
            **self.buffers[member].state_dict(),
        }

    def _epoch_metrics(self) -> list[Metrics]:
        means = (self.learner.loss_sums / self._config.step_per_epoch).tolist()
        return [
            dict(zip(LOSS_NAMES, row, strict=True)) | buffer.metrics
            for row, buffer in zip(means, self.buffers, strict=True)
        ]

    def _with_score(self, name: str, episode_return: float) -> Metrics:
        """Return metrics for a return and any normalised score, named by the template `name`."""
        score = self._task.normalized_score(episode_return)
        values = {"return": episode_return, "normalized_score": score}
        return {name.format(kind): value for kind, value in values.items() if value is not None}


def _describe(task: Task, episode_return: float) -> str:
    score = task.normalized_score(episode_return)
    if score is None:
        return f"return {episode_return:.1f}"
    return f"return {episode_return:.1f}, score {score:.1f}"
