"""`gen-sweep rerun EXP`: run jobs again, whatever became of them."""

from argparse import Namespace

from .launching import from_folder
from .starting import start


def main(arguments: Namespace) -> int:
    return start(from_folder(arguments, redo=True, set_aside=not arguments.resume), arguments)
