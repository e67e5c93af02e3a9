"""`--dry-run`: a table on a terminal, runnable shell lines in a pipe, or a batch script."""

import operator
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from ...launch.drafts import program_of
from ...launch.scripts import invocation, parameter_files
from ...loading.experiment import Experiment
from ...loading.request import Request
from ...parameters.jobs import JOB_DIR, JOB_ID, SEARCH, Job, with_job_dir
from ...parameters.paths import Mover
from ...parameters.shell import DEFINE_NEWLINE, NEWLINE, quote, shell_words
from ...planning.needs import variables_with, with_folders
from ...records.plans import Program
from ...store.paths import needed_folders

_shell = operator.attrgetter("shell")


def show_listing(requests: Sequence[Request], script: str | None) -> None:
    """Print a dry run: the batch script if there is one, and otherwise the jobs."""
    if script is None and sys.stdout.isatty():
        from .launch import show_dry_run

        show_dry_run(requests)
    elif script:
        sys.stdout.buffer.write(os.fsencode(script))
    else:
        sys.stdout.buffer.writelines(map(os.fsencode, _shell_lines(requests)))


def _shell_lines(requests: Sequence[Request]) -> Iterator[str]:
    """Yield a line that runs each job.

    The line gives the job what a worker would, except that it has no GPU, and that a scratch
    folder stands in for the job's own.
    """
    for stage in requests:
        program = program_of(stage)
        has_files = program.wandb_literals is not None or program.config_literals is not None
        if program.own_folder or has_files or stage.experiment.needs or not program.takes_arguments:
            lines = _lines_job_by_job(stage, program)
        else:
            lines = _lines_from_template(stage, program)
        for line in lines:
            if NEWLINE in line:
                line = DEFINE_NEWLINE + line
            yield line


def _lines_job_by_job(request: Request, program: Program) -> Iterator[str]:
    scratch = _scratch(request.experiment)
    for job in request.listed:
        job_dir = f"{scratch}/{job.id}"
        job_program, params, arguments = _on_scratch(request.experiment, program, job)
        write_files = ""
        for path, text in parameter_files(job_program, params, job_dir).items():
            write_files += f"printf %s {quote(text)} > {quote(path)} && "
        line = _line(job_program, arguments, job_dir, before=write_files)
        if any(ids[0].startswith(SEARCH) for ids in (job.needs or {}).values()):
            line = f"# Once there is a winner: {line}"
        yield f"{line}\n"


def _lines_from_template(request: Request, program: Program) -> Iterator[str]:
    """Build the start of the line once, which is faster when only ids and parameters differ."""
    scratch = _scratch(request.experiment)
    blank_id = "0" * 32
    template = _line(program, [], f"{scratch}/{blank_id}")
    # Its braces have put each placeholder inside single quotes, so the folder is escaped for those.
    scratch_in_quotes = quote(f"{scratch}/{{}}").removeprefix("'").removesuffix("{}'")
    for job in request.listed:
        arguments = "".join(map(_shell, job.parameters))
        if "{job_" in arguments:
            arguments = arguments.replace(JOB_DIR, scratch_in_quotes + job.id)
            arguments = arguments.replace(JOB_ID, job.id)
        yield f"{template.replace(blank_id, job.id)}{arguments}\n"


def _scratch(experiment: Experiment) -> str:
    return f"{experiment.directory}/runs/.dry-run/{experiment.sweep.name}"


def _on_scratch(
    experiment: Experiment, program: Program, job: Job
) -> tuple[Program, dict[str, Any], list[str]]:
    """Return a job's program, parameters and arguments, with its needs in scratch folders.

    Those are the folders that the lines of the upstream jobs write to.
    """
    if not job.needs:
        return program, job.params, job.arguments
    scratch = {need.sweep.name: _scratch(need) for need in experiment.needs}
    folders = needed_folders("", scratch, job.needs)
    env = variables_with(folders, program.env, program.env)
    program = replace(program, command=with_folders(program.command, folders), env=env)
    params = job.params
    arguments = job.arguments
    for need in experiment.needs:
        move = Mover(str(need.run_folder), scratch[need.sweep.name])
        params = move.within(params)
        arguments = move.within(arguments)
    return program, params, arguments


def _line(program: Program, arguments: list[str], job_dir: str, before: str = "") -> str:
    if not program.takes_arguments:
        arguments = []
    words = with_job_dir([*program.command, *arguments], job_dir)
    argv, env, directory = invocation(program, words, job_dir, os.environ | program.env)
    ordered = {name: env[name] for name in ("GEN_SWEEP_JOB_DIR", "GEN_SWEEP_JOB_ID")} | env
    variables = " ".join(f"{name}={quote(value)}" for name, value in ordered.items())
    enter = ""
    if directory != os.getcwd():
        enter = f"cd {quote(directory)} && "
    return f"mkdir -p {quote(job_dir)} && {enter}{before}{variables}{shell_words(argv)}"
