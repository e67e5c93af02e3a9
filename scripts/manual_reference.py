"""The reference pages of the manual, made from the parsers, dataclasses and docstrings."""

import argparse
import dataclasses
import functools
import inspect
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, get_args, get_origin

import tyro
from sphinx.pycode import ModuleAnalyzer

import gen_sweep.launcher as library
from gen_sweep.algorithms.dqn.config import DQNConfig
from gen_sweep.algorithms.morec.collecting.config import CollectConfig
from gen_sweep.algorithms.morec.config import DynamicsConfig, MorecConfig, RewardConfig
from gen_sweep.algorithms.planet.config import PlaNetConfig
from gen_sweep.algorithms.ppo.config import PPOConfig
from gen_sweep.algorithms.qmix.config import QMIXConfig
from gen_sweep.launcher import Study, Sweep
from gen_sweep.launcher.cli import parsers

# qmix.evaluate is left out, because the module that declares its flags imports torch.
TRAINERS: dict[str, type] = {
    "ppo": PPOConfig,
    "dqn": DQNConfig,
    "qmix": QMIXConfig,
    "planet": PlaNetConfig,
    "morec": MorecConfig,
    "morec.dynamics": DynamicsConfig,
    "morec.reward": RewardConfig,
    "morec.collect": CollectConfig,
}

_LONGEST_LINE = 80


def reference_pages() -> dict[str, str]:
    """Return the text of each generated page, by its file name."""
    pages = {
        "reference-commands.md": _commands_page(),
        "reference-settings.md": _settings_page(),
        "reference-library.md": _library_page(),
        "reference-trainers.md": _trainers_page(),
    }
    return {name: "\n\n".join(blocks) + "\n" for name, blocks in pages.items()}


def _commands_page() -> list[str]:
    blocks = [
        "# Every command and flag",
        "This page has what `--help` prints for each command. [](commands.md) explains their use.",
    ]
    for name in parsers.COMMANDS:
        blocks += _command(parsers.command_parser(name))
    return blocks + _command(parsers.plan_parser())


def _command(parser: argparse.ArgumentParser) -> list[str]:
    formatter = argparse.HelpFormatter(parser.prog)
    # argparse has no public way to list a parser's arguments, or to spell one of them.
    groups = parser._action_groups
    positional = [
        formatter._format_args(action, action.dest)
        for action in parser._actions
        if not action.option_strings
    ]
    usage = " ".join([parser.prog, *positional, "[flags]"])
    summary = (parser.description or "").split("\n\n")[0]
    blocks = [f"## {parser.prog}", f"```text\n{usage}\n```", _prose(summary)]
    for group in groups:
        rows = [
            f"| {_cell(f'`{formatter._format_action_invocation(action)}`')} "
            f"| {_cell(_prose((action.help or '').replace('%%', '%')))} |"
            for action in group._group_actions
            if action.help != argparse.SUPPRESS and action.dest != "help"
        ]
        if rows:
            title = _prose(group.title or "")
            blocks.append("\n".join([f"| {title} | meaning |", "|---|---|", *rows]))
    return blocks


def _settings_page() -> list[str]:
    blocks = ["# Every setting", "## Sweep", _docstring(Sweep)]
    # A dataclass takes its bases' fields last to first.
    for group in reversed(Sweep.__bases__):
        heading = re.sub(r"(?<=[a-z])[A-Z]", lambda letter: f" {letter[0].lower()}", group.__name__)
        blocks += [f"### {heading}", _docstring(group), *_settings(group)]
    return [*blocks, "## Study", _docstring(Study), *_settings(Study)]


def _settings(owner: type) -> list[str]:
    entries = []
    for field in dataclasses.fields(owner):
        facts = f"Type: `{_type_name(field.type)}`. {_default(field)}"
        entries.append(_entry(f"`{field.name}`", _field_docstring(owner, field.name), facts))
    return entries


def _library_page() -> list[str]:
    blocks = [
        "# Every function and result",
        "Import these from `gen_sweep.launcher`. [](library.md) shows how to use them, and "
        "[](reference-settings.md) describes `Sweep` and `Study`.",
    ]
    functions, results, errors = ["## Functions"], ["## Results"], ["## Errors"]
    for name in library.__all__:
        exported = getattr(library, name)
        if not inspect.isclass(exported):
            signature = f"```python\n{_signature(name, exported)}\n```"
            functions += [f"### {name}()", _docstring(exported), signature]
        elif issubclass(exported, Exception):
            errors += [f"### {name}", _docstring(exported)]
        elif exported not in (Sweep, Study):
            results += [f"### {name}", _docstring(exported), *_members(exported)]
    return blocks + functions + results + errors


