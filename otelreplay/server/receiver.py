"""Takes OTLP export requests into a store, whichever transport brought them."""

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
from otelreplay.server.refusals import Refusal, Why, printable
from otelreplay.server.routing import RunRouter
from otelreplay.store.root import Run, StoreRoot
from otelreplay.store.spans.group_commit import GroupCommitWriter, Part

RUN_HEADER = "x-otelreplay-run"
_GROWTH = 4  # stored spans each repeat their resource, so a request may grow by this much
_FULL = "too much is waiting for the disk; send it again"
_READ_SECONDS = 60
_QUIET_SECONDS = 10  # between two warnings of a kind; also how long a failed write shows in `trouble`
_log = logging.getLogger("otelreplay")


@dataclass(frozen=True)
class ReceiverLimits:
    body_bytes: int = 64 << 20  # after decompression
    requests: int = 256
    held_bytes: int = 256 << 20  # of all the requests that are not yet on disk
    unfolded_bytes: int = 512 << 20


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
    """Call it from one event loop, and close it once that has no more requests."""

    def __init__(
        self, store_root: StoreRoot, run: str, redactor: Redactor, limits: ReceiverLimits | None = None
    ) -> None:
        self.store_root, self.run, self.limits = store_root, store_root.run(run), limits or ReceiverLimits()
        self._redactor = redactor
        self._intake = GroupCommitWriter(store_root)
        # Decoding holds the GIL. The second thread only keeps a large request from holding up small ones.
        self._decoders = ThreadPoolExecutor(2, "otelreplay-decode")
        self._requests = self._held_bytes = 0
        self._warned: dict[object, float] = {}
        self._failure = float("-inf"), ""

    @property
    def trouble(self) -> str | None:
        """It passes by itself, since a receiver that gets no traffic could never show that it has."""
        when, what = self._failure
        return what if time.monotonic() - when < _QUIET_SECONDS else None

    def close(self) -> None:
        self._decoders.shutdown()
        self._intake.close()

    async def export(self, export: Export) -> Any:
        """OTLP's response, once the request is safe on disk. Raises `Refusal`."""
        self._requests += 1
        try:
            return await self._export(export)
        except Refusal as refusal:
            self._warn(refusal.why, f"refused {export.signal}: {refusal}")
            raise
        except Exception as error:  # a sender drops its batch after a 500
            _log.exception("otelreplay: this is a bug; please report it with the traceback")
            raise Refusal(Why.BUSY, "the receiver failed; see its log") from error
        finally:
            self._requests -= 1
            self._held_bytes -= export.held_bytes

    async def _export(self, export: Export) -> Any:
        try:
            run = self.store_root.run(export.run) if export.run else self.run
        except OtelreplayError as error:
            raise Refusal(Why.UNREADABLE, f"{RUN_HEADER}: {error}") from error
        if self._requests > self.limits.requests or self._intake.unfolded_bytes > self.limits.unfolded_bytes:
            raise Refusal(Why.BUSY, _FULL)
        self._check_size(export.declared_bytes)
        sorter = await asyncio.wrap_future(
            self._decoders.submit(self._sort, export, await self._read(export), run)
        )
        self._hold(export, sorter.size)
        await self._store(sorter.parts)
        why = printable(self._redactor.text(sorter.why))
        if sorter.rejected:
            self._warn("rejected", f"rejected {sorter.rejected:,} in a batch of {export.signal}: {why}")
        return response(export.signal, sorter.rejected, why)

    async def _read(self, export: Export) -> bytes:
        chunks, size = [], 0
        try:
            async with asyncio.timeout(_READ_SECONDS):
                async for chunk in export.chunks:
                    self._check_size(size := size + len(chunk))
                    self._hold(export, size)
                    chunks.append(chunk)
        except TimeoutError as error:
            raise Refusal(Why.BUSY, f"the body took over {_READ_SECONDS} s; send it again") from error
        return b"".join(chunks)

    def _hold(self, export: Export, size: int) -> None:
        self._held_bytes += size - export.held_bytes
        export.held_bytes = size
        # A request that is alone always fits, or it would be sent again for ever.
        if self._held_bytes > max(self.limits.held_bytes, size):
            raise Refusal(Why.BUSY, _FULL)

    def _check_size(self, size: int, growth: int = 1) -> None:
        if size > self.limits.body_bytes * growth:
            fault = f"the request is over {self.limits.body_bytes * growth / 2**20:g} MiB once unpacked"
            raise Refusal(Why.TOO_LARGE, f"{fault}; send smaller batches, or raise --max-body-mib")

    def _sort(self, export: Export, body: bytes, run: Run) -> RunRouter:
        sorter = RunRouter(run, export.signal, self._redactor)
        try:
            if export.is_gzip:
                self._check_size(len(body := gunzip(body, self.limits.body_bytes + 1)))
            for item in decode_request(export.signal, body, export.is_json, sorter.reject):
                sorter.add(item)
                self._check_size(sorter.size, _GROWTH)
            sorter.flush()
        except ValueError as error:
            raise Refusal(Why.UNREADABLE, self._redactor.text(str(error))) from error
        return sorter

    async def _store(self, parts: dict[Run, Part]) -> None:
        try:
            await asyncio.wrap_future(self._intake.add(parts))
        except (OSError, OtelreplayError) as error:
            fault = f"cannot write to the store ({first_line(error)})"
            self._failure = time.monotonic(), fault
            raise Refusal(Why.BUSY, f"{fault}; send it again") from error

    def _warn(self, kind: object, message: str) -> None:
        if time.monotonic() - self._warned.get(kind, float("-inf")) > _QUIET_SECONDS:
            self._warned[kind] = time.monotonic()
            _log.warning("otelreplay: %s", message)
