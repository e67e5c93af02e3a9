"""DQN's targets and loss. Leading axes, such as one of seeds, are kept apart throughout."""

import torch
from torch import Tensor
from torch.nn import functional


def dueling_q(outputs: Tensor) -> Tensor:
    """From a value and then A advantages, [..., 1 + A], to Q = V + A - mean(A): [..., A]."""
    value, advantage = outputs[..., :1], outputs[..., 1:]
    return advantage + (value - advantage.mean(-1, keepdim=True))


def q_targets(r_t: Tensor, discount_t: Tensor, q_t: Tensor, q_t_selector: Tensor | None) -> Tensor:
    """r_t + discount_t q_t[argmax q_t_selector]: [..., B] and [..., B, A] -> [..., B].

    Double Q selects by the online network. With None, q_t selects for itself.
    """
    if q_t_selector is None:
        return torch.addcmul(r_t, discount_t, q_t.amax(-1))
    return torch.addcmul(r_t, discount_t, taken(q_t, q_t_selector.argmax(-1)))


def taken(q: Tensor, action: Tensor) -> Tensor:
    return q.gather(-1, action.unsqueeze(-1)).squeeze(-1)


def huber_loss(q_tm1: Tensor, target: Tensor, weight: Tensor | None) -> Tensor:
    """mean(weight huber(q_tm1 - target)), weighted row by row: [..., B] -> [...]."""
    rows = functional.huber_loss(q_tm1, target, reduction="none")
    return (rows if weight is None else rows * weight).mean(-1)
