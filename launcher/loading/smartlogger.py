"""The arguments of SmartLogger's two functions, as a `Sweep`. docs/migrating.md lists each."""

import copy
import dataclasses
import functools
import hashlib
import os
import re
import shlex
import subprocess
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..errors import SweepError
from ..parameters.checks import looks_secret
from ..parameters.overrides import Overrides
from ..parameters.shell import ARGUMENTS
from ..parameters.styles import read_style
from ..planning.grid import Grid, expand
from ..planning.binding import Upstream
from ..planning.shares import Share
from ..planning.sweep import Sweep
from .experiment import Experiment, make_experiment

_SHELL_SYNTAX = re.compile(r"[|&;<>$`*~\n]|^\s*\w+=")
_LONGEST_NAME = 150
_QUERY_SECONDS = 10

LINE = "shell_line"


@dataclass(frozen=True)
class Call:
    """What one call of `make_cmd_array` asked for."""

    sweep: Sweep
    share: Share
    warnings: list[str]


class WorkerPane(dict[str, Any]):
    """Stands in `cmd_array` for a pane of jobs. Scripts print these, and append their own."""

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
    """`split_all` chose how a pane's jobs were typed into it. Either value gives every job."""
    warnings = [
        f"{name} is not honoured: it slowed the typing of jobs into panes, and none is typed."
        for name, seconds in (("sleep_before", sleep_before), ("sleep_after", sleep_after))
        if seconds
    ]
    if shadowed := [key for key in exclusive_candidates if key in aligned_candidates]:
        warnings.append(f"{', '.join(shadowed)}: both exclusive and aligned, and aligned wins.")
    tasks = _Tasks(parameters_base, task_is_valid, equality_assign)
    exclusive = {k: v for k, v in exclusive_candidates.items() if k not in shadowed}
    header = start_up_header.strip()
    is_shell = bool(_SHELL_SYNTAX.search(header))
    env = _environment(environment_dict, warnings)
    sweep = Sweep(
        name=_folder_name(session_name),
        command=f"{header} {ARGUMENTS}" if is_shell else header,
        shell=is_shell,
        style="assign" if equality_assign else None,
        base={key: tasks.as_value(key, value) for key, value in parameters_base.items()},
        exclusive={key: tasks.as_axis(key, values) for key, values in exclusive.items()},
        aligned={k: tasks.as_axis(k, v) for k, v in _broadcast(aligned_candidates).items()},
        refine=tasks.refine if task_is_valid else None,
        shuffle_seed=rnd_seed,
        directory=os.path.expandvars(_unquoted(os.fspath(directory))),
        **_gpus(GPUS, env.pop("CUDA_VISIBLE_DEVICES", None)),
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
    jobs = call.share.cut(expand(sweep, str(sweep.directory)).jobs)
    panes = [WorkerPane(call) for _ in range(max(1, min(max_parallel_process, len(jobs))))]
    windows: list[list[Any]] = [
        panes[start : start + max_subwindow] for start in range(0, len(panes), max_subwindow)
    ]
    labels = aligned_candidates.get("information", [])
    suffix = "_".join(map(str, labels)) if isinstance(labels, list) else str(labels)
    return windows, (session_name + suffix).replace(".", "_")


def to_experiment(
    script: Path,
    session_name: str,
    cmd_array: Sequence[Sequence[Any]],
    use_json: bool = False,
    layout: str = "tiled",
    window_names: Sequence[str] | None = None,
) -> Experiment:
    """Takes the arguments of `generate_tmuxp_file`."""
    calls = {id(p.call): p.call for panes in cmd_array for p in panes if isinstance(p, WorkerPane)}
    if len(calls) != 1:
        raise SweepError(
            f"cmd_array has the windows of {len(calls)} calls of make_cmd_array, and a sweep is "
            "one. Give each a script of its own, or join them with a Sweep's grids."
        )
    [call] = calls.values()
    worker_names = []
    windows: dict[str, list[str]] = {}
    for number, panes in enumerate(cmd_array):
        is_named = window_names and number < len(window_names)
        name = str(window_names[number]) if window_names and is_named else f"window-{number}"
        own = [_pane_line(pane) for pane in panes if not isinstance(pane, WorkerPane)]
        if len(own) < len(panes):
            worker_names.append(name)
        if own:
            windows[f"{name}-{number}" if name in (*windows, *worker_names) else name] = own
    sweep = dataclasses.replace(
        call.sweep,
        name=_folder_name(session_name),
        layout=layout,
        window_names=worker_names,
        windows=windows,
    )
    experiment = make_experiment(script, sweep, Path.cwd(), call.warnings)
    if isinstance(sweep.refine, Rewriter):
        experiment = RewrittenExperiment(**vars(experiment))
    output = "run_all.json" if use_json else "run_all.yaml"
    return dataclasses.replace(experiment, share=call.share, output=output)


class _Tasks:
    """`task_is_valid` sees values as the script wrote them, and each job only once."""

    def __init__(self, base: Mapping[str, Any], is_valid: Any, assigns: bool) -> None:
        self._base, self._is_valid, self._assigns = base, is_valid, assigns
        self._written: dict[tuple[str, str], Any] = {}
        self._verdicts: dict[str, dict[str, Any] | bool] = {}

    def as_axis(self, key: str, values: Any) -> Any:
        if isinstance(values, str | Mapping | set) or not hasattr(values, "__iter__"):
            return values  # for the Sweep to refuse
        return [self.as_value(key, value) for value in values]

    def as_value(self, key: str, value: Any) -> Any:
        if isinstance(value, list) and not self._assigns:
            passed: Any = [item if isinstance(item, int | float) else _text(item) for item in value]
        else:
            passed = value if isinstance(value, int | float | None) else _text(value)
        self._written[key, repr(passed)] = value
        return passed

    def refine(self, values: dict[str, Any]) -> dict[str, Any] | bool:
        if (spelling := repr(values)) not in self._verdicts:
            task = copy.deepcopy({k: self._written.get((k, repr(v)), v) for k, v in values.items()})
            self._verdicts[spelling] = bool(self._is_valid(task)) and {
                key: self.as_value(key, value) for key, value in {**self._base, **task}.items()
            }
        return self._verdicts[spelling]


def _text(value: Any) -> str:
    return _unquoted(str(value))


def _unquoted(text: str) -> str:
    """Quotes around a whole value were the way to get it past the shell."""
    return shlex.split(text)[0] if re.fullmatch(r"""'[^']*'|"(\\.|[^"\\])*\"""", text) else text


def _broadcast(aligned: Mapping[str, Any]) -> dict[str, list[Any]]:
    lists = {key: value if isinstance(value, list) else [value] for key, value in aligned.items()}
    length = max(map(len, lists.values()), default=1)
    return {key: values * length if len(values) == 1 else values for key, values in lists.items()}


def _environment(given: Mapping[str, Any], warnings: list[str]) -> dict[str, str]:
    """Scripts write PYTHONPATH="$PYTHONPATH:..." and ~/data here, so these values are expanded."""
    env: dict[str, str] = {}
    for name, value in given.items():
        text = _text(value)
        if not str(value).startswith("'"):
            text = _expanded(text, env)
        if looks_secret(name):
            os.environ[name] = text
            warnings.append(f"{name} is not stored. `gen-sweep run` passes it on; tmuxp does not.")
        else:
            env[name] = text
    return env


def _expanded(text: str, earlier: Mapping[str, str]) -> str:
    known = {**{k: v for k, v in os.environ.items() if not looks_secret(k)}, **earlier}
    if re.search(r"\$\(|`|\$\{\w+[^\w}]", text):
        script = ["bash", "-c", f'printf %s "{text}"']
        return subprocess.run(script, env=known, capture_output=True, text=True).stdout
    text = re.sub(r"\$(\w+)|\$\{(\w+)\}", lambda m: known.get(m[1] or m[2], ""), text)
    return ":".join(map(os.path.expanduser, text.split(":")))


def _gpus(listed: Sequence[int | str], in_env: str | None) -> dict[str, Any]:
    entries = [
        [gpu.strip() for gpu in _text(e).split(",") if gpu.strip() not in ("", "-1")]
        for e in listed
    ]
    gpus = list(dict.fromkeys(gpu for entry in entries for gpu in entry))
    per_job = max(map(len, entries), default=1) or 1
    if not entries and in_env not in ("", "-1"):
        gpus = in_env.replace(",", " ").split() if in_env else []
        return {"gpus": gpus, "gpus_per_job": len(gpus)} if gpus else {}
    # Scripts count the lines of `nvidia-smi -L`, errors and all, to mean every GPU.
    if (gpus or not entries) and gpus == [str(index) for index in range(_listed_lines())]:
        return {"gpus_per_job": per_job}
    return {"gpus": gpus, "gpus_per_job": per_job}


def _listed_lines() -> int:
    try:
        listing = subprocess.run(["nvidia-smi", "-L"], capture_output=True, timeout=_QUERY_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return 0
    return sum(map(bool, listing.stdout.splitlines()))


def _folder_name(session_name: str) -> str:
    name = os.fsencode(str(session_name).replace("/", "_"))
    if len(name) > _LONGEST_NAME:
        digest = hashlib.sha256(name).hexdigest()[:8]
        return f"{name[:_LONGEST_NAME].decode(errors='ignore')}-{digest}"
    return os.fsdecode(name)


def _pane_line(pane: Any) -> str:
    if isinstance(pane, Mapping):
        if others := sorted(pane.keys() - {"shell_command", "cmd"}):
            raise SweepError(f"an appended pane's {others[0]} cannot be honoured. Remove it.")
        pane = pane.get("shell_command") or pane.get("cmd")
    if isinstance(pane, list | tuple):
        return "\n".join(map(_pane_line, pane))
    return str(pane or "")


class Rewriter:
    """For `cmd_post_process`: a `refine` that gives each job its line, as one more parameter."""

    def __init__(self, sweep: Sweep, header: str, rewrite: Callable[[str], str]) -> None:
        self._refine, self._header, self._style = sweep.refine, header, read_style(sweep.style)
        self.rewrite = functools.cache(rewrite)
        exports = "".join(f"export {k}={shlex.quote(str(v))} && " for k, v in sweep.env.items())
        self._opening = f"{exports}cd {shlex.quote(str(sweep.directory))} && "
        self.pinned: Collection[str] = ()
        """The keys of `--set`, which has the last word on the line too."""

    def line(self, values: dict[str, Any]) -> str:
        words = (
            word for key, value in values.items() for word in self._style.arguments(key, value)
        )
        return f"{self._opening}{self._header} {shlex.join(words)} "

    def __call__(self, values: dict[str, Any]) -> dict[str, Any] | bool:
        kept: Any = self._refine(values) if self._refine else values
        if kept is False:
            return False
        kept = kept | {key: values[key] for key in self.pinned}
        # The worker does what the opening did. Without it, the line also suits another host.
        return {**kept, LINE: self.rewrite(self.line(kept)).replace(self._opening, "", 1).strip()}


class RewrittenExperiment(Experiment):
    def _expand(self, overrides: Overrides, upstream: Mapping[str, Upstream]) -> Grid:
        assert isinstance(self.sweep.refine, Rewriter)
        self.sweep.refine.pinned = overrides.keys()
        return super()._expand(overrides, upstream)


def with_rewritten_lines(sweep: Sweep, header: str, rewrite: Callable[[str], str]) -> Sweep:
    """A sweep whose jobs run their rewritten lines, or the same one if no line changes."""
    rewriter = Rewriter(sweep, header, rewrite)
    lines = (rewriter.line(job.params) for job in expand(sweep, str(sweep.directory)).jobs)
    if all(rewriter.rewrite(line) == line for line in lines):
        return sweep
    return dataclasses.replace(
        sweep, command="bash -o pipefail -c", shell=False, positional=[LINE], refine=rewriter
    )
