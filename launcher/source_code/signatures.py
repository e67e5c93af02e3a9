"""Flags that a library makes from a dataclass or a function, as tyro, Fire and typer do."""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from .flags import TAKES_NONE, UNKNOWN, Flag, keywords, last_name, literal, source_of
from .sources import Script, Source, definitions

_AS_WORDS = Flag("", "", false_style="negate", list_forms=("words",), list_style="default")
_AS_JSON = Flag("", "", false_style="explicit", list_forms=("json", "literal"), list_style="json")
_FOR_FIRE = replace(_AS_JSON, false_style="fire", list_style="fire", reads_literals=True)
_DEEPEST = 6


class _Library(NamedTuple):
    entry_points: tuple[str, ...]
    """The functions that are given the dataclass or the function."""
    flag: Flag
    """How the library's flags read False and lists."""
    none_text: str | None = None
    """The text that passes None to a field that may be None."""


_LIBRARIES = {
    "tyro": _Library(("cli",), _AS_WORDS, "None"),
    "fire": _Library(("Fire",), _FOR_FIRE),
    "typer": _Library(("run",), replace(_AS_WORDS, list_forms=("repeat",), list_style="repeat")),
    "jsonargparse": _Library(("CLI", "auto_cli"), _AS_JSON, "null"),
    "draccus": _Library(("parse",), _AS_JSON, "null"),
    "pyrallis": _Library(("parse",), _AS_JSON, "null"),
    "simple_parsing": _Library(("parse",), replace(_AS_WORDS, false_style="explicit")),
    "transformers": _Library(("HfArgumentParser",), replace(_AS_WORDS, false_style="explicit")),
}


class _Field(NamedTuple):
    name: str
    place: str
    annotation: ast.expr | None
    default: ast.expr | None


def signature_flags(script: Script) -> Iterator[Flag]:
    """Yield the flags that the script's libraries make from its classes and functions."""
    for name, library in _LIBRARIES.items():
        if name in script.libraries:
            yield from _Reader(script, name, library).flags()


