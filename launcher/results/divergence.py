"""Telling whether a job that failed has diverged, from its last error."""

import re

_FAILED_ON_NAN = re.compile(r"\bnans?\b|\bis -?inf\b|found invalid values", re.IGNORECASE)
_NAN_OR_INF = re.compile(r"\b(nans?/infs?|infs?/nans?)\b", re.IGNORECASE)
# A "nan" within a path, an address, a flag or quoted text is somebody's name, and no number.
_NAMES = re.compile(
    r"[^\s=:]*[/\\@][^\s=:]*"  # a path or an address
    r"|[\w-]+(?:\.[a-z]\w*)+"  # a file or a module
    r"|--[\w-]+"
    r"""|(?<!\w)(['"`])[^'"`]*\1"""
)
_NOT_ABOUT_NUMBERS = re.compile(
    r"\[Errno |No such file|Permission denied|not found|unrecognized arguments"
    r"|\b(Key|Name|Attribute|Import|ModuleNotFound|FileNotFound)Error"
)


def is_about_nan(error: str) -> bool:
    """Return whether a job's last error says that a number became NaN or infinite."""
    if _NOT_ABOUT_NUMBERS.search(error):
        return False
    words = _NAMES.sub(" ", _NAN_OR_INF.sub("nan", error))
    return bool(_FAILED_ON_NAN.search(words))
