"""Groups one request's spans or log records by run, redacts them, and packs them for the journal."""

from collections import defaultdict

import msgspec

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.formats.otlp.export_requests import Signal
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.model.span import NO_SPAN, NO_TRACE, LogRecord, Resource, Span
from otelreplay.store import journal
from otelreplay.store.root import Run
from otelreplay.store.spans.group_commit import Part
from otelreplay.store.spans.logs import LogPacker

RUN_ATTRIBUTE = "otelreplay.run"
_GROUP = 64  # spans are searched for secrets in groups, since each search must win back the GIL
_pack = msgspec.msgpack.Encoder().encode


class RunRouter:
    """Rejecting an item marks its run as incomplete, since the sender will not try it again."""

    def __init__(self, run: Run, signal: Signal, redactor: Redactor) -> None:
        self.parts: dict[Run, Part] = defaultdict(Part)
        self.size = self.rejected = 0
        self.why = ""
        self._default = run
        self._loss = f"the receiver rejected some {'spans' if signal == 'traces' else 'log records'}"
        self._redactor, self._packer = redactor, LogPacker(redactor)
        self._waiting: list[tuple[Part, Span, bytes]] = []
        self._last: tuple[Resource, Part] | None = None

    def add(self, item: Span | LogRecord) -> None:
        try:
            part = self._part(item.resource)
        except OtelreplayError as error:
            return self.reject(ValueError(f"{RUN_ATTRIBUTE}: {error}"), None)
        try:
            if isinstance(item, LogRecord):
                part.records.append(entry := self._packer.entry(item))
                self.size += len(entry.packed)
            elif item.trace_id == NO_TRACE or item.span_id == NO_SPAN:
                raise ValueError("a span's id is all zeros")
            else:
                self._queue(part, item)
        except ValueError as error:
            self.reject(error, item.resource)

    def flush(self) -> None:
        """Redacts and packs the queued spans. Call it once more after the last item."""
        waiting, self._waiting = self._waiting, []
        is_clean = not self._redactor.may_change(b"".join(packed for _, _, packed in waiting))
        for part, span, packed in waiting:
            kind = journal.STARTED if span.end_ns is None else journal.ENDED
            part.frames.append(journal.frame(kind, packed if is_clean else self._redactor.span(span)[1]))

    def _queue(self, part: Part, span: Span) -> None:
        try:
            packed = _pack(span)
        except (ValueError, OverflowError):  # the redactor also replaces values that cannot be packed
            span, packed = self._redactor.span(span)
        self._waiting.append((part, span, packed))
        self.size += len(packed)
        if len(self._waiting) >= _GROUP:
            self.flush()

    def reject(self, error: ValueError, resource: Resource | None) -> None:
        self.rejected += 1
        self.why = self.why or first_line(error)
        try:
            if resource is not None:
                self._part(resource).loss = self._loss
        except OtelreplayError:
            pass  # the resource's run name is invalid, so there is no run to mark

    def _part(self, resource: Resource) -> Part:
        if self._last is None or self._last[0] is not resource:
            name = resource.attributes.get(RUN_ATTRIBUTE)
            run = self._default if name in (None, "") else self._default.store_root.run(str(name))
            self._last = resource, self.parts[run]
        return self._last[1]
