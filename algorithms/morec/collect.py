"""`python -m gen_sweep.algorithms.morec.collect`: record a dataset in D4RL's format."""

from ..common.exits import exit_codes
from ..common.stopping import immediate_stop

if __name__ == "__main__":
    with exit_codes(extra="morec", resumes=False), immediate_stop():
        from .collecting.config import parse_flags

        config = parse_flags()

        from .collecting.run import collect

        collect(config)
