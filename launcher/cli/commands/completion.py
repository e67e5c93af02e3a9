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
    """Print the completion script for a shell."""
    parsers = {name: command_parser(name) for name in COMMANDS if name != "worker"}
    choices = {"--state": list(map(str, STATES))}
    for name, parser in parsers.items():
        for action in parser._actions:
            if action.choices:
                # A positional argument's choices follow the command's name.
                previous_word = (action.option_strings or [name])[0]
                choices[previous_word] = list(action.choices)
    flags = {name: _flags(parser) for name, parser in parsers.items()}
    flags["*"] = _flags(plan_parser())
    script = _SCRIPT.format(
        flags=_cases("flags", flags),
        choices=_cases("choices", choices),
        commands=" ".join(parsers),
    )
    if arguments.shell == "zsh":
        script = _FOR_ZSH + script
    print(script, end="")
    return 0


def _flags(parser: ArgumentParser) -> list[str]:
    flags: list[str] = []
    for action in parser._actions:
        if action.help != SUPPRESS:
            flags += action.option_strings
    return flags


def _cases(variable: str, words_by_pattern: dict[str, list[str]]) -> str:
    """Return the branches of a shell `case`, each of which sets the variable to its words."""
    return "\n".join(
        f'        {pattern}) {variable}="{" ".join(words)}";;'
        for pattern, words in words_by_pattern.items()
    )
