"""Flags that a script declares one call at a time, as with argparse, click and absl."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

from ..parameters.styles import ListForm
from .flags import (
    ONE_WORD,
    TAKES_NONE,
    UNKNOWN,
    Flag,
    keywords,
    last_name,
    literal,
    plain_name,
    source_of,
)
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
        flags += _flags_made_in_a_loop(source)
        for destination, calls in by_destination.items():
            for call in calls:
                # Subcommands may each declare the same flag, with a default of its own.
                sharing = [c for c in calls if c is call or _option_names(c) != _option_names(call)]
                default = _argparse_default(sharing[0], set_defaults.get(destination))
                flags += _argparse_flags(script, source, call, sharing, default)
        yield flags or list(_switches_in_argv(source))


def _switches_in_argv(source: Source) -> Iterator[Flag]:
    """Yield each switch that a script with no parser looks for, as in `"--fast" in sys.argv`."""
    # A flag that is named anywhere else may be followed by a value, and so have any default.
    in_calls = {
        argument.value
        for call in source.calls
        for argument in call.args
        if isinstance(argument, ast.Constant)
    }
    for node in ast.walk(source.tree):
        match node:
            case ast.Compare(ast.Constant(str(option)), [ast.In()], [words]):
                is_switch = option.startswith("--") and option not in in_calls
                if is_switch and source_of(words) in ("sys.argv", "sys.argv[1:]"):
                    name = plain_name(option)
                    yield Flag(
                        name, source.place(node), False, None, _ONLY_TURNS_ON, is_switch=True
                    )


def _flags_made_in_a_loop(source: Source) -> Iterator[Flag]:
    """Yield a flag for every name, if a loop declares each setting with `type=type(default)`."""
    calls = [call for call in source.calls if last_name(call) == "add_argument" and call.args]
    unnamed = [call for call in calls if literal(call.args[0]) is UNKNOWN]
    # A second such call may be the one for the switches.
    if len(unnamed) == 1 and source_of(keywords(unnamed[0]).get("type")).startswith("type("):
        obstacle = f"has the type of its default, and bool('False') is true. {_NEEDS_SWITCH}"
        yield Flag("*", source.place(unnamed[0]), obstacle=obstacle, takes_any_text_for_true=True)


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
    converter = source_of(options.get("type"))
    is_argparse = "jsonargparse" not in script.libraries
    is_plain = is_argparse and action == "store" and "choices" not in options
    for option in _option_names(call):
        flag = Flag(plain_name(option), source.place(call), default, is_switch=is_switch)
        flag = _with_lists(flag, list_forms)
        if is_argparse:
            flag = _with_list_obstacle(flag, action, converter)
        elif TAKES_NONE.search(converter):
            flag = replace(flag, none_text="null")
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
            yield replace(flag, obstacle=obstacle, turns_off=True)
        elif is_switch:
            is_choice = action == "store_const" and not isinstance(default, bool)
            if default in (None, 0) or is_choice:
                flag = replace(flag, default=False)
            yield replace(flag, obstacle=_ONLY_TURNS_ON)
        elif converter == "bool" and is_argparse:
            obstacle = f"has type=bool, to which the text False is true. {_NEEDS_SWITCH}"
            yield replace(flag, obstacle=obstacle, takes_any_text_for_true=True)
        elif converter in ("", "str") and is_plain and isinstance(default, bool):
            obstacle = f"keeps False as text, which is true. {_NEEDS_SWITCH}"
            yield replace(flag, obstacle=obstacle, takes_any_text_for_true=True)
        else:
            yield replace(flag, false_style="explicit", is_number=converter in ("int", "float"))


def _with_list_obstacle(flag: Flag, action: object, converter: str) -> Flag:
    """Mark a flag of argparse that misreads a list however it is written."""
    if converter in ("list", "tuple"):
        obstacle = f'has type={converter}, which cuts text into characters. Give it nargs="+"'
    elif action in ("append", "extend") and isinstance(flag.default, list) and flag.default:
        obstacle = f'adds its items to its default, {flag.default}. Give it nargs="+" and no action'
    else:
        return flag
    return replace(flag, list_forms=(), list_style="", list_obstacle=obstacle)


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
    forms = _one_word_forms(source, options.get("type"))
    default = literal(options.get("default"))
    if forms == ONE_WORD and isinstance(default, str) and default.startswith("["):
        return ("json", "literal", "commas")  # The first is the one that a refusal names.
    return forms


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
    elif kind == "spaceseplist" and not literal(options.get("comma_compat")):
        obstacle = "cuts its text at spaces. Write the items as one text"
        yield replace(flag, list_forms=(), list_style="", list_obstacle=obstacle)
    else:
        yield replace(flag, list_forms=ONE_WORD, is_number=kind in ("integer", "float"))
