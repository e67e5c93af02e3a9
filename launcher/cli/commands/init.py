"""`gen-sweep init [FILE]`: write a commented experiment to start from."""

import re
import shlex
from argparse import Namespace
from pathlib import Path

from ...errors import SweepError
from ..views.launch import say_next

_STARTERS = Path(__file__).parents[2] / "starters"
_FORMS = {".py": "py", ".yaml": "yaml", ".yml": "yaml"}


def init(arguments: Namespace) -> int:
    """Write a starter experiment, and a stand-in train.py if there is none."""
    path = Path(arguments.file)
    trainer = Path("train.py")
    if path.suffix.lower() not in _FORMS or path == trainer:
        raise SweepError(f"{path}: name a .py or .yaml file for the experiment.")
    if path.exists():
        raise SweepError(f"{path} exists, and is kept. Name another: gen-sweep init other.py")
    placeholders = {
        "FILE": shlex.quote(" ".join(str(path).split())),
        "NAME": re.sub(r"\W", "_", path.stem),
    }
    starter = (_STARTERS / f"experiment.{_FORMS[path.suffix.lower()]}.txt").read_text()
    path.parent.mkdir(parents=True, exist_ok=True)
    text = re.sub("FILE|NAME", lambda match: placeholders[match[0]], starter)
    path.write_text(text, encoding="utf-8")
    written = str(path)
    if not trainer.exists():
        trainer.write_text((_STARTERS / "train.py.txt").read_text())
        written += ", and a stand-in train.py"
    dry_run = f"gen-sweep {placeholders['FILE']} --dry-run"
    say_next(f"Wrote {written}. List its jobs with:", dry_run)
    return 0
