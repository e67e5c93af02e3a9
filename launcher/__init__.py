"""The sweep launcher. Experiment files need `Sweep` or `Study`. docs/library.md has the rest."""

import importlib
from typing import TYPE_CHECKING, Any

from .errors import ActionFailed, SweepError
from .planning.study import Study
from .planning.sweep import Sweep

# Every experiment file and worker imports this package, so the library loads on first use.
_LAZY = {
    "api.listing": ("Job", "jobs"),
    "api.launches": ("plan", "rerun", "run"),
    "api.starting": ("Launch",),
    "api.statuses": ("Overview", "Status", "status", "sweeps", "watch"),
    "api.logs": ("Chunk", "Logs", "logs"),
    "api.control": ("Stopped", "attach_command", "pull", "stop"),
    "api.steering": ("steer",),
    "api.cleaning": ("clean",),
    "api.changes": ("CodeVersion", "changes"),
    "api.accepting": ("Accepted", "accept"),
    "api.replays": ("Replay",),
    "api.debugging": ("debug",),
    "api.upkeep": ("doctor",),
    "api.reports": ("best", "curves", "report"),
    "api.appendices": ("appendix",),
    "api.bundles": ("Bundled", "bundle"),
    "api.outcomes": ("Curves", "Point", "Report", "Winner", "Winners"),
    "results.searches": ("Search",),
    "results.importances": ("ParameterRanking",),
    "tuning.importance": ("Importance",),
    "results.settling": ("Comparison",),
    "results.explanations": ("Explanation",),
    "backends.protocol": ("Finding", "HostsChecked", "Leftover", "Started", "Waiting"),
    "results.formats.records": ("Group",),
}

__all__ = [
    "Accepted",
    "ActionFailed",
    "Bundled",
    "Chunk",
    "CodeVersion",
    "Comparison",
    "Curves",
    "Explanation",
    "Finding",
    "Group",
    "HostsChecked",
    "Importance",
    "Job",
    "Launch",
    "Leftover",
    "Logs",
    "Overview",
    "ParameterRanking",
    "Point",
    "Replay",
    "Report",
    "Search",
    "Started",
    "Status",
    "Stopped",
    "Study",
    "Sweep",
    "SweepError",
    "Waiting",
    "Winner",
    "Winners",
    "accept",
    "appendix",
    "attach_command",
    "best",
    "bundle",
    "changes",
    "clean",
    "curves",
    "debug",
    "doctor",
    "jobs",
    "logs",
    "plan",
    "pull",
    "report",
    "rerun",
    "run",
    "status",
    "steer",
    "stop",
    "sweeps",
    "watch",
]

if TYPE_CHECKING:
    from .api.accepting import Accepted, accept
    from .api.appendices import appendix
    from .api.bundles import Bundled, bundle
    from .api.changes import CodeVersion, changes
    from .api.cleaning import clean
    from .api.control import Stopped, attach_command, pull, stop
    from .api.debugging import debug
    from .api.launches import plan, rerun, run
    from .api.listing import Job, jobs
    from .api.logs import Chunk, Logs, logs
    from .api.outcomes import Curves, Point, Report, Winner, Winners
    from .api.replays import Replay
    from .api.reports import best, curves, report
    from .api.starting import Launch
    from .api.statuses import Overview, Status, status, sweeps, watch
    from .api.steering import steer
    from .api.upkeep import doctor
    from .backends.protocol import Finding, HostsChecked, Leftover, Started, Waiting
    from .results.explanations import Explanation
    from .results.formats.records import Group
    from .results.importances import ParameterRanking
    from .results.searches import Search
    from .results.settling import Comparison
    from .tuning.importance import Importance
else:

    def __getattr__(name: str) -> Any:
        for module, names in _LAZY.items():
            if name in names:
                return getattr(importlib.import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
