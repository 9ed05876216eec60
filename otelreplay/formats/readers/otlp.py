"""Reads OTLP JSON, as the Collector, Tempo and Jaeger's API v3 write it."""

from collections.abc import Iterator
from typing import Any

from otelreplay.formats import pages
from otelreplay.formats.fields import Record, Reject
from otelreplay.formats.otlp import json_codec, json_logs
from otelreplay.formats.reader import Reader
from otelreplay.model.span import LogRecord, Span


class OtlpReader(Reader):
    name = "otlp"

    def claims(self, record: Record) -> bool:
        return json_codec.is_export(record)

    def read(self, record: Record, reject: Reject, trace_id: Any) -> Iterator[Span | LogRecord]:
        """One document may hold both spans and log records."""
        if json_codec.is_export(record):
            yield from json_codec.decode_export(record, reject)
        yield from json_logs.decode_logs(record, reject)

    def why_incomplete(self, record: Record) -> str:
        return pages.why_incomplete(record) if len(record) > 1 else ""


class OtlpLogsReader(OtlpReader):
    """Pages of log records have their own name, so that they never complete an export of spans."""

    name = "logs"

    def claims(self, record: Record) -> bool:
        return json_logs.LOG_KEYS.resources in record
