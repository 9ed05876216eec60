"""Finds the values that stand beside a secret's name in parsed data, as `named_values` does in text."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from otelreplay.content.redaction.named_values import LABELS
from otelreplay.content.redaction.names import Name, secret_name
from otelreplay.content.redaction.ordinary_data import Link
from otelreplay.content.redaction.shapes import PROGRAM

_LABEL = re.compile(rf"(?i)[a-z_]{{0,20}}{LABELS}")
_VALUE = re.compile(r"(?i)[a-z_]{0,20}value|default")
_PROGRAM = re.compile(rf"(?:.*/)?(?:{PROGRAM})")
_WORD = re.compile(r"[\w./-]{3,64}")


class Place(NamedTuple):
    name: Name
    link: Link
    in_headers: bool = False


def fields(value: dict[Any, Any], place: Place | None, above: str) -> Iterator[tuple[str, Any, Place | None]]:
    """Yields each key and its value, with its place if it may be a secret. `above` is the parent's key."""
    in_headers = above.lower().endswith(("header", "headers"))
    for key, item in value.items():
        key = str(key)
        if name := secret_name(key):
            yield key, item, Place(name, Link.CERTAIN, in_headers or "header." in key)
        elif key.endswith(("alue", "ALUE", "default")) and _VALUE.fullmatch(key):
            yield key, item, _labelled(value) or _inherited(place, above)
        else:
            yield key, item, None


def items(value: Sequence[Any], place: Place | None, key: str) -> Iterator[tuple[Any, Place | None]]:
    """An item that follows a secret's name may be its value, as in a header's pair or a command."""
    previous = None
    for item in value:
        own = place
        if place is None and previous and (name := _name_in(previous)):
            own = Place(name, Link.FLAG if previous.startswith("-") else Link.POSSIBLE)
        yield item, own
        previous = _text_of(item)


def is_command(value: Sequence[Any]) -> bool:
    """Whether a list holds the arguments of a program that takes a password after a short option."""
    is_named = any(type(item) is str and _PROGRAM.fullmatch(item[-20:]) for item in value[:6])
    return is_named and all(type(item) is str for item in value)


def _labelled(record: dict[Any, Any]) -> Place | None:
    """Returns the place of the value in a record such as `{"name": "DB_PASSWORD", "value": ...}`."""
    for key, item in record.items():
        if isinstance(item, str) and _LABEL.fullmatch(str(key)) and (name := _name_in(item)):
            return Place(name, Link.POSSIBLE if name.is_action else Link.CERTAIN)
    return None


def _inherited(place: Place | None, above: str) -> Place | None:
    """An object under a secret's name may wrap the secret, or be a schema that describes it."""
    if place is None or _VALUE.fullmatch(above):
        return place
    return place._replace(link=Link.POSSIBLE)


def _name_in(text: str) -> Name | None:
    return secret_name(text) if _WORD.fullmatch(text) else None


def _text_of(item: Any) -> str | None:
    if isinstance(item, dict):  # Bytes are stored as an object with their type and their text.
        item = item.get("value") if len(item) == 2 and "bytes" in item.values() else None
    if isinstance(item, bytes):
        return item[:100].decode("latin-1")
    return item if isinstance(item, str) else None
