"""Parses ids, times, kinds and attributes in the many forms that trace files give them."""

import base64
import binascii
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any, TypeVar

from otelreplay.content.decimals import as_floats, as_numbers, read_decimal
from otelreplay.model.span import Attributes, Resource

Record = dict[str, Any]
Place = tuple[str | int, ...]  # the keys and positions that lead to a value inside a document
T = TypeVar("T")

KINDS = {"UNSPECIFIED": 0, "INTERNAL": 1, "SERVER": 2, "CLIENT": 3, "PRODUCER": 4, "CONSUMER": 5}
STATUSES = {"UNSET": 0, "OK": 1, "ERROR": 2}
MAX_DEPTH = 64
READ_ERRORS = (KeyError, TypeError, AttributeError, ValueError, ArithmeticError, IndexError, RecursionError)

_HEX = re.compile("[0-9a-f]+")
_UUID = re.compile(r"\{?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\}?")
_NUMBER = re.compile(r"\d{1,40}(\.\d*)?([eE]\+?\d\d?)?")
_FRACTION = re.compile(r"(?<=:\d\d)[.,](\d+)")
_PERIOD = re.compile(r"(?:P(?:(\d+)D)?T)?(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?", re.IGNORECASE)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class BadRecord(ValueError):
    """A record that cannot be read, with its place in the document.

    `resource` is set when one OTLP span or log record is bad and the request around it is readable.
    """

    def __init__(self, place: Place, error: Exception, resource: Resource | None = None) -> None:
        self.place, self.error, self.resource = place, error, resource
        path = "".join(f"[{at}]" if isinstance(at, int) else f".{at[:40]}" for at in place).lstrip(".")
        if isinstance(error, KeyError):
            super().__init__(f"{path or 'the record'} lacks {error}")
        elif isinstance(error, ValueError):
            super().__init__(f"{path}: {error}" if path else str(error))
        else:
            super().__init__(f"{path or 'the record'} has a field of the wrong type")


Reject = Callable[[BadRecord], None]


def raise_fault(fault: BadRecord) -> None:
    raise fault from fault.error


def reject_under(place: Place, reject: Reject) -> Reject:
    """Wraps `reject` for the part of a document at `place`, so that each fault has its full path."""
    return lambda fault: reject(BadRecord((*place, *fault.place), fault.error, fault.resource))


def attempt(place: Place, reject: Reject, read: Callable[..., T], *arguments: Any) -> Iterator[T]:
    """Yields what `read` returns. If it raises, this calls `reject` and yields nothing."""
    try:
        result = read(*arguments)
    except READ_ERRORS as error:
        reject(BadRecord(place, error))
    else:
        yield result


def pick(record: Record, *keys: str) -> Any:
    """Returns the first of the keys' values that is present. Tables write a missing one as "" or NaN."""
    for key in keys:
        value = record.get(key)
        if value is not None and value != "" and value == value:
            return value
    return None


def required(record: Record, *keys: str) -> Any:
    if (value := pick(record, *keys)) is None:
        raise KeyError(keys[0])
    return value


def as_text(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else as_json(value)


def as_json(value: Any) -> str:
    return as_numbers(json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str))


