"""What a sweep's jobs have shown of each GPU: whether it works, and whether it is set aside."""

import contextlib
import dataclasses
import hashlib
import time
from dataclasses import dataclass

from ..store import files
from ..store.files import from_json, json_line
from ..store.folder import RunFolder
from ..store.processes import this_host

_STRIKES_UNTIL_ASIDE = 2  # one may be a job that fails at random
_FIRST_REST_SECONDS, _LONGEST_REST_SECONDS = 600, 4 * 3600


@dataclass(frozen=True)
class Card:
    host: str
    uuid: str
    device: str
    is_sound: bool = False
    """The last that it showed was a job that ran well."""
    strikes: int = 0
    """Jobs in a row that have died on it, and then run well on another."""
    error: str = ""
    until: float = 0
    """It is set aside until then. The next job shows whether it has recovered."""
    fault: str = ""
    """nvidia-smi's own word."""

    @property
    def is_aside(self) -> bool:
        return time.time() < self.until

    def cleared(self) -> "Card":
        return Card(self.host, self.uuid, self.device, is_sound=True)

    def struck(self, error: str) -> "Card":
        if self.is_aside:  # by a job that was there before
            return self
        rests = self.strikes + 1 - _STRIKES_UNTIL_ASIDE
        rest = min(_FIRST_REST_SECONDS << rests, _LONGEST_REST_SECONDS) if rests >= 0 else 0
        changes = {
            "strikes": self.strikes + 1,
            "error": error,
            "until": rest and time.time() + rest,
        }
        return dataclasses.replace(self, is_sound=False, **changes)  # type: ignore[arg-type]


def read_card(folder: RunFolder, uuid: str, device: str) -> Card:
    known = files.read_record(_path(folder, uuid)) or {}
    return from_json(Card, {**known, "host": this_host(), "uuid": uuid, "device": device})


def write_card(folder: RunFolder, card: Card) -> None:
    """Two workers may overwrite each other's, which only delays a verdict."""
    if card != read_card(folder, card.uuid, card.device):
        with contextlib.suppress(OSError):
            files.replace(_path(folder, card.uuid), [json_line(vars(card))])


def own_cards(folder: RunFolder) -> list[Card]:
    records = (files.read_record(f"{folder.cards}/{name}") for name in files.names(folder.cards))
    own = (one for one in records if one and one.get("host") == this_host())
    return sorted((from_json(Card, one) for one in own), key=lambda card: card.device)


def _path(folder: RunFolder, uuid: str) -> str:
    return f"{folder.cards}/{hashlib.sha256(ascii((this_host(), uuid)).encode()).hexdigest()[:16]}"
