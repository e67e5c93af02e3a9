"""The settings that polixir/morec's two sweeps give each D4RL and NeoRL task."""

import difflib
from typing import Any

from ..common.exits import BadInput

Settings = dict[str, Any]

_BOTH_METHODS: Settings = {
    "use_dynamics_reward": True,
    "auto_alpha": True,
    "rollout_batch_size": 2000,
    "rollout_length": 100,
    "resample_num_in_transition": 2,
    "max_retain_num": 400,
    "reward_infer_batch_num": 4,
    "d_clip": 1.0,
}
_BY_METHOD: dict[str, Settings] = {
    "mopo": {},
    "mobile": {"ensemble_choosing_interval": 40, "alpha": 0.1},
}

# MOREC-MOPO's penalty and way to choose a candidate, and then MOREC-MOBILE's penalty.
_BY_TASK = {
    "hopper-random-v2": (10.0, "select_elite", 7.5),
    "hopper-medium-v2": (15.0, "softmax_elite", 1.5),
    "hopper-medium-replay-v2": (15.0, "softmax_elite", 0.5),
    "hopper-medium-expert-v2": (15.0, "softmax_elite", 1.5),
    "walker2d-random-v2": (1.0, "softmax_elite", 1.0),
    "walker2d-medium-v2": (0.5, "softmax_elite", 0.75),
    "walker2d-medium-replay-v2": (0.25, "select_elite", 0.1),
    "walker2d-medium-expert-v2": (1.0, "softmax_elite", 0.25),
    "halfcheetah-random-v2": (0.5, "softmax_elite", 0.25),
    "halfcheetah-medium-v2": (0.5, "select_elite", 0.25),
    "halfcheetah-medium-replay-v2": (0.5, "softmax_elite", 0.25),
    "halfcheetah-medium-expert-v2": (0.5, "select_elite", 1.0),
    "Hopper-v3-L": (2.0, "select_elite", 0.5),
    "Hopper-v3-M": (20.0, "select_elite", 2.0),
    "Hopper-v3-H": (20.0, "select_elite", 2.5),
    "Walker2d-v3-L": (2.0, "softmax_elite", 0.75),
    "Walker2d-v3-M": (2.0, "softmax_elite", 0.25),
    "Walker2d-v3-H": (2.0, "select_elite", 0.1),
    "HalfCheetah-v3-L": (2.0, "select_elite", 1.0),
    "HalfCheetah-v3-M": (2.0, "select_elite", 0.5),
    "HalfCheetah-v3-H": (2.0, "softmax_elite", 0.75),
}

_EXCEPTIONS: dict[tuple[str, str], Settings] = {
    ("mopo", "Hopper-v3-L"): {"auto_alpha": False, "alpha": 0.1},
    ("mopo", "Hopper-v3-M"): {"real_ratio": 0.5},
    ("mopo", "Hopper-v3-H"): {"auto_alpha": False, "real_ratio": 0.5},
    ("mobile", "hopper-random-v2"): {"deterministic_backup": True},
    ("mobile", "walker2d-medium-v2"): {"dynamics_max_epochs": 30},
    ("mobile", "halfcheetah-medium-expert-v2"): {"real_ratio": 0.5},
    ("mobile", "Hopper-v3-H"): {"auto_alpha": False},
    ("mobile", "Walker2d-v3-H"): {"real_ratio": 0.5},
}


def published_settings(task: str, algo_name: str) -> Settings:
    """Return the flags of MOREC-MOPO or MOREC-MOBILE for this task, where they are not defaults."""
    if task not in _BY_TASK:
        near = difflib.get_close_matches(task, _BY_TASK, n=1)
        fix = "Remove the flag, and give the settings yourself."
        if near:
            fix = f"Did you mean {near[0]!r}? If not, remove the flag."
        raise BadInput(f"--published_settings: {task!r} is not a D4RL or NeoRL task. {fix}")
    mopo_penalty, mopo_choice, mobile_penalty = _BY_TASK[task]
    settings = _BOTH_METHODS | _BY_METHOD[algo_name]
    if algo_name == "mopo":
        settings |= {"penalty_coef": mopo_penalty, "reward_use_type": mopo_choice}
    else:
        settings |= {"penalty_coef": mobile_penalty}
    return settings | _EXCEPTIONS.get((algo_name, task), {})
