"""What all layers use of the running interpreter: our version, our log, the garbage collector."""

import contextlib
import gc
import logging
from collections.abc import Iterator

log = logging.getLogger("gen_sweep")
log.addHandler(logging.NullHandler())  # Stay silent until the caller sets up logging.


def version() -> str:
    """Return the installed version of gen-sweep."""
    import importlib.metadata  # Imported here because it is slow to import.

    return importlib.metadata.version("gen-sweep")


@contextlib.contextmanager
def gc_paused() -> Iterator[None]:
    """Turn off the garbage collector for the length of a block.

    Jobs and metrics form no reference cycles, and looking for cycles among a million of them
    doubles the time that it takes to build them.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
