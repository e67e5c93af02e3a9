"""The arguments of SmartLogger's two functions, as a `Sweep`. docs/migrating.md lists each."""

import copy
import dataclasses
import hashlib
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import SweepError
from ..parameters.shell import ARGUMENTS
from ..parameters.values import as_list
from ..planning.grid import expand
from ..planning.shares import Share
from ..planning.sweep import Sweep
from .experiment import Experiment, make_experiment
from .smartlogger_environment import read_environment, read_gpus, unquoted
from .smartlogger_rewriting import Rewriter, RewrittenExperiment, with_rewritten_lines

_SHELL_SYNTAX = re.compile(r"[|&;<>$`*~\n]|^\s*\w+=")
_LONGEST_NAME = 150


@dataclass(frozen=True)
class Call:
    """A call records what one use of `make_cmd_array` asked for."""

    sweep: Sweep
    share: Share
    warnings: list[str]


class WorkerPane(dict[str, Any]):
    """This stands in `cmd_array` for a pane of jobs, and carries the call that made it.

    It is a dict like any other pane, because scripts print these and append their own.
    """

    def __init__(self, call: Call) -> None:
        super().__init__(shell_command=["gen-sweep worker"])
        self.call = call


def make_cmd_array(
    directory: str | os.PathLike[str],
    session_name: str,
    start_up_header: str,
    parameters_base: Mapping[str, Any],
    environment_dict: Mapping[str, Any],
    aligned_candidates: Mapping[str, Any],
    exclusive_candidates: Mapping[str, Any],
    GPUS: Sequence[int | str],
    max_parallel_process: int,
    max_subwindow: int = 6,
    machine_idx: int = -1,
    total_machine: int = 8,
    task_is_valid: Callable[[dict[str, Any]], Any] | None = None,
    split_all: bool = False,
    cmd_post_process: Callable[[str], str] | None = None,
    sleep_before: float = 0,
    sleep_after: float = 0,
    error_stop: bool = False,
    rnd_seed: int | None = 42,
    equality_assign: bool = False,
    task_time_interval: float = 0,
) -> tuple[list[list[Any]], str]:
    """Return the windows of panes and the session name to pass to `generate_tmuxp_file`.

    `split_all` is ignored. It chose how a pane's jobs were typed into it, and either value gives
    every job.
    """
    warnings = [
        f"{name} is not honoured: it slowed the typing of jobs into panes, and none is typed."
        for name, seconds in (("sleep_before", sleep_before), ("sleep_after", sleep_after))
        if seconds
    ]
    shadowed = [key for key in exclusive_candidates if key in aligned_candidates]
    if shadowed:
        warnings.append(f"{', '.join(shadowed)}: both exclusive and aligned, and aligned wins.")
    unshadowed = {key: axis for key, axis in exclusive_candidates.items() if key not in shadowed}

    header = start_up_header.strip()
    is_shell = bool(_SHELL_SYNTAX.search(header))
    command = header
    if is_shell:
        command += f" {ARGUMENTS}"
    env = read_environment(environment_dict, warnings)
    folder_name = _folder_name(session_name)

    converter = _ValueConverter(parameters_base, task_is_valid, equality_assign)
    base = {key: converter.as_value(key, value) for key, value in parameters_base.items()}
    exclusive = converter.as_axes(unshadowed)
    aligned = converter.as_axes(_broadcast(aligned_candidates))
    job_directory = os.path.expandvars(unquoted(os.fspath(directory)))
    gpu_settings = read_gpus(GPUS, env.pop("CUDA_VISIBLE_DEVICES", None))
    sweep = Sweep(
        name=folder_name,
        command=command,
        shell=is_shell,
        style="assign" if equality_assign else None,
        base=base,
        exclusive=exclusive,
        aligned=aligned,
        refine=converter.refine if task_is_valid else None,
        shuffle_seed=rnd_seed,
        directory=job_directory,
        gpus=gpu_settings.gpus,
        gpus_per_job=gpu_settings.gpus_per_job,
        env=env,
        parallel=max_parallel_process,
        panes_per_window=max_subwindow,
        max_failures=1 if error_stop else None,
        pause=task_time_interval,
        monitors=(),
    )
    if cmd_post_process:
        sweep = with_rewritten_lines(sweep, header, cmd_post_process)

    call = Call(sweep, Share(machine_idx, total_machine), warnings)
    windows = _worker_windows(call, max_parallel_process, max_subwindow)
    return windows, _labelled_name(session_name, aligned_candidates.get("information", []))


def _worker_windows(call: Call, max_panes: int, panes_per_window: int) -> list[list[Any]]:
    jobs = call.share.cut(expand(call.sweep, str(call.sweep.directory)).jobs)
    pane_count = max(1, min(max_panes, len(jobs)))
    panes = [WorkerPane(call) for _ in range(pane_count)]
    starts = range(0, pane_count, panes_per_window)
    return [panes[start : start + panes_per_window] for start in starts]


def _labelled_name(session_name: str, labels: Any) -> str:
    """Return the session's name with the `information` labels appended, as SmartLogger does."""
    suffix = "_".join(map(str, as_list(labels)))
    return (session_name + suffix).replace(".", "_")


