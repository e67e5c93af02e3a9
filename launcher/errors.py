"""The errors that the library raises. The command shows each in a sentence, with no traceback."""

import contextlib
from collections.abc import Iterable, Iterator

_MOST_LISTED = 20


class SweepError(ValueError):
    """The input is bad. The message names the key and the fix, and the exit code is 2."""


class ActionFailed(Exception):
    """The input was fine, but something could not be done. The exit code is 1."""


class Interrupted(KeyboardInterrupt):
    """A signal has stopped a launch in the foreground, and its jobs have had their time to save."""


@contextlib.contextmanager
def needing_extra(extra: str, purpose: str) -> Iterator[None]:
    """Wrap an optional import, so that its failure tells the user which extra to install."""
    try:
        yield
    except ImportError as error:
        raise ActionFailed(
            f"{purpose} needs {error.name or extra}, which is not installed. "
            f'In a clone of gen-sweep, run: pip install ".[{extra}]"'
        ) from None


def near_match(word: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    """Return the known word that is most like `word`, or None if none is close enough."""
    matches = nearest(word, known, 1, cutoff)
    if not matches:
        return None
    return matches[0]


def nearest(word: str, known: Iterable[str], most: int = 5, cutoff: float = 0) -> list[str]:
    """Return up to `most` known words, starting with the one that is most like `word`."""
    import difflib  # Imported here because only error messages need it.

    return difflib.get_close_matches(word, list(known), most, cutoff)


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a sentence for an error that offers the nearest known word, or lists the choices."""
    known = list(known)
    near = near_match(word, known)
    if near:
        return f"Did you mean {near!r}?"
    if len(known) > _MOST_LISTED:
        return f"The nearest of {len(known):,} are: {', '.join(nearest(word, known))}."
    if known:
        return f"Choose from: {', '.join(known)}."
    return "There are none."
