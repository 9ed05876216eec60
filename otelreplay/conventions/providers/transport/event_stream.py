"""Reads and writes `application/vnd.amazon.eventstream`, in which Bedrock streams its answers.

A message is its total length, the length of its headers, a CRC-32 of those two, the headers, the payload and
a CRC-32 of all that.
"""

import base64
import struct
from collections.abc import Iterator
from contextlib import suppress
from zlib import crc32

from otelreplay.content.values import parse, to_json
from otelreplay.conventions.providers.base import AWS_FRAMING, Json

CONTENT_TYPE = "application/vnd.amazon.eventstream"
_STRING = 7
_FIXED_SIZES = {0: 0, 1: 0, 2: 1, 3: 2, 4: 4, 5: 8, 8: 8, 9: 16}  # by header type; the rest state their size
_USUAL_HEADERS = {":message-type": "event", ":content-type": "application/json"}


def events(body: bytes) -> Iterator[Json]:
    """Yields the messages up to the first that is cut or damaged, where an SDK stops too.

    A chunk's base64 is decoded, so that its secrets can be found.
    """
    at = 0
    while at + 12 <= len(body):
        total, headers_size = struct.unpack_from(">II", body, at)
        if total < 16 or at + total > len(body):
            return
        start, end = at + 12 + headers_size, at + total - 4
        if start > end or crc32(body[at:end]).to_bytes(4) != body[end : end + 4]:
            return
        try:
            headers = dict(_headers(body[at + 12 : start]))
        except (IndexError, UnicodeError):
            return
        data = parse(body[start:end].decode("utf-8", "replace"))
        event: Json = {"framing": AWS_FRAMING}
        if name := headers.pop(":event-type", None):
            event["event"] = name
        if isinstance(data, dict):
            data.pop("p", None)  # random padding
            if name == "chunk" and "bytes" in data:
                with suppress(TypeError, ValueError):
                    data = parse(base64.b64decode(data["bytes"]).decode("utf-8", "replace"))
        if unusual := {key: value for key, value in headers.items() if _USUAL_HEADERS.get(key) != value}:
            event["headers"] = unusual
        yield event | {"data": data}
        at += total


def _headers(data: bytes) -> Iterator[tuple[str, str]]:
    at = 0
    while at < len(data):
        end = at + 1 + data[at]
        name, kind, at = data[at + 1 : end].decode(), data[end], end + 1
        if (size := _FIXED_SIZES.get(kind)) is None:
            size, at = int.from_bytes(data[at : at + 2]), at + 2
        if kind == _STRING:
            yield name, data[at : at + size].decode()
        at += size


def message(event: Json) -> bytes:
    payload = (event["data"] if isinstance(event["data"], str) else to_json(event["data"])).encode()
    named = {":event-type": event["event"]} if "event" in event else {}
    if event.get("event") == "chunk":
        payload = to_json({"bytes": base64.b64encode(payload).decode()}).encode()
    headers = b""
    for name, value in (named | _USUAL_HEADERS | event.get("headers", {})).items():
        key, text = name.encode(), value.encode()
        headers += bytes([len(key)]) + key + struct.pack(">BH", _STRING, len(text)) + text
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    whole = lengths + crc32(lengths).to_bytes(4) + headers + payload
    return whole + crc32(whole).to_bytes(4)
