"""Stores repeated JSON values once, and expands JSON inside strings so that people can read it.

A key that begins with `@` is a marker. If a value's own key begins with `@`, it gets a second one.
"""

import base64
import hashlib
import json
import math
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from otelreplay.content.values import parse, to_json

_SHORTEST = 48  # for a shorter value, a reference saves little and is harder to read
# The ways in which JSON text is commonly written. Any other text is kept as it is.
_STYLES: dict[str, dict[str, Any]] = {
    "@json": {"ensure_ascii": False},
    "@json-ascii": {},
    "@json-compact": {"ensure_ascii": False, "separators": (",", ":")},
    "@json-compact-ascii": {"separators": (",", ":")},
}


def expanded(value: Any) -> Any:
    if isinstance(value, dict):
        return {"@" + key if key.startswith("@") else key: expanded(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [expanded(item) for item in value]
    if isinstance(value, bytes):
        return {"@bytes": base64.b64encode(value).decode()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"@float": str(value)}
    if isinstance(value, str) and '"' in value and (parsed := parse(value)) is not value:
        for mark, style in _STYLES.items():
            if json.dumps(parsed, **style) == value:
                return {mark: expanded(parsed)}
    return value


def restored(value: Any, shared: dict[str, Any]) -> Any:
    """Reverses `expanded` and `with_shared`. `shared` holds the shared values that were read so far."""
    if isinstance(value, list):
        return [restored(item, shared) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1:
        ((mark, inner),) = value.items()
        if mark == "@":
            return shared[inner]
        if mark in _STYLES:
            return json.dumps(restored(inner, shared), **_STYLES[mark])
        if mark in ("@bytes", "@float"):
            return base64.b64decode(inner) if mark == "@bytes" else float(inner)
    return {key.removeprefix("@"): restored(item, shared) for key, item in value.items()}


def with_shared(records: Iterable[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    """Yields each record expanded, after the `{"shared", "value"}` records that it is the first to use.

    A shared value is named by its hash, so that it keeps its line when the file is written again.
    """
    listed = [expanded(record) for record in records]
    counts: Counter[str] = Counter()
    names: set[str] = set()

    def count(value: Any) -> None:
        if (name := _name(value)) is not None:
            counts[name] += 1
            if counts[name] == 1 and not isinstance(value, str):
                for item in value.values() if isinstance(value, dict) else value:
                    count(item)

    def inside(value: Any, new: list[dict[str, Any]]) -> Any:
        if isinstance(value, dict):
            return {key: replaced(item, new) for key, item in value.items()}
        return [replaced(item, new) for item in value] if isinstance(value, list) else value

    def replaced(value: Any, new: list[dict[str, Any]]) -> Any:
        if (name := _name(value)) is None or _is_leaf_mark(value):
            return value
        if counts[name] < 2:
            return inside(value, new)
        if name not in names:
            names.add(name)
            new.append({"shared": name, "value": inside(value, new)})
        return {"@": name}

    for record in listed:
        for item in record.values():
            count(item)
    for record in listed:
        new: list[dict[str, Any]] = []
        record = inside(record, new)
        yield from (*new, record)


def _is_leaf_mark(value: Any) -> bool:
    return isinstance(value, dict) and "@bytes" in value


def _name(value: Any) -> str | None:
    """The hash that names a value, or None if it is too short to share. A message is always shared."""
    if not isinstance(value, dict | list | str):
        return None
    text = to_json(value)
    is_long = len(text) >= _SHORTEST or '"role":' in text
    return hashlib.sha256(text.encode()).hexdigest()[:16] if is_long else None
