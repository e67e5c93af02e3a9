"""`--dry-run`: a table on a terminal, runnable shell lines in a pipe, or JSON."""

import operator
import os
import sys
from collections.abc import Iterator

from ..planning.jobs import JOB_DIR, program_words, with_job_dir
from ..planning.shell import DEFINE_NEWLINE, NEWLINE, quote, shell_words
from ..running.programs import missing_script
from ..running.request import Request
from ..state.records import json_line
from .flags import warn

_shell = operator.attrgetter("shell")


def dry_run(request: Request, as_json: bool, checks_script: bool = True) -> int:
    words = program_words(request.experiment.sweep)
    if checks_script and (problem := missing_script(words, request.experiment.directory)):
        warn(f"{request.experiment.path}: {problem}")
    if sys.stdout.isatty() and not as_json:
        from .summary import show_dry_run  # rich is slow to import

        show_dry_run(request)
    else:
        lines = _json_lines(request) if as_json else _shell_lines(request)
        sys.stdout.buffer.writelines(map(os.fsencode, lines))
    return 0


def _json_lines(request: Request) -> Iterator[str]:
    program = program_words(request.experiment.sweep)
    folder = str(request.experiment.run_folder)
    for job in request.jobs:
        argv = with_job_dir([*program, *job.arguments], f"{folder}/{job.id}")
        yield json_line({"id": job.id, "params": job.params, "argv": argv})


def _shell_lines(request: Request) -> Iterator[str]:
    """Each line gives the job what a worker would, except a GPU."""
    experiment = request.experiment
    # Where a value has {job_dir}, its braces have already put it inside single quotes.
    inside_quotes = quote(f"{experiment.run_folder}/{{}}")[1:-3]
    plain = quote(f"{experiment.run_folder}/")
    elsewhere = experiment.directory != experiment.directory.cwd()
    enter = f"cd {quote(str(experiment.directory))} && " if elsewhere else ""
    env = "".join(f" {name}={quote(value)}" for name, value in experiment.env.items())
    program = env + shell_words(program_words(experiment.sweep))
    for job in request.jobs:
        job_dir = plain + job.id
        line = (
            f"{enter}mkdir -p {job_dir} && GEN_SWEEP_JOB_DIR={job_dir} GEN_SWEEP_JOB_ID={job.id}"
            f"{program}{''.join(map(_shell, job.parameters))}\n"
        ).replace(JOB_DIR, inside_quotes + job.id)
        yield DEFINE_NEWLINE + line if NEWLINE in line else line
