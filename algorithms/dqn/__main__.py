from ..common.exits import exit_codes
from ..common.stopping import immediate_stop

if __name__ == "__main__":
    with exit_codes(extra="dqn"), immediate_stop():
        from ..common.packs import read_jobs
        from .config import parse_flags

        jobs = read_jobs(parse_flags)  # before torch, so that --help and typos answer at once

        from .train import train_pack

        train_pack(jobs)
