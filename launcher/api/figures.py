"""Checking, before anything is read, that a report's figures can be written as asked."""

import os
from collections.abc import Mapping, Sequence

from ..errors import SweepError
from ..loading.studies import LoadedStudy
from ..results.drawing import Drawing
from ..results.formats import IMAGES
from ..results.formats.figures import caption_path


def check_figures(drawing: Drawing, paths: Sequence[str], profile: str) -> None:
    """Refuse options that would shape no figure, and two figures that share a caption's file."""
    unused = drawing.given
    if _ending(profile) in IMAGES:
        unused = [name for name in unused if name != "width"]
        if drawing.plot == "profile":
            unused.remove("plot")
        figures = [(path, drawing.plot) for path in paths]
        _check_captions([*figures, (profile, "profile")])
    if unused and not any(_ending(path) in (*IMAGES, ".html") for path in paths):
        raise SweepError(
            f"--{unused[0]} shapes a figure, and none is written. Add one, as in -o figure.pdf. "
            "Each of a study's outputs takes its options from the study's file."
        )


def check_study_captions(study: LoadedStudy) -> None:
    """Refuse two of a study's figures that differ and would share a caption's file."""
    outputs = study.outputs.items()
    try:
        _check_captions([(str(path), each) for path, each in outputs if isinstance(each, Mapping)])
    except SweepError as error:
        raise study.error(str(error)) from None


def _check_captions(outputs: Sequence[tuple[str, object]]) -> None:
    """Check paths, each of which comes with whatever decides its content."""
    owners: dict[str, tuple[str, object]] = {}
    for path, options in outputs:
        if _ending(path) in IMAGES:
            caption = caption_path(path)
            other, other_options = owners.setdefault(os.path.abspath(caption), (path, options))
            if other_options != options:
                raise SweepError(
                    f"{other} and {path} are different figures, and both captions would go to "
                    f"{caption}. Give one of them another name."
                )


def _ending(path: str) -> str:
    return os.path.splitext(path)[1].lower()
