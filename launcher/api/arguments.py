"""Checking the arguments of a call of the library against the function's own annotations."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar, get_args, get_origin

from ..errors import SweepError, suggest
from ..planning.settings import alternatives
from ..planning.sweep import Sweep

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_WORDS = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "text",
    os.PathLike: "a path",
    Mapping: "a dict",
    Sequence: "a list",
    Callable: "a function",
    Sweep: "a Sweep",
}


def public(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function check its arguments when it is called.

    An unknown keyword, or a value of the wrong type, is a SweepError like other bad input.
    """

    @functools.wraps(function)
    def checked(*positional: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        _check_call(function.__name__, inspect.signature(function), positional, keywords)
        return function(*positional, **keywords)

    return checked


def _check_call(
    name: str,
    signature: inspect.Signature,
    positional: Sequence[object],
    keywords: Mapping[str, object],
) -> None:
    known = [
        parameter.name
        for parameter in signature.parameters.values()
        if parameter.kind is not parameter.VAR_POSITIONAL
    ]
    for keyword in keywords:
        if keyword not in known:
            raise SweepError(f"{name}() has no keyword {keyword!r}. {_advice(keyword, known)}")
    try:
        given = signature.bind(*positional, **keywords).arguments
    except TypeError as error:
        raise SweepError(f"{name}(): {error}.") from None
    for key, value in given.items():
        parameter = signature.parameters[key]
        items = [value]
        if parameter.kind is parameter.VAR_POSITIONAL:
            items = value
        for item in items:
            if not _fits(item, parameter.annotation):
                wanted = _describe(parameter.annotation)
                raise SweepError(f"{name}(): {key} must be {wanted}, not {item!r:.80}.")


def _advice(keyword: str, known: Sequence[str]) -> str:
    positive = keyword.removeprefix("no_")
    if keyword.startswith("no_") and positive in known:
        return f"Write {positive}=False."
    return suggest(keyword, known)


def _fits(value: Any, annotation: Any) -> bool:
    """Return whether a value has an annotation's type. Of a mapping, only the keys are checked."""
    for choice in alternatives(annotation):
        kind = get_origin(choice) or choice
        if not isinstance(value, kind) or (kind is int and isinstance(value, bool)):
            continue
        if kind not in (Mapping, Sequence):
            return True
        if all(_fits(item, get_args(choice)[0]) for item in value):
            return True
    return False


def _describe(annotation: Any) -> str:
    words = []
    for choice in alternatives(annotation):
        kind = get_origin(choice) or choice
        if kind is Sequence:
            words.append(f"a list, each {_describe(get_args(choice)[0])}")
        elif kind is Mapping:
            words.append(f"{_WORDS[kind]} with text for keys")
        elif kind in _WORDS:
            words.append(_WORDS[kind])
    return ", or ".join(words)
