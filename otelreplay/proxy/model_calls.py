"""Serves a request to a model's API: from the recording, from the upstream, or with a miss."""

import binascii
from urllib.parse import unquote

from otelreplay.conventions import names
from otelreplay.conventions.providers import wire
from otelreplay.conventions.providers.transport import responses
from otelreplay.conventions.providers.transport.requests import Request, call_of
from otelreplay.model.call import Answer, Miss
from otelreplay.proxy.call_log import CallLog, Entry, error_answer
from otelreplay.proxy.connection import LAST_CHUNK, Connection, Refused, chunk, head, unpacked
from otelreplay.proxy.forwarding import Forwarder
from otelreplay.proxy.upstreams import Upstream

_MISS_STATUS = 400  # SDKs retry 408, 409, 429 and every 5xx
_PATIENCE_SECONDS = 5  # how much longer than in the recording a program may take to cancel a request


class _ModelRequest(Request):
    @property
    def is_for_model(self) -> bool:
        """Whatever is sent to a model's base URL is recorded, and held back in a replay."""
        return True


def serve(log: CallLog, client: Connection, forwarder: Forwarder, upstream: Upstream, target: str) -> None:
    if "websocket" in client.headers.get("upgrade", "").lower():
        raise Refused(400, "a WebSocket cannot be recorded; make the SDK use HTTP", is_loss=True)
    body = client.read_body()
    path, _, query = target.partition("?")
    request = _ModelRequest(client.method, upstream.host, upstream.port, unquote(path), query, client.headers)
    call = call_of(request, unpacked(body, client.headers.get("content-encoding", ""), "a request"))
    assert call is not None
    entry = log.begin(call, client.place())
    if not wire.is_opaque(call.name) and (deployment := wire.deployment_in(request.path)):
        entry.attributes[names.DEPLOYMENT] = deployment
    result = log.decide(entry)
    if isinstance(result, Miss):
        client.send_error(_MISS_STATUS, result.text())
    elif isinstance(result, Answer):
        _play(log, client, entry, result)
    else:
        try:
            answer = forwarder.forward(upstream, target, body)
            log.finish(entry, answer, forwarder.ended_ns)
        except Refused as refused:  # the response has begun, so all that is left is to break it off
            log.losses.add(str(refused))
            log.finish(entry, error_answer("ConnectionError", str(refused)))
            client.stays_open = False


def _play(log: CallLog, client: Connection, entry: Entry, answer: Answer) -> None:
    """Sends a recorded answer, and ends it as the recorded one ended."""
    try:
        pieces = [] if answer.status is None else list(responses.pieces(answer))
    except binascii.Error:
        miss = _unplayable(entry, "a part of its file was redacted", "make the `redact` patterns narrower")
        log.refuse(entry, miss)
        return client.send_error(_MISS_STATUS, miss.text())
    log.finish(entry, answer)
    is_whole = not (answer.left or answer.error)
    client.stays_open &= is_whole
    if answer.status is not None:
        headers = responses.headers_for(answer, is_rebuilt=entry.call.origin == "reconstructed")
        if is_whole and answer.events is None:
            return client.send(answer.status, headers, b"".join(pieces))
        start = head(answer.status, [*headers.items(), ("transfer-encoding", "chunked")])
        client.socket.sendall(b"".join([start, *map(chunk, pieces), LAST_CHUNK if is_whole else b""]))
    if answer.left and not client.has_left(log.recorded_seconds(entry) + _PATIENCE_SECONDS):
        miss = _unplayable(entry, "the program waits for more of it than it did then", "record it again")
        log.refuse(entry, miss)
        if answer.status is None:
            client.send_error(_MISS_STATUS, miss.text())


def _unplayable(entry: Entry, why: str, fix: str) -> Miss:
    return Miss(f"the recorded answer of {entry.call.name} cannot be given back: {why}", fix=fix)
