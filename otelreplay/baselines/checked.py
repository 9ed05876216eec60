"""Checks what a cassette's hash chain cannot: that its records have the right types, and a sane size."""

import re
from typing import Any

import msgspec

from otelreplay.model.span import Span

RECORD_BYTES = 256 << 20  # with its shared values filled in
_REFERENCE = re.compile(rb'\{"@": ?"([^"]*)"\}')


def checked_span(span: Span) -> Span:
    """Raises `ValueError` if a field has a type or a size that the store cannot hold."""
    shallow = [_fields(value) for value in msgspec.structs.astuple(span)]
    msgspec.convert(shallow, Span)
    numbers = [value for value in shallow if isinstance(value, int)]
    if max(map(abs, numbers)) >= 2**63 or max(abs(span.kind), abs(span.status_code)) >= 2**31:
        raise ValueError("a number is too large")
    return span


def _fields(value: Any) -> Any:
    if isinstance(value, list):
        return [_fields(item) for item in value]
    return msgspec.structs.astuple(value) if isinstance(value, msgspec.Struct) else value


class Expansion:
    """Shared values may refer to each other, so a few lines can stand for more than memory holds."""

    def __init__(self) -> None:
        self._sizes: dict[bytes, int] = {}

    def check(self, record: dict[str, Any], line: bytes) -> None:
        size = len(line) + sum(self._sizes.get(name, 0) for name in _REFERENCE.findall(line))
        if size > RECORD_BYTES:
            raise ValueError(f"it stands for more than {RECORD_BYTES >> 20} MiB")
        if "shared" in record:
            self._sizes[str(record["shared"]).encode()] = size
