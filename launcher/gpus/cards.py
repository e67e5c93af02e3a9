"""What a sweep's jobs have shown of each GPU: whether it works, and whether it is set aside."""

import contextlib
import hashlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace

from ..store import files
from ..store.encoding import read_record, write_record
from ..store.folder import RunFolder
from ..store.processes import this_host
from ..text import duration

_STRIKES_UNTIL_ASIDE = 2  # one may be a job that fails at random
_FIRST_REST_SECONDS = 600
_LONGEST_REST_SECONDS = 4 * 3600


@dataclass(frozen=True)
class Card:
    """The record that a run folder keeps of how its jobs have fared on one GPU."""

    host: str
    uuid: str
    device: str
    is_sound: bool = False
    """The latest evidence about the GPU is a job that ran well on it."""
    strikes: int = 0
    """This counts the jobs in a row that have died on the GPU, and then run well on another."""
    error: str = ""
    until: float = 0
    """The GPU is set aside until this time. The next job shows whether it has recovered."""
    fault: str = ""
    """This is the error that nvidia-smi reports for the GPU."""

    @property
    def is_aside(self) -> bool:
        return time.time() < self.until

    def cleared(self) -> "Card":
        """Return the record after a job has run well on the GPU."""
        return Card(self.host, self.uuid, self.device, is_sound=True)

    def struck(self, error: str) -> "Card":
        """Return the record after a job that died on this GPU has run well on another."""
        if self.is_aside:  # the job was there before the GPU was set aside
            return self
        strikes = self.strikes + 1
        until = 0.0
        if strikes >= _STRIKES_UNTIL_ASIDE:
            rest_seconds = _FIRST_REST_SECONDS * 2 ** (strikes - _STRIKES_UNTIL_ASIDE)
            until = time.time() + min(rest_seconds, _LONGEST_REST_SECONDS)
        return replace(self, is_sound=False, strikes=strikes, error=error, until=until)


def read_card(folder: RunFolder, uuid: str, device: str) -> Card:
    """Return the record of one of this host's GPUs, or a blank record if it has none."""
    card = read_record(_path(folder, uuid), Card)
    if card is None:
        return Card(this_host(), uuid, device)
    return replace(card, device=device)


def write_card(folder: RunFolder, card: Card) -> None:
    """Store the record if it has changed.

    Two workers may overwrite each other's record, which only delays a verdict.
    """
    if card != read_card(folder, card.uuid, card.device):
        with contextlib.suppress(OSError):
            write_record(_path(folder, card.uuid), card)


def why_set_aside(folder: RunFolder) -> Iterator[str]:
    """Yield a sentence for each GPU of this host that gets no jobs."""
    records = [read_record(f"{folder.cards}/{name}", Card) for name in files.names(folder.cards)]
    cards = [card for card in records if card and card.host == this_host()]
    for card in sorted(cards, key=lambda card: card.device):
        if card.fault:
            yield f"GPU {card.device} is set aside: nvidia-smi says {card.fault}."
        elif card.is_aside:
            yield (
                f"GPU {card.device} is set aside for {duration(card.until - time.time())}: "
                f"{card.strikes} jobs died there, and then ran on another. The last: {card.error}"
            )


def _path(folder: RunFolder, uuid: str) -> str:
    digest = hashlib.sha256(ascii((this_host(), uuid)).encode()).hexdigest()
    return f"{folder.cards}/{digest[:16]}"
