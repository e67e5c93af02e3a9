"""Showing users' text and figures on a terminal."""

import os
import re
import unicodedata
from collections.abc import Mapping, Sequence

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that a value cannot move the cursor or recolour a pane."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def value_text(value: object) -> str:
    """Return a parameter's value as text, with no quotes around the items of a list."""
    if isinstance(value, list):
        return f"[{', '.join(map(str, value))}]"
    return str(value)


def describe(params: Mapping[str, object], keys: Sequence[str]) -> str:
    """Return text such as `lr=0.1 seed=2` for those of `keys` that are in `params`."""
    pairs = [f"{key}={value_text(params[key])}" for key in keys if key in params]
    return printable(" ".join(pairs))


def number_text(number: float) -> str:
    """Format a number such as a training step. Whole numbers are written in full: 1,000,000."""
    if number == int(number):
        return f"{int(number):,}"
    return f"{number:g}"


def count(number: int, noun: str) -> str:
    """Return a number with its noun, such as "1 job" or "1,200 jobs"."""
    if number == 1:
        return f"{number:,} {noun}"
    return f"{number:,} {noun}s"


def duration(seconds: float) -> str:
    """Format a length of time as 45s, 3m05s or 2h10m."""
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    if minutes:
        return f"{minutes}m{rest:02}s"
    return f"{rest}s"


def short_id(job_id: str) -> str:
    """Return the start of a job's id. That of a result from elsewhere is a path, kept whole."""
    if "/" in job_id:
        return job_id
    return job_id[:8]


def loosely(name: str) -> str:
    """Return a text that is the same for names that look like two spellings of one."""
    return re.sub(r"[\s_/-]|\.$", "", unicodedata.normalize("NFKC", name)).casefold()


def split_names(names: str | Sequence[str]) -> list[str]:
    """Return a list of names, given a list or text with commas or spaces between the names."""
    if isinstance(names, str):
        return names.replace(",", " ").split()
    return list(names)


def near_path(path: str) -> str:
    """Return a path for display, made relative if it lies under the current folder."""
    relative = os.path.relpath(path)
    if relative.startswith(".."):
        return printable(path)
    return printable(relative)


def as_utf8(text: str) -> bytes:
    """Encode a report in any locale. Bytes that were not UTF-8 stay as they were."""
    return text.encode(errors="surrogateescape")
