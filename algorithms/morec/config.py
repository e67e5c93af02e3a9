"""The trainers' flags. Names and defaults are those of polixir/morec, where it has them."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import tyro

from ..common.config import (
    TrainerConfig,
    parse_config,
    plain_settings,
    require_fraction,
    require_non_negative,
    require_positive,
)
from ..common.exits import BadInput
from .published import published_settings

MOST_SNAPSHOTS = 1000
_PROGRAM = "python -m gen_sweep.algorithms.morec"


@dataclass(frozen=True, kw_only=True)
class DynamicsSettings:
    """The settings that shape a trained dynamics ensemble, which its cache must match."""

    n_ensemble: int = 7
    """Members of the dynamics ensemble."""
    n_elites: int = 5
    """The best members, which rollouts sample from."""
    dynamics_hidden_dims: tuple[int, ...] = (200, 200, 200, 200)
    """Each member's hidden layers."""
    dynamics_weight_decay: tuple[float, ...] = ()
    """One value for each hidden layer and one for the output. Default: 2.5e-5, 5e-5, then 7.5e-5,
    and 1e-4 for the output."""
    dynamics_lr: float = 1e-3
    """Adam's learning rate for the ensemble."""
    dynamics_max_epochs: int | None = None
    """Stop after this many epochs, even if members are still improving."""

    @property
    def decay_by_layer(self) -> tuple[float, ...]:
        """The weight decay of each hidden layer and of the output, with the defaults filled in."""
        depth = len(self.dynamics_hidden_dims)
        hidden = (2.5e-5, 5e-5, *[7.5e-5] * depth)[:depth]
        return self.dynamics_weight_decay or (*hidden, 1e-4)

    def check_dynamics(self) -> None:
        require_positive(self, "n_ensemble", "n_elites", "dynamics_hidden_dims", "dynamics_lr")
        require_positive(self, "dynamics_max_epochs")
        require_non_negative(self, "dynamics_weight_decay")
        if self.n_elites > self.n_ensemble:
            raise BadInput(f"--n_elites must be at most --n_ensemble, which is {self.n_ensemble}.")
        layers = len(self.dynamics_hidden_dims) + 1
        if len(self.decay_by_layer) != layers:
            raise BadInput(
                f"--dynamics_weight_decay needs {layers} values: one for each of "
                "--dynamics_hidden_dims, and one for the output."
            )


@dataclass(frozen=True, kw_only=True)
class RewardSettings:
    """The settings that shape a learned dynamics reward, which its cache must match."""

    dynamics_reward_iterations: int = 400
    """Iterations of the adversarial loop. Each leaves one snapshot of the discriminator."""
    dynamics_reward_steps: int = 25
    """Discriminator updates in an iteration."""
    dynamics_reward_seed: int = 0
    """Seeds the dynamics reward. It is not --seed, because all of a task's jobs share one."""

    def check_reward(self) -> None:
        require_positive(self, "dynamics_reward_iterations", "dynamics_reward_steps")
        require_non_negative(self, "dynamics_reward_seed")


@dataclass(frozen=True, kw_only=True)
class SACSettings:
    """The settings of soft actor-critic, which the policy trainer and the collector share."""

    hidden_dims: tuple[int, ...] = (256, 256)
    """The hidden layers of the actor and of each critic."""
    num_q_ensemble: int = 2
    """Critics."""
    actor_lr: float = 1e-4
    """Adam's learning rate for the actor."""
    critic_lr: float = 3e-4
    """Adam's learning rate for the critics."""
    gamma: float = 0.99
    """Discount."""
    tau: float = 0.005
    """How far the target critics move towards the critics in an update."""
    auto_alpha: bool = False
    """Learn the entropy weight, from 1 and never above it."""
    alpha: float = 0.2
    """The entropy weight, without --auto_alpha."""
    alpha_lr: float = 1e-4
    """Adam's learning rate for --auto_alpha."""
    target_entropy: float | None = None
    """What --auto_alpha aims for. Default: minus the number of action dimensions."""
    deterministic_backup: bool = False
    """Leave the entropy term out of the critics' target."""
    precision: Literal["float32", "tf32", "bfloat16", "auto"] = "float32"
    """The arithmetic of the large products. tf32 acts only on a GPU. auto is tf32 on a GPU,
    bfloat16 on a CPU with AMX or AVX512-BF16, and float32 on any other CPU."""


