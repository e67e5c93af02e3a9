"""An experiment with no file: `--grid KEY=VALUES ... -- COMMAND`."""

import itertools
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ..planning.experiment import Experiment, make_experiment
from ..planning.sweep import Sweep


def from_command(words: Sequence[str], name: str | None, style: str | None) -> Experiment:
    """The grid comes as overrides, so a later launch with other values withdraws nothing."""
    command = " ".join(word if word == "{python}" else shlex.quote(word) for word in words)
    sweep = Sweep(name or _name(words), command, style=style)
    return make_experiment(Path(command), sweep, Path.cwd())


def _name(words: Sequence[str]) -> str:
    """That of the script, or the module, or else the program."""
    for word, following in itertools.pairwise(words):
        if word.endswith((".py", ".sh")):
            break
        if word == "-m" and re.fullmatch(r"[\w.]*\w", following):
            return following.rpartition(".")[2]
    script = next(
        (word for word in words if re.fullmatch(r"[^-\s][^\s]*\.(py|sh)", word)), words[0]
    )
    return os.path.splitext(os.path.basename(script))[0].strip("{}") or "sweep"