def _members(result: type) -> list[str]:
    """Return an entry for each public field, property and method, with those that are inherited."""
    entries = {}
    for owner in reversed(_our_classes(result)):
        for name, annotation in inspect.get_annotations(owner).items():
            term = f"`{name}: {_type_name(annotation)}`"
            entries[name] = _entry(term, _field_docstring(result, name))
        for name, member in vars(owner).items():
            if isinstance(member, property | functools.cached_property):
                getter: Any = member.fget if isinstance(member, property) else member.func
                returned = _type_name(inspect.signature(getter).return_annotation)
                entries[name] = _entry(f"`{name}: {returned}`", _docstring(getter))
            elif inspect.isfunction(member) and not name.startswith("_"):
                signature = _signature(name, member, on_one_line=True)
                entries[name] = _entry(f"`{signature}`", _docstring(member))
    public = {name: entry for name, entry in entries.items() if not name.startswith("_")}
    return list(public.values())


def _signature(name: str, function: Callable[..., object], on_one_line: bool = False) -> str:
    signature = inspect.signature(function)
    parameters = [each for each in signature.parameters.values() if each.name != "self"]
    signature = signature.replace(parameters=parameters)
    whole = _without_modules(f"{name}{signature}")
    if on_one_line or len(whole) <= _LONGEST_LINE:
        return whole
    lines = []
    has_star = False
    for parameter in parameters:
        if parameter.kind is parameter.KEYWORD_ONLY and not has_star:
            lines.append("*")
        has_star = parameter.kind in (parameter.KEYWORD_ONLY, parameter.VAR_POSITIONAL)
        lines.append(_without_modules(str(parameter)))
    listed = "".join(f"    {line},\n" for line in lines)
    return f"{name}(\n{listed}) -> {_type_name(signature.return_annotation)}"


def _trainers_page() -> list[str]:
    blocks = [
        "# Every trainer's flags",
        "Some tasks replace these defaults with their own, as each trainer's page explains. "
        "A run's `config.json` has the values that it used.",
    ]
    for module, config in TRAINERS.items():
        command = f"```sh\npython -m gen_sweep.algorithms.{module} [flags]\n```"
        blocks += [f"## {module}", command, _docstring(config)]
        for field in dataclasses.fields(config):
            if tyro.conf.Suppress not in get_args(field.type):
                meaning = _field_docstring(config, field.name)
                if "Default:" not in meaning:
                    meaning += f" {_default(field)}"
                blocks.append(_entry(_trainer_flag(field), meaning))
    return blocks


def _trainer_flag(field: dataclasses.Field[Any]) -> str:
    """Return each spelling of a trainer's flag, and the values that it takes."""
    if field.type is bool:
        return f"`--{field.name}`, `--no_{field.name}`"
    flags = [f"--{field.name}"]
    for note in getattr(field.type, "__metadata__", ()):
        flags += getattr(note, "aliases", None) or ()
    values = _type_name(field.type)
    if get_origin(field.type) is Literal:
        values = ", ".join(map(str, get_args(field.type)))
    return ", ".join(f"`{flag}`" for flag in flags) + f" ({values})"


def _default(field: dataclasses.Field[Any]) -> str:
    if field.default_factory is not dataclasses.MISSING:
        return f"Default: `{field.default_factory()!r}`."
    if field.default is not dataclasses.MISSING:
        return f"Default: `{field.default!r}`."
    return "Required."


def _type_name(annotation: Any) -> str:
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    if isinstance(annotation, str):
        return _without_modules(annotation)
    return _without_modules(inspect.formatannotation(annotation))


def _without_modules(text: str) -> str:
    """Shorten each name such as `collections.abc.Mapping` to its last part."""
    return re.sub(r"\b(?:[a-z_]+\.)+(?=[A-Z])", "", text).replace("NoneType", "None")


def _our_classes(child: type) -> list[type]:
    return [each for each in child.__mro__ if each.__module__.startswith("gen_sweep.")]


def _field_docstring(child: type, name: str) -> str:
    """Return the string below a field's declaration, which only the source holds."""
    for owner in _our_classes(child):
        docstrings = ModuleAnalyzer.for_module(owner.__module__).find_attr_docs()
        if (owner.__qualname__, name) in docstrings:
            return _prose("\n".join(docstrings[owner.__qualname__, name]).strip())
    return ""


def _docstring(documented: object) -> str:
    return _prose(inspect.getdoc(documented) or "")


def _prose(text: str) -> str:
    """Return plain text as Markdown. Code spans stay, and a path such as docs/gpu.md is a link."""
    parts = re.split(r"(`[^`]*`)", text)
    for number in range(0, len(parts), 2):
        escaped = re.sub(r"([\\*<\[])", r"\\\1", parts[number])
        parts[number] = re.sub(r"docs/([\w-]+\.md)", r"[](\1)", escaped)
    return "".join(parts)


def _cell(text: str) -> str:
    return text.replace("|", r"\|")


def _entry(term: str, *paragraphs: str) -> str:
    """Return a term and its definition, as an entry of a definition list."""
    definition = "\n\n".join(paragraph for paragraph in paragraphs if paragraph)
    if not definition:
        return term
    return f"{term}\n: " + definition.replace("\n", "\n  ")
