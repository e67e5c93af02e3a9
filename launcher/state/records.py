"""Dataclasses to and from the JSON that the run folder stores."""

import json
import math
from collections.abc import Mapping
from typing import Any, TypeVar

Record = TypeVar("Record")


def from_json(record_type: type[Record], stored: Mapping[str, Any]) -> Record:
    """Keys that a later release has added are passed over."""
    known = record_type.__dataclass_fields__  # type: ignore[attr-defined]
    if stored.keys() <= known.keys():
        return record_type(**stored)
    return record_type(**{key: value for key, value in stored.items() if key in known})


def json_line(record: Mapping[str, Any]) -> str:
    """Strict JSON, which has no infinity or NaN: those become the text that a job receives."""
    try:
        return json.dumps(record, allow_nan=False) + "\n"
    except ValueError:
        return json.dumps(finite(record)) + "\n"


def finite(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
