"""Receives OTLP over gRPC."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import grpc

from otelreplay.formats.otlp.export_requests import GRPC_METHODS, SIGNALS, Signal, serialised
from otelreplay.server.access import Access
from otelreplay.server.receiver import RUN_HEADER, Export, Receiver
from otelreplay.server.refusals import Reason, Refusal

_READERS = 8  # this limits memory, since a message's size is known only after it has been read
_CODES = {code.value[0]: code for code in grpc.StatusCode}


def build_server(receiver: Receiver, access: Access) -> Any:
    """Builds a `grpc.aio` server that has no port yet. Call it inside the event loop."""
    options = {
        "grpc.max_receive_message_length": min(receiver.limits.body_bytes, 2**31 - 1),
        "grpc.so_reuseport": 0,  # otherwise a second receiver would silently take half of the traffic
    }
    server = grpc.aio.server(options=list(options.items()))
    readers = asyncio.Semaphore(_READERS)
    for signal in SIGNALS:
        _, service, method = GRPC_METHODS[signal].split("/")
        # A streaming handler serves the unary call, so that the token is checked before the body is read.
        handler = grpc.stream_unary_rpc_method_handler(partial(_call, receiver, access, readers, signal))
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, {method: handler})])
    return server


async def _call(
    receiver: Receiver, access: Access, readers: asyncio.Semaphore, signal: Signal, _: Any, context: Any
) -> bytes:
    metadata = dict(context.invocation_metadata() or ())
    try:
        access.check_origin("localhost", "null" if "origin" in metadata else None)
        access.check_token(metadata.get("authorization", ""))
        answer = await receiver.export(Export(signal, _message(context, readers), metadata.get(RUN_HEADER)))
        return serialised(answer, is_json=False)
    except Refusal as refusal:
        code, details = _CODES[refusal.grpc_code], str(refusal)
    # gRPC keeps the error of `abort` in a reference cycle. Chained to the refusal, it would hold the body.
    await context.abort(code, details)
    raise AssertionError("abort always raises")


async def _message(context: Any, readers: asyncio.Semaphore) -> AsyncIterator[bytes]:
    async with readers:
        message = await context.read()
    if message is grpc.aio.EOF:
        raise Refusal(Reason.UNREADABLE, "no complete message arrived; it may be over --max-body-mib")
    yield message
