"""DQN's targets and loss. Leading axes, such as one of seeds, are kept apart throughout."""

import torch
from torch import Tensor
from torch.nn import functional


def dueling_q(outputs: Tensor) -> Tensor:
    """Return Q = V + advantage - mean(advantage), of shape [..., A].

    `outputs` [..., 1 + A] holds the state's value V, and then each action's advantage.
    """
    value, advantage = outputs[..., :1], outputs[..., 1:]
    return advantage + (value - advantage.mean(-1, keepdim=True))


def q_targets(r_t: Tensor, discount_t: Tensor, q_t: Tensor, q_t_selector: Tensor | None) -> Tensor:
    """Return the targets r_t + discount_t q_t[argmax q_t_selector], of shape [..., B].

    `r_t` and `discount_t` are [..., B], and the action values are [..., B, A]. Double Q-learning
    selects by the online network's values. If the selector is None, `q_t` selects for itself.
    """
    if q_t_selector is None:
        return torch.addcmul(r_t, discount_t, q_t.amax(-1))
    return torch.addcmul(r_t, discount_t, taken(q_t, q_t_selector.argmax(-1)))


def taken(q: Tensor, action: Tensor) -> Tensor:
    """Return the values [...] of the given actions [...], out of all actions' values [..., A]."""
    return q.gather(-1, action.unsqueeze(-1)).squeeze(-1)


def huber_loss(q_tm1: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    """Return mean(weight huber(q_tm1 - target)). The inputs are [..., B], and the loss [...]."""
    rows = functional.huber_loss(q_tm1, target, reduction="none")
    if weight is not None:
        rows = rows * weight
    return rows.mean(-1)
