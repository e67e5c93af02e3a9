"""`gen-sweep run EXP`: plan and start, here, on other hosts, or under Slurm."""

from argparse import Namespace

from ..errors import SweepError
from .flags import check_folder_flags, names_folder, read_request
from .plan import launch_here
from .starting import start

_ONLY_WITH_HOSTS = ("sync", "skip_bad_hosts", "hand_over")
_ONLY_HERE = ("no_tmux", "smoke", "output")


def main(arguments: Namespace) -> int:
    _check_flags(arguments)
    if names_folder(arguments):
        from .again import launch_again

        check_folder_flags(arguments)
        return launch_again(arguments)
    request = read_request(arguments)
    if arguments.hosts is not None:
        from .on_hosts import run_on_hosts

        return run_on_hosts(request, arguments)
    if arguments.slurm:
        from .on_slurm import run_on_slurm

        return run_on_slurm(request, arguments)
    return launch_here(request, arguments, start)


def _check_flags(arguments: Namespace) -> None:
    place = "--hosts" if arguments.hosts is not None else "--slurm" if arguments.slurm else None
    for name in (*_ONLY_WITH_HOSTS, *_ONLY_HERE):
        flag = f"--{name.replace('_', '-')}"
        if getattr(arguments, name):
            if name in _ONLY_WITH_HOSTS and place != "--hosts":
                raise SweepError(f"{flag} goes with --hosts.")
            if name in _ONLY_HERE and place:
                raise SweepError(f"{flag} is for this machine, so it does not go with {place}.")
    if place and names_folder(arguments):
        raise SweepError(
            f"{place} needs the experiment file. Without it, a run folder's jobs start again "
            "where they ran."
        )
