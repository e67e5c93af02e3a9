"""A study's outputs. Each is the appendix, or one call of `report` with its options as keywords."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ..errors import SweepError
from ..loading.studies import LoadedStudy
from ..results import formats
from ..results.formats.appendices import WRITERS
from ..results.normalization import OWN_RANGE
from ..runtime import log
from ..text import as_utf8
from .appendices import appendix_text
from .arguments import check_keywords
from .gathering import Results
from .outcomes import Report
from .writing import ending_of, write

_NOT_OPTIONS = ("output", "profile", "explain", "ssh")


class Written(NamedTuple):
    """The files that were written, and why each of the others was not."""

    written: list[str]
    failures: list[str]


def check_outputs(study: LoadedStudy, report: Callable[..., Report]) -> None:
    """Refuse an output whose ending or options are mistyped, before any is written."""
    for path, options in study.outputs.items():
        try:
            if isinstance(options, Mapping):
                ending_of(path, formats.ENDINGS, "the output")
                check_keywords(f"the output {path}", report, options, but=_NOT_OPTIONS)
            else:
                ending_of(path, list(WRITERS), "the appendix")
        except SweepError as error:
            raise study.error(str(error)) from None


def write_outputs(
    study: LoadedStudy, results: Results, report: Callable[..., Report], ssh: bool
) -> Written:
    """Write every output that can be made. One that cannot yet be made does not stop the rest."""
    outcome = Written([], [])
    for path, options in study.outputs.items():
        try:
            _check_launched_here(study)
            if isinstance(options, Mapping):
                made = report(results, **with_paths(options, study), ssh=ssh, output=path)
                outcome.written.extend(made.written)
            else:
                results.check_writable(path)
                write(path, as_utf8(appendix_text(results, path.suffix.lower(), ssh)))
                outcome.written.append(os.fspath(path))
        except SweepError as error:
            state = "is out of date" if path.exists() else "was not written"
            outcome.failures.append(f"{path} {state}: {error}")
            log.warning(outcome.failures[-1])
    return outcome


def _check_launched_here(study: LoadedStudy) -> None:
    """Refuse to replace the paper's files by empty ones when `report` is run in another folder."""
    folders = [stage.run_folder for stage in study.stages]
    if folders and not any(folder.is_dir() for folder in folders):
        raise SweepError(
            f"no sweep of the study has been launched in {folders[0].parent}. "
            "Run report in the folder that you launched from."
        )


def with_paths(options: Mapping[str, Any], study: LoadedStudy) -> Mapping[str, Any]:
    """Return the options, with the path of any file of bounds taken from the study's folder."""
    bounds = options.get("normalize")
    if isinstance(bounds, str | os.PathLike) and bounds != OWN_RANGE:
        return {**options, "normalize": study.folder / Path(bounds).expanduser()}
    return options
