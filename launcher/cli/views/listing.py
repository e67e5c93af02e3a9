"""`--dry-run`: a table on a terminal, runnable shell lines in a pipe, or a batch script."""

import operator
import os
import sys
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from ...launch.drafts import program_of
from ...launch.scripts import invocation, wandb_files
from ...loading.experiment import Experiment
from ...loading.request import Request
from ...parameters.jobs import JOB_DIR, JOB_ID, SEARCH, Job, with_job_dir
from ...parameters.paths import Mover
from ...parameters.shell import DEFINE_NEWLINE, NEWLINE, quote, shell_words
from ...planning.needs import variables_with, with_folders
from ...records.plans import Program
from ...store.paths import needed_folders

_shell = operator.attrgetter("shell")


def show_listing(request: Request, script: str | None) -> None:
    if script is None and sys.stdout.isatty():
        from .launch import show_dry_run

        show_dry_run(request)
    else:
        every = (line for stage in request.stages for line in _shell_lines(stage))
        lines = (DEFINE_NEWLINE * (NEWLINE in line) + line for line in every)
        sys.stdout.buffer.writelines(map(os.fsencode, [script] if script else lines))


def _shell_lines(request: Request) -> Iterator[str]:
    """Each gives the job what a worker would, except a GPU, and a scratch folder for its own."""
    experiment, program = request.experiment, program_of(request)
    scratch = _scratch(experiment)
    if program.own_folder or program.wandb_literals is not None or experiment.needs:
        for job in request.listed:
            own, params, words = _on_scratch(experiment, program, job)
            texts = wandb_files(own, params, job_dir := f"{scratch}/{job.id}").items()
            before = "".join(f"printf %s {quote(text)} > {quote(path)} && " for path, text in texts)
            line = _line(own, words, job_dir, before)
            is_known = not any(ids[0].startswith(SEARCH) for ids in (job.needs or {}).values())
            yield f"{line}\n" if is_known else f"# Once there is a winner: {line}\n"
        return
    # One line serves as the form of all. Braces have put each placeholder inside single quotes.
    blank = "0" * 32
    start, inside_quotes = _line(program, [], f"{scratch}/{blank}"), quote(f"{scratch}/{{}}")[1:-3]
    for job in request.listed:
        arguments = "".join(map(_shell, job.parameters))
        if "{job_" in arguments:
            arguments = arguments.replace(JOB_DIR, inside_quotes + job.id).replace(JOB_ID, job.id)
        yield f"{start.replace(blank, job.id)}{arguments}\n"


def _scratch(experiment: Experiment) -> str:
    return f"{experiment.directory}/runs/.dry-run/{experiment.sweep.name}"


def _on_scratch(
    experiment: Experiment, program: Program, job: Job
) -> tuple[Program, dict[str, Any], list[str]]:
    """With its needs in the scratch folders that their own lines write to."""
    if not job.needs:
        return program, job.params, job.arguments
    scratch = {need.sweep.name: _scratch(need) for need in experiment.needs}
    folders = needed_folders("", scratch, job.needs)
    env = variables_with(folders, program.env, program.env)
    program = replace(program, command=with_folders(program.command, folders), env=env)
    params, arguments = job.params, job.arguments
    for need in experiment.needs:
        move = Mover(str(need.run_folder), scratch[need.sweep.name])
        params, arguments = move.within(params), move.within(arguments)
    return program, params, arguments


def _line(program: Program, arguments: list[str], job_dir: str, before: str = "") -> str:
    words = with_job_dir([*program.command, *arguments], job_dir)
    argv, env, directory = invocation(program, words, job_dir, os.environ | program.env)
    ordered = {name: env[name] for name in ("GEN_SWEEP_JOB_DIR", "GEN_SWEEP_JOB_ID")} | env
    variables = " ".join(f"{name}={quote(value)}" for name, value in ordered.items())
    enter = "" if directory == os.getcwd() else f"cd {quote(directory)} && "
    return f"mkdir -p {quote(job_dir)} && {enter}{before}{variables}{shell_words(argv)}"
