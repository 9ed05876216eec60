"""What is fuzzed. A target is a strategy for inputs, and a function that raises if the parser misbehaves."""

import gzip
import hashlib
import json
import shutil
from contextlib import suppress
from pathlib import Path

import msgspec
import zstandard
from hypothesis import strategies as st

from otelreplay.baselines.cassettes import read_cassette
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.conventions.providers.transport import event_stream, responses
from otelreplay.formats.files import Reading
from otelreplay.formats.otlp.export_requests import decode_request
from otelreplay.formats.otlp.json_codec import encode_spans
from otelreplay.formats.otlp.json_logs import encode_logs
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.span import LogRecord, Resource, Scope, Span
from otelreplay.store import journal
from otelreplay.store.spans.columns import to_batch
from otelreplay.store.spans.logs import LogPacker
from tests.fuzz.edits import damaged_bytes, damaged_value, every_single_edit
from tests.support import sample_files
from tests.support.commands import ROOT
from tests.support.otlp_values import rich_trace
from tests.support.receivers import numbered

_REDACTOR = Redactor()


def _stored(records):
    """Does what the store does with the records that a parser has accepted."""
    records = list(records)
    to_batch([_REDACTOR.span(it)[0] for it in records if isinstance(it, Span)])
    for record in records:
        if isinstance(record, LogRecord):
            LogPacker(_REDACTOR).entry(record)


_SPANS = numbered(0, 5, text="some text", raw=b"\x01\x00\xdc\x00" * 3)
_FRAMES = [
    journal.frame(kind, msgspec.msgpack.encode(each))
    for span in _SPANS
    for kind, each in ((journal.STARTED, msgspec.structs.replace(span, end_ns=None)), (journal.ENDED, span))
]
_JOURNAL = journal.header(journal.SPANS) + b"".join(_FRAMES)


