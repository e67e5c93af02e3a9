"""`python -m gen_sweep.algorithms.qmix.evaluate`: play a checkpoint, and film it."""

from ..common.exits import exit_codes
from ..common.stopping import immediate_stop

if __name__ == "__main__":
    with exit_codes(extra="qmix", resumes=False), immediate_stop():
        import json

        from .evaluation import evaluate, parse_flags

        print(json.dumps(evaluate(parse_flags())))
