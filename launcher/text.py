"""Showing users' text and figures on a terminal."""

import os
import re
from collections.abc import Mapping, Sequence

_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that a value cannot move the cursor or recolour a pane."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def value_text(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(str, value))}]"
    return str(value)


def describe(params: Mapping[str, object], keys: Sequence[str]) -> str:
    return printable(" ".join(f"{key}={value_text(params[key])}" for key in keys if key in params))


def number_text(number: float) -> str:
    """A step, in full."""
    return f"{int(number):,}" if number == int(number) else f"{number:g}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    if hours:
        return f"{hours}h{minutes:02}m"
    return f"{minutes}m{rest:02}s" if minutes else f"{rest}s"


def short_id(job_id: str) -> str:
    return job_id[:8]


def split_names(names: str | Sequence[str]) -> list[str]:
    """From a list, or from text with commas or spaces between."""
    return names.replace(",", " ").split() if isinstance(names, str) else list(names)


def near_path(path: str) -> str:
    """Relative if it lies under the current folder."""
    relative = os.path.relpath(path)
    return printable(path if relative.startswith("..") else relative)


def as_utf8(text: str) -> bytes:
    """Encode a report in any locale. Bytes that were not UTF-8 stay as they were."""
    return text.encode(errors="surrogateescape")