def parse_nested(value: Any) -> Any:
    """Parses an object or array that an export wrote as JSON text. Other values are returned as they are."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(value, parse_float=read_decimal)
        except ValueError:
            pass
    return value


def exact_id(value: Any, size: int, name: str) -> str:
    """Reads an id of `size` bytes as OTLP allows it: as hex of full length, or as base64."""
    text = str(value)
    if len(text) == size * 2 and _HEX.fullmatch(lowered := text.lower()):
        return lowered
    try:
        if text.endswith("=") and len(raw := base64.b64decode(text, b"-_", validate=True)) == size:
            return raw.hex()
    except (binascii.Error, ValueError):
        pass
    raise ValueError(f"{name} '{text[:40]}' is not {size * 2} hex digits")


def lenient_id(value: Any, size: int, name: str) -> str:
    """Also reads an id with `0x`, without leading zeros, as a UUID, or as a signed or unsigned integer."""
    if isinstance(value, bytes):
        value = value.hex()
    if isinstance(value, str):
        text = value.strip().lower()
        if _UUID.fullmatch(text):
            text = text.strip("{}").replace("-", "")
            # A UUID that does not fit is hashed, since either half alone may be a time or a machine's id.
            return text[-size * 2 :] if not text[: -size * 2].strip("0") else hashed_id(text, size)
        digits = text.removeprefix("0x")
        if len(digits) <= size * 2 and _HEX.fullmatch(digits):
            return digits.zfill(size * 2)
        if len(text) < 41 and re.fullmatch("-?[0-9]+", text):
            value = int(text)
    if type(value) is int and -(2 ** (size * 8 - 1)) <= value < 2 ** (size * 8):
        return f"{value % 2 ** (size * 8):0{size * 2}x}"
    if isinstance(value, float):
        raise ValueError(f"{name} {value} has lost digits, as a spreadsheet or JavaScript does to a long id")
    return exact_id(value, size, name)


def any_id(value: Any, size: int, name: str) -> str:
    """Also reads an id that a user chose, as LangSmith and Langfuse allow, by hashing it."""
    try:
        return lenient_id(value, size, name)
    except ValueError:
        if not isinstance(value, str) or re.fullmatch(r"\d\.\d+[eE]\+\d+", value):
            raise
        return hashed_id(value.strip().lower() if _HEX.fullmatch(value.strip().lower()) else value, size)


def hashed_id(text: str, size: int) -> str:
    """Stored runs hold these ids, so the hash must never change."""
    return hashlib.sha256(text.encode("utf-8", "surrogatepass")).hexdigest()[: size * 2]


def parent_id(value: Any, name: str, read: Callable[[Any, int, str], str] = any_id) -> str | None:
    if value is None or (isinstance(value, str) and value.strip().lower() in ("", "none", "null", "nan")):
        return None
    found = read(value, 8, name)
    return found if found.strip("0") else None


def number(value: Any) -> Decimal | None:
    text = str(value).strip()
    return Decimal(text) if _NUMBER.fullmatch(text) else None


def unit_of(value: Any) -> int:
    """Returns the unit of a Unix timestamp in nanoseconds. The size decides, for any time after 1973."""
    size = number(value)
    if size is None or size >= 10**17:
        return 1
    if size >= 10**14:
        return 10**3
    return 10**6 if size >= 10**11 else 10**9


def time_ns(value: Any, name: str, unit: int | None = None) -> int:
    """Reads a time from ISO 8601 (UTC if it has no zone), a number, or Node's `[seconds, nanoseconds]`."""
    if isinstance(value, list) and len(value) == 2:
        found = int(value[0]) * 10**9 + int(value[1])
    elif (size := number(value)) is not None:
        found = int(size * (unit or unit_of(value)))
    else:
        found = _iso_ns(str(value).strip())
    if not 0 <= found < 2**63:
        raise ValueError(f"{name} '{str(value)[:40]}' is not a time in ISO 8601 or since 1970")
    return found


def _iso_ns(text: str) -> int:
    fraction = _FRACTION.search(text)
    try:
        moment = datetime.fromisoformat(_FRACTION.sub("", text).upper().removesuffix(" UTC"))
    except ValueError:
        return -1
    seconds = (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(seconds=1)
    return seconds * 10**9 + (int(fraction[1][:9].ljust(9, "0")) if fraction else 0)


def end_ns(start: int, duration: Any, name: str, unit: int) -> int:
    """`duration` is a number of units, a pair as in Node, or text such as `1.5s` and `PT1M2S`."""
    duration = as_floats(duration)
    if isinstance(duration, str) and number(duration) is None:
        if not (parts := _PERIOD.fullmatch(duration.strip())):
            raise ValueError(f"{name} '{duration[:40]}' is not a duration")
        sizes = zip(parts.groups(), (86400, 3600, 60, 1), strict=True)
        duration, unit = sum(Decimal(part or 0) * size for part, size in sizes), 10**9
    elif isinstance(duration, float):
        duration = f"{duration:f}"
    return time_ns(start + time_ns(duration, name, unit), name, 1)


def enum_code(value: Any, names: dict[str, int], default: int = 0) -> int:
    """Reads a kind or a status, written as `2`, `SPAN_KIND_SERVER`, `SpanKind.SERVER` or `Server`."""
    text = str(value).strip().upper()
    if text in ("0", "1", "2", "3", "4", "5"):
        return int(text)
    return names.get(re.split("[._]", text)[-1], default)


def count(value: Any) -> int:
    return min(int(number(value) or 0), 2**32 - 1)


def attribute(value: Any, depth: int = 0) -> Any:
    """Converts a value to one that OTLP can carry unchanged."""
    if depth > MAX_DEPTH:
        raise ValueError(f"an attribute is nested more than {MAX_DEPTH} deep")
    if isinstance(value, dict):
        return {str(key): attribute(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [attribute(item, depth + 1) for item in value]
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return str(value)
    return value if value is None or isinstance(value, str | int | float | bytes) else str(value)


def prefixed(prefix: str, record: Record) -> Attributes:
    """Turns a record's fields into attributes, with objects and arrays as JSON text."""
    return {
        prefix + key: as_json(value) if isinstance(value, dict | list) else attribute(value)
        for key, value in record.items()
        if value is not None
    }
