"""Loading an experiment from a file of any form, from a `Sweep`, or from a bare command."""

import ast
import dataclasses
import itertools
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from ..errors import SweepError, near_match, suggest
from ..planning.stages import EVERY_STAGE
from ..planning.study import Study
from ..planning.sweep import Sweep
from .experiment import Experiment, make_experiment
from .python_files import load_python
from .stages import sibling_stage, with_needs
from .studies import LoadedStudy, StudyFile, with_sources

_DATA_ENDINGS = (".yaml", ".yml", ".json")
_SMARTLOGGER_MODULE = re.compile(r"generate_tmuxp_base|gen_sweep\.launcher\.compat")


Source = str | os.PathLike[str] | Sweep | Study | Experiment | LoadedStudy
"""An experiment file, a run folder, or a sweep or study that is already in memory."""


def folder_named(source: Source) -> Path | None:
    """Return the source as a path if it names an existing folder, and None otherwise."""
    if isinstance(source, str | os.PathLike) and os.path.isdir(source):
        return Path(source)
    return None


def load_source(
    source: Source, index: int | None = None, total: int | None = None, stage: str | None = None
) -> Experiment | LoadedStudy:
    """Load a file's study, or else its main sweep, with the stages that are needed.

    `index` and `total` are -idx and -tn, which a SmartLogger script reads for itself. A file with
    no study may have several sweeps that no other needs. That is an error unless `stage` names a
    sweep of the file, in which case the first of them is returned.
    """
    if isinstance(source, Experiment | LoadedStudy):
        return source
    if isinstance(source, Sweep):
        experiment = make_experiment(Path(f"Sweep({source.name!r})"), source, Path.cwd())
        return with_needs(dataclasses.replace(experiment, is_file=False), _load_sweep_file)
    if isinstance(source, Study):
        defined = [each for each in source.sources if isinstance(each, Sweep)]
        loaded: Experiment | StudyFile = StudyFile(Path("Study"), source, defined, is_file=False)
    else:
        loaded = _load_file(Path(source), index, total, stage)
    if isinstance(loaded, StudyFile):
        return with_sources(loaded, _load_sweep_file)
    return with_needs(loaded, _load_sweep_file)


def stage_of(experiment: Experiment, stage: str | None) -> Experiment:
    """Return the named stage of an experiment, or the named sweep from the same file.

    If `stage` is None or `EVERY_STAGE`, return the experiment itself.
    """
    if stage is None or stage == EVERY_STAGE:
        return experiment
    stages = {candidate.sweep.name: candidate for candidate in experiment.stages}
    if stage in stages:
        return stages[stage]
    defined = {sweep.name: sweep for sweep in experiment.defined}
    if stage in defined:
        return with_needs(sibling_stage(experiment, defined[stage]), _load_sweep_file)
    raise experiment.error(f"there is no stage {stage!r}. {suggest(stage, stages | defined)}")


def _load_sweep_file(path: Path) -> Experiment:
    """Load a file that another one names, as a stage that it needs or as part of its study."""
    loaded = _load_file(path)
    if isinstance(loaded, StudyFile):
        raise SweepError(f"{path} defines a study, so no other file can name it. Name a sweep.")
    return loaded


def _load_file(
    path: Path, index: int | None = None, total: int | None = None, stage: str | None = None
) -> Experiment | StudyFile:
    ending = path.suffix.lower()
    if not path.exists():
        raise SweepError(f"{path}: no such experiment file or run folder. {_suggest_file(path)}")
    if ending in _DATA_ENDINGS:
        from .data_files import load_data_file  # This brings in yaml, which is slow to import.

        return load_data_file(path, stage)
    if ending != ".py":
        raise SweepError(f"{path}: an experiment is a .py, .yaml or .json file.")
    try:
        source = path.read_bytes()
    except OSError as error:
        raise SweepError(f"{path}: cannot be read: {error.strerror}.") from None
    if _is_smartlogger_script(source):
        from .smartlogger_scripts import load_script

        return load_script(path, source, index, total)
    return load_python(path, source, stage)


def _suggest_file(missing: Path) -> str:
    endings = (".py", *_DATA_ENDINGS)
    siblings = [path.name for path in missing.parent.glob("*") if path.suffix in endings]
    near = near_match(missing.name, siblings)
    if near:
        return f"Did you mean {missing.with_name(near)}?"
    return "Check the path."


def _is_smartlogger_script(source: bytes) -> bool:
    """Return whether a Python file imports SmartLogger's functions, or our versions of them."""
    if b"generate_tmuxp" not in source:
        return False
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError):
        return False
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            module = getattr(node, "module", "")
            if any(_SMARTLOGGER_MODULE.search(f"{module}.{alias.name}") for alias in node.names):
                return True
    return False


def from_command(
    words: Sequence[str], name: str | None, style: str | None, own_folder: bool = False
) -> Experiment:
    """Make an experiment from a bare command, with no file.

    Its sweep has no axes. The grid comes from `--set`, so that a later launch with other values
    withdraws no jobs.
    """
    command = " ".join(map(_quote_word, words))
    sweep = Sweep(name or _default_name(words), command, style=style, own_folder=own_folder)
    return make_experiment(Path(command), sweep, Path.cwd())


def _quote_word(word: str) -> str:
    if word == "{python}":
        return word
    return shlex.quote(word)


def _default_name(words: Sequence[str]) -> str:
    """Name a sweep after its command's script or `-m` module, or else after the program."""
    for word, following in itertools.pairwise(words):
        if word.endswith((".py", ".sh")):
            break  # Any later -m is the script's own option.
        if word == "-m" and re.fullmatch(r"[\w.]*\w", following):
            return following.rpartition(".")[2]
    program = words[0]
    for word in words:
        if re.fullmatch(r"[^-\s][^\s]*\.(py|sh)", word):
            program = word
            break
    stem, _ = os.path.splitext(os.path.basename(program))
    return stem.strip("{}") or "sweep"
