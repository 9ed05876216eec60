"""Turns an HTTP request into a call, and a response into an answer and back, for the HTTP adapters."""

import functools
import json
import re
import sys
from collections.abc import Iterator
from typing import Any

from otelreplay.content import typed
from otelreplay.content.values import parse, plain, to_json
from otelreplay.conventions import names
from otelreplay.conventions.providers import wire
from otelreplay.conventions.providers.wire_answers import is_whole
from otelreplay.intercept.exchange import Exchange, is_wanted
from otelreplay.model.call import Answer, Call

_LINES = re.compile(r"\r\n|\r|\n")


def may_intercept(method: str, path: str) -> bool:
    return wire.may_be_model_call(method, path) and is_wanted()


def begin(path: str, body: Any) -> Exchange | None:
    """Starts an exchange, or returns `None` if the request is not a model call."""
    text = body.decode("utf-8", "replace") if isinstance(body, bytes | bytearray) else body
    if (found := wire.model_call(path, parse(text))) is None:
        return None
    api, request = found
    exchange = Exchange(
        Call(kind="embedding" if wire.is_embedding(api) else "llm", name=api, request=request)
    )
    if deployment := wire.deployment_in(path):
        exchange.report.note(names.DEPLOYMENT, deployment)
    return exchange


def ask(exchange: Exchange) -> Answer | None:
    """Asks the hooks for an answer. A recorded failure to connect is raised here."""
    try:
        answer = exchange.ask()
    except Exception as error:
        # Anthropic's SDK retries any error but its own, and reports it as a connection error.
        if exchange.call.name == wire.MESSAGES and (sdk := sys.modules.get("anthropic")):
            kind: Any = type(error)
            raise _with_base(kind, sdk.AnthropicError)(*error.args) from None
        raise
    if answer is not None and answer.status is None and answer.error:
        exchange.finish(answer)
        raise typed.decode_error(answer.error)
    return answer


@functools.cache
def _with_base(kind: Any, base: Any) -> type[Exception]:
    return type(kind.__name__, (kind, base), {"__module__": kind.__module__})


def answer_of(status: int, content_type: str, body: bytes, error: BaseException | None = None) -> Answer:
    """Builds an answer from as much of the decoded body as the agent read."""
    text = body.decode("utf-8", "replace")
    failure = typed.encode_error(error) if isinstance(error, Exception) else None
    if "text/event-stream" not in content_type.lower():
        return Answer(status=status, body=parse(text), error=failure)
    return Answer(status=status, events=list(_events(text)), error=failure)


def finish(exchange: Exchange, answer: Answer, has_ended: bool) -> None:
    if not has_ended and not answer.error and (answer.status or 0) < 300:
        answer.left = isinstance(answer.body, str) if answer.events is None else not is_whole(answer.events)
    exchange.finish(answer)


def _events(text: str) -> Iterator[dict[str, Any]]:
    name, data = None, []
    lines = _LINES.split(text)
    for line in lines:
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


def headers_for(exchange: Exchange, answer: Answer) -> dict[str, str]:
    kind = "text/plain" if isinstance(answer.body, str) else "application/json"
    headers = {"content-type": kind if answer.events is None else "text/event-stream"}
    if (answer.status or 0) >= 400:  # a recorded retry need not wait, and a trace holds no retries
        is_rebuilt = exchange.call.origin == "reconstructed"
        headers |= {"x-should-retry": "false"} if is_rebuilt else {"retry-after-ms": "1"}
    return headers


def pieces(exchange: Exchange, answer: Answer) -> Iterator[bytes]:
    """Yields the body one event at a time, and ends as the recorded body did."""
    if answer.events is None:
        yield _text(answer.body).encode()
    for event in answer.events or ():
        lines = [f"event: {event['event']}"] if "event" in event else []
        lines += [f"data: {line}" for line in _text(event["data"]).split("\n")]
        yield ("\n".join(lines) + "\n\n").encode()
    if answer.left:
        exchange.miss("the agent reads more of the stream than it did in the recording; record it again")
    exchange.finish(answer)
    if answer.error:
        raise typed.decode_error(answer.error)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else to_json(value)


def serialised(value: Any) -> str:
    return json.dumps(plain(value), default=str)
