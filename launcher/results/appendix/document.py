"""An appendix as plain text and tables, from which each format is written. A bundle stores it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Block:
    """A paragraph, and the table that it introduces if it has rows."""

    heading: str
    text: str = ""
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    """The first cell of each row names it."""
    has_total: bool = False
    """The last row is the sum of the others."""


@dataclass(frozen=True)
class Section:
    """All that the appendix says of one method, one stage, or the whole study."""

    title: str
    blocks: list[Block]
