"""Bringing MOREC's checkpoints of earlier formats up to today's."""

from typing import Any

from torch import Tensor


def upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Return a checkpoint's state in the present format.

    Format 1 had no axis of seeds for alpha, and its student learned an uncalibrated reward.
    """
    if state["format"] > 1:
        return state
    agent = state["agent"]
    agent["actor"] = actor_weights(state)
    agent["log_alpha"] = agent["log_alpha"].view(1)
    # Alpha follows the actor's weights in its optimiser, and has moments only if it was learned.
    moments = agent["actor_adam"]["state"].get(len(agent["actor"]))
    if moments:
        moments |= {name: moments[name].view(1) for name in ("exp_avg", "exp_avg_sq")}
    return state | {"moment": [state["step"]], "student": None, "filled_at": -1}


def actor_weights(state: dict[str, Any]) -> dict[str, Tensor]:
    """Return a checkpoint's actor weights, without the action bounds that format 1 also stored."""
    return {name: x for name, x in state["agent"]["actor"].items() if name.startswith("net.")}
