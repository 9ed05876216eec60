"""Tells whether two values hold the same items in another order."""

import re
from collections import Counter
from typing import Any

from otelreplay.comparison.diff.words import as_text
from otelreplay.content.values import digest

_LONGEST = 50_000  # A longer text is not parsed, so its order counts.
_LABEL = re.compile(r"\s*([^:=]*)[:=]")


def is_reordering(old: Any, new: Any) -> bool:
    """Items may move within their own list. A value that moves to another record or list is a change."""
    if Counter(as_text(old)) != Counter(as_text(new)):
        return False
    try:
        return _unordered(old) == _unordered(new)
    except RecursionError:
        return False


def _unordered(value: Any) -> bytes:
    """Returns a hash that ignores the order of every list in the value, even of a list in a text."""
    if isinstance(value, dict):
        return digest({key: _unordered(item).hex() for key, item in value.items()})
    if isinstance(value, list):
        return digest(sorted(_unordered(item).hex() for item in value))
    if isinstance(value, str) and len(value) <= _LONGEST and ("\n" in value or "," in value):
        return _structure(value) or _lines(value)
    return digest(value)


def _structure(text: str) -> bytes | None:
    """Hashes a list or a mapping that is written as YAML, which covers JSON and Python's notation too."""
    from ruamel import yaml  # slow to import, and rarely needed
    from ruamel.yaml.error import YAMLError

    open_items: list[list[str]] = [[]]
    try:
        # Only events are read, so nothing is constructed and no alias is expanded.
        for event in yaml.YAML(typ="safe", pure=True).parse(text):
            if isinstance(event, yaml.CollectionStartEvent):
                open_items.append([])
            elif isinstance(event, yaml.CollectionEndEvent):
                items = open_items.pop()
                is_mapping = isinstance(event, yaml.MappingEndEvent)
                if is_mapping:
                    if len(set(items[::2])) < len(items[::2]):
                        return None  # Repeated keys are several records, whose fields must stay together.
                    items = [key + item for key, item in zip(items[::2], items[1::2], strict=True)]
                open_items[-1].append(digest([is_mapping, sorted(items)]).hex())
            elif isinstance(event, yaml.NodeEvent):
                if len(open_items) == 1:
                    return None
                open_items[-1].append(digest([getattr(event, "value", None), event.anchor]).hex())
    except (YAMLError, ValueError, AssertionError):
        return None
    # YAML skips what looks like a comment. A heading must keep its place, and a remark its line.
    skipped = re.findall(r"(?m)^ *#.*", text), sorted(line for line in text.splitlines() if " #" in line)
    return digest([open_items[0], skipped]) if open_items[0] else None


def _lines(text: str) -> bytes:
    """Hashes a text whose lines are its items, unless a record seems to take several lines."""
    lines = text.strip().splitlines()
    labels = [found[1] for line in lines if (found := _LABEL.match(line))]
    has_groups = any(not line or line[0].isspace() or line.endswith(":") for line in lines[1:])
    if has_groups or 1 < len(set(labels)) < len(labels):
        return digest(text)
    return digest(sorted(lines))
