"""Flags that a script declares one call at a time, as with argparse, click and absl."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ...parameters.styles import ListForm
from .flags import ONE_WORD, UNKNOWN, Flag, keywords, last_name, literal, plain_name, source_of
from .sources import Script, Source

_ADDS_ARGUMENT = ("add_argument", "add_option", "add", "add_arg")
_SWITCH_DEFAULTS = {"store_true": False, "store_false": True}
_NEGATIVE = re.compile(r"no_?|not_|disable_|without_|skip_")
_NEEDS_SWITCH = "Give it action=argparse.BooleanOptionalAction, and use the negate style"
_ONLY_TURNS_ON = f"has no way to be turned off. {_NEEDS_SWITCH}"


def declared_flags(script: Script) -> Iterator[list[Flag]]:
    """Yield the flags that each of the script's files declares."""
    set_defaults: dict[object, ast.expr] = {}
    for source in reversed(script.sources):
        for call in source.calls:
            if last_name(call) == "set_defaults":
                set_defaults.update(keywords(call).items())
    for source in script.sources:
        flags: list[Flag] = []
        # Several flags may set one attribute, as --norm and --no-norm do.
        by_destination = defaultdict(list)
        for call in source.calls:
            function = last_name(call)
            if function.startswith("DEFINE_"):
                flags += _absl_flags(source, call)
            elif function in ("option", "Option") and "click" in script.libraries:
                flags += _click_flags(source, call)
            elif function in _ADDS_ARGUMENT and _option_names(call):
                by_destination[_destination(call)].append(call)
        for destination, calls in by_destination.items():
            for call in calls:
                # Subcommands may each declare the same flag, with a default of its own.
                sharing = [c for c in calls if c is call or _option_names(c) != _option_names(call)]
                default = _argparse_default(sharing[0], set_defaults.get(destination))
                flags += _argparse_flags(script, source, call, sharing, default)
        yield flags


def _option_names(call: ast.Call) -> list[str]:
    texts = [literal(argument) for argument in call.args]
    return [text for text in texts if isinstance(text, str) and text.startswith("--")]


def _destination(call: ast.Call) -> object:
    return literal(keywords(call).get("dest"), plain_name(_option_names(call)[0]))


def _argparse_flags(
    script: Script, source: Source, call: ast.Call, sharing: list[ast.Call], default: object
) -> Iterator[Flag]:
    """Yield the flags of one call. `sharing` has all the calls that set the same attribute."""
    options = keywords(call)
    action = literal(options.get("action"), "store")
    destination = _destination(call)
    is_paired = last_name(options.get("action")) == "BooleanOptionalAction"
    is_switch = is_paired or action in ("store_true", "store_false", "store_const", "count")
    all_names = [name for other in sharing for name in _option_names(other)]
    list_forms = _argparse_list_forms(script, source, options)
    for option in _option_names(call):
        flag = Flag(plain_name(option), source.place(call), default, is_switch=is_switch)
        flag = _with_lists(flag, list_forms)
        has_negative = any(
            name.startswith("--no-") and plain_name(name) == f"no_{flag.name}" for name in all_names
        )
        if has_negative or is_paired:
            yield replace(flag, false_style="negate")
        elif action == "store_false" and (destination != flag.name or _NEGATIVE.match(flag.name)):
            # A flag such as --no-norm is off unless it is given.
            yield replace(flag, default=False, obstacle=_ONLY_TURNS_ON)
            if option.startswith("--no-") and len(sharing) == 1:
                name = flag.name.removeprefix("no_")
                yield replace(flag, name=name, false_style="negate")
        elif action == "store_false":
            obstacle = f"turns its setting off when it is given. {_NEEDS_SWITCH}"
            yield replace(flag, obstacle=obstacle)
        elif is_switch:
            is_choice = action == "store_const" and not isinstance(default, bool)
            if default in (None, 0) or is_choice:
                flag = replace(flag, default=False)
            yield replace(flag, obstacle=_ONLY_TURNS_ON)
        elif source_of(options.get("type")) == "bool" and "jsonargparse" not in script.libraries:
            obstacle = f"has type=bool, to which the text False is true. {_NEEDS_SWITCH}"
            yield replace(flag, obstacle=obstacle, takes_any_text_for_true=True)
        else:
            yield replace(flag, false_style="explicit")


def _argparse_default(first: ast.Call, overriding: ast.expr | None) -> object:
    """Return an attribute's default, given the first call that sets it and any `set_defaults`."""
    options = keywords(first)
    action = str(literal(options.get("action")))
    return literal(overriding or options.get("default"), _SWITCH_DEFAULTS.get(action))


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
            flag = replace(flag, default=literal(options.get("default"), False), is_switch=True)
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