class _Reader:
    """A reader follows one library's entry point into the classes that it is given."""

    def __init__(self, script: Script, name: str, library: _Library) -> None:
        self._script = script
        self._name = name
        self._library = library
        self._definitions = definitions(script)

    def flags(self) -> Iterator[Flag]:
        for source in self._script.sources:
            for call in source.calls:
                if self._is_entry_point(call):
                    yield from self._flags_of_call(source, call)
            for node in source.tree.body:
                if isinstance(node, ast.FunctionDef):
                    yield from self._flags_if_decorated(source, node)

    def _is_entry_point(self, call: ast.Call) -> bool:
        spellings = self._library.entry_points
        return source_of(call.func).removeprefix(f"{self._name}.") in spellings

    def _flags_if_decorated(self, source: Source, function: ast.FunctionDef) -> Iterator[Flag]:
        decorators = [last_name(decorator) for decorator in function.decorator_list]
        is_command = self._name == "typer" and ("command" in decorators or "callback" in decorators)
        is_wrapped = self._name in ("draccus", "pyrallis") and "wrap" in decorators
        if is_command or is_wrapped:
            yield from self._flags(self._fields(source, function), "", {})

    def _flags_of_call(self, source: Source, call: ast.Call) -> Iterator[Flag]:
        options = keywords(call)
        given = [*call.args[:1], *(options[key] for key in options if key.startswith("co"))]
        names = [last_name(node) for each in given for node in _expressions(each)]
        targets = [self._definitions[name] for name in names if name in self._definitions]
        if targets:
            overrides = _overrides(options.get("default"))
            flags = [
                flag for each in targets for flag in self._flags(self._fields(*each), "", overrides)
            ]
            if "default" in options and not overrides:  # The defaults are made while it runs.
                flags = [replace(flag, default=UNKNOWN) for flag in flags]
        else:
            flags = list(self._flags_of_any_target(source))
        for flag in flags:
            if "FlagConversionOff" in source_of(call):
                flag = replace(flag, false_style="explicit")
            if "UseAppendAction" in source_of(call):
                flag = replace(flag, list_forms=("repeat",), list_style="repeat")
            yield flag
        if self._name == "fire":  # It also passes on flags that only **kwargs takes.
            yield replace(self._library.flag, name="*", place=source.place(call))

    def _flags_of_any_target(self, caller: Source) -> Iterator[Flag]:
        """Yield the flags of all that the library may be given, when the call does not name it."""
        for source, node in self._definitions.values():
            if self._name == "fire":
                is_possible = source is caller
            else:
                is_possible = "dataclass" in map(last_name, node.decorator_list)
            if is_possible:
                yield from self._flags(self._fields(source, node), "", {})

    def _fields(
        self, source: Source, node: ast.ClassDef | ast.FunctionDef, depth: int = 0
    ) -> list[_Field]:
        if isinstance(node, ast.FunctionDef):
            return _parameters(source, node)
        fields: dict[str, _Field] = {}
        for base in map(last_name, reversed(node.bases)):
            if base in self._definitions and depth < _DEEPEST:
                inherited = self._fields(*self._definitions[base], depth + 1)
                fields |= {field.name: field for field in inherited}
        of_methods = []
        for item in node.body:
            if isinstance(item, ast.AnnAssign):
                name = last_name(item.target)
                fields[name] = _Field(name, source.place(item), item.annotation, item.value)
            elif isinstance(item, ast.FunctionDef) and (
                item.name == "__init__" or self._name == "fire"
            ):
                of_methods += _parameters(source, item)
        return [*fields.values(), *of_methods]

    def _flags(
        self, fields: list[_Field], prefix: str, overrides: Mapping[str, ast.expr]
    ) -> Iterator[Flag]:
        for field in fields:
            default = _unwrapped(overrides.get(field.name, field.default))
            annotation = source_of(field.annotation)
            if "Suppress" in annotation:
                continue
            for word in re.findall(r"\w+", annotation):
                source, node = self._definitions.get(word, (None, None))
                if source and isinstance(node, ast.ClassDef) and prefix.count(".") < _DEEPEST:
                    inner = self._fields(source, node)
                    yield from self._flags(inner, f"{prefix}{field.name}.", _overrides(default))
            flag = replace(
                self._library.flag,
                name=prefix + field.name,
                place=field.place,
                default=literal(default),
            )
            yield self._as_annotated(flag, annotation)

    def _as_annotated(self, flag: Flag, annotation: str) -> Flag:
        """Adjust a flag for the annotations that make a library read it in another way."""
        takes_none = TAKES_NONE.search(annotation) is not None
        is_switch = isinstance(flag.default, bool) and not takes_none
        if takes_none:
            flag = replace(flag, none_text=self._library.none_text)
        if self._name == "tyro" and ("FlagConversionOff" in annotation or not is_switch):
            flag = replace(flag, false_style="explicit")
        if "UseAppendAction" in annotation:
            return replace(flag, list_forms=("repeat",), list_style="repeat")
        if self._name == "typer" and "tuple" in annotation.lower():
            return replace(flag, list_forms=("words",), list_style="default")
        if self._name != "fire" and (annotation == "str" or "constructor" in annotation):
            return replace(flag, list_forms=None)  # The script takes the text apart itself.
        return flag


def _expressions(node: ast.expr) -> list[ast.expr]:
    return [inner for inner in ast.walk(node) if isinstance(inner, ast.expr)]


def _parameters(source: Source, function: ast.FunctionDef) -> list[_Field]:
    signature = function.args
    missing = [None] * (len(signature.posonlyargs) + len(signature.args) - len(signature.defaults))
    defaults = [*missing, *signature.defaults, *signature.kw_defaults]
    arguments = [*signature.posonlyargs, *signature.args, *signature.kwonlyargs]
    return [
        _Field(argument.arg, source.place(argument), argument.annotation, default)
        for argument, default in zip(arguments, defaults, strict=True)
    ]


def _unwrapped(default: ast.expr | None) -> ast.expr | None:
    """Return the default that a call such as `field(default=...)` or `Option(...)` holds."""
    if isinstance(default, ast.Call) and last_name(default) in ("field", "Field", "Option"):
        options = keywords(default)
        default = (
            options.get("default")
            or options.get("default_factory")
            or next(iter(default.args), None)
        )
    if isinstance(default, ast.Lambda):
        return default.body
    return default


def _overrides(default: ast.expr | None) -> dict[str, ast.expr]:
    """Return the fields that a default such as `Network(norm=True)` sets."""
    if isinstance(default, ast.Call):
        return keywords(default)
    return {}
