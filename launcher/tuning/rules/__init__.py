"""The rules that decide what a search runs next. Each rule is one file."""

from ..standings import Standings
from .base import Choose, Rule, in_order
from .halving import Halving
from .hyperband import Hyperband
from .settle import Settle


def rule_for(search: Standings, choose: Choose = in_order) -> Rule:
    """Return the rule that the search's settings ask for. `choose` picks each new candidate."""
    if search.tuning.settle:
        return Settle(search)
    if search.tuning.early_terminate:
        return Hyperband(search, choose)
    return Halving(search, choose)
