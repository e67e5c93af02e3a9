"""Flags that a script declares one call at a time, as with argparse, click and absl."""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from ...parameters.styles import ListForm
from .flags import ONE_WORD, UNKNOWN, Flag, keywords, last_name, literal, plain_name, source_of
from .sources import Script, Source

_ADDS_ARGUMENT = ("add_argument", "add_option", "add", "add_arg")
_SWITCH_DEFAULTS = {"store_true": False, "store_false": True}
_NEGATIVE = re.compile(r"no_?|not_|disable_|without_|skip_")
_NEEDS_SWITCH = "Give it action=argparse.BooleanOptionalAction, and use the negate style"


def declared_flags(script: Script, source: Source) -> Iterator[Flag]:
    """Yield the flags that one file declares."""
    for call in source.calls:
        function = last_name(call)
        if function.startswith("DEFINE_"):
            yield from _absl_flags(source, call)
        elif function in ("option", "Option") and "click" in script.libraries:
            yield from _click_flags(source, call)
        elif function in _ADDS_ARGUMENT and _option_names(call):
            yield from _argparse_flags(script, source, call)


def _option_names(call: ast.Call) -> list[str]:
    texts = [literal(argument) for argument in call.args]
    return [text for text in texts if isinstance(text, str) and text.startswith("--")]


def _destination(call: ast.Call) -> object:
    return literal(keywords(call).get("dest"), plain_name(_option_names(call)[0]))


def _argparse_flags(script: Script, source: Source, call: ast.Call) -> Iterator[Flag]:
    options = keywords(call)
    action = literal(options.get("action"), "store")
    destination = _destination(call)
    # Several flags may set one attribute, as --norm and --no-norm do. The first gives its default.
    sharing = [
        other
        for other in source.calls
        if last_name(other) in _ADDS_ARGUMENT
        and _option_names(other)
        and _destination(other) == destination
        and (other is call or _option_names(other) != _option_names(call))
    ]
    default = _argparse_default(script, sharing[0], destination)
    all_names = [name for other in sharing for name in _option_names(other)]
    list_forms = _argparse_list_forms(script, source, options)
    for option in _option_names(call):
        flag = _with_lists(Flag(plain_name(option), source.place(call), default), list_forms)
        has_negative = any(
            name.startswith("--no-") and plain_name(name) == f"no_{flag.name}" for name in all_names
        )
        if has_negative or last_name(options.get("action")) == "BooleanOptionalAction":
            yield replace(flag, false_style="negate")
        elif action == "store_false" and (destination != flag.name or _NEGATIVE.match(flag.name)):
            yield replace(flag, default=False)  # A flag such as --no-norm is off unless given.
            if option.startswith("--no-") and len(sharing) == 1:
                name = flag.name.removeprefix("no_")
                yield replace(flag, name=name, false_style="negate")
        elif action == "store_false":
            obstacle = f"turns its setting off when it is given. {_NEEDS_SWITCH}"
            yield replace(flag, obstacle=obstacle)
        elif action in ("store_true", "store_const", "count"):
            if default is None or (destination != flag.name and default is not True):
                flag = replace(flag, default=False)
            yield replace(flag, obstacle=f"has no way to be turned off. {_NEEDS_SWITCH}")
        elif source_of(options.get("type")) == "bool" and "jsonargparse" not in script.libraries:
            obstacle = f"has type=bool, to which the text False is true. {_NEEDS_SWITCH}"
            yield replace(flag, obstacle=obstacle)
        else:
            yield replace(flag, false_style="explicit")


def _argparse_default(script: Script, call: ast.Call, destination: object) -> object:
    for source in script.sources:
        for other in reversed(source.calls):
            if last_name(other) == "set_defaults" and destination in keywords(other):
                return literal(keywords(other)[str(destination)])
    options = keywords(call)
    action = str(literal(options.get("action")))
    return literal(options.get("default"), _SWITCH_DEFAULTS.get(action))


def _argparse_list_forms(
    script: Script, source: Source, options: dict[str, ast.expr]
) -> tuple[ListForm, ...] | None:
    action = literal(options.get("action"), "store")
    count = literal(options.get("nargs"))
    if action is UNKNOWN or count is UNKNOWN:
        return None
    takes_several = count not in (None, "?")
    if action == "extend" and takes_several:
        return ("words", "repeat")
    if takes_several and "jsonargparse" in script.libraries:
        return ("words", "json")
    if takes_several:
        return ("words",)
    if action == "append":
        return ("repeat",)
    if "jsonargparse" in script.libraries:
        return ("json", "literal")
    return _one_word_forms(source, options.get("type"))


def _one_word_forms(source: Source, converter: ast.expr | None) -> tuple[ListForm, ...]:
    """Return how a list may be written as one word, going by the function that converts it."""
    code = source_of(converter)
    for node in source.tree.body:
        if isinstance(node, ast.FunctionDef) and node.name == code:
            code = source_of(node)
    splits = "split(',')" in code
    parses = re.search(r"json|yaml|eval\b", code) is not None
    if parses and not splits:
        return ("json", "literal")
    if splits and not parses and "[]" not in code:  # It may strip brackets first.
        return ("commas",)
    return ONE_WORD


def _with_lists(flag: Flag, forms: tuple[ListForm, ...] | None) -> Flag:
    if forms is None:
        return flag
    return replace(flag, list_forms=forms, list_style=forms[0].replace("words", "default"))


def _click_flags(source: Source, call: ast.Call) -> Iterator[Flag]:
    options = keywords(call)
    forms = _one_word_forms(source, options.get("callback") or options.get("type"))
    if literal(options.get("multiple")):
        forms = ("repeat",)
    elif literal(options.get("nargs"), 1) != 1 or isinstance(options.get("type"), ast.Tuple):
        forms = ("words",)
    for declaration in _option_names(call):
        option, _, negative = declaration.replace(" ", "").partition("/")
        flag = _with_lists(Flag(plain_name(option), source.place(call)), forms)
        if "cls" in options:  # A class of the script's own may read its words in any way.
            flag = replace(flag, list_forms=None)
        if negative or literal(options.get("is_flag")):
            flag = replace(flag, default=literal(options.get("default"), False))
            if negative == f"--no-{option[2:]}":
                yield replace(flag, false_style="negate")
            else:
                advice = f"Declare it as {option}/--no-{option[2:]}, and use the negate style"
                yield replace(flag, obstacle=f"has no --no- form. {advice}")
        else:
            yield replace(flag, default=literal(options.get("default")), false_style="explicit")


def _absl_flags(source: Source, call: ast.Call) -> Iterator[Flag]:
    options = dict(zip(("name", "default"), call.args, strict=False)) | keywords(call)
    name = literal(options.get("name"))
    if not isinstance(name, str):
        return
    kind = last_name(call).removeprefix("DEFINE_")
    default = literal(options.get("default"))
    flag = Flag(plain_name(name), source.place(call), default, "absl", list_style="absl")
    if kind.startswith("config_"):  # ml_collections makes a flag for each field of the config.
        yield replace(flag, name=f"{flag.name}.*", default=UNKNOWN, list_forms=("literal", "json"))
    elif kind.startswith("multi"):
        yield replace(flag, list_forms=("repeat",), list_style="repeat")
    elif kind == "list":
        yield replace(flag, list_forms=("commas",))
    else:
        yield replace(flag, list_forms=ONE_WORD)
