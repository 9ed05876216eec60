"""Takes an HTTP request through the hooks, for the adapters of every HTTP client."""

import binascii
import functools
import os
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from otelreplay.content import typed
from otelreplay.conventions import names
from otelreplay.conventions.providers import wire
from otelreplay.conventions.providers.transport import endpoints, responses
from otelreplay.conventions.providers.transport.requests import Headers, Request, call_of
from otelreplay.intercept import connections, hooks
from otelreplay.intercept.exchange import Exchange, is_wanted
from otelreplay.model.call import Answer

# This variable is set in a subprocess whose own environment kept the first release out of it.
ADOPTED = "_OTELREPLAY_ADOPTED"


def may_intercept(method: str, path: str) -> bool:
    return wire.may_be_model_call(method, path) and is_wanted()


def begin(path: str, body: bytes) -> Exchange | None:
    """Starts the exchange of a request that otelreplay sends itself, such as a judge's."""
    return exchange_for(Request.to("POST", path, {}), body)


def answer_of(status: int, content_type: str, body: bytes) -> Answer:
    return responses.answer_of(status, {"content-type": content_type}, body)


def needs_body(request: Request) -> bool:
    """Tells whether an adapter must read a streamed body before it calls `exchange_for`."""
    return request.needs_body and is_wanted()


def exchange_for(request: Request, body: object, is_new_client: bool = False) -> Exchange | None:
    """Starts an exchange, or returns `None` if the request is no model call that can be answered.

    `is_new_client` says that the first release did not intercept the library that sends it.
    """
    if not is_wanted():
        return None
    if request.is_websocket:
        if request.is_for_model or endpoints.is_model_socket(request.host, request.path):
            connections.unanswerable("a WebSocket", request.host, request.port, request.path)
        return None
    if (call := call_of(request, as_bytes(body) or b"")) is None:
        return None
    is_opaque = wire.is_opaque(call.name)
    if is_opaque and not any(hook.role == "recorder" for hook in hooks.current()):
        return None
    call.is_new_kind |= is_new_client or ADOPTED in os.environ
    exchange = Exchange(call)
    if is_opaque:  # it may be a poll or an upload, which a guard would take for a loop or an unpriced model
        exchange.hooks = [hook for hook in exchange.hooks if hook.role not in (None, "guard")]
    elif deployment := wire.deployment_in(request.path):
        exchange.report.note(names.DEPLOYMENT, deployment)
    return exchange


def as_bytes(body: object) -> bytes | None:
    """Returns `None` for a body that is a stream."""
    if isinstance(body, str):
        return body.encode("utf-8", "replace")
    return bytes(body) if isinstance(body, bytes | bytearray | memoryview) else None


def read_whole(body: Any) -> Any:
    """Reads a body that is a file or an iterable. The result is sent in its place."""
    if body is None or as_bytes(body) is not None:
        return body
    return b"".join(as_bytes(piece) or b"" for piece in ([body.read()] if hasattr(body, "read") else body))


def ask(exchange: Exchange, request: Request | None = None) -> Answer | None:
    """Asks the hooks for an answer. A recorded failure to connect is raised here."""
    try:
        answer = exchange.ask()
    except Exception as error:
        # Anthropic's SDK retries any error but its own, and reports it as a connection error.
        client = request.header("user-agent") if request else ""
        if (exchange.call.name == wire.MESSAGES or "Anthropic" in client) and (
            sdk := sys.modules.get("anthropic")
        ):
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


def finish(
    exchange: Exchange,
    status: int,
    headers: Headers,
    body: bytes,
    has_ended: bool,
    error: Exception | None = None,
) -> None:
    """Ends a live call with as much of the decompressed body as the agent read."""
    answer = responses.answer_of(status, headers, body)
    if error is not None:
        answer.error = typed.encode_error(error)
    elif not has_ended and status < 300:
        answer.left = responses.is_unfinished(answer)
    exchange.finish(answer)


def headers_for(exchange: Exchange, answer: Answer) -> dict[str, str]:
    return responses.headers_for(answer, is_rebuilt=exchange.call.origin == "reconstructed")


def pieces(exchange: Exchange, answer: Answer) -> Iterator[bytes]:
    """Yields the body one event at a time, and ends as the recorded body did."""
    try:
        yield from responses.pieces(answer)
    except binascii.Error:
        exchange.miss("a part of its file was redacted as a secret", "make the `redact` patterns narrower")
    if answer.left:
        exchange.miss("the agent reads more of the stream than it did in the recording; record it again")
    exchange.finish(answer)
    if answer.error:
        raise typed.decode_error(answer.error)


def lowered(headers: Iterable[tuple[Any, Any]]) -> dict[str, Any]:
    return {(name.decode() if isinstance(name, bytes) else name).lower(): value for name, value in headers}
