"""Receives OTLP over HTTP."""

from collections.abc import AsyncIterator
from functools import partial

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from otelreplay.formats.otlp.export_requests import SIGNALS, Signal, serialised
from otelreplay.server.receiver import RUN_HEADER, Export, Receiver
from otelreplay.server.refusals import JSON, PROTOBUF, Reason, Refusal, media_type


def routes(receiver: Receiver) -> list[Route]:
    return [Route(f"/v1/{signal}", partial(_post, receiver, signal), methods=["POST"]) for signal in SIGNALS]


async def _post(receiver: Receiver, signal: Signal, request: Request) -> Response:
    try:
        export = _export(signal, request)
        answer = await receiver.export(export)
    except Refusal as refusal:
        return refusal.response(request.headers)
    return Response(serialised(answer, export.is_json), media_type=media_type(request.headers))


def _export(signal: Signal, request: Request) -> Export:
    headers = request.headers
    # A web page could post a type such as text/plain without a CORS preflight.
    if media_type(headers) not in (JSON, PROTOBUF):
        raise Refusal(Reason.UNSUPPORTED, f"Content-Type must be {PROTOBUF} or {JSON}")
    encoding = headers.get("content-encoding", "").strip().lower()
    if encoding not in ("", "identity", "gzip"):
        raise Refusal(Reason.UNSUPPORTED, f"Content-Encoding is '{encoding}'; use gzip, or none")
    return Export(
        signal,
        _chunks(request),
        run=_utf8(headers.get(RUN_HEADER, "")),
        is_json=media_type(headers) == JSON,
        is_gzip=encoding == "gzip",
        declared_bytes=int(headers.get("content-length", 0)),
    )


def _utf8(header: str) -> str:
    """Starlette reads headers as Latin-1. Python clients send that, but most others send UTF-8."""
    try:
        return header.encode("latin-1").decode()
    except UnicodeError:
        return header


async def _chunks(request: Request) -> AsyncIterator[bytes]:
    try:
        async for chunk in request.stream():
            yield chunk
    except ClientDisconnect as error:
        raise Refusal(Reason.UNREADABLE, "the sender disconnected before the body ended") from error
