from ..common.exits import exit_codes
from ..common.stopping import immediate_stop

if __name__ == "__main__":
    with exit_codes(extra="qmix"), immediate_stop():
        from .config import parse_flags

        config = parse_flags()  # before torch is imported, so that --help and typos answer at once

        from .train import train

        train(config)
