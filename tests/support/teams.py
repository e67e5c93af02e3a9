"""Random episodes, and a player for any task."""

import torch

from gen_sweep.algorithms.qmix.agents import Agents
from gen_sweep.algorithms.qmix.config import parse_flags
from gen_sweep.algorithms.qmix.decomposition import make_tasks
from gen_sweep.algorithms.qmix.playing import Player
from gen_sweep.algorithms.qmix.replay import Layout
from gen_sweep.algorithms.qmix.teams.interface import Spec
from gen_sweep.algorithms.qmix.teams.tasks import make_team

SPEC = Spec(agents=3, observation=4, state=5, actions=4, limit=9)


def random_episode(steps, tasks=1, terminated=True):
    layout = Layout(SPEC, tasks)
    rows = torch.randn(steps + 1, layout.width)
    fields = layout.unpack(rows)
    fields.available.copy_(torch.rand(fields.available.shape) < 0.5)
    fields.available[..., 1] = 1
    fields.last_action.copy_(torch.randint(SPEC.actions, fields.last_action.shape))
    fields.last_action[0] = -1
    fields.terminated.zero_()[-1] = terminated
    return rows


def make_player(*flags, copies=1):
    torch.manual_seed(0)
    config = parse_flags(flags)
    team = make_team(config, copies)
    tasks = make_tasks(config, team.spec)
    return Player(team, Agents(team.spec, 8, tasks.number, config.decomposition), tasks)
