"""Writes OTLP export requests to a store, whether they arrived over HTTP or gRPC."""

import asyncio
import logging
import time
from collections.abc import AsyncIterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.formats.otlp.export_requests import Signal, decode_request, gunzip, response
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.server.deriver import BackgroundDeriver
from otelreplay.server.refusals import Reason, Refusal, printable
from otelreplay.server.routing import RunRouter
from otelreplay.store.root import Run, StoreRoot
from otelreplay.store.spans.group_commit import GroupCommitWriter, Part

RUN_HEADER = "x-otelreplay-run"
_GROWTH = 4  # each stored span repeats its resource, so a request may grow by this factor
_FULL = "too much is waiting for the disk; send it again"
_READ_SECONDS = 60
_QUIET_SECONDS = 10  # the pause between warnings of one kind, and how long /health reports a failure
_log = logging.getLogger("otelreplay")


@dataclass(frozen=True)
class ReceiverLimits:
    body_bytes: int = 64 << 20  # after decompression
    requests: int = 256
    held_bytes: int = 256 << 20  # the total size of the requests that are not yet on disk
    unflushed_bytes: int = 512 << 20  # the total size of the journals that are not yet in Parquet


@dataclass
class Export:
    signal: Signal
    chunks: AsyncIterable[bytes]
    run: str | None = None
    is_json: bool = False
    is_gzip: bool = False
    declared_bytes: int = 0
    held_bytes: int = 0


class Receiver:
    """Use a receiver from one event loop, and close it after the last request has been answered."""

    def __init__(
        self, store_root: StoreRoot, run: str, redactor: Redactor, limits: ReceiverLimits | None = None
    ) -> None:
        self.store_root, self.run, self.limits = store_root, store_root.run(run), limits or ReceiverLimits()
        self._redactor = redactor
        self._deriver = BackgroundDeriver()
        self._writer = GroupCommitWriter(store_root, self._deriver.note)
        # Decoding holds the GIL. The second thread only keeps a large request from holding up small ones.
        self._decoders = ThreadPoolExecutor(2, "otelreplay-decode")
        self._requests = self._held_bytes = 0
        self._warned: dict[object, float] = {}
        self._failure = float("-inf"), ""

    @property
    def recent_failure(self) -> str | None:
        """Describes a failed write. It expires, because an idle receiver cannot prove that it recovered."""
        when, what = self._failure
        return what if time.monotonic() - when < _QUIET_SECONDS else None

    def close(self) -> None:
        self._decoders.shutdown()
        self._writer.close()
        self._deriver.close()

    async def export(self, export: Export) -> Any:
        """Returns the OTLP response once the request is safely on disk, or raises `Refusal`."""
        self._requests += 1
        try:
            return await self._export(export)
        except Refusal as refusal:
            self._warn(refusal.reason, f"refused {export.signal}: {refusal}")
            raise
        except Exception as error:  # a sender would drop its batch after a 500, but retries after a 503
            _log.exception("otelreplay: this is a bug; please report it with the traceback")
            raise Refusal(Reason.BUSY, "the receiver failed; see its log") from error
        finally:
            self._requests -= 1
            self._held_bytes -= export.held_bytes

    async def _export(self, export: Export) -> Any:
        try:
            run = self.store_root.run(export.run) if export.run else self.run
        except OtelreplayError as error:
            raise Refusal(Reason.UNREADABLE, f"{RUN_HEADER}: {error}") from error
        if (
            self._requests > self.limits.requests
            or self._writer.unflushed_bytes > self.limits.unflushed_bytes
        ):
            raise Refusal(Reason.BUSY, _FULL)
        self._check_size(export.declared_bytes)
        router = await asyncio.wrap_future(
            self._decoders.submit(self._decode, export, await self._read(export), run)
        )
        self._hold(export, router.size)
        await self._store(router.parts)
        why = printable(self._redactor.text(router.why))
        if router.rejected:
            self._warn("rejected", f"rejected {router.rejected:,} in a batch of {export.signal}: {why}")
        return response(export.signal, router.rejected, why)

    async def _read(self, export: Export) -> bytes:
        chunks, size = [], 0
        try:
            async with asyncio.timeout(_READ_SECONDS):
                async for chunk in export.chunks:
                    self._check_size(size := size + len(chunk))
                    self._hold(export, size)
                    chunks.append(chunk)
        except TimeoutError as error:
            raise Refusal(Reason.BUSY, f"the body took over {_READ_SECONDS} s; send it again") from error
        return b"".join(chunks)

    def _hold(self, export: Export, size: int) -> None:
        self._held_bytes += size - export.held_bytes
        export.held_bytes = size
        # A single request is always accepted, because the sender would otherwise retry it forever.
        if self._held_bytes > max(self.limits.held_bytes, size):
            raise Refusal(Reason.BUSY, _FULL)

    def _check_size(self, size: int, growth: int = 1) -> None:
        if size > self.limits.body_bytes * growth:
            fault = f"the request is over {self.limits.body_bytes * growth / 2**20:g} MiB once unpacked"
            raise Refusal(Reason.TOO_LARGE, f"{fault}; send smaller batches, or raise --max-body-mib")

    def _decode(self, export: Export, body: bytes, run: Run) -> RunRouter:
        router, start = RunRouter(run, export.signal, self._redactor), time.monotonic()
        try:
            if export.is_gzip:
                self._check_size(len(body := gunzip(body, self.limits.body_bytes + 1)))
            for item in decode_request(export.signal, body, export.is_json, router.reject):
                router.add(item)
                self._check_size(router.size, _GROWTH)
            router.flush()
        except ValueError as error:
            raise Refusal(Reason.UNREADABLE, self._redactor.text(str(error))) from error
        self._deriver.note_decoding(time.monotonic() - start)
        return router

    async def _store(self, parts: dict[Run, Part]) -> None:
        try:
            await asyncio.wrap_future(self._writer.add(parts))
        except (OSError, OtelreplayError) as error:
            fault = f"cannot write to the store ({first_line(error)})"
            self._failure = time.monotonic(), fault
            raise Refusal(Reason.BUSY, f"{fault}; send it again") from error

    def _warn(self, kind: object, message: str) -> None:
        if time.monotonic() - self._warned.get(kind, float("-inf")) > _QUIET_SECONDS:
            self._warned[kind] = time.monotonic()
            _log.warning("otelreplay: %s", message)
