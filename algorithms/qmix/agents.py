"""The one recurrent network that all agents share.

Shapes name R rows, E copies of the environment, N agents, K tasks and A actions.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .config import Decomposition
from .recurrence import unroll
from .replay import Batch
from .teams.interface import Spec


class Values(NamedTuple):
    """An agent's values for each of its actions."""

    preference: Tensor
    """[..., A]: the greedy action is the available one with the highest preference."""
    utility: Tensor
    """[..., K, A]: what each task's mixer gets if that action is taken."""

    def greedy(self, available: Tensor) -> Tensor:
        """Return the best available action, or action 0 if none is available.

        Only the preferences are masked, so the mask's -inf never reaches a value.
        """
        return self.preference.masked_fill(available == 0, -torch.inf).argmax(dim=-1)

    def of(self, action: Tensor) -> Tensor:
        """Return each task's utility [..., K] for the given actions [...]."""
        index = action[..., None, None].expand(*self.utility.shape[:-1], 1)
        return self.utility.gather(-1, index).squeeze(-1)


def decomposed_values(q: Tensor, score: Tensor, variant: Decomposition) -> Values:
    """Combine the tasks' action values as this variant of --decomposition does.

    `q` is [..., K, A]. `score` is [..., K, 1], and sums to 1 over the tasks.
    """
    if variant == "task_rnn_all_wo_task":
        return Values((score * q).sum(dim=-2), score * q)
    ranking = q if variant == "task_rnn_max" else score
    chosen = torch.zeros_like(ranking).scatter(-2, ranking.argmax(dim=-2, keepdim=True), 1)
    weight = {"task_rnn": score * chosen, "task_rnn_max": chosen, "task_rnn_all": score}[variant]
    return Values((chosen * q).sum(dim=-2), weight * q)


class Agents(nn.Module):
    """The agents' shared Q-network. An agent sees its observation, its last action and its id."""

    actions: Tensor
    ids: Tensor

    def __init__(self, spec: Spec, units: int, tasks: int, variant: Decomposition) -> None:
        super().__init__()
        self._tasks = tasks
        self._variant = variant
        self.encoder = nn.Linear(spec.observation + spec.actions + spec.agents, units)
        self.cell = nn.GRUCell(units, units)
        self.values = nn.Linear(units, tasks * spec.actions)
        self.scores = None
        if variant not in ("none", "task_rnn_max"):
            self.scores = nn.Linear(units, tasks)
        self.register_buffer("actions", torch.arange(spec.actions), persistent=False)
        self.register_buffer("ids", torch.eye(spec.agents), persistent=False)

    def inputs(self, observation: Tensor, last_action: Tensor) -> Tensor:
        """Build the inputs [R * N, I] from observations [R, N, O] and last actions [R, N]."""
        one_hot = (last_action.unsqueeze(2) == self.actions).float()
        ids = self.ids.expand(len(observation), -1, -1)
        return torch.cat([observation, one_hot, ids], dim=2).flatten(end_dim=1)

    def step(self, inputs: Tensor, hidden: Tensor) -> tuple[Values, Tensor]:
        """Run one time step from `hidden` [E, N, H]. Return the values and the next state."""
        hidden = self.cell(self.encoder(inputs).relu_(), hidden.flatten(end_dim=1)).view_as(hidden)
        return self._values(hidden), hidden

    def replay(self, inputs: Tensor, batch: Batch) -> Values:
        """Run a batch of whole episodes, and return values whose leading axes are [R, N]."""
        agents = len(self.ids)
        sizes = [size * agents for size in batch.sizes]
        hidden = unroll(self.cell, self.encoder(inputs).relu_(), sizes)
        return self._values(hidden.view(-1, agents, hidden.shape[1]))

    def _values(self, hidden: Tensor) -> Values:
        q = self.values(hidden).unflatten(-1, (self._tasks, -1))
        if self._variant == "none":
            return Values(q.squeeze(-2), q)
        score = q  # task_rnn_max has no scores, and ranks the tasks by their values
        if self.scores:
            score = self.scores(hidden).softmax(dim=-1).unsqueeze(-1)
        return decomposed_values(q, score, self._variant)
