"""`gen-sweep run EXP`: plan and start."""

from argparse import Namespace

from .plan import with_source
from .starting import start


def main(arguments: Namespace) -> int:
    return with_source(arguments, start)
