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

from ..parameters.jobs import Job, with_job_dir
from ..parameters.shell import is_script
from ..parameters.styles import read_style
from ..parameters.values import AsTyped, as_number
from ..planning.sweep import Sweep
from ..records.plans import Program

_WANDB_FILE = ".wandb-config.yaml"
_HYDRA_PLUGIN = str(Path(__file__).with_name("hydra"))
_READS_ARGUMENTS = re.compile(
    r"\b(argv|argparse|absl|click|configargparse|docopt|draccus|fire|hydra|jsonargparse|pyrallis"
    r"|sacred|simple_parsing|tap|typer|tyro|\w*parse_args|\w*ArgumentParser|from_cli)\b"
)
# What stands before a path, as in --data=, data= or data=', the path, and a closing quote.
_WORD = re.compile(r"""((?:[^=/]*=)?'?)([^'/][^']*?)('?)""", re.DOTALL)
_SHELL_WORD = re.compile(r"""'[^']*'|"(?:\\.|[^"\\])*"|>\s*\S+|(?<![^\s=(;&|])([\w./-]+)""")


class Invocation(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    """What the job gets besides its worker's variables."""
    directory: str


def with_aids(program: Program, sweep: Sweep, jobs: Iterable[Job]) -> Program:
    """Return the program with the aids that the sweep asks for, or that its script needs."""
    source = _script_source(sweep.command, program.directory)
    reads_only_wandb = (
        "wandb" in source and ".config" in source and not _READS_ARGUMENTS.search(source)
    )
    literals: dict[str, list[str]] | None = None
    if reads_only_wandb if sweep.wandb_config is None else sweep.wandb_config:
        typed = {(p.key, p.value) for j in jobs for p in j.parameters if type(p.value) is AsTyped}
        literals = {}
        for key, text in sorted(typed):
            literals.setdefault(key, []).append(str(text))
    uses_hydra = read_style(sweep.style).form == "hydra" or "hydra.main" in source
    return replace(
        program, own_folder=sweep.own_folder, uses_hydra=uses_hydra, wandb_literals=literals
    )


def invocation(
    program: Program, argv: Sequence[str], job_dir: str, environment: Mapping[str, str]
) -> Invocation:
    """`environment` is the worker's, with the sweep's own variables."""
    values = with_job_dir([environment[name] for name in program.env], job_dir)
    env = dict(zip(program.env, values, strict=True))
    env |= {"GEN_SWEEP_JOB_DIR": job_dir, "GEN_SWEEP_JOB_ID": os.path.basename(job_dir)}
    words, directory = list(argv), program.directory
    paths = list(filter(None, {**environment, **env}.get("PYTHONPATH", "").split(os.pathsep)))
    if program.own_folder:
        words = _anchored(words, directory, len(program.command))
        # `python -m` finds a module in the working folder.
        paths = [*(os.path.join(directory, path) for path in paths), directory]
        directory = job_dir
    if program.uses_hydra:
        paths.append(_HYDRA_PLUGIN)
    if program.own_folder or program.uses_hydra:
        env["PYTHONPATH"] = os.pathsep.join(paths)
    if program.wandb_literals is not None:
        env["WANDB_SWEEP_PARAM_PATH"] = f"{job_dir}/{_WANDB_FILE}"
    return Invocation(words, env, directory)


def wandb_files(program: Program, params: Mapping[str, Any], job_dir: str) -> dict[str, str]:
    """By path, what W&B's agent would write. `a.b` is there as itself, and as `b` within `a`."""
    if program.wandb_literals is None:
        return {}
    import yaml

    from ..loading.wandb import JSON_FILE

    config: dict[str, Any] = {}
    for key, value in params.items():
        if value in program.wandb_literals.get(key, ()):
            value = _literal(value)
        config[key] = with_job_dir([value], job_dir)[0] if isinstance(value, str) else value
    for key, value in list(config.items()):
        *parents, name = key.split(".")
        with contextlib.suppress(AttributeError, TypeError):  # `a` is a parameter itself
            holder = config
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[name] = value
    plain = json.loads(json.dumps({key: {"value": value} for key, value in config.items()}))
    texts = {_WANDB_FILE: yaml.safe_dump({"wandb_version": 1, **plain}, sort_keys=False)}
    if any(JSON_FILE in word for word in program.command):
        texts[JSON_FILE] = json.dumps(config)
    return {f"{job_dir}/{name}": text for name, text in texts.items()}


def _literal(text: str) -> Any:
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(text)
    return as_number(AsTyped(text))


def _script_source(command: str, directory: str) -> str:
    """Of the first Python file that the command names. Empty if there is none to read."""
    for name in re.findall(r"[^\s'\"=]+\.py\b", command)[:1]:
        with contextlib.suppress(OSError):
            return Path(directory, name).read_text(errors="replace")
    return ""


def _anchored(argv: Sequence[str], directory: str, own_words: int) -> list[str]:
    """With the project's paths made absolute. A bare word such as `hopper` is never a path."""

    def in_project(path: str) -> str | None:
        looks_so = ("/" in path or "." in path) and not path.startswith("/") and path.strip("./")
        absolute = os.path.join(directory, path)
        return absolute if looks_so and os.path.lexists(absolute) else None

    def in_script(match: re.Match[str]) -> str:
        absolute = match[1] and in_project(match[1])
        return shlex.quote(absolute) if absolute else match[0]

    words = []
    for place, word in enumerate(argv):
        if place < own_words and is_script(argv, place):
            word = _SHELL_WORD.sub(in_script, word)
        elif absolute := in_project(word):
            word = absolute
        elif (parts := _WORD.fullmatch(word)) and (absolute := in_project(parts[2])):
            word = parts[1] + absolute + parts[3]
        words.append(word)
    return words