def to_experiment(
    script: Path,
    session_name: str,
    cmd_array: Sequence[Sequence[Any]],
    use_json: bool = False,
    layout: str = "tiled",
    window_names: Sequence[str] | None = None,
) -> Experiment:
    """Return the experiment for a script that calls `generate_tmuxp_file` with these arguments."""
    call = _only_call(cmd_array)
    worker_names, extra_windows = _read_windows(cmd_array, window_names or ())
    sweep = dataclasses.replace(
        call.sweep,
        name=_folder_name(session_name),
        layout=layout,
        window_names=worker_names,
        windows=extra_windows,
    )
    experiment = make_experiment(script, sweep, Path.cwd(), call.warnings)
    if isinstance(sweep.refine, Rewriter):
        experiment = RewrittenExperiment(
            script, sweep, experiment.directory, warnings=call.warnings
        )
    output = "run_all.json" if use_json else "run_all.yaml"
    return dataclasses.replace(experiment, share=call.share, output=output, is_foreign=True)


def _only_call(cmd_array: Sequence[Sequence[Any]]) -> Call:
    """Return the one call of `make_cmd_array` that made the workers' panes."""
    calls = {}
    for panes in cmd_array:
        for pane in panes:
            if isinstance(pane, WorkerPane):
                calls[id(pane.call)] = pane.call
    if len(calls) != 1:
        raise SweepError(
            f"cmd_array has the windows of {len(calls)} calls of make_cmd_array, and a sweep is "
            "one. Give each a script of its own, or join them with a Sweep's grids."
        )
    [call] = calls.values()
    return call


def _read_windows(
    cmd_array: Sequence[Sequence[Any]], window_names: Sequence[str]
) -> tuple[list[str], dict[str, list[str]]]:
    """Return the names of the workers' windows, and by window the panes that the script added."""
    worker_names = []
    extra_windows: dict[str, list[str]] = {}
    for number, panes in enumerate(cmd_array):
        name = f"window-{number}"
        if number < len(window_names):
            name = str(window_names[number])
        lines = [_pane_line(pane) for pane in panes if not isinstance(pane, WorkerPane)]
        has_workers = len(lines) < len(panes)
        if has_workers:
            worker_names.append(name)
        if lines:
            if name in extra_windows or name in worker_names:
                name = f"{name}-{number}"
            extra_windows[name] = lines
    return worker_names, extra_windows


def _pane_line(pane: Any) -> str:
    """Return the shell commands of a pane that is written in any of tmuxp's forms."""
    if isinstance(pane, Mapping):
        other_keys = sorted(pane.keys() - {"shell_command", "cmd"})
        if other_keys:
            raise SweepError(f"an appended pane's {other_keys[0]} cannot be honoured. Remove it.")
        pane = pane.get("shell_command") or pane.get("cmd")
    if isinstance(pane, list | tuple):
        return "\n".join(map(_pane_line, pane))
    return str(pane or "")


class _ValueConverter:
    """The converter turns a script's values into those that its jobs receive.

    It remembers the originals, because `task_is_valid` must see values as the script wrote them.
    """

    def __init__(self, base: Mapping[str, Any], task_is_valid: Any, equality_assign: bool) -> None:
        self._base = base
        self._task_is_valid = task_is_valid
        self._equality_assign = equality_assign
        self._originals: dict[tuple[str, str], Any] = {}
        self._results: dict[str, dict[str, Any] | bool] = {}

    def as_axes(self, axes: Mapping[str, Any]) -> dict[str, Any]:
        converted = {}
        for key, values in axes.items():
            if isinstance(values, str | Mapping | set) or not hasattr(values, "__iter__"):
                converted[key] = values  # The Sweep will refuse this, and say why.
            else:
                converted[key] = [self.as_value(key, value) for value in values]
        return converted

    def as_value(self, key: str, value: Any) -> Any:
        converted: Any
        if value is None:
            converted = None
        elif isinstance(value, list) and not self._equality_assign:
            converted = [_number_or_text(item) for item in value]
        else:
            converted = _number_or_text(value)
        self._originals[key, repr(converted)] = value
        return converted

    def refine(self, values: dict[str, Any]) -> dict[str, Any] | bool:
        """Apply `task_is_valid`. It sees each job once, however often the grid is expanded."""
        cache_key = repr(values)
        if cache_key not in self._results:
            self._results[cache_key] = self._validate(values)
        return self._results[cache_key]

    def _validate(self, values: dict[str, Any]) -> dict[str, Any] | bool:
        originals = {
            key: self._originals.get((key, repr(value)), value) for key, value in values.items()
        }
        task = copy.deepcopy(originals)
        if not self._task_is_valid(task):
            return False
        # `task_is_valid` may have edited the task in place.
        return {key: self.as_value(key, value) for key, value in {**self._base, **task}.items()}


def _number_or_text(value: Any) -> int | float | str:
    if isinstance(value, int | float):
        return value
    return unquoted(value)


def _broadcast(aligned: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Repeat each single value to the length of the longest aligned list."""
    lists = {key: as_list(value) for key, value in aligned.items()}
    length = max(map(len, lists.values()), default=1)
    for key, values in lists.items():
        if len(values) == 1:
            lists[key] = values * length
    return lists


def _folder_name(session_name: str) -> str:
    """Make a session's name fit for a folder. A long name is cut, and a hash keeps it unique."""
    name = os.fsencode(str(session_name).replace("/", "_"))
    if len(name) > _LONGEST_NAME:
        digest = hashlib.sha256(name).hexdigest()[:8]
        return f"{name[:_LONGEST_NAME].decode(errors='ignore')}-{digest}"
    return os.fsdecode(name)
