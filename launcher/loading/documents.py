"""Reading a YAML or JSON file into plain values. No code runs, and every key keeps its line."""

import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import yaml

from ..errors import SweepError
from ..parameters.overrides import double_quoted, read_plain
from ..parameters.values import as_list

MAX_BYTES = 1 << 20
MAX_VALUES = 1_000_000
MAX_DEPTH = 30

_CHARACTERS_PER_VALUE = 16  # Long text counts as several values towards the limit.
_STANDARD_TAG = "tag:yaml.org,2002:"
_OLD_BOOLEANS = {
    spelt: word in ("yes", "on")
    for word in ("yes", "no", "on", "off")
    for spelt in (word, word.title(), word.upper())
}
_TAGGED: dict[str, Callable[[str], Any]] = {"str": str, "float": float, "int": int}
_PASTED_SPACE = re.compile(r"(^|[:,-])[ ]*\xa0|\xa0$", re.MULTILINE)
_PASTED_SPACE_PROBLEM = (
    "has a no-break space, as text from a web page does. Type a plain space there."
)
_PLACEHOLDER = re.compile(r"job_dir|job_id|needs\..+")
_JSON_TEXT = re.compile(r'"(?:\\.|[^"\\])*"')


class Entries(dict[Any, Any]):
    """This is a dict that also knows the line on which each of its keys was written."""

    def __init__(self) -> None:
        self.lines: dict[Any, int] = {}


class DocumentError(SweepError):
    """This error is a problem in a document, with its line if that is known."""

    def __init__(self, line: int | None, problem: str) -> None:
        super().__init__(problem)
        self.line = line

    def in_file(self, path: Path) -> SweepError:
        """Return the error to show, which starts with the file and the line."""
        if self.line:
            return SweepError(f"{path}, line {self.line}: {self}")
        return SweepError(f"{path}: {self}")


def read_document(path: Path, as_wandb: bool = False) -> Any:
    """Read a YAML or JSON file into plain values, in which each mapping is an `Entries`.

    If `as_wandb` is true, the values yes, no, on and off are booleans, as in YAML 1.1, and a
    parameter's value such as 1e6 is a whole number, as W&B's agent passes it.
    """
    text = read_text(path)
    try:
        if path.suffix.lower() == ".json":
            text = _json_as_yaml(text)
        return _parse(text, as_wandb)
    except DocumentError as error:
        raise error.in_file(path) from None


