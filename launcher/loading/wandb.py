"""A Weights & Biases sweep's file, as the settings of a `Sweep`, in W&B's own meanings."""

import os
import re
import shlex
from typing import Any

from ..errors import SweepError, suggest
from ..parameters.checks import looks_secret
from ..parameters.seeds import named_like_seeds
from ..parameters.shell import ARGUMENTS
from ..tuning.settings import read_tune
from .documents import DocumentError, Entries
from .wandb_parameters import read_parameters, unused_key_warnings

JSON_FILE = ".wandb-args.json"
"""The file in a job's folder that holds its parameters, for `${args_json}` and the like."""

_METHODS = ("grid", "random", "bayes")
_STYLES = {
    "${args}": ["equals", "explicit"],
    "${args_no_boolean_flags}": ["equals"],
    "${args_no_hyphens}": ["assign", "explicit"],
    "${args_no_equals}": ["explicit"],
    "${args_append_hydra}": ["assign", "explicit", "append"],
    "${args_override_hydra}": ["assign", "explicit", "force"],
}
_AS_JSON = {
    "${args_json}": f'"$(cat "$GEN_SWEEP_JOB_DIR/{JSON_FILE}")"',
    "${args_json_file}": f'"$GEN_SWEEP_JOB_DIR/{JSON_FILE}"',
}
_DEFAULT_COMMAND = ["${env}", "${interpreter}", "${program}", "${args}"]
_USED_KEYS = (
    *("program", "method", "parameters", "command", "name", "project", "entity", "run_cap"),
    *("metric", "early_terminate"),
)
_SERVER_KEYS = ("description", "apiVersion", "kind", "controller")


def is_wandb(document: Entries) -> bool:
    """Return whether a document is a W&B sweep, rather than one in gen-sweep's own form."""
    return "parameters" in document and bool(document.keys() & {"program", "method", "metric"})


def from_wandb(document: Entries, stem: str) -> tuple[dict[str, Any], list[str]]:
    """Return the settings of a `Sweep` for a W&B sweep, and a list of warnings.

    The sweep is named `stem` if the document gives no name.
    """
    warnings = list(unused_key_warnings(document, (*_USED_KEYS, *_SERVER_KEYS)))
    method = _read_method(document)
    base, varied = read_parameters(document, method == "grid", warnings)
    is_search = method != "grid" and bool(varied)

    name = str(document.get("name") or stem).replace("/", "_")
    settings: dict[str, Any] = {"name": name, "base": base}
    if is_search:
        settings["search"] = varied
        settings["trials"] = document.get("run_cap")
    else:
        settings["exclusive"] = varied
        settings["sample"] = document.get("run_cap")
    settings["env"] = {
        f"WANDB_{key.upper()}": document[key] for key in ("project", "entity") if document.get(key)
    }
    settings["metric"] = _read_metric(document)
    settings["wandb_config"] = True
    settings |= _read_command(document)

    tune = _read_tune(document, method == "bayes" and is_search, warnings)
    if tune:
        settings["tune"] = tune
    if tune and is_search:
        # To W&B, a seed and a task are parameters like any other.
        if named_like_seeds(varied):
            settings["seed_key"] = []
        if "task" in varied:
            settings["good_config_key"] = ""
    if tune or is_search:
        # This lets us read what the script gives to wandb.log.
        settings["env"]["WANDB_DIR"] = "{job_dir}"
    return settings, warnings


def _read_method(document: Entries) -> str:
    method = document.get("method")
    if method in _METHODS:
        return str(method)
    if method is None:
        problem = "has no method"
    else:
        problem = f"has the method {method!r}"
    advice = suggest(str(method), _METHODS)
    raise DocumentError(document.lines.get("method"), f"{problem}, so W&B refuses it too. {advice}")


def _read_metric(document: Entries) -> dict[str, Any] | None:
    metric = document.get("metric")
    if not (isinstance(metric, dict) and metric.get("name")):
        return None
    # W&B minimises, unless it is told otherwise.
    return {"name": str(metric["name"]), "goal": metric.get("goal") or "minimize"}


def _read_tune(document: Entries, is_bayes: bool, warnings: list[str]) -> dict[str, Any]:
    """Return the `tune` setting, which is empty if the sweep needs no tuning."""
    if not _read_metric(document):
        if is_bayes:
            raise DocumentError(document.lines["method"], "bayes needs a metric, with its name.")
        if document.get("early_terminate"):
            warnings.append("early_terminate needs a metric, so every job runs to its end.")
        return {}
    metric = document["metric"]
    tune: dict[str, Any] = {}
    if is_bayes:
        tune["sampler"] = "tpe"
        if metric.get("impute", "worst") != "worst" or metric.get("impute_while_running"):
            warnings.append("impute is not honoured: a failed job counts as the worst.")
    if document.get("early_terminate") is not None:
        tune["early_terminate"] = document["early_terminate"]
    if metric.get("target") is not None:
        tune["target"] = metric["target"]
    try:
        read_tune(tune)
    except SweepError as error:
        raise DocumentError(document.lines.get("early_terminate"), str(error)) from None
    return tune


def _read_command(document: Entries) -> dict[str, Any]:
    """Return the settings `command`, `shell` and `style` for W&B's list of words and macros."""
    line = document.lines.get("command")
    chunks = document.get("command") or _DEFAULT_COMMAND
    if not isinstance(chunks, list):
        raise DocumentError(line, "command must be a list of words.")
    words = []
    styles = []
    for chunk in map(str, chunks):
        if chunk in _STYLES:
            styles.append(_STYLES[chunk])
            words.append(ARGUMENTS)
        elif chunk in _AS_JSON:
            words.append(_AS_JSON[chunk])
        elif chunk != "${env}":
            words.append(shlex.quote(_expand_macros(chunk, document, line)))
    if len(styles) > 1:
        raise DocumentError(line, f"command may have only one of {', '.join(_STYLES)}.")
    if not styles:
        # The script reads only wandb.config. The arguments still make each job's id, so they go
        # to the shell's `:`, which ignores them.
        command = f": {ARGUMENTS}; {' '.join(words)}"
        return {"command": command, "shell": True, "style": _STYLES["${args}"]}
    sets_variables = re.match(r"\w+=", words[0]) is not None
    passes_json = any(word in _AS_JSON.values() for word in words)
    needs_shell = words[-1] != ARGUMENTS or sets_variables or passes_json
    if not needs_shell:
        words.pop()  # With no shell, the arguments always go at the end.
    return {"command": " ".join(words), "shell": needs_shell, "style": styles[0]}


def _expand_macros(chunk: str, document: Entries, line: int | None) -> str:
    """Replace `${interpreter}`, `${program}` and `${envvar:NAME}` in one word of the command."""

    def expand(macro: re.Match[str]) -> str:
        name = macro[1]
        if name == "interpreter":
            return "python"
        if name == "program":
            if not document.get("program"):
                raise DocumentError(line, "names no script. Add one, as in `program: train.py`.")
            return str(document["program"])
        variable = name.removeprefix("envvar:")
        if not name.startswith("envvar:"):
            problem = "it is not supported there"
        elif looks_secret(variable):
            problem = "it looks like a secret, which would be stored"
        elif variable not in os.environ:
            problem = f"{variable} is not set"
        else:
            return os.environ[variable]
        raise DocumentError(line, f"command has {macro[0]}, but {problem}.")

    return re.sub(r"\$\{(interpreter|program|args_\w+|envvar:\w+)\}", expand, chunk)