def check_journal(data):
    """No span is made up, and none is lost without a mark, unless the file only lacks its end.

    A file that lacks whole frames and has no other damage is a sound journal of fewer spans.
    """
    path = Path("run", journal.SPANS, "a.journal")
    shutil.rmtree("run/notes", ignore_errors=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    with suppress(OtelreplayError):
        ended = [span for span in journal.read_journal(path) if span.end_ns is not None]
        assert all(span in _SPANS for span in ended)
        whole = [span for span, frame in zip(_SPANS, _FRAMES[1::2], strict=True) if frame in data]
        if not Path("run/notes").exists():
            assert all(span in ended for span in whole)
            is_sound = (
                _JOURNAL.replace(b"".join(_FRAMES), b"".join(it for it in _FRAMES if it in data)) == data
            )
            assert is_sound or _SPANS[-1] not in ended or all(span in ended for span in _SPANS)


_CASSETTES = [path.read_bytes() for path in sorted((ROOT / "tests/fixtures").glob("*/*-??????????.jsonl"))]


def chained(records):
    """A cassette with a sound hash chain, so that the damage reaches the code behind that check."""
    previous, lines = b"", []
    for number, record in enumerate([*records, {"end": len(records) + 1}], 1):
        fields = record if isinstance(record, dict) and record else {"": record}
        body = json.dumps(fields | {"n": number}, separators=(",", ":")).encode()[:-1]
        previous = hashlib.sha256(previous + body).hexdigest().encode()
        lines.append(b'%s,"sha256":"%s"}\n' % (body, previous))
    return b"".join(lines)


def _records(cassette):
    lines = map(json.loads, cassette.splitlines()[:-1])
    return [{key: value for key, value in line.items() if key not in ("n", "sha256")} for line in lines]


def _cassette_inputs(sound):
    records = _records(sound)
    return st.tuples(damaged_bytes(sound), st.just(sound)) | st.tuples(
        damaged_value(records).map(chained), st.none()
    )


def check_cassette(given):
    """A cassette whose bytes were damaged is refused, or reads as it did."""
    data, sound = given
    (path := Path("cassette.jsonl")).write_bytes(data)
    with suppress(OtelreplayError):
        found = read_cassette(path)
        _stored(found.spans)
        if sound is not None:
            path.write_bytes(sound)
            assert found == read_cassette(path)


def _as_bytes(value):
    return (
        value
        if isinstance(value, bytes)
        else (value if isinstance(value, str) else json.dumps(value)).encode(errors="surrogatepass")
    )


def _json_inputs(value):
    return damaged_value(value).map(_as_bytes) | damaged_bytes(_as_bytes(value))


_RECORD = LogRecord("event", 5, "1" * 32, "2" * 16, {"n": 1}, Resource({"a": "b"}), Scope("s"), {"k": [1.5]})
_REQUESTS = [encode_spans(rich_trace()), sample_files.OTLP, encode_logs([_RECORD])]


def check_otlp_json(data):
    """The receiver answers a `ValueError` with status 400."""
    for signal in ("traces", "logs"):
        try:
            records = list(decode_request(signal, data, True, lambda fault, resource: str(fault)))
        except ValueError:
            continue
        _stored(records)


def _file_inputs(sample):
    if isinstance(sample, str) and sample.count("}\n{"):
        rows = damaged_value([json.loads(line) for line in sample.splitlines()])
        return rows.map(lambda found: b"\n".join(map(_as_bytes, found))) | damaged_bytes(sample.encode())
    if isinstance(sample, str | bytes):
        return damaged_bytes(_as_bytes(sample))
    pretty = json.dumps(sample, indent=1)
    packed = [gzip.compress(pretty.encode(), mtime=0), zstandard.compress(pretty.encode())]
    forms = [pretty.encode(), pretty.encode("utf-16"), *packed]
    return (
        _json_inputs(sample)
        | damaged_value(sample).map(_as_bytes)
        | st.sampled_from(forms).flatmap(damaged_bytes)
    )


def check_file(data):
    (path := Path("traces")).write_bytes(data)
    for skip_bad in (False, True):
        with suppress(OtelreplayError):
            return _stored(Reading([path], skip_bad))


_EVENTS = [{"event": name, "data": {"text": name}} for name in ("messageStart", "chunk", "messageStop")]
_AWS = b"".join(map(event_stream.message, _EVENTS))
_STREAMS = {
    event_stream.CONTENT_TYPE: _AWS,
    "text/event-stream": b'event: a\r\ndata: {"choices":\r\ndata: []}\r\n\r\n: ping\n\ndata: [DONE]\n\n',
    "application/x-ndjson": b'{"message": {"content": "a"}, "done": false}\n{"done": true}\n',
}


def _stream_inputs(kind):
    found = damaged_bytes(_STREAMS[kind])
    if kind == event_stream.CONTENT_TYPE:  # a sound frame around an odd payload
        payloads = damaged_value({"bytes": "e30=", "p": "abc"}).map(json.dumps)
        odd = [{"headers": {":event-type": "chunk"}}, {"event": "other"}]
        found |= st.builds(lambda a, b: event_stream.message(a | {"data": b}), st.sampled_from(odd), payloads)
    return st.tuples(st.just(kind), found)


def check_stream(given):
    """Any body gives an answer that can be stored and sent again. A damaged AWS message is not read."""
    kind, data = given
    answer = responses.answer_of(200, {"content-type": kind}, data)
    msgspec.json.encode(answer)
    responses.is_unfinished(answer)
    list(responses.pieces(answer))
    if kind == event_stream.CONTENT_TYPE and data.startswith(_AWS[:12]):
        assert all(event in list(event_stream.events(_AWS)) for event in answer.events)


_FILES = [*sample_files.SAME_SPANS.values(), *sample_files.SAME_STEPS.values(), _REQUESTS[-1]]


def _swept_file(sample):
    if isinstance(sample, str) and sample.count("}\n{"):
        edits = every_single_edit([json.loads(line) for line in sample.splitlines()])
        return (b"\n".join(map(_as_bytes, rows)) for rows in edits)
    return () if isinstance(sample, str | bytes) else map(_as_bytes, every_single_edit(sample))


def _swept_cassette(sound):
    return ((chained(records), None) for records in every_single_edit(_records(sound)))


# A long run begins with these inputs.
SWEEPS = {
    "cassette": lambda: _swept_cassette(min(_CASSETTES, key=len)),
    "otlp-json": lambda: (_as_bytes(edit) for request in _REQUESTS for edit in every_single_edit(request)),
    "files": lambda: (data for sample in _FILES for data in _swept_file(sample)),
}
TARGETS = {
    "journal": (damaged_bytes(_JOURNAL, most=2), check_journal),
    "cassette": (st.one_of(*map(_cassette_inputs, _CASSETTES)), check_cassette),
    "otlp-json": (st.one_of(*map(_json_inputs, _REQUESTS)), check_otlp_json),
    "files": (st.one_of(*map(_file_inputs, _FILES)), check_file),
    "streams": (st.one_of(*map(_stream_inputs, _STREAMS)), check_stream),
}
