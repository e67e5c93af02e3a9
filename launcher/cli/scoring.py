"""From the flags that `report` and `best` share to a table."""

import dataclasses
import gc
from argparse import Namespace
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from ..adapters.loading import load_experiment
from ..errors import SweepError
from ..planning.overrides import parse_overrides
from ..planning.selection import Condition, check_keys, matches
from ..results.groups import make_groups
from ..results.scores import Scoring, found_metrics, list_metrics, score_groups
from ..results.sources.logs import compile_pattern
from ..results.sweeps import Swept, from_folder, from_grid
from ..results.table import Table
from ..state.folder import RunFolder
from ..state.status import JobStatus
from ..text import count
from .flags import warn
from .selecting import SET_NEEDS_THE_FILE, bring_outputs, current_statuses, find_folder

_MOST_DIGITS = 17


def read_table(arguments: Namespace, experiments: Sequence[str]) -> Table:
    if arguments.last is not None and arguments.last < 1:
        raise SweepError(f"--last must be 1 or more, not {arguments.last}.")
    if arguments.digits is not None and not 0 <= arguments.digits <= _MOST_DIGITS:
        raise SweepError(f"--digits must be from 0 to {_MOST_DIGITS}, not {arguments.digits}.")
    if arguments.regex is not None:
        compile_pattern(arguments.regex, arguments.metric)
    conditions = [Condition(assignment) for assignment in arguments.where]

    gc.disable()  # rows of metrics form no cycles
    typed = list(dict.fromkeys(experiments))
    sweeps = [_read_sweep(Path(path), arguments) for path in typed]
    check_keys(conditions, (job.params for sweep in sweeps for job in sweep.jobs))
    names = Counter(sweep.name for sweep in sweeps)
    groups = []
    for path, sweep in zip(typed, sweeps, strict=True):
        jobs = [job for job in sweep.jobs if matches(job.params, conditions)]
        name = sweep.name if names[sweep.name] == 1 else path
        groups += make_groups(dataclasses.replace(sweep, name=name), jobs)
    if conditions and not groups:
        raise SweepError(f"no job meets --where {' and '.join(arguments.where)}.")
    if not groups:
        raise SweepError(f"nothing has been launched in {' or '.join(typed)} yet.")
    if arguments.metric is None and arguments.regex is None:
        raise SweepError(f"name a metric with --metric. {list_metrics(found_metrics(groups))}")
    scoring = Scoring(
        arguments.metric or "value",
        arguments.regex,
        arguments.last or 1,
        arguments.best,
        arguments.minimize,
        arguments.unfinished,
    )
    table = Table(score_groups(groups, scoring), scoring, arguments.digits)
    gc.enable()
    return table


def _statuses(folder: RunFolder, arguments: Namespace) -> list[JobStatus]:
    statuses = current_statuses(folder, ssh=not arguments.no_ssh)
    if not arguments.no_ssh:
        bring_outputs(folder, statuses)
    return statuses


def _read_sweep(path: Path, arguments: Namespace) -> Swept:
    if arguments.all or path.is_dir():
        if arguments.set:
            raise SweepError(SET_NEEDS_THE_FILE)
        folder = find_folder(path)
        return from_folder(folder, _statuses(folder, arguments))
    experiment = load_experiment(path)
    grid = experiment.grid(parse_overrides(arguments.set))
    sweep = from_grid(experiment, grid, _statuses(RunFolder(experiment.run_folder), arguments))
    if sweep.outside:
        warn(
            f"{path}: leaving out {count(sweep.outside, 'launched job')} that today's grid lacks. "
            "--all adds them, and so does the --set that they were launched with."
        )
    return sweep
