"""A Hydra config that has `hydra.sweeper`, as the settings of a `Sweep`."""

import contextlib
import re
import shlex
from pathlib import Path
from typing import Any

from ..errors import SweepError
from ..parameters.overrides import read_value, split_items
from ..parameters.values import as_list, as_number
from .documents import DocumentError, Entries

_CALL = re.compile(r"(\w+)\((.*)\)", re.DOTALL)
_BY_HAND = "Write an experiment with `style: hydra` instead, as docs/migrating.md shows."
_MOST_STEPS = 100_000

Distribution = list[Any] | dict[str, Any]


def is_hydra_sweeper(document: Entries) -> bool:
    """Return whether a document is a Hydra config. A sweep's own `defaults` is never a list."""
    has_defaults_list = isinstance(document.get("defaults"), list)
    return "hydra" in document or (has_defaults_list and "command" not in document)


def from_hydra_sweeper(document: Entries, path: Path) -> tuple[dict[str, Any], list[str]]:
    """Return the settings of a `Sweep` for a Hydra sweeper's config, and a list of warnings."""
    hydra = _section(document, "hydra")
    sweeper = _section(hydra, "sweeper")
    params = sweeper.get("params")
    if not (isinstance(params, Entries) and params):
        raise DocumentError(None, f"is a Hydra config with no hydra.sweeper.params. {_BY_HAND}")
    script = _find_script(path)
    base = _choose_config(document, path, script)
    if "mode" in hydra:
        base["hydra.mode"] = "RUN"  # Otherwise each job would run the whole sweep.
    varied: dict[str, Distribution] = {}
    for key, text in params.items():
        try:
            values = _read_sweep(text)
        except SweepError as error:
            raise DocumentError(params.lines[key], f"{key}: {error} {_BY_HAND}") from None
        if isinstance(values, list) and len(values) == 1:
            base[key] = values[0]
        else:
            varied[key] = values

    command = f"python {shlex.quote(str(script))}"
    settings = {"name": path.stem, "command": command, "style": "hydra", "base": base}
    is_grid = all(isinstance(values, list) for values in varied.values())
    is_search = "n_trials" in sweeper or "optuna" in repr(document.get("defaults"))
    if is_grid and (not is_search or "GridSampler" in repr(sweeper) or not varied):
        return settings | {"exclusive": varied}, []
    warning = (
        "the trials are spread evenly, and are not steered by what the script returns to Hydra's "
        "sweeper. To tune, give an experiment of your own a metric and tune."
    )
    # Hydra's Optuna sweeper makes 20 trials unless it is told otherwise.
    return settings | {"search": varied, "trials": sweeper.get("n_trials", 20)}, [warning]


def _section(parent: dict[Any, Any], key: str) -> dict[Any, Any]:
    section = parent.get(key)
    if isinstance(section, dict):
        return section
    return {}


def _find_script(config: Path) -> Path:
    """Return the script that a config is for, since a Hydra config does not name one."""
    files = sorted([*Path().glob("*.py"), *Path().glob("*/*.py")])
    apps = [file for file in files if "hydra.main" in _source(file)]
    named = [app for app in apps if _main_option(app, "config_name") == config.stem]
    usual = [file for file in apps or files if file.name in ("train.py", "main.py")]
    for scripts in (named, apps, usual):
        if len(scripts) == 1:
            return scripts[0]
    found = ", ".join(map(str, apps)) or "none"
    problem = f"is a Hydra sweeper's config, which needs one script with hydra.main here: {found}."
    raise DocumentError(None, f"{problem} {_BY_HAND}")


def _source(script: Path) -> str:
    with contextlib.suppress(OSError):
        return script.read_text(errors="replace")
    return ""


def _main_option(script: Path, name: str) -> str | None:
    """Return the text that a script gives to one keyword of `hydra.main`."""
    match = re.search(rf"""{name}\s*=\s*["']([^"']*?)(\.yaml)?["']""", _source(script))
    if match:
        return match[1]
    return None


def _choose_config(document: Entries, path: Path, script: Path) -> dict[str, Any]:
    """Return the parameters that make a job use the rest of the config."""
    folder = (script.parent / (_main_option(script, "config_path") or ".")).resolve()
    config_name = _main_option(script, "config_name")
    if config_name and folder in path.resolve().parents:
        group = path.resolve().parent.relative_to(folder).as_posix()
        if group != ".":
            primary = _source(folder / f"{config_name}.yaml")
            is_listed = re.search(rf"-\s*(optional\s+)?{re.escape(group)}\s*:", primary)
            return {group if is_listed else f"+{group}": path.stem}
        if config_name == path.stem:
            return {}
        # A config that only sets up the sweeper does not stand in for the script's own.
        if _values(document) or _groups(document):
            return {"--config-name": path.stem}
    # Hydra would not find this file, so what it sets becomes overrides.
    overrides = {f"++{key}": value for key, value in _values(document).items()}
    for entry in _groups(document):
        if isinstance(entry, dict):
            overrides |= {key.split()[-1].lstrip("/"): name for key, name in entry.items()}
        elif entry != config_name:
            problem = f"is a Hydra config that includes {entry}, from outside the script's configs."
            raise DocumentError(document.lines["defaults"], f"{problem} {_BY_HAND}")
    return overrides


def _values(document: Entries) -> dict[str, Any]:
    return {key: value for key, value in document.items() if key not in ("hydra", "defaults")}


def _groups(document: Entries) -> list[Any]:
    """Return the entries of the defaults list that configure the script, and not Hydra itself."""
    entries = as_list(document.get("defaults") or [])
    return [entry for entry in entries if entry != "_self_" and "hydra/" not in repr(entry)]


def _read_sweep(text: Any) -> Distribution:
    """Read Hydra's syntax for a sweep, such as `1,2` or `tag(log, interval(0.001, 1))`."""
    if not isinstance(text, str):
        return [text]
    items = split_items(text)
    call = _CALL.fullmatch(items[0])
    if len(items) > 1 or not call:
        return [read_value(item) for item in items]
    name, arguments = call[1], split_items(call[2])
    if name == "choice":
        return [read_value(argument) for argument in arguments]
    if name == "range":
        return _range(_numbers(arguments))
    if name == "interval" and len(arguments) == 2:
        low, high = _numbers(arguments)
        return {"from": float(low), "to": float(high)}
    if name in ("tag", "int"):
        inner = _read_sweep(arguments[-1])
        if isinstance(inner, dict) and name == "int":
            return inner | {"from": int(inner["from"]), "to": int(inner["to"])}
        if isinstance(inner, dict) and "log" in arguments:
            return inner | {"log": True}
        if name == "tag":
            return inner
    raise SweepError(f"Hydra's {text} is not supported.")


def _numbers(arguments: list[str]) -> list[Any]:
    numbers = [as_number(read_value(text.rpartition("=")[2].strip())) for text in arguments]
    if not all(type(number) in (int, float) for number in numbers):
        raise SweepError(f"{', '.join(arguments)} must be numbers.")
    return numbers


def _range(numbers: list[Any]) -> list[Any]:
    """List the values of Hydra's `range`, which stops before its end and also takes floats."""
    if len(numbers) == 1:
        numbers = [0, *numbers]
    start, stop, step = [*numbers, 1][:3]
    if step == 0 or not 0 < (stop - start) / step <= _MOST_STEPS:
        raise SweepError(f"a range must have from 1 to {_MOST_STEPS:,} values.")
    values = (round(start + index * step, 12) for index in range(int((stop - start) / step) + 1))
    return [value for value in values if (stop - value) * step > 0]
