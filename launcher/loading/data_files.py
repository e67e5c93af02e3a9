"""YAML and JSON experiments, whose keys are the `Sweep`'s."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import SweepError, suggest
from ..parameters.values import AsTyped, as_list
from ..planning.settings import alternatives
from ..planning.study import Study
from ..planning.sweep import Sweep
from .documents import DocumentError, Entries, read_document
from .experiment import Experiment, main_sweep, make_experiment
from .hydra_sweeper import from_hydra_sweeper, is_hydra_sweeper
from .studies import StudyFile
from .wandb import from_wandb, is_wandb

_SETTINGS = [setting.name for setting in dataclasses.fields(Sweep)]
_STUDY_KEYS = ("study", "stages", "labels", "order", "outputs")
_FLOAT_SETTINGS = [
    setting.name
    for setting in dataclasses.fields(Sweep)
    if float in alternatives(setting.type) and str not in alternatives(setting.type)
]
# A key that starts with one of these is ignored, so that it can hold YAML anchors.
_IGNORED_PREFIXES = ("x-", "_", ".")


def load_data_file(path: Path, stage: str | None = None) -> Experiment | StudyFile:
    """Load a YAML or JSON experiment, in gen-sweep's form, in W&B's, or in a Hydra sweeper's."""
    document = read_document(path)
    try:
        if not isinstance(document, Entries):
            raise DocumentError(
                None, "must be a mapping with name and command. Try `gen-sweep init`."
            )
        if is_wandb(document):
            return _load_wandb(path)
        if is_hydra_sweeper(document):
            settings, warnings = from_hydra_sweeper(document, path)
            return make_experiment(path, Sweep(**settings), Path.cwd(), warnings)
        if "study" in document:
            return _load_study(document, path)
        return _load_sweeps(document, path, stage)
    except DocumentError as error:
        raise error.in_file(path) from None
    except SweepError as error:
        raise SweepError(f"{path}: {error}") from None


def _load_wandb(path: Path) -> Experiment:
    # The file is read again, because W&B has its own meanings for `yes` and for 1e6.
    document = read_document(path, as_wandb=True)
    settings, warnings = from_wandb(document, path.stem)
    experiment = make_experiment(path, _make_sweep(settings, document), Path.cwd(), warnings)
    return dataclasses.replace(experiment, is_foreign=True)


def _load_sweeps(document: Entries, path: Path, stage: str | None) -> Experiment:
    """Load the sweeps under `stages`, and the one at the top level if there is one."""
    defined = _pop_stages(document, path)
    if defined and all(map(_is_ignored, document)):
        by_name = {sweep.name: sweep for sweep in defined}
        sweep = main_sweep(by_name, stage, "Let one need the others")
    else:
        sweep = _read_sweep(document, path, is_top_level=True)
        defined.append(sweep)
    return dataclasses.replace(make_experiment(path, sweep, Path.cwd()), defined=defined)


def _load_study(document: Entries, path: Path) -> StudyFile:
    """Load a study. Each entry of `study` is a sweep's settings, a path, or a dict with a path."""
    for key in document:
        if key not in _STUDY_KEYS and not _is_ignored(key):
            problem = f"a study has no setting {key!r}. {suggest(str(key), _STUDY_KEYS)}"
            raise DocumentError(document.lines[key], problem)
    defined = _pop_stages(document, path)
    sources = []
    for source in as_list(document["study"] or []):
        if isinstance(source, Entries) and "path" not in source:
            source = _read_sweep(source, path)
            defined.append(source)
        sources.append(_number_as_text(source))
    study = Study(
        sources,
        labels=document.get("labels") or {},
        outputs=document.get("outputs") or {},
        order=document.get("order") or (),
    )
    return StudyFile(path, study, defined)


def _is_ignored(key: object) -> bool:
    return str(key).startswith(_IGNORED_PREFIXES)


def _pop_stages(document: Entries, path: Path) -> list[Sweep]:
    """Remove `stages` from the document, and return the sweeps that it lists."""
    stages = document.pop("stages", None) or []
    if isinstance(stages, Entries) and all(isinstance(stage, Entries) for stage in stages.values()):
        # The stages are written as a mapping from their names to their settings.
        for name, stage in stages.items():
            stage.setdefault("name", name)
            stage.lines.setdefault("name", stages.lines[name])
        stages = list(stages.values())
    if not (isinstance(stages, list) and all(isinstance(stage, Entries) for stage in stages)):
        problem = "stages must be a list of sweeps, each beginning as `- name: model`."
        raise DocumentError(document.lines["stages"], problem)
    sweeps: dict[str, Sweep] = {}
    for stage in stages:
        sweep = _read_sweep(stage, path)
        if sweep.name in sweeps:
            problem = f"two stages are named {sweep.name!r}. Rename one."
            raise DocumentError(stage.lines["name"], problem)
        sweeps[sweep.name] = sweep
    return list(sweeps.values())


