"""From `--task` to a team. Each family is imported only when it is asked for."""

import importlib

from ...common.exits import BadInput, missing_extra
from ..config import QMIXConfig
from .interface import Team, require_known

# A family's module, and the extra that it needs.
_FAMILIES = {
    "matrix": ("matrix", "qmix"),
    "mpe": ("particles", "mpe"),
    "pettingzoo": ("parallel_api", "mpe"),
    "smac": ("starcraft", "qmix"),
    "smaclite": ("smaclite", "qmix"),
    "smax": ("smax", "smax"),
}
_EXAMPLES = (
    *("matrix/two_step", "matrix/dependency", "mpe/simple_tag", "mpe/simple_spread"),
    *("smac/3m", "smac/2s3z", "smaclite/2s3z", "smax/3m", "smax/2s3z", "pettingzoo/MODULE"),
)


def make_team(config: QMIXConfig, copies: int) -> Team:
    """Make `copies` copies of the environment that --task names, cut to any --episode_limit."""
    if config.family not in _FAMILIES:
        require_known(config.task, _EXAMPLES)
    module, extra = _FAMILIES[config.family]
    try:
        team: Team = importlib.import_module(f".{module}", __package__).make_team(config, copies)
    except ModuleNotFoundError as error:
        raise BadInput(missing_extra(error, extra)) from error
    if config.episode_limit:
        team.spec = team.spec._replace(limit=min(config.episode_limit, team.spec.limit))
    return team
