"""A Weights & Biases sweep's file, as the settings of a `Sweep`, in W&B's own meanings."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any

from ..errors import SweepError, near_match, suggest
from ..parameters.checks import looks_secret
from ..parameters.ranges import range_values
from ..parameters.seeds import named_like_seeds
from ..parameters.shell import ARGUMENTS
from ..parameters.values import AsTyped, as_number, python_text
from ..tuning.draws import DISTRIBUTIONS, quantiles
from ..tuning.settings import read_tune
from .documents import DocumentError, Entries

JSON_FILE = ".wandb-args.json"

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
_USED = (
    *("program", "method", "parameters", "command", "name", "project", "entity", "run_cap"),
    *("metric", "early_terminate"),
)
_FOR_THE_SERVER = ("description", "apiVersion", "kind", "controller")
_PARAMETER_KEYS = (
    *("value", "values", "probabilities", "parameters", "distribution"),
    *("min", "max", "q", "mu", "sigma", "a", "b"),
)


def is_wandb(document: Entries) -> bool:
    return "parameters" in document and bool(document.keys() & {"program", "method", "metric"})


def from_wandb(document: Entries, stem: str) -> tuple[dict[str, Any], list[str]]:
    """Also returns warnings."""
    warnings = list(_unused(document, (*_USED, *_FOR_THE_SERVER)))
    if (method := document.get("method")) not in _METHODS:
        problem = "has no method" if method is None else f"has the method {method!r}"
        advice = suggest(str(method), _METHODS)
        raise DocumentError(
            document.lines.get("method"), f"{problem}, so W&B refuses it too. {advice}"
        )
    base, varied = {}, {}
    for name, line, spec in _parameters(document, "", warnings):
        try:
            values = _listed(spec) or (_grid if method == "grid" else _distribution)(name, spec)
            if isinstance(values, list) and len(values) == 1:
                base[name] = values[0]
            elif method == "grid":
                varied[name] = values
            else:
                weights = spec.get("probabilities")
                varied[name] = {"values": values, "weights": weights} if weights else values
                quantiles(name, varied[name])
                warnings += _exponents(name, line, spec)
        except SweepError as error:
            raise DocumentError(line, str(error)) from None
    is_drawn, cap = method != "grid" and bool(varied), document.get("run_cap")
    settings = {
        "name": str(document.get("name") or stem).replace("/", "_"),
        "base": base,
        **({"search": varied, "trials": cap} if is_drawn else {"exclusive": varied, "sample": cap}),
        "env": {
            f"WANDB_{k.upper()}": document[k] for k in ("project", "entity") if document.get(k)
        },
        "metric": _metric(document),
        "wandb_config": True,
        **_command(document),
    }
    if tune := _tune(document, method == "bayes" and is_drawn, warnings):
        settings["tune"] = tune
        if is_drawn:  # to W&B, these are parameters like any other
            settings |= {"seed_key": []} if named_like_seeds(varied) else {}
            settings |= {"good_config_key": ""} if "task" in varied else {}
    if tune or is_drawn:  # so that what the script gives to wandb.log can be read
        settings["env"]["WANDB_DIR"] = "{job_dir}"
    return settings, warnings


def _metric(document: Entries) -> dict[str, Any] | None:
    """W&B minimises, unless it is told otherwise."""
    metric = document.get("metric")
    if not (isinstance(metric, dict) and metric.get("name")):
        return None
    return {"name": str(metric["name"]), "goal": metric.get("goal") or "minimize"}


def _tune(document: Entries, is_bayes: bool, warnings: list[str]) -> dict[str, Any]:
    if not _metric(document):
        if is_bayes:
            raise DocumentError(document.lines["method"], "bayes needs a metric, with its name.")
        if document.get("early_terminate"):
            warnings.append("early_terminate needs a metric, so every job runs to its end.")
        return {}
    metric = document["metric"]
    if is_bayes and (
        metric.get("impute", "worst") != "worst" or metric.get("impute_while_running")
    ):
        warnings.append("impute is not honoured: a failed job counts as the worst.")
    given = {
        "sampler": "tpe" if is_bayes else None,
        "early_terminate": document.get("early_terminate"),
        "target": metric.get("target"),
    }
    try:
        read_tune(tune := {key: value for key, value in given.items() if value is not None})
    except SweepError as error:
        raise DocumentError(document.lines.get("early_terminate"), str(error)) from None
    return tune


def _parameters(
    holder: Entries, prefix: str, warnings: list[str]
) -> Iterator[tuple[str, int, Entries]]:
    parameters = holder["parameters"]
    if not isinstance(parameters, Entries):
        raise DocumentError(holder.lines["parameters"], "parameters must be a mapping.")
    for key, spec in parameters.items():
        name, line = f"{prefix}{key}", parameters.lines[key]
        if not isinstance(spec, Entries) or not spec:
            raise DocumentError(line, f"{name} needs `value:` or `values:` under it.")
        for own in spec.keys() - {*_PARAMETER_KEYS}:
            if near_match(str(own), _PARAMETER_KEYS) or spec.keys().isdisjoint(_PARAMETER_KEYS):
                problem = f"{name} has {own!r}. {suggest(str(own), _PARAMETER_KEYS)}"
                raise DocumentError(spec.lines[own], problem)
        warnings += _unused(spec, _PARAMETER_KEYS)
        if "parameters" in spec:
            yield from _parameters(spec, f"{name}.", warnings)
        else:
            yield name, line, spec


def _listed(spec: Entries) -> list[Any] | None:
    if "value" in spec:
        return [_as_passed(spec["value"])]
    return list(map(_as_passed, spec["values"])) if isinstance(spec.get("values"), list) else None


def _distribution(name: str, spec: Entries) -> dict[str, Any]:
    """As `search` takes it. `min` and `max` alone are whole numbers if both are."""
    ends = [as_number(spec.get(key)) for key in ("min", "max")]
    if "values" in spec:
        raise SweepError(f"{name} needs a list of one or more values, as in [1, 2].")
    if "distribution" not in spec and None in ends:
        raise SweepError(f"{name} needs a value, values, or both min and max.")
    are_whole = all(type(end) is int for end in ends)
    kind = spec.get("distribution", "int_uniform" if are_whole else "uniform")
    if kind != "int_uniform":
        if kind not in DISTRIBUTIONS:
            advice = suggest(str(kind), ("int_uniform", *DISTRIBUTIONS))
            raise SweepError(f"{name} has the distribution {kind!r}, and no values. {advice}")
        keys = (
            ("min", "max") if "uniform" in kind else ("mu", "sigma") if "normal" in kind else "ab"
        )
        used = (*keys, *["q"] * kind.startswith("q_"))
        return {"distribution": kind, **{key: spec[key] for key in used if key in spec}}
    if not all(type(end) in (int, float) and end % 1 == 0 for end in ends) or ends[0] > ends[1]:
        raise SweepError(f"{name} needs whole numbers for min and max, the lower one first.")
    return {"from": int(ends[0]), "to": int(ends[1])}


def _exponents(name: str, line: int, spec: Entries) -> Iterator[str]:
    kind = spec.get("distribution")
    if kind in ("log_uniform", "q_log_uniform") and 0 < as_number(spec.get("min", 0)) < 1:
        yield f"line {line}: {kind} takes exponents, so {name} is above 1. See {kind}_values."


def _grid(name: str, spec: Entries) -> list[Any]:
    found = _distribution(name, spec)
    if "distribution" not in found:
        return range_values(name, found)
    if found["distribution"] != "q_uniform":
        raise SweepError(f"{name} has no list of values, which a grid needs.")
    ends = {"from": spec.get("min"), "to": spec.get("max"), "step": spec.get("q", 1)}
    values = range_values(name, ends)
    return [value for value in values if value != as_number(spec["max"])] or list(values)


def _as_passed(value: Any) -> Any:
    """W&B's agent writes these as Python would."""
    return AsTyped(python_text(value)) if value is None or isinstance(value, list | dict) else value


