"""Saying why a script's parser would misread one value, and which style would mend that."""

from typing import Any, NamedTuple

from ...parameters.styles import Style
from ...parameters.values import TEXTS_FOR_FALSE
from ...source_code.fire import is_changed_by_fire
from ...source_code.flags import UNKNOWN, Flag
from ...source_code.parsers import Parser
from ...text import value_text

_SAME_FOR_ONE_ITEM = {"words", "commas", "repeat"}


class Passed(NamedTuple):
    """A value that a parser may misread, with its key and its style."""

    key: str
    value: Any
    style: Style


def problem_with(passed: Passed, parser: Parser) -> str | None:
    """Return why the value would not arrive as written, or None if it is not seen to be misread."""
    flags = parser.flags(passed.key)
    if passed.value is False and passed.style.drops_false and not flags:
        return _unseen_switch(passed, parser)
    if is_left_out_list(passed) and not flags:
        return _unseen_list(passed)
    for flag in flags:
        if passed.value is False:
            problem = _false_problem(passed, flag, parser)
        elif isinstance(passed.value, list):
            problem = _list_problem(passed, flag)
        elif passed.value is None:
            problem = _none_problem(passed, flag)
        else:
            problem = _inversion(passed, flag)
        problem = problem or _literal_problem(passed, flag)
        if problem:
            return problem
    if not isinstance(passed.value, list):
        return None
    # With absl, a library may declare a flag, as gin's helpers do.
    only_absl = parser.libraries & {"absl", "argparse", "click", "tyro"} == {"absl"}
    is_several_words = passed.style.list_form(passed.key) == "words"
    if only_absl and not flags and is_several_words and len(passed.value) > 1:
        return (
            f"{passed.key}={value_text(passed.value)} would be cut to its first item by absl. "
            f'{use_style("absl", passed)} If the flag is given once for each item, use "repeat".'
        )
    return None


def default_in_place_of_none(passed: Passed, parser: Parser) -> str | None:
    """Say which default the script takes for a None that is left out, if that is not None too."""
    if not _is_left_out_none(passed):
        return None
    opening = f"{passed.key}=None is left out of the command, so those jobs run with the script's"
    flags = parser.flags(passed.key)
    for flag in flags:
        if _replaces_none(passed, flag):
            return f"{opening} default, {flag.default!r} ({flag.place})."
    is_unseen = not flags or any(flag.default is UNKNOWN for flag in flags)
    if is_unseen and parser.is_readable:
        return f"{opening} default, which is not seen to be None."
    return None


def is_left_out_list(passed: Passed) -> bool:
    """Return whether the value is an empty list for which nothing is passed."""
    return passed.value == [] and not passed.style.arguments(passed.key, [])


def _is_left_out_none(passed: Passed) -> bool:
    return passed.value is None and not passed.style.arguments(passed.key, None)


def _replaces_none(passed: Passed, flag: Flag) -> bool:
    if not _is_left_out_none(passed):
        return False
    return flag.default is not False and flag.default not in (None, UNKNOWN, "")


def _none_problem(passed: Passed, flag: Flag) -> str | None:
    """Refuse a None that is left out, if the flag takes None as a value besides its default."""
    if flag.none_text is None or not _replaces_none(passed, flag):
        return None
    return (
        f"{passed.key}=None would be left out of the command, but it defaults to "
        f"{flag.default!r} ({flag.place}). To pass None, write the text {flag.none_text!r}."
    )


def _inversion(passed: Passed, flag: Flag) -> str | None:
    """Refuse a True that would turn its setting off, or a 0 or "false" that would turn it on."""
    if passed.value is True:
        is_inverted = flag.turns_off
        result = False
    else:  # Nothing shows that a flag which was declared in a loop is a bool.
        is_off = str(passed.value).lower() in TEXTS_FOR_FALSE
        is_inverted = is_off and flag.takes_any_text_for_true and flag.name != "*"
        result = True
    if not is_inverted:
        return None
    return (
        f"{passed.key}={value_text(passed.value)} would be read as {result} ({flag.place}). "
        f"The flag {flag.obstacle}."
    )


def _literal_problem(passed: Passed, flag: Flag) -> str | None:
    """Refuse a value that Fire would take for another, as it takes the text 1.10 for 1.1."""
    key, value, style = passed
    if not flag.reads_literals or style.form == "fire" or isinstance(value, bool | None):
        return None
    words = style.arguments(key, value)
    if not words:
        return None
    text = words[-1]
    if len(words) == 1:
        text = text.partition("=")[2]
    if not is_changed_by_fire(value, text):
        return None
    return (
        f"{key}={value!r} would be passed as {' '.join(words)}, which Fire reads as another value "
        f"({flag.place}). {use_style('fire', passed)}"
    )