@dataclass(frozen=True, kw_only=True)
class OfflineConfig(TrainerConfig):
    """The flags of any job that learns from a dataset."""

    task: Annotated[str, tyro.conf.arg(aliases=["-t"])]
    """A D4RL or NeoRL name, a Minari id, or a Gymnasium id with --dataset."""
    dataset: Path | None = None
    """Your own file: HDF5 with D4RL's keys, or .npz with D4RL's or NeoRL's."""
    collect_random: int | None = None
    """If --dataset is missing, fill it with this many steps of random actions."""
    dataset_mirror: str | None = None
    """The URL of a folder to download D4RL and NeoRL files from, in place of their own hosts."""

    # The data is compared by content, so it may move.
    FREE_ON_RESUME = TrainerConfig.FREE_ON_RESUME | {"dataset", "collect_random", "dataset_mirror"}

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive(self, "collect_random")
        if self.collect_random and not self.dataset:
            raise BadInput("--collect_random needs --dataset, the file to fill.")


@dataclass(frozen=True, kw_only=True)
class ModelConfig(OfflineConfig):
    """The flags of a job that trains one model, and no policy."""

    precision: Literal["float32", "tf32", "auto"] = "float32"
    """The arithmetic of the large products. tf32 and auto mean TF32 on a GPU, and float32 on a
    CPU."""
    compile: tyro.conf.Suppress[bool] = False

    FREE_ON_RESUME = OfflineConfig.FREE_ON_RESUME | {"precision"}

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dataset and self.dataset_mirror:
            raise BadInput("--dataset_mirror has no effect with --dataset. Remove one.")

    def free_in_a_pack(self) -> set[str]:
        """Return no flags. Both models draw from torch's one stream, so seeds must take turns."""
        return set()


