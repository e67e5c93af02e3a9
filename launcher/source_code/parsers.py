"""The flags of a command's script, as far as reading it shows them."""

import fnmatch
from collections.abc import Sequence
from pathlib import Path

from .declared import declared_flags
from .flags import Flag, plain_name
from .signatures import signature_flags
from .sources import read_script


class Parser:
    """This finds the declarations that a parameter would reach."""

    def __init__(self, words: Sequence[str], directory: Path, python_path: str) -> None:
        script = read_script(words, directory, python_path)
        self.is_readable = bool(script.sources)
        self.libraries = script.libraries
        # A file that is imported may have a parser of its own, so the nearest file decides.
        self._groups = list(declared_flags(script))
        self._groups.insert(1, list(signature_flags(script)))
        self.all_flags = [flag for group in self._groups for flag in group]

    def flags(self, key: str) -> list[Flag]:
        """Return the declarations of a key. There are several if subcommands each have one."""
        name = plain_name(key)
        for matches in (str.__eq__, _is_nested, fnmatch.fnmatchcase):
            for group in self._groups:
                found = [flag for flag in group if matches(name, flag.name)]
                if found:
                    return found
        return []


def _is_nested(name: str, declared: str) -> bool:
    """Return whether a flag is the field of a group whose prefix the library leaves out."""
    return declared.endswith(f".{name}")