def _unseen_list(passed: Passed) -> str:
    return (
        f"{passed.key}=[] would be left out of the command, but it is not seen to be empty by "
        'default. If the flag has nargs="*", write True, which passes it with no items.'
    )


def _unseen_switch(passed: Passed, parser: Parser) -> str:
    reason = "the command names no Python script that could be read"
    if parser.is_readable:
        reason = "the script is not seen to have it as a switch that is off by default"
    advice = 'Set style to "negate" for --no-key, or to "explicit" for --key False.'
    if passed.style.form == "assign":
        advice = use_style("explicit", passed)
    for library in ("absl", "sacred", "hydra"):
        if library in parser.libraries:
            advice = use_style(library, passed)
    return f"{passed.key}=False would be left out of the command, but {reason}. {advice}"


def _false_problem(passed: Passed, flag: Flag, parser: Parser) -> str | None:
    style = passed.style
    if style.drops_false:
        if flag.default == 0:
            return None
        default = f"it defaults to {flag.default!r}"
        if flag.default is UNKNOWN:
            default = "it is not seen to be off by default"
        opening = f"{passed.key}=False would be left out of the command, but {default}"
    elif _reads_false(style, flag) or (style.negate and _has_negative(passed.key, parser)):
        return None
    else:
        words = " ".join(style.arguments(passed.key, False))
        opening = f"{passed.key}=False would be passed as {words}, which is not read as False"
    if flag.is_number:
        return f"{opening} ({flag.place}). The flag takes a number, so write 0."
    if flag.false_style:
        return f"{opening} ({flag.place}). {use_style(flag.false_style, passed)}"
    if flag.is_switch and flag.default is False:
        return f"{opening} ({flag.place}). It is off by default. {use_style('default', passed)}"
    return f"{opening} ({flag.place}). The flag {flag.obstacle}."


def _reads_false(style: Style, flag: Flag) -> bool:
    """Return whether a flag reads False from a style that does not leave it out."""
    if flag.is_number:
        return False
    if flag.false_style == "absl":  # It takes `--key False` for True, and a stray word.
        is_field = flag.name.endswith(".*")
        return not style.negate and (style.form != "default" or is_field)
    if flag.false_style == "fire":  # It takes --no-key for a parameter of another name.
        return not style.negate
    if flag.is_switch:  # Under parse_known_args, a wrong spelling would not even be an error.
        return style.negate and flag.false_style == "negate"
    return not flag.takes_any_text_for_true


def _has_negative(key: str, parser: Parser) -> bool:
    """Return whether the script declares --no-key as a switch of its own."""
    return any(flag.is_switch for flag in parser.flags(f"no_{key}"))


def _list_problem(passed: Passed, flag: Flag) -> str | None:
    key, items, style = passed
    words = style.arguments(key, items)
    if not words:
        if not flag.default or flag.default == "[]":
            return None
        if flag.default is UNKNOWN and not flag.list_style:
            return _unseen_list(passed)
        default = f"it defaults to {flag.default!r}"
        if flag.default is UNKNOWN:
            default = "it is not seen to be empty by default"
        return (
            f"{key}=[] would be left out of the command, but {default} ({flag.place}). "
            f"{_empty_list_advice(passed, flag)}"
        )
    form = style.list_form(key)
    if flag.list_forms is None or form in flag.list_forms:
        return None
    if len(items) == 1 and form in _SAME_FOR_ONE_ITEM and _SAME_FOR_ONE_ITEM & {*flag.list_forms}:
        return None
    advice = use_style(flag.list_style, passed)
    if not flag.list_forms:
        advice = f"The flag {flag.list_obstacle}."
    return (
        f"{key}={value_text(items)} would be passed as {' '.join(words)}, which is not read as "
        f"that list ({flag.place}). {advice}"
    )


def _empty_list_advice(passed: Passed, flag: Flag) -> str:
    if flag.list_style == "default":
        return "Write True, which passes the flag with no items."
    if flag.list_style in ("", "repeat"):
        return "No style passes an empty list to this flag. Make that its default."
    return use_style(flag.list_style, passed)


def use_style(name: str, passed: Passed) -> str:
    """Return the advice to use a style, with what the parameter's style has that goes with it."""
    names = [name]
    if name in ("negate", "explicit", "commas", "json", "repeat"):
        form = passed.style.form
        if form == "equals" or (form, name) in (("assign", "explicit"), ("absl", "repeat")):
            names.insert(0, form)
    if passed.style.dashes:
        names.append("dashes")
    text = ",".join(names)
    advice = f'Use style="{text}", or for this parameter alone, style={{"{passed.key}": "{text}"}}.'
    if name == "negate" and "_" in passed.key and not passed.style.dashes:
        advice += f' If the script spells it --{passed.key.replace("_", "-")}, use "negate,dashes".'
    return advice
