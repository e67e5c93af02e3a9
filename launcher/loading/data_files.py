"""YAML and JSON experiments, whose keys are the `Sweep`'s."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..errors import SweepError, suggest
from ..parameters.values import AsTyped
from ..planning.settings import alternatives
from ..planning.sweep import Sweep
from .documents import DocumentError, Entries, read_document
from .experiment import Experiment, main_sweep, make_experiment
from .wandb import from_wandb, is_wandb

_SETTINGS = [setting.name for setting in dataclasses.fields(Sweep)]
_NUMBERS = [
    s.name for s in dataclasses.fields(Sweep) if {float, str} & {*alternatives(s.type)} == {float}
]
_ANCHOR_HOLDERS = ("x-", "_", ".")


def load_data_file(path: Path, stage: str | None = None) -> Experiment:
    document = read_document(path)
    try:
        if not isinstance(document, Entries):
            raise DocumentError(
                None, "must be a mapping with name and command. Try `gen-sweep init`."
            )
        if is_wandb(document):
            document = read_document(path, old_booleans=True)
            settings, warnings = from_wandb(document, path.stem)
            return make_experiment(path, _sweep(settings, document), Path.cwd(), warnings)
        defined = _stages(document, path)
        if any(not str(key).startswith(_ANCHOR_HOLDERS) for key in document) or not defined:
            defined.append(sweep := _sweep(_settings(document, path, is_whole=True), document))
        else:
            sweep = main_sweep({s.name: s for s in defined}, stage, "Let one need the others")
        return dataclasses.replace(make_experiment(path, sweep, Path.cwd()), defined=defined)
    except DocumentError as error:
        raise error.in_file(path) from None
    except SweepError as error:
        raise SweepError(f"{path}: {error}") from None


def _stages(document: Entries, path: Path) -> list[Sweep]:
    """Takes `stages` out of the document."""
    entries = document.pop("stages", None) or []
    if isinstance(entries, Entries) and all(isinstance(own, Entries) for own in entries.values()):
        for name, own in entries.items():  # by their names
            own.setdefault("name", name)
            own.lines.setdefault("name", entries.lines[name])
        entries = list(entries.values())
    if not (isinstance(entries, list) and all(isinstance(entry, Entries) for entry in entries)):
        problem = "stages must be a list of sweeps, each beginning as `- name: model`."
        raise DocumentError(document.lines["stages"], problem)
    found: dict[str, Sweep] = {}
    for entry in entries:
        sweep = _sweep(_settings(entry, path), entry)
        if found.setdefault(sweep.name, sweep) is not sweep:
            problem = f"two stages are named {sweep.name!r}. Rename one."
            raise DocumentError(entry.lines["name"], problem)
    return list(found.values())


def _settings(document: Entries, path: Path, is_whole: bool = False) -> dict[str, Any]:
    settings = {}
    for key, value in document.items():
        if str(key).startswith(_ANCHOR_HOLDERS):
            continue
        if key not in _SETTINGS:
            problem = f"there is no setting {key!r}. {suggest(str(key), _SETTINGS)}"
            raise DocumentError(document.lines[key], problem)
        if key == "refine":
            problem = "refine is a function, so it needs a .py file. See templates and exclude."
            raise DocumentError(document.lines[key], problem)
        if value is not None or key == "shuffle_seed":
            settings[key] = _as_meant(key, value, path)
    if missing := [key for key in ("name", "command") if key not in settings]:
        problem = f"has no {' and no '.join(missing)}. `gen-sweep init` shows how."
        line = min(document.lines.values(), default=None)
        raise (
            DocumentError(None, problem) if is_whole else DocumentError(line, f"a stage {problem}")
        )
    return settings


def _as_meant(key: str, value: Any, path: Path) -> Any:
    """Unquoted, `name: 2024` is a number and `pause: 0.50` is text."""
    if key in ("name", "directory", "command") and isinstance(value, int | float):
        return _text(value)
    if key in _NUMBERS and isinstance(value, AsTyped):
        with contextlib.suppress(ValueError):
            return float(value)
    if key == "env" and isinstance(value, dict):
        return {name: _text(v) if isinstance(v, bool) else v for name, v in value.items()}
    if key == "needs":
        return [
            _sweep(_settings(need, path), need)
            if isinstance(need, Entries)
            else _as_meant("name", need, path)
            for need in (value if isinstance(value, list) else [value])
        ]
    if key == "good_config" and isinstance(value, str):  # as `best -o` writes it
        tuned = read_document(path.parent / value)
        return tuned.get("good_config", tuned) if isinstance(tuned, dict) else tuned
    return value


def _text(value: float) -> str:
    return str(value).lower()


def _sweep(settings: dict[str, Any], document: Entries) -> Sweep:
    try:
        return Sweep(**settings)
    except SweepError as error:
        raise DocumentError(_line_of(str(error), settings, document), str(error)) from None


def _line_of(problem: str, settings: dict[str, Any], document: Entries) -> int | None:
    """Of the setting that has this problem by itself, or of the key within it that it names."""
    for key, value in settings.items():
        try:
            Sweep(
                **{"name": "n", "command": "c", "shell": settings.get("shell") is True, key: value}
            )
        except SweepError as error:
            if str(error) == problem:
                statement = problem.partition(". ")[0]
                named = [line for k, line in _keys_within(value) if repr(k) in statement]
                return named[-1] if named else document.lines.get(key)
    return None


def _keys_within(value: Any, depth: int = 3) -> Iterator[tuple[Any, int]]:
    if isinstance(value, Entries):
        yield from value.lines.items()
    if depth and isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _keys_within(item, depth - 1)
