"""`gen-sweep completion bash|zsh`: a completion script, made from the parsers themselves."""

from argparse import SUPPRESS, ArgumentParser, Namespace

from ...state.states import STATES
from ..parsers import COMMANDS, command_parser, plan_parser

_SCRIPT = """\
_gen_sweep() {{
    local word=${{COMP_WORDS[COMP_CWORD]}} flags choices
    case ${{COMP_WORDS[1]}} in
{flags}
    esac
    case ${{COMP_WORDS[COMP_CWORD-1]}} in
{choices}
    esac
    [[ $COMP_CWORD == 1 ]] && choices="{commands}"
    [[ $word == -* ]] && choices=$flags
    COMPREPLY=($(compgen -W "$choices" -- "$word"))
    if [[ $BASH_VERSION && $COMP_CWORD == 1 && $word != -* && $COMPREPLY ]]; then
        compopt -o filenames 2>/dev/null
        local IFS=$'\\n'
        COMPREPLY+=($(compgen -f -- "$word"))
    fi
}}
complete -o default -F _gen_sweep gen-sweep
"""
_FOR_ZSH = """\
(( $+functions[compdef] )) || { autoload -Uz compinit && compinit }
autoload -Uz bashcompinit && bashcompinit
"""


def completion(arguments: Namespace) -> int:
    parsers = {name: command_parser(name) for name in COMMANDS if name != "worker"}
    choices = {"--state": list(map(str, STATES))}
    for name, parser in parsers.items():
        for action in parser._actions:
            if action.choices:
                choices[(action.option_strings or [name])[0]] = list(action.choices)
    every = parsers | {"*": plan_parser()}
    script = _SCRIPT.format(
        flags=_cases("flags", {name: _flags(parser) for name, parser in every.items()}),
        choices=_cases("choices", choices),
        commands=" ".join(parsers),
    )
    print(_FOR_ZSH * (arguments.shell == "zsh") + script, end="")
    return 0


def _flags(parser: ArgumentParser) -> list[str]:
    return [flag for a in parser._actions if a.help != SUPPRESS for flag in a.option_strings]


def _cases(variable: str, words: dict[str, list[str]]) -> str:
    lines = (f'        {key}) {variable}="{" ".join(w)}";;' for key, w in words.items())
    return "\n".join(lines)
