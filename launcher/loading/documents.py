"""Reading a YAML or JSON file into plain values. No code runs, and every key keeps its line."""

import json
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import yaml

from ..errors import SweepError
from ..parameters.overrides import double_quoted, read_plain

MOST_BYTES = 1 << 20
MOST_VALUES = 1_000_000
DEEPEST = 30

_CHARACTERS_A_VALUE = 16  # so that long text counts as several
_STANDARD = "tag:yaml.org,2002:"
_OLD_BOOLEANS = {
    spelt: word in ("yes", "on")
    for word in ("yes", "no", "on", "off")
    for spelt in (word, word.title(), word.upper())
}
_TAGGED: dict[str, Callable[[str], Any]] = {"str": str, "float": float, "int": int}
_PASTED_SPACE = re.compile(r"(^|[:,-])[ ]*\xa0|\xa0$", re.MULTILINE)
_NO_BREAK = "has a no-break space, as text from a web page does. Type a plain space there."
_PLACEHOLDER = re.compile(r"job_dir|job_id|needs\..+")
_JSON_TEXT = re.compile(r'"(?:\\.|[^"\\])*"')


class Entries(dict[Any, Any]):
    """A mapping that knows the line of each key."""

    def __init__(self) -> None:
        self.lines: dict[Any, int] = {}


class DocumentError(SweepError):
    def __init__(self, line: int | None, problem: str) -> None:
        super().__init__(problem)
        self.line = line

    def in_file(self, path: Path) -> SweepError:
        return SweepError(f"{path}, line {self.line}: {self}" if self.line else f"{path}: {self}")


def read_document(path: Path, old_booleans: bool = False) -> Any:
    """With `old_booleans`, a value of yes, no, on or off is one, as in YAML 1.1."""
    text = read_text(path)
    try:
        return _parse(_json_as_yaml(text) if path.suffix.lower() == ".json" else text, old_booleans)
    except DocumentError as error:
        raise error.in_file(path) from None


def read_text(path: Path) -> str:
    try:
        with open(path, "rb") as file:
            data = file.read(MOST_BYTES + 1)
        if len(data) > MOST_BYTES:
            raise SweepError(f"{path}: is larger than the limit of 1 MiB. Use ranges, or Python.")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise SweepError(f"{path}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DocumentError(line, "is not UTF-8. Save it as UTF-8.").in_file(path) from None


def _json_as_yaml(text: str) -> str:
    """JSON is YAML, but for its tabs and some characters in its text."""
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        raise DocumentError(error.lineno, f"{error.msg}.") from None
    except RecursionError:
        raise DocumentError(None, f"is nested past the limit of {DEEPEST} levels.") from None

    return _JSON_TEXT.sub(lambda match: double_quoted(json.loads(match[0])), text).replace(
        "\t", " "
    )


def _parse(text: str, old_booleans: bool) -> Any:
    try:
        return _Builder(text, _OLD_BOOLEANS if old_booleans else {}).document()
    except yaml.MarkedYAMLError as error:
        if pasted := _PASTED_SPACE.search(text):
            raise DocumentError(text.count("\n", 0, pasted.start()) + 1, _NO_BREAK) from None
        line = error.problem_mark.line + 1 if error.problem_mark else None
        problem = " ".join(filter(None, [error.context, error.problem]))
        if r"'\t'" in problem:
            raise DocumentError(line, "has a tab, which YAML does not allow. Use spaces.") from None
        hint = "Text that starts with { [ * & or %, or holds ': ', needs quotes."
        raise DocumentError(line, f"{problem}. {hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise DocumentError(line, "has a control character. Remove it.") from None


class _Builder:
    """Builds from the parser's events, so that a limit is met before the rest is read."""

    def __init__(self, text: str, words: Mapping[str, Any]) -> None:
        self._words = words
        self._events = yaml.parse(text, Loader=yaml.BaseLoader)
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._values = 0

    def document(self) -> Any:
        documents: list[Any] = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                if documents:
                    raise DocumentError(_line(event), "starts a second document. Keep one.")
                documents.append(self._value(event, 0))
        return documents[0] if documents else None

    def _value(self, event: Any, depth: int) -> Any:
        before = self._values
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                problem = f"*{event.anchor} names no anchor above it. If it is text, quote it."
                raise DocumentError(_line(event), problem)
            value, size = self._anchors[event.anchor]
            self._count(event, size)
            return value
        self._count(event, 1 + len(getattr(event, "value", "")) // _CHARACTERS_A_VALUE)
        if depth > DEEPEST:
            raise DocumentError(_line(event), f"is nested past the limit of {DEEPEST} levels.")
        if event.tag:
            value = _tagged(event)
        elif isinstance(event, yaml.ScalarEvent) and event.style:
            value = event.value
        elif isinstance(event, yaml.ScalarEvent):
            if _PASTED_SPACE.search(event.value):
                raise DocumentError(_line(event), _NO_BREAK)
            value = self._words.get(event.value, read_plain(event.value or "null"))
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in iter(self._next_item, None)]
        else:
            value = _unless_a_placeholder(self._mapping(depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = value, self._values - before
        return value

    def _mapping(self, depth: int) -> Entries:
        entries, own = Entries(), set()
        for event in iter(self._next_item, None):
            key, line = self._value(event, depth), _line(event)
            key = event.value if getattr(event, "value", None) in self._words else key
            value = self._value(next(self._events), depth)
            if isinstance(key, list | dict):
                raise DocumentError(line, "a value that starts with { or [ needs quotes.")
            if value is None and not event.style and ":" in str(key):
                raise DocumentError(line, f"{key} needs a space after its colon.")
            if key == "<<" and not event.style:
                for merged in value if isinstance(value, list) else [value]:
                    if not isinstance(merged, Entries):
                        raise DocumentError(line, "<< merges mappings, such as *defaults.")
                    entries.update({k: v for k, v in merged.items() if k not in entries})
                    entries.lines = merged.lines | entries.lines
            elif key in own:
                problem = f"{key!r} is already set on line {entries.lines[key]}. Keep one."
                raise DocumentError(line, problem)
            else:
                own.add(key)
                entries[key], entries.lines[key] = value, line
        return entries

    def _next_item(self) -> Any:
        event = next(self._events)
        return None if isinstance(event, yaml.CollectionEndEvent) else event

    def _count(self, event: Any, values: int) -> None:
        self._values += values
        if self._values > MOST_VALUES:
            problem = f"its aliases expand past the limit of {MOST_VALUES:,} values."
            raise DocumentError(_line(event), problem)


def _unless_a_placeholder(entries: Entries) -> Entries | str:
    """Unquoted, `{job_dir}` is to YAML a mapping whose one key has no value."""
    if list(entries.values()) == [None] and _PLACEHOLDER.fullmatch(name := str(*entries)):
        return f"{{{name}}}"
    return entries


def _tagged(event: Any) -> Any:
    kind = _TAGGED.get(event.tag.removeprefix(_STANDARD))
    if not (kind and event.tag.startswith(_STANDARD) and isinstance(event, yaml.ScalarEvent)):
        problem = f"has the tag {event.tag}, and only !!str, !!int and !!float are read."
        raise DocumentError(_line(event), f"{problem} If it is text, quote it.")
    try:
        return kind(event.value)
    except ValueError:
        raise DocumentError(_line(event), f"{event.value!r} is no {kind.__name__}.") from None


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
