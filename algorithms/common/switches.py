"""Refusing a job whose sweep turned a switch off, when the switch is on all the same.

By default a sweep passes no flag for False. A switch that is on by default, or that a preset turns
on, would stay on, and an ablation would compare a method with itself.
"""

import json
from pathlib import Path

from .exits import BadInput


def require_switches_as_swept(config: object, job_dir: Path) -> None:
    """Raise BadInput if the job's params.json has False for a switch that `config` has on."""
    try:
        parameters = json.loads((job_dir / "params.json").read_bytes())
    except FileNotFoundError:
        return
    for name, value in parameters.items():
        if value is False and getattr(config, name.replace("-", "_"), None) is True:
            raise BadInput(
                f"the sweep sets {name} to False, but passes no flag for that, and --{name} is on "
                'unless it is turned off. Give the sweep style="negate".'
            )
