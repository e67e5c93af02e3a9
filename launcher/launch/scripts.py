"""What lets a script run unchanged: a working folder of its own, Hydra's output, `wandb.config`."""

import ast
import contextlib
import json
import os
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from ..parameters.jobs import CONFIG_FILES, Job, with_job_dir
from ..parameters.shell import is_script
from ..parameters.styles import read_style
from ..parameters.values import AsTyped, as_number, json_text, numbers_kept_as_text
from ..planning.sweep import Sweep, has_config_file
from ..records.plans import Program

_WANDB_FILE = ".wandb-config.yaml"
_HYDRA_PLUGIN = str(Path(__file__).with_name("hydra"))
_READS_ARGUMENTS = re.compile(
    r"\b(argv|argparse|absl|click|configargparse|docopt|draccus|fire|hydra|jsonargparse|pyrallis"
    r"|sacred|simple_parsing|tap|typer|tyro|\w*parse_args|\w*ArgumentParser|from_cli)\b"
)
# The groups are a prefix such as --data=, data= or data=', then the path, then a closing quote.
_WORD = re.compile(r"""((?:[^=/]*=)?'?)([^'/][^']*?)('?)""", re.DOTALL)
_SHELL_WORD = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|>\s*\S+|(?<![^\s=(;&|])([\w./-]+)""")


class Invocation(NamedTuple):
    """How one job's process is started."""

    argv: list[str]
    env: dict[str, str]
    """The job gets these besides its worker's variables."""
    directory: str


def with_aids(program: Program, sweep: Sweep, jobs: Sequence[Job]) -> Program:
    """Return the program with the aids that the sweep asks for, or that its script needs.

    `jobs` are the sweep's own, and those whose settings they may take as a winner's.
    """
    source = _script_source(sweep.command, program.directory)
    uses_wandb_config = sweep.wandb_config
    if uses_wandb_config is None:
        mentions_config = "wandb" in source and ".config" in source
        uses_wandb_config = mentions_config and not _READS_ARGUMENTS.search(source)
    literals = None
    if uses_wandb_config:
        literals = _values_as_typed(jobs)
    config_literals = None
    if has_config_file(sweep):
        config_literals = _values_as_typed(jobs)
    form = read_style(sweep.style).form
    return replace(
        program,
        own_folder=sweep.own_folder,
        uses_hydra=form == "hydra" or "hydra.main" in source,
        wandb_literals=literals,
        config_literals=config_literals,
        takes_arguments=form != "config",
    )


def invocation(
    program: Program, argv: Sequence[str], job_dir: str, environment: Mapping[str, str]
) -> Invocation:
    """Return a job's command, variables and working folder, with the program's aids applied.

    `environment` has the worker's variables together with the sweep's own.
    """
    values = with_job_dir([environment[name] for name in program.env], job_dir)
    env = dict(zip(program.env, values, strict=True))
    env |= {"GEN_SWEEP_JOB_DIR": job_dir, "GEN_SWEEP_JOB_ID": os.path.basename(job_dir)}
    words = list(argv)
    directory = program.directory
    python_path = env.get("PYTHONPATH", environment.get("PYTHONPATH", ""))
    paths = [path for path in python_path.split(os.pathsep) if path]
    if program.own_folder:
        words = _with_absolute_paths(words, directory, len(program.command))
        paths = [os.path.join(directory, path) for path in paths]
        paths.append(directory)  # `python -m` would have found a module in the working folder
        directory = job_dir
    if program.uses_hydra:
        paths.append(_HYDRA_PLUGIN)
    if program.own_folder or program.uses_hydra:
        env["PYTHONPATH"] = os.pathsep.join(paths)
    if program.wandb_literals is not None:
        env["WANDB_SWEEP_PARAM_PATH"] = f"{job_dir}/{_WANDB_FILE}"
    return Invocation(words, env, directory)


def parameter_files(program: Program, params: Mapping[str, Any], job_dir: str) -> dict[str, str]:
    """Return the text of each file from which a job's script reads parameters, by its path."""
    params = program.given_params(params)
    return _config_files(program, params, job_dir) | _wandb_files(program, params, job_dir)


def _config_files(program: Program, params: Mapping[str, Any], job_dir: str) -> dict[str, str]:
    """Return the files that `{config.json}` and `{config.yaml}` stand for."""
    if program.config_literals is None:
        return {}
    config: dict[str, Any] = {}
    for key, value in params.items():
        *parents, name = key.split(".")
        holder = config
        for parent in parents:
            if not isinstance(holder.get(parent), dict):
                holder[parent] = {}
            holder = holder[parent]
        holder[name] = _as_meant(value, program.config_literals.get(key, ()), job_dir)
    texts = {
        CONFIG_FILES["{config.json}"]: json_text(config) + "\n",
        CONFIG_FILES["{config.yaml}"]: _yaml_text(config),
    }
    command = " ".join(program.command)
    return {f"{job_dir}/{name}": text for name, text in texts.items() if name in command}


def _yaml_text(config: Mapping[str, Any]) -> str:
    """Return a config as YAML, with quotes around text that any reader would take for a number.

    PyYAML would leave 41237e12 bare, which OmegaConf and readers of YAML 1.2 take for a float.
    """
    import yaml

    class Dumper(yaml.SafeDumper):
        pass

    number = re.compile(r"[-+]?(\d[\d_]*\.?[\d_]*|\.\d+)([eE][-+]?\d+)?$|0o[0-7]+$")
    Dumper.add_implicit_resolver("tag:yaml.org,2002:float", number, list("-+.0123456789"))
    return yaml.dump(config, Dumper=Dumper, sort_keys=False)


def _as_meant(value: Any, numbers: Sequence[str], job_dir: str) -> Any:
    """Return a value with the job's folder filled in, and the texts in `numbers` as numbers."""
    if isinstance(value, list):
        return [_as_meant(item, numbers, job_dir) for item in value]
    if isinstance(value, dict):
        return {key: _as_meant(item, numbers, job_dir) for key, item in value.items()}
    if not isinstance(value, str):
        return value
    number = as_number(AsTyped(value))
    if value in numbers and not isinstance(number, str):
        return number
    return with_job_dir([str(value)], job_dir)[0]


def _wandb_files(program: Program, params: Mapping[str, Any], job_dir: str) -> dict[str, str]:
    """Return the text of each file that W&B's agent would write for a job, by the file's path."""
    if program.wandb_literals is None:
        return {}
    import yaml

    from ..loading.wandb import JSON_FILE

    config: dict[str, Any] = {}
    for key, value in params.items():
        if value in program.wandb_literals.get(key, ()):
            value = _literal(value)
        if isinstance(value, str):
            [value] = with_job_dir([value], job_dir)
        config[key] = value
    _nest_dotted_keys(config)
    plain = json.loads(json.dumps({key: {"value": value} for key, value in config.items()}))
    texts = {_WANDB_FILE: yaml.safe_dump({"wandb_version": 1, **plain}, sort_keys=False)}
    if any(JSON_FILE in word for word in program.command):
        texts[JSON_FILE] = json.dumps(config)
    return {f"{job_dir}/{name}": text for name, text in texts.items()}


def _values_as_typed(jobs: Iterable[Job]) -> dict[str, list[str]]:
    """Return each parameter's numbers that a plan stores as text."""
    typed = set()
    for job in jobs:
        for parameter in job.parameters:
            for text in numbers_kept_as_text(parameter.value):
                typed.add((parameter.key, text))
    texts: dict[str, list[str]] = {}
    for key, text in sorted(typed):
        texts.setdefault(key, []).append(text)
    return texts


def _nest_dotted_keys(config: dict[str, Any]) -> None:
    """Add the value of each key such as `a.b` a second time, as `b` within `a`."""
    for key, value in list(config.items()):
        *parents, name = key.split(".")
        with contextlib.suppress(AttributeError, TypeError):  # `a` is a parameter itself
            holder = config
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[name] = value


def _literal(text: str) -> Any:
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return as_number(AsTyped(text))


def _script_source(command: str, directory: str) -> str:
    """Return the text of the first Python file that the command names, or else an empty string."""
    script = re.search(r"[^\s'\"=]+\.py\b", command)
    if script:
        with contextlib.suppress(OSError):
            return Path(directory, script[0]).read_text(errors="replace")
    return ""


def _with_absolute_paths(argv: Sequence[str], directory: str, command_length: int) -> list[str]:
    """Make the project's paths absolute. The words after `command_length` are parameters."""
    words = []
    for place, word in enumerate(argv):
        if place < command_length and is_script(argv, place):
            words.append(_absolute_in_shell_script(word, directory))
        else:
            words.append(_absolute_in_word(word, directory))
    return words


def _absolute_in_shell_script(script: str, directory: str) -> str:
    def replacement(match: re.Match[str]) -> str:
        absolute = match[1] and _project_path(match[1], directory)
        if absolute:
            return shlex.quote(absolute)
        return match[0]

    return _SHELL_WORD.sub(replacement, script)


def _absolute_in_word(word: str, directory: str) -> str:
    absolute = _project_path(word, directory)
    if absolute:
        return absolute
    parts = _WORD.fullmatch(word)
    if parts:
        prefix, path, closing_quote = parts.groups()
        absolute = _project_path(path, directory)
        if absolute:
            return f"{prefix}{absolute}{closing_quote}"
    return word


def _project_path(text: str, directory: str) -> str | None:
    """Return the absolute form of a relative path that exists in the project, or else None.

    A bare word such as `hopper` is never a path.
    """
    looks_like_path = ("/" in text or "." in text) and not text.startswith("/") and text.strip("./")
    absolute = os.path.join(directory, text)
    if looks_like_path and os.path.lexists(absolute):
        return absolute
    return None
