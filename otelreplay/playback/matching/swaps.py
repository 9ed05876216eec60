"""Replaces ids throughout a request or an answer."""

import re
from collections.abc import Mapping
from typing import Any, TypeVar

import msgspec

from otelreplay.content.values import to_json

_Value = TypeVar("_Value")


def swapped(value: _Value, swaps: Mapping[str, str], shape: Any = Any) -> _Value:
    """Returns a JSON value with ids replaced, or the same object if none of them occurs."""
    text = to_json(value) if swaps else ""
    present = {to_json(old)[1:-1]: to_json(new)[1:-1] for old, new in swaps.items() if old != new}
    if not (olds := sorted((old for old in present if old in text), key=len, reverse=True)):
        return value
    pattern = rf"(?:(?<![A-Za-z0-9])|(?<=\\[nrt]))(?:{'|'.join(map(re.escape, olds))})(?![A-Za-z0-9])"
    try:
        result: _Value = msgspec.json.decode(re.sub(pattern, lambda m: present[m[0]], text), type=shape)
    except ValueError:  # the old id was a number, and the new one is not
        return value
    return result