def _read_sweep(document: Entries, path: Path, is_top_level: bool = False) -> Sweep:
    settings = _read_settings(document, path)
    missing = [key for key in ("name", "command") if key not in settings]
    if missing:
        problem = f"has no {' and no '.join(missing)}. `gen-sweep init` shows how."
        if is_top_level:
            raise DocumentError(None, problem)
        first_line = min(document.lines.values(), default=None)
        raise DocumentError(first_line, f"a stage {problem}")
    return _make_sweep(settings, document)


def _read_settings(document: Entries, path: Path) -> dict[str, Any]:
    settings = {}
    for key, value in document.items():
        if _is_ignored(key):
            continue
        if key not in _SETTINGS:
            problem = f"there is no setting {key!r}. {suggest(str(key), _SETTINGS)}"
            raise DocumentError(document.lines[key], problem)
        if key == "refine":
            problem = "refine is a function, so it needs a .py file. See templates and exclude."
            raise DocumentError(document.lines[key], problem)
        # An empty value means the default, except that for shuffle_seed it means no shuffle.
        if value is not None or key == "shuffle_seed":
            settings[key] = _convert_setting(key, value, path)
    return settings


def _convert_setting(key: str, value: Any, path: Path) -> Any:
    """Convert a value to what its setting takes.

    For example, with no quotes `name: 2024` is read as a number, and `pause: 0.50` as text.
    """
    if key in ("name", "directory", "command", "start_from"):
        return _number_as_text(value)
    if key in _FLOAT_SETTINGS and isinstance(value, AsTyped):
        with contextlib.suppress(ValueError):
            return float(value)
    if key == "env" and isinstance(value, dict):
        return {name: _boolean_as_text(item) for name, item in value.items()}
    if key == "needs":
        return [_read_need(need, path) for need in as_list(value)]
    if key == "good_config" and isinstance(value, str):
        return _read_good_config(path.parent / value)
    return value


def _number_as_text(value: Any) -> Any:
    if isinstance(value, int | float):
        return str(value).lower()
    return value


def _boolean_as_text(value: Any) -> Any:
    if isinstance(value, bool):
        return str(value).lower()
    return value


def _read_need(need: Any, path: Path) -> Any:
    if isinstance(need, Entries):
        return _read_sweep(need, path)
    return _number_as_text(need)


def _read_good_config(path: Path) -> Any:
    """Read `good_config` from a file of its own, such as `gen-sweep best -o` writes."""
    document = read_document(path)
    if isinstance(document, dict):
        return document.get("good_config", document)
    return document


def _make_sweep(settings: dict[str, Any], document: Entries) -> Sweep:
    """Make a `Sweep`. If it refuses a setting, add that setting's line to the error."""
    try:
        return Sweep(**settings)
    except SweepError as error:
        raise DocumentError(_line_of(str(error), settings, document), str(error)) from None


def _line_of(problem: str, settings: dict[str, Any], document: Entries) -> int | None:
    """Return the line of the setting that causes a problem, found by trying each setting alone.

    If the problem's first sentence names a key within that setting, return that key's line.
    """
    minimal = {"name": "n", "command": "c", "shell": settings.get("shell") is True}
    for key, value in settings.items():
        if _problem_with({**minimal, key: value}) != problem:
            continue
        first_sentence = problem.partition(". ")[0]
        line = document.lines.get(key)
        for inner_key, inner_line in _keys_within(value):
            if repr(inner_key) in first_sentence:
                line = inner_line
        return line
    return None


def _problem_with(settings: dict[str, Any]) -> str | None:
    try:
        Sweep(**settings)
    except SweepError as error:
        return str(error)
    return None


def _keys_within(value: Any, depth: int = 3) -> Iterator[tuple[Any, int]]:
    """Yield each key in a value with its line, going down through `depth` levels of nesting."""
    if isinstance(value, Entries):
        yield from value.lines.items()
    if depth == 0:
        return
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _keys_within(item, depth - 1)