def read_text(path: Path) -> str:
    """Read a UTF-8 file, refusing one that is larger than `MAX_BYTES`."""
    try:
        with open(path, "rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise SweepError(f"{path}: is larger than the limit of 1 MiB. Use ranges, or Python.")
        return data.decode("utf-8-sig")
    except OSError as error:
        raise SweepError(f"{path}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise DocumentError(line, "is not UTF-8. Save it as UTF-8.").in_file(path) from None


def _json_as_yaml(text: str) -> str:
    """Check JSON, and rewrite it as YAML. Only its tabs and some characters in strings differ."""
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        raise DocumentError(error.lineno, f"{error.msg}.") from None
    except RecursionError:
        raise DocumentError(None, f"is nested past the limit of {MAX_DEPTH} levels.") from None

    requoted = _JSON_TEXT.sub(lambda match: double_quoted(json.loads(match[0])), text)
    return requoted.replace("\t", " ")


def _parse(text: str, as_wandb: bool) -> Any:
    try:
        return _Builder(text, as_wandb).document()
    except yaml.MarkedYAMLError as error:
        raise _explain_syntax_error(error, text) from None
    except yaml.reader.ReaderError as error:
        line = _line_at(text, error.position)
        raise DocumentError(line, "has a control character. Remove it.") from None


def _explain_syntax_error(error: yaml.MarkedYAMLError, text: str) -> DocumentError:
    pasted_space = _PASTED_SPACE.search(text)
    if pasted_space:
        return DocumentError(_line_at(text, pasted_space.start()), _PASTED_SPACE_PROBLEM)
    line = None
    if error.problem_mark:
        line = error.problem_mark.line + 1
    problem = " ".join(filter(None, [error.context, error.problem]))
    if r"'\t'" in problem:
        return DocumentError(line, "has a tab, which YAML does not allow. Use spaces.")
    hint = "Text that starts with { [ * & or %, or holds ': ', needs quotes."
    return DocumentError(line, f"{problem}. {hint}")


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


class _Builder:
    """The builder makes values from the parser's events.

    Working from events lets it stop at a limit before the rest of the file has been parsed.
    """

    def __init__(self, text: str, as_wandb: bool) -> None:
        self._as_wandb = as_wandb
        self._extra_booleans = _OLD_BOOLEANS if as_wandb else {}
        self._keys: list[Any] = []
        """The keys that lead to the value that is being built."""
        self._events = yaml.parse(text, Loader=yaml.BaseLoader)
        self._anchors: dict[str, tuple[Any, int]] = {}
        """Each anchor's value, and how many values an alias of it counts for."""
        self._value_count = 0

    def document(self) -> Any:
        documents: list[Any] = []
        for event in self._events:
            if isinstance(event, yaml.NodeEvent):
                if documents:
                    raise DocumentError(_line(event), "starts a second document. Keep one.")
                documents.append(self._value(event, 0))
        if not documents:
            return None
        return documents[0]

    def _value(self, event: Any, depth: int) -> Any:
        """Build the value that starts with `event`, reading as many more events as it has."""
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        count_before = self._value_count
        self._count(event, 1 + len(getattr(event, "value", "")) // _CHARACTERS_PER_VALUE)
        if depth > MAX_DEPTH:
            raise DocumentError(_line(event), f"is nested past the limit of {MAX_DEPTH} levels.")
        if event.tag:
            value = _tagged(event)
        elif isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(item, depth + 1) for item in self._items()]
        else:
            value = _restore_placeholder(self._mapping(depth + 1))
        if event.anchor:
            self._anchors[event.anchor] = (value, self._value_count - count_before)
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            problem = f"*{event.anchor} names no anchor above it. If it is text, quote it."
            raise DocumentError(_line(event), problem)
        value, size = self._anchors[event.anchor]
        self._count(event, size)
        return value

    def _scalar(self, event: yaml.ScalarEvent) -> Any:
        if event.style:  # The text is in quotes, or is a block.
            return event.value
        if _PASTED_SPACE.search(event.value):
            raise DocumentError(_line(event), _PASTED_SPACE_PROBLEM)
        if event.value in self._extra_booleans:
            return self._extra_booleans[event.value]
        value = read_plain(event.value or "null")
        # In `min` and `max` it stays a float, since whole numbers there mean another distribution.
        if self._as_wandb and self._keys[-1:] in (["value"], ["values"]):
            has_exponent = isinstance(value, float) and "e" in event.value.lower()
            if has_exponent and value.is_integer() and abs(value) < 2**53:
                return int(value)
        return value

    def _mapping(self, depth: int) -> Entries:
        entries = Entries()
        written_keys = set()  # A key that came by a merge may be set again, but these may not.
        for event in self._items():
            key = self._value(event, depth)
            line = _line(event)
            if getattr(event, "value", None) in self._extra_booleans:
                key = event.value  # As a key, a word such as `on` stays text.
            self._keys.append(key)
            value = self._value(next(self._events), depth)
            self._keys.pop()
            if isinstance(key, list | dict):
                raise DocumentError(line, "a value that starts with { or [ needs quotes.")
            is_plain = isinstance(event, yaml.ScalarEvent) and not event.style
            if value is None and is_plain and ":" in str(key):
                raise DocumentError(line, f"{key} needs a space after its colon.")
            if key == "<<" and not event.style:
                _merge(entries, as_list(value), line)
            elif key in written_keys:
                problem = f"{key!r} is already set on line {entries.lines[key]}. Keep one."
                raise DocumentError(line, problem)
            else:
                written_keys.add(key)
                entries[key] = value
                entries.lines[key] = line
        return entries

    def _items(self) -> Iterator[Any]:
        """Yield the first event of each item, up to the end of the current list or mapping."""
        for event in self._events:
            if isinstance(event, yaml.CollectionEndEvent):
                return
            yield event

    def _count(self, event: Any, values: int) -> None:
        self._value_count += values
        if self._value_count > MAX_VALUES:
            problem = f"its aliases expand past the limit of {MAX_VALUES:,} values."
            raise DocumentError(_line(event), problem)


def _merge(entries: Entries, sources: list[Any], line: int) -> None:
    """Apply YAML's `<<`, which adds the keys of other mappings unless they are already set."""
    for source in sources:
        if not isinstance(source, Entries):
            raise DocumentError(line, "<< merges mappings, such as *defaults.")
        for key, value in source.items():
            entries.setdefault(key, value)
        entries.lines = source.lines | entries.lines


def _restore_placeholder(entries: Entries) -> Entries | str:
    """Turn an unquoted `{job_dir}` back into text. YAML reads it as a key with no value."""
    if list(entries.values()) == [None]:
        [key] = entries
        if _PLACEHOLDER.fullmatch(str(key)):
            return f"{{{key}}}"
    return entries


def _tagged(event: Any) -> Any:
    """Read a value that has an explicit tag, such as `!!str 1`."""
    kind = _TAGGED.get(event.tag.removeprefix(_STANDARD_TAG))
    if not (kind and event.tag.startswith(_STANDARD_TAG) and isinstance(event, yaml.ScalarEvent)):
        problem = f"has the tag {event.tag}, and only !!str, !!int and !!float are read."
        raise DocumentError(_line(event), f"{problem} If it is text, quote it.")
    try:
        return kind(event.value)
    except ValueError:
        raise DocumentError(_line(event), f"{event.value!r} is no {kind.__name__}.") from None


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