def _command(document: Entries) -> dict[str, Any]:
    line = document.lines.get("command")
    chunks = document.get("command") or _DEFAULT_COMMAND
    if not isinstance(chunks, list):
        raise DocumentError(line, "command must be a list of words.")
    words, styles = [], []
    for chunk in map(str, chunks):
        if chunk in _STYLES:
            styles.append(_STYLES[chunk])
            words.append(ARGUMENTS)
        elif chunk in _AS_JSON:
            words.append(_AS_JSON[chunk])
        elif chunk != "${env}":
            words.append(shlex.quote(_expand(chunk, document, line)))
    if len(styles) > 1:
        raise DocumentError(line, f"command may have only one of {', '.join(_STYLES)}.")
    if not styles:  # the script has only wandb.config. The arguments still make each job's id
        return {
            "command": f": {ARGUMENTS}; {' '.join(words)}",
            "shell": True,
            "style": _STYLES["${args}"],
        }
    has_variables = re.match(r"\w+=", words[0])
    is_simple = words[-1] == ARGUMENTS and not (has_variables or {*words} & {*_AS_JSON.values()})
    command = " ".join(words[:-1] if is_simple else words)
    return {"command": command, "shell": not is_simple, "style": styles[0]}


def _expand(chunk: str, document: Entries, line: int | None) -> str:
    def replace(macro: re.Match[str]) -> str:
        variable = macro[1].removeprefix("envvar:")
        if macro[1] == "interpreter":
            return "python"
        if macro[1] == "program" and document.get("program"):
            return str(document["program"])
        if variable == macro[1]:
            if variable == "program":
                raise DocumentError(line, "names no script. Add one, as in `program: train.py`.")
            problem = "it is not supported there"
        elif looks_secret(variable):
            problem = "it looks like a secret, which would be stored"
        elif variable in os.environ:
            return os.environ[variable]
        else:
            problem = f"{variable} is not set"
        raise DocumentError(line, f"command has {macro[0]}, but {problem}.")

    return re.sub(r"\$\{(interpreter|program|args_\w+|envvar:\w+)\}", replace, chunk)


def _unused(entries: Entries, known: Sequence[str]) -> Iterator[str]:
    """W&B only warns of these too."""
    for key, line in entries.lines.items():
        if key not in known:
            hint = f" Did you mean {near!r}?" if (near := near_match(str(key), known)) else ""
            yield f"line {line}: {key} is not used.{hint}"
