"""One case of a baseline, as JSON lines under a SHA-256 chain.

    {"cassette": 1, "case": NAME, ...}       the format, the case, and the run's notes
    {"shared": HASH, "value": ...}           a value that later records refer to as {"@": HASH}
    {"tool" | "llm" | "embedding": NAME, ...}    an exact call; see `model.call`
    {"span": NAME, ...}                      a span; see `model.span`
    {"end": COUNT}

Every line ends with `"n"`, its number, and `"sha256"`, which hashes the previous line's hash and
this line up to that key. Line endings are not hashed, so git may convert them.
"""

import hashlib
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from otelreplay.baselines.checked import Expansion, checked_span
from otelreplay.baselines.interning import restored, with_shared
from otelreplay.content.decimals import read_decimal
from otelreplay.content.values import to_json
from otelreplay.model.call import Call
from otelreplay.model.errors import OtelreplayError, check_version, first_line
from otelreplay.model.span import Event, Link, Resource, Scope, Span
from otelreplay.store.files import whole_file

FORMAT = 1
SUFFIX = ".jsonl"
_HASHED_LINE = re.compile(rb'(.*,"n":(\d{1,9})),"sha256":"([0-9a-f]{64})"\}', re.DOTALL)
_CALL_KINDS = ("tool", "llm", "embedding")
_PARTS: dict[str, Any] = {"events": Event, "links": Link, "resource": Resource, "scope": Scope}
_LISTED_PARTS = ("events", "links")
_decode = msgspec.json.Decoder(dict, float_hook=read_decimal).decode
_FIX = "restore it from git, or record the case again"


@dataclass
class Cassette:
    case: str
    spans: list[Span] = field(default_factory=list)
    calls: list[Call] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)  # the run's `loss` and `failure` notes
    trials: int = 0


def safe_name(name: str) -> str:
    """A short file name that is valid everywhere, and differs even if only case or punctuation does."""
    slug = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:48].rstrip("-") or "case"
    return f"{slug}-{hashlib.sha256(name.encode('utf-8', 'backslashreplace')).hexdigest()[:10]}"


def write_cassette(path: Path, cassette: Cassette) -> None:
    head = {"cassette": FORMAT, "case": cassette.case, "trials": cassette.trials}
    spans = sorted(cassette.spans, key=lambda span: (span.start_ns, span.key))
    records = [
        head | ({"notes": cassette.notes} if cassette.notes else {}),
        *with_shared([*map(_call_record, cassette.calls), *map(_span_record, spans)]),
    ]
    records.append({"end": len(records) + 1})
    with whole_file(path) as scratch, scratch.open("wb") as file:
        previous = b""
        for number, record in enumerate(records, 1):
            body = to_json(record | {"n": number}).encode()[:-1]
            previous = _hash(previous, body)
            file.write(b'%s,"sha256":"%s"}\n' % (body, previous))


def _hash(previous: bytes, body: bytes) -> bytes:
    return hashlib.sha256(previous + body).hexdigest().encode()


def _call_record(call: Call) -> dict[str, Any]:
    fields = msgspec.to_builtins(call)
    return {fields.pop("kind"): fields.pop("name"), **fields}


def _span_record(span: Span) -> dict[str, Any]:
    fields = _nonempty_fields(span)
    return {"span": fields.pop("name"), **fields}


def _nonempty_fields(part: Any) -> Any:
    if isinstance(part, list):
        return [_nonempty_fields(item) for item in part]
    fields = [(known, getattr(part, known.name)) for known in msgspec.structs.fields(part)]
    return {
        known.name: _nonempty_fields(value) if known.name in _PARTS else value
        for known, value in fields
        if value or known.required
    }


def read_cassette(path: Path) -> Cassette:
    """Checks the hash chain first. If it is broken, the error names the first bad record."""
    lines = [line.removesuffix(b"\r") for line in path.read_bytes().split(b"\n")]
    if not lines[-1]:
        lines.pop()
    _check_format(lines, path)
    _check_chain(lines, path)
    cassette = Cassette("")
    shared: dict[str, Any] = {}
    expansion = Expansion()
    for number, line in enumerate(lines[:-1], 1):
        try:
            record = _decode(line)
            del record["n"], record["sha256"]
            if number == 1:
                notes = msgspec.convert(record.get("notes", {}), dict[str, list[str]])
                cassette = Cassette(str(record["case"]), notes=notes, trials=int(record["trials"]))
            else:
                expansion.check(record, line)
                _add(cassette, restored(record, shared), shared)
        except (ValueError, KeyError, TypeError, AttributeError, ArithmeticError, RecursionError) as error:
            raise OtelreplayError(
                f"not a record ({first_line(error)})", place=path, line=number, fix=_FIX
            ) from error
    return cassette


def _add(cassette: Cassette, record: dict[str, Any], shared: dict[str, Any]) -> None:
    kind = next(iter(record), "")
    name = record.pop(kind)
    if kind == "shared":
        shared[name] = record["value"]
    elif kind in _CALL_KINDS:
        cassette.calls.append(msgspec.convert(record | {"kind": kind, "name": name}, Call))
    elif kind == "span":
        for key, part in _PARTS.items():
            if key in record:
                value = record[key]
                record[key] = [part(**item) for item in value] if key in _LISTED_PARTS else part(**value)
        cassette.spans.append(checked_span(Span(name=name, **record)))
    else:
        raise ValueError(f"unknown kind '{kind}'")


def _check_format(lines: list[bytes], path: Path) -> None:
    found = re.match(rb'\{"cassette":(\d{1,9})', lines[0]) if lines else None
    if found:
        check_version(int(found[1]), FORMAT, path)


def _check_chain(lines: list[bytes], path: Path) -> None:
    for number, fault in _faults(lines):
        raise OtelreplayError(fault, place=path, line=number, fix=_FIX)


def _faults(lines: list[bytes]) -> Iterator[tuple[int, str]]:
    matches = [_HASHED_LINE.fullmatch(line) for line in lines]
    numbers = [int(match[2]) if match else None for match in matches]
    previous = b""
    for number, (line, match) in enumerate(zip(lines, matches, strict=True), 1):
        if number > 1 and lines[number - 2].startswith(b'{"end":'):
            yield number, "a record was added after the end"
        if match and numbers[number - 1] == number and match[3] == _hash(previous, match[1]):
            previous = match[3]
            continue
        own, later = numbers[number - 1], numbers[number:]
        if number in later:  # the record that belongs here comes further down
            is_moved = own is not None and own > number and numbers.count(own) == 1
            skipped = is_moved and own == number + 1
            moved = f"record {number if skipped else own} was moved"
            yield number, moved if is_moved else "a record was added"
        elif own is not None and own > number and own not in later:
            yield number, f"record {number} was removed"
        elif match is None and number == len(lines) and not line.endswith(b"}"):
            yield number, f"the file is cut off in record {number}"
        else:
            yield number, f"record {number} was changed"
    if not lines or not lines[-1].startswith(b'{"end":'):
        yield len(lines) + 1, f"the file is cut off after record {len(lines)}"
