"""`gen-sweep rerun EXP`: run jobs again, whatever became of them."""

from argparse import Namespace

from .again import launch_again


def main(arguments: Namespace) -> int:
    return launch_again(arguments, redo=True, set_aside=not arguments.resume)