@dataclass(frozen=True, kw_only=True)
class DynamicsConfig(DynamicsSettings, ModelConfig):
    """Train the dynamics ensemble alone. A policy takes its folder as --dynamics_from."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_dynamics()


@dataclass(frozen=True, kw_only=True)
class RewardConfig(RewardSettings, ModelConfig):
    """Learn the dynamics reward alone. A policy takes its folder as --dynamics_reward_from."""

    seed: Annotated[int, tyro.conf.arg(aliases=["-s", "--dynamics_reward_seed"])] = 0
    """Seeds the networks and the sampling."""
    dynamics_reward_seed: tyro.conf.Suppress[int] = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "dynamics_reward_seed", self.seed)
        self.check_reward()


@dataclass(frozen=True, kw_only=True)
class MorecConfig(SACSettings, RewardSettings, DynamicsSettings, OfflineConfig):
    """Train MOPO or MOBILE on a dataset. --use_dynamics_reward makes either one MOREC."""

    task: Annotated[str, tyro.conf.arg(aliases=["-t"])] = "walker2d-medium-expert-v2"
    """A D4RL or NeoRL name, a Minari id, or a Gymnasium id with --dataset."""
    checkpoint_seconds: float = 300.0
    """Save a checkpoint this often. SIGTERM and the end of training also save one."""
    algo_name: Literal["mopo", "mobile"] = "mopo"
    """mopo penalises the model's rewards, and mobile the critics' targets."""
    published_settings: bool = False
    """Run MOREC with the settings that polixir/morec gives this D4RL or NeoRL task and this
    --algo_name. Any flag that you give overrides them."""

    load_dynamics_path: Path | None = None
    """The dynamics cache: loaded if there, or else trained and saved there. Default: in the
    output folder."""
    dynamics_reward_path: Path | None = None
    """Holds a dynamics reward cache for each task. Default: in the output folder."""
    dynamics_from: Path | None = None
    """The folder of a job that has trained the dynamics. It is only read."""
    dynamics_reward_from: Path | None = None
    """The folder of a job that has learned the dynamics reward. It is only read."""

    epoch: int = 3000
    """Epochs of policy training. Each ends with an evaluation."""
    step_per_epoch: int = 1000
    """SAC updates in an epoch."""
    batch_size: int = 256
    """Rows in an update."""
    real_ratio: float = 0.05
    """The part of each batch that comes from the dataset."""
    lr_scheduler: bool = True
    """Lower the actor's learning rate to 0 along a cosine."""
    eval_episodes: int = 10
    """Deterministic episodes in an evaluation."""

    rollout_freq: int = 1000
    """Updates between rounds of model rollouts."""
    rollout_batch_size: int = 50_000
    """Rollouts in a round."""
    rollout_length: int = 1
    """The most steps in a rollout."""
    model_retain_epochs: int = 5
    """The model buffer has room for this many full rounds."""
    penalty_coef: float = 2.5
    """Weight of the uncertainty penalty."""
    num_samples: int = 10
    """MOBILE's penalty averages over this many next states from each elite."""
    transition_choice: Literal["random", "mean", "oracle"] = "random"
    """How a rollout step is chosen without the dynamics reward. random takes a random elite's
    sample, as MOPO and MOBILE do. mean takes the elites' mean, with no noise. oracle takes the
    candidate that is nearest the real environment's step, so it is not an offline method."""

    use_dynamics_reward: bool = False
    """Choose and end rollout steps by the dynamics reward."""
    reward_use_type: Literal["select_elite", "softmax_elite"] = "softmax_elite"
    """Take the best candidate, or sample one at temperature 0.1."""
    resample_num_in_transition: int = 1
    """Candidates drawn from each elite, for the dynamics reward or the oracle to choose from."""
    terminal_dynamics_reward: float = 0.6
    """A rollout ends at a step whose dynamics reward is below this. With calibration, 0.6 is the
    reward of a step that is wrong by a third of the data's mean step."""
    calibrate_dynamics_reward: bool = True
    """Measure each snapshot's two levels against this job's ensemble. Without this, the levels
    that were stored as the reward was learned are used."""
    minimal_rollout_length: int = 0
    """The dynamics reward ends no rollout within this many steps."""
    max_retain_num: int = 200
    """Use only this many of the newest snapshots."""
    ensemble_choosing_interval: int = 10
    """Use every n-th of the snapshots that --max_retain_num leaves."""
    d_clip: float = 0.999
    """The cap on each snapshot's probability that a transition is real."""
    load_min_max: bool = False
    """Scale each mapped logit by the largest stored level in place of 1."""
    reward_infer_batch_num: int = 20
    """Score a step's candidates in at least this many chunks, to bound memory."""
    distill_dynamics_reward: bool = False
    """Approximate the snapshots with one small network, which is refitted after every round."""
    dynamics_reward_device: str | None = None
    """Where the dynamics reward is learned and run. Default: --device."""

    FREE_ON_RESUME = OfflineConfig.FREE_ON_RESUME | {
        # Other jobs' models are compared by their records, so they may move.
        *("dynamics_from", "dynamics_reward_from"),
        *("epoch", "eval_episodes", "precision", "distill_dynamics_reward"),
        *("dynamics_reward_device", "reward_infer_batch_num"),
        # The settings that it stands for are compared one by one.
        "published_settings",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_dynamics()
        self.check_reward()
        require_positive(self, "hidden_dims", "num_q_ensemble", "actor_lr", "critic_lr", "alpha_lr")
        require_positive(self, "epoch", "step_per_epoch", "batch_size", "eval_episodes")
        require_positive(self, "rollout_freq", "rollout_batch_size", "rollout_length")
        require_positive(self, "model_retain_epochs", "num_samples", "resample_num_in_transition")
        require_positive(self, "max_retain_num", "ensemble_choosing_interval")
        require_positive(self, "reward_infer_batch_num", "d_clip")
        require_non_negative(self, "alpha", "penalty_coef", "minimal_rollout_length")
        require_non_negative(self, "terminal_dynamics_reward")
        require_fraction(self, "gamma", "tau", "real_ratio", "d_clip")
        if self.algo_name == "mobile" and self.n_elites < 2:
            raise BadInput(
                "MOBILE's penalty is a spread over elites: --n_elites must be 2 or more."
            )
        if self.use_dynamics_reward and self.transition_choice != "random":
            raise BadInput(
                f"--use_dynamics_reward and --transition_choice {self.transition_choice} would "
                "both choose each rollout step. Remove one."
            )
        if self.max_retain_num > MOST_SNAPSHOTS:
            raise BadInput(
                f"--max_retain_num must be at most {MOST_SNAPSHOTS}, as many as are kept."
            )
        for job, cache in _MODEL_FLAGS:
            if getattr(self, job) and getattr(self, cache):
                raise BadInput(f"--{job} and --{cache} name the same model. Remove one.")

    def free_in_a_pack(self) -> set[str]:
        return super().free_in_a_pack().union(*_MODEL_FLAGS)

    def schedules(self) -> dict[str, list[str]]:
        if not self.lr_scheduler:
            return {}
        return {"epoch": ["the actor's learning rate"]}


_MODEL_FLAGS = (
    ("dynamics_from", "load_dynamics_path"),
    ("dynamics_reward_from", "dynamics_reward_path"),
)


def settings_of(config: object, group: type[Any], changed_only: bool = False) -> dict[str, Any]:
    """Return the config's values for the fields of `group`, as a cache records them.

    With `changed_only`, values that are at their default are left out.
    """
    settings = plain_settings(config)
    if isinstance(config, DynamicsSettings):
        settings["dynamics_weight_decay"] = list(config.decay_by_layer)
    return {
        field.name: settings[field.name]
        for field in dataclasses.fields(group)
        if not changed_only or getattr(config, field.name) != field.default
    }


_NEED_DYNAMICS_REWARD = (
    *(field.name for field in dataclasses.fields(RewardSettings)),
    *("dynamics_reward_path", "dynamics_reward_device", "distill_dynamics_reward"),
    *("reward_use_type", "calibrate_dynamics_reward", "reward_infer_batch_num"),
    *("terminal_dynamics_reward", "minimal_rollout_length", "d_clip", "load_min_max"),
    *("max_retain_num", "ensemble_choosing_interval", "dynamics_reward_from"),
)


def idle_flags(config: MorecConfig) -> list[str]:
    """Return remarks on the flags that are set, but that other flags leave without effect.

    These are not errors, because a sweep's base sets such flags for all of its jobs.
    """
    need_reward = list(_NEED_DYNAMICS_REWARD)
    if config.transition_choice != "oracle":
        need_reward.append("resample_num_in_transition")
    rules = [
        (not config.use_dynamics_reward, "without --use_dynamics_reward", need_reward),
        (config.auto_alpha, "with --auto_alpha", ["alpha"]),
        (not config.auto_alpha, "without --auto_alpha", ["alpha_lr", "target_entropy"]),
        (config.algo_name != "mobile", "without --algo_name mobile", ["num_samples"]),
        (config.dataset is not None, "with --dataset", ["dataset_mirror"]),
    ]
    defaults = MorecConfig(**_presets(config))
    remarks = []
    for applies, reason, names in rules:
        changed = [name for name in names if getattr(config, name) != getattr(defaults, name)]
        if applies and changed:
            flags = ", ".join(_as_typed(name, getattr(config, name)) for name in changed)
            remarks.append(f"no effect {reason}: {flags}")
    return remarks


def _as_typed(name: str, value: object) -> str:
    if value is False:
        return f"--no_{name}"
    return f"--{name}"


def _presets(config: MorecConfig) -> dict[str, Any]:
    """Return the defaults that --published_settings changes."""
    if not config.published_settings:
        return {}
    settings = published_settings(config.task, config.algo_name)
    return settings | {"use_dynamics_reward": config.transition_choice == "random"}


def parse_flags(argv: Sequence[str] | None = None) -> MorecConfig:
    """Parse the policy trainer's flags, over any defaults that --published_settings gives."""
    return parse_config(MorecConfig, argv, prog=_PROGRAM, presets=_presets)


def parse_dynamics_flags(argv: Sequence[str] | None = None) -> DynamicsConfig:
    return parse_config(DynamicsConfig, argv, prog=f"{_PROGRAM}.dynamics")


def parse_reward_flags(argv: Sequence[str] | None = None) -> RewardConfig:
    return parse_config(RewardConfig, argv, prog=f"{_PROGRAM}.reward")
