"""Python experiment files, which define a `Sweep` or a `Study`."""

import dataclasses
import sys
import types
from pathlib import Path

from ..errors import SweepError
from ..planning.study import Study
from ..planning.sweep import Sweep
from .experiment import Experiment, main_sweep, make_experiment
from .studies import StudyFile
from .user_code import running_user_code


def load_python(path: Path, source: bytes, stage: str | None = None) -> Experiment | StudyFile:
    """Run a Python experiment file. Return its study, or else its main sweep as an experiment."""
    called_from = Path.cwd()
    module = types.ModuleType("__experiment__")
    module.__file__ = str(path.absolute())
    with running_user_code(path):
        sys.modules[module.__name__] = module  # dataclasses and pickle look a module up by name.
        exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
        sweeps = {name: value for name, value in vars(module).items() if isinstance(value, Sweep)}
        studies = {name: value for name, value in vars(module).items() if isinstance(value, Study)}
        if len(studies) > 1 and "study" not in studies:
            raise SweepError(
                f"defines the studies {', '.join(studies)}. Name the main one `study`."
            )
        if studies:
            study = studies.get("study") or next(iter(studies.values()))
            listed = [source for source in study.sources if isinstance(source, Sweep)]
            return StudyFile(path, study, [*sweeps.values(), *listed])
        if not sweeps:
            raise SweepError(
                "defines no sweep. Add `sweep = Sweep(name=..., command=...)` at top level."
            )
        advice = "List them in a Study, name the one to run `sweep`"
        sweep = sweeps.get("sweep") or main_sweep(sweeps, stage, advice)
        experiment = make_experiment(path, sweep, called_from)
        return dataclasses.replace(experiment, defined=list(sweeps.values()))
