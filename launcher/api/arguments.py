"""Checking the arguments of a call of the library against the function's own annotations."""

import functools
import inspect
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ParamSpec, TypeVar, get_args, get_origin

from ..errors import SweepError, suggest
from ..planning.settings import alternatives
from ..planning.study import Study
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
    Study: "a Study",
}


def public(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Make a function check its arguments when it is called.

    An unknown keyword, or a value of the wrong type, is a SweepError like other bad input.
    """

    @functools.wraps(function)
    def checked(*positional: Arguments.args, **keywords: Arguments.kwargs) -> Result:
        _check_call(f"{function.__name__}()", inspect.signature(function), positional, keywords)
        return function(*positional, **keywords)

    return checked


def check_keywords(
    name: str, function: Callable[..., object], keywords: Mapping[str, object], but: Sequence[str]
) -> None:
    """Check keywords that are going to be passed to a function, which may not be those in `but`."""
    signature = inspect.signature(function)
    allowed = [each for each in signature.parameters.values() if each.name not in but]
    named = {str(keyword): value for keyword, value in keywords.items()}
    _check_call(name, signature.replace(parameters=allowed), (), named)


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
            raise SweepError(f"{name} has no keyword {keyword!r}. {_advice(keyword, known)}")
    try:
        given = signature.bind(*positional, **keywords).arguments
    except TypeError as error:
        raise SweepError(f"{name}: {error}.") from None
    for key, value in given.items():
        parameter = signature.parameters[key]
        items = [value]
        if parameter.kind is parameter.VAR_POSITIONAL:
            items = value
        for item in items:
            if not _fits(item, parameter.annotation):
                wanted = _describe(parameter.annotation)
                raise SweepError(f"{name}: {key} must be {wanted}, not {item!r:.80}.")


def _advice(keyword: str, known: Sequence[str]) -> str:
    positive = keyword.removeprefix("no_")
    if keyword.startswith("no_") and positive in known:
        return f"Write {positive}=False."
    return suggest(keyword, known)


def _fits(value: Any, annotation: Any) -> bool:
    """Return whether a value has an annotation's type. Of a mapping, only the keys are checked."""
    for choice in alternatives(annotation):
        kind = get_origin(choice) or choice
        if kind is Any:
            return True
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
        if kind is Sequence and get_args(choice)[0] is object:
            words.append(_WORDS[kind])
        elif kind is Sequence:
            words.append(f"a list, each {_describe(get_args(choice)[0])}")
        elif kind is Mapping:
            words.append(f"{_WORDS[kind]} with text for keys")
        elif kind in _WORDS:
            words.append(_WORDS[kind])
    return ", or ".join(words)
