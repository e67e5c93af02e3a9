"""A flag that is parsed and then not passed on would be ignored in silence."""

import importlib
import inspect
import re

import pytest

from gen_sweep.launcher.cli import parsers


@pytest.mark.parametrize("command", ["plan", *parsers.COMMANDS])
def test_each_command_reads_every_flag_that_it_accepts(command):
    if command == "plan":
        parser, name = parsers.plan_parser(), "launch"
    else:
        parser, name = parsers.command_parser(command), parsers.COMMANDS[command].module
    module = importlib.import_module(f"gen_sweep.launcher.cli.commands.{name}")
    flags = {action.dest for action in parser._actions} - {"help", "version"}
    assert flags <= flags_read(module, command)


def flags_read(module, function):
    """Return the flags that a function reads, itself or through functions that it passes them."""
    source = inspect.getsource(getattr(module, function)).partition("(")[2]
    flags = set(re.findall(r"arguments\.(\w+)", source))
    for called in set(re.findall(r"(?<![\w.])(\w+\(|_\w+)", source)):
        helper = getattr(module, called.rstrip("("), None)
        if helper is getattr(module, function):
            continue
        if inspect.isfunction(helper) and "arguments" in inspect.signature(helper).parameters:
            flags |= flags_read(inspect.getmodule(helper), helper.__name__)
    return flags
