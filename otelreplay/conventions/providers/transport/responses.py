"""Turns an HTTP response into an answer, and an answer into a response's headers and body.

An answer's body says how it was sent. An event names its `framing` unless it is a server-sent
event, and a file is an object that `opaque.is_file` recognises.
"""

import base64
import re
from collections.abc import Iterator
from typing import Any

from otelreplay.content.values import parse, to_json
from otelreplay.conventions.providers import opaque
from otelreplay.conventions.providers.base import AWS_FRAMING, LINE_FRAMING, Json
from otelreplay.conventions.providers.transport import event_stream
from otelreplay.conventions.providers.transport.requests import Headers
from otelreplay.conventions.providers.wire_answers import is_whole
from otelreplay.model.call import Answer

_LINES = re.compile(r"\r\n|\r|\n")
_SERVER_SENT, _JSON_LINES = "text/event-stream", "application/x-ndjson"
_CONTENT_TYPES = {None: _SERVER_SENT, LINE_FRAMING: _JSON_LINES, AWS_FRAMING: event_stream.CONTENT_TYPE}
_AWS_ERROR = "x-amzn-errortype"
_UPLOAD_HEADERS = ("x-goog-upload-url", "x-goog-upload-status")  # an upload to Gemini is steered by these


def answer_of(status: int, headers: Headers, body: bytes) -> Answer:
    """Builds an answer from as much of the decompressed body as was read."""
    kind = str(headers.get("content-type") or "").partition(";")[0].strip().lower()
    if kind == event_stream.CONTENT_TYPE:
        return Answer(status=status, events=list(event_stream.events(body)))
    if needed := {name: value for name in _UPLOAD_HEADERS if (value := headers.get(name))}:
        return Answer(status=status, body=opaque.file(kind, body) | {"headers": needed})
    if body and kind and not kind.startswith("text/") and "json" not in kind:
        return Answer(status=status, body=opaque.file(kind, body))
    text = body.decode("utf-8", "replace")
    if kind == _SERVER_SENT:
        return Answer(status=status, events=list(_server_sent(text)))
    if kind in (_JSON_LINES, "application/stream+json"):
        lines = [{"framing": LINE_FRAMING, "data": parse(line)} for line in text.split("\n") if line.strip()]
        return Answer(status=status, events=lines)
    value = parse(text)
    if isinstance(value, dict) and (error_type := headers.get(_AWS_ERROR)):
        value["__type"] = error_type.partition(":")[0]  # AWS's protocols accept it in either place
    return Answer(status=status, body=value)


def is_unfinished(answer: Answer) -> bool:
    """Tells whether more was to come, in an answer whose body was not read to its end."""
    if answer.events is not None:
        return not is_whole(answer.events)
    return isinstance(answer.body, str) or opaque.is_file(answer.body)


def _server_sent(text: str) -> Iterator[Json]:
    name, data = None, []
    for line in _LINES.split(text):
        field, _, value = line.partition(":")
        if field == "event":
            name = value.strip()
        elif field == "data":
            data.append(value.removeprefix(" "))
        elif not line:
            if data:
                yield ({"event": name} if name else {}) | {"data": parse("\n".join(data))}
            name, data = None, []
    # The event is whole, though no empty line follows.
    if data and not isinstance(last := parse("\n".join(data)), str):
        yield ({"event": name} if name else {}) | {"data": last}


def headers_for(answer: Answer, is_rebuilt: bool) -> dict[str, str]:
    """`is_rebuilt` says that the answer comes from a trace."""
    if answer.events is not None:
        kind = _CONTENT_TYPES[answer.events[0].get("framing") if answer.events else None]
    elif opaque.is_file(answer.body):
        return {"content-type": answer.body["content_type"], **answer.body.get("headers", {})}
    else:
        kind = "text/plain; charset=utf-8" if isinstance(answer.body, str) else "application/json"
    headers = {"content-type": kind}
    if (answer.status or 0) >= 400:  # a recorded retry need not wait, and a trace holds no retries
        headers |= {"x-should-retry": "false"} if is_rebuilt else {"retry-after-ms": "1"}
        error_type = str(answer.body.get("__type", "")) if isinstance(answer.body, dict) else ""
        if re.fullmatch(r"[A-Za-z0-9.#]+", error_type):
            headers[_AWS_ERROR] = error_type
    return headers


def pieces(answer: Answer) -> Iterator[bytes]:
    """Yields the body, one event at a time. Raises `binascii.Error` for a file that redaction has changed."""
    if opaque.is_file(body := answer.body):
        yield body["text"].encode() if "text" in body else base64.b64decode(body["base64"], validate=True)
    elif answer.events is None:
        yield _text(body).encode()
    for event in answer.events or ():
        if event.get("framing") == AWS_FRAMING:
            yield event_stream.message(event)
        elif event.get("framing") == LINE_FRAMING:
            yield f"{_text(event['data'])}\n".encode()
        else:
            lines = [f"event: {event['event']}"] if "event" in event else []
            lines += [f"data: {line}" for line in _text(event["data"]).split("\n")]
            yield ("\n".join(lines) + "\n\n").encode()


def _text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)
