"""Reading a trainer's folder, and stopping a trainer at an exact moment."""

import contextlib
import json
import signal

import pytest

from gen_sweep.algorithms.common.exits import Stopped


class Killed(BaseException):
    """Stands for SIGKILL: nothing gets to save."""


def read_metrics(folder):
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


@contextlib.contextmanager
def interrupted(owner, method, call, kill=False):
    """SIGTERM, or a kill, comes as `method` is called for the `call`-th time."""
    original, calls = getattr(owner, method), []

    def counted(*arguments, **options):
        calls.append(None)
        if len(calls) == call:
            if kill:
                raise Killed
            signal.raise_signal(signal.SIGTERM)
        return original(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed if kill else Stopped):
        patch.setattr(owner, method, counted)
        yield
