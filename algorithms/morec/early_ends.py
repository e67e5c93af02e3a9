"""Warning when the dynamics reward ends almost every rollout, or almost none."""

import math
import statistics
from collections import deque
from collections.abc import Mapping

from ..common.progress import say
from .config import MorecConfig

_ROUNDS = 5
_ALMOST_ALL, _ALMOST_NONE = 0.95, 0.001
_MANY_STEPS = 0.1
_UNCALIBRATED = (
    "With --no_calibrate_dynamics_reward, the threshold may not suit this ensemble. Remove that "
    "flag, or change --terminal_dynamics_reward."
)


class EarlyEnds:
    """Warns if the dynamics reward ends almost all rollouts early, or almost none.

    It judges a few rounds together, and gives each of its two warnings once.
    """

    def __init__(self, config: MorecConfig, calibration: Mapping[str, float]) -> None:
        self._config = config
        self._calibration = calibration
        rounds = math.ceil(config.epoch * config.step_per_epoch / config.rollout_freq)
        self._rounds: deque[Mapping[str, float]] = deque(maxlen=min(_ROUNDS, rounds))
        self._warned: set[bool] = set()

    def review(self, round_metrics: Mapping[str, float]) -> None:
        """Take in the metrics of one more round of rollouts, and warn if that is called for."""
        self._rounds.append(round_metrics)
        if len(self._rounds) != self._rounds.maxlen:
            return
        share = statistics.fmean(metrics["rollout/ended_early"] for metrics in self._rounds)
        length = statistics.fmean(metrics["rollout/length"] for metrics in self._rounds)
        too_many = share >= _ALMOST_ALL
        if (too_many or share <= _ALMOST_NONE) and too_many not in self._warned:
            self._warned.add(too_many)
            reason = self._why_so_many() if too_many else self._why_so_few()
            say(
                f"warning: seed {self._config.seed}: the dynamics reward ends {share:.1%} of "
                f"rollouts early, and they last {length:.1f} of {self._config.rollout_length} "
                f"steps. {reason}"
            )

    def _why_so_many(self) -> str:
        real, model = (self._calibration[f"dynamics_reward/{k}_below"] for k in ("real", "model"))
        if not self._config.calibrate_dynamics_reward:
            return _UNCALIBRATED
        if real > _MANY_STEPS:
            return (
                f"Even {real:.0%} of real steps score below --terminal_dynamics_reward "
                f"{self._config.terminal_dynamics_reward}. Lower it, or raise --d_clip."
            )
        if model > _MANY_STEPS:
            return (
                f"The ensemble is likely too inaccurate: from the data's own states and actions, "
                f"{model:.0%} of its steps score too low. Give it more data, or a higher "
                "--dynamics_max_epochs."
            )
        return (
            "The ensemble is sound on the data, so the policy is likely leaving it. That is usual "
            "early in training. If it lasts, raise --penalty_coef or --real_ratio."
        )

    def _why_so_few(self) -> str:
        config = self._config
        if config.minimal_rollout_length >= config.rollout_length:
            return "Set --minimal_rollout_length below --rollout_length to let it end any."
        if not config.calibrate_dynamics_reward:
            return _UNCALIBRATED
        if config.terminal_dynamics_reward < MorecConfig.terminal_dynamics_reward:
            return (
                f"--terminal_dynamics_reward {config.terminal_dynamics_reward} is likely too low. "
                f"The reward is calibrated for {MorecConfig.terminal_dynamics_reward}."
            )
        return (
            "Likely the policy stays where the ensemble is accurate, which does no harm. If "
            "eval/return falls while train/q rises, raise --terminal_dynamics_reward."
        )
