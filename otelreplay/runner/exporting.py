"""Exports a run or a comparison as OTLP, to a file or to a receiver."""

import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from otelreplay.conventions.names import LOSS
from otelreplay.formats.otlp import json_codec, json_logs
from otelreplay.formats.otlp.sending import Sender, Unsupported
from otelreplay.model.comparison import Comparison
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.model.span import LogRecord, Span
from otelreplay.reports.otlp import as_telemetry
from otelreplay.runner.sources import Source
from otelreplay.store.files import whole_file
from otelreplay.unpaired.reports.otlp import unpaired_telemetry

_BATCH_BYTES = 1 << 20  # gRPC receivers refuse more than 4 MiB by default
_BATCH_SIZE = 512
Document = dict[str, Any]
_Item = TypeVar("_Item", Span, LogRecord)


@dataclass
class Exported:
    spans: int = 0
    log_records: int = 0
    warning: str | None = None

    def count(self, document: Document) -> None:
        for resource in document.get("resourceSpans", ()):
            self.spans += sum(len(scope["spans"]) for scope in resource["scopeSpans"])
        for resource in document.get("resourceLogs", ()):
            self.log_records += sum(len(scope["logRecords"]) for scope in resource["scopeLogs"])


def source_documents(source: Source) -> Iterator[Document]:
    """A run's losses are exported with it. Otherwise the export could pass a gate that the run cannot."""
    losses = source.run.notes("loss")
    marks = {LOSS: f"it is incomplete: {losses[0]}; record it again"} if losses else {}
    spans = source.snapshot.spans()
    for batch in _batches(spans):
        for span in batch if marks else ():
            span.resource = msgspec.structs.replace(
                span.resource, attributes=span.resource.attributes | marks
            )
        yield json_codec.encode_spans(batch)
    yield from map(json_logs.encode_logs, _batches(source.snapshot.loose_records()))


def comparison_documents(comparison: Comparison) -> Iterator[Document]:
    spans, records = unpaired_telemetry(comparison) if comparison.populations else as_telemetry(comparison)
    yield from map(json_codec.encode_spans, _batches(spans))
    yield from map(json_logs.encode_logs, _batches(records))


def _batches(items: Iterable[_Item]) -> Iterator[list[_Item]]:
    batch: list[_Item] = []
    size = 0
    for item in items:
        own = len(msgspec.msgpack.encode(item))
        if batch and (size + own > _BATCH_BYTES or len(batch) >= _BATCH_SIZE):
            yield batch
            batch, size = [], 0
        batch.append(item)
        size += own
    if batch:
        yield batch


def to_file(documents: Iterable[Document], output: str) -> Exported:
    """Writes JSON lines, as the Collector's file exporter does, or one document if the name ends in .json."""
    exported = Exported()

    def lines() -> Iterator[bytes]:
        merged: Document = {"resourceSpans": []}
        for document in documents:
            exported.count(document)
            if output.endswith(".json"):
                for signal, resources in document.items():
                    merged.setdefault(signal, []).extend(resources)
            else:
                yield msgspec.json.encode(document) + b"\n"
        if output.endswith(".json"):
            yield msgspec.json.encode(merged) + b"\n"

    try:
        if output == "-":
            sys.stdout.buffer.writelines(lines())
        elif os.path.exists(output) and not os.path.isfile(output):  # a pipe or a device cannot be replaced
            with open(output, "wb") as file:
                file.writelines(lines())
        else:
            with whole_file(Path(os.path.realpath(output))) as scratch, scratch.open("wb") as file:
                file.writelines(lines())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise OtelreplayError(
            f"{output}: cannot write ({first_line(error)}); choose another --output"
        ) from error
    return exported


def to_receiver(documents: Iterable[Document], endpoint: str | None, protocol: str | None) -> Exported:
    exported = Exported()
    traces, logs = Sender.to("traces", endpoint, protocol), Sender.to("logs", endpoint, protocol)
    for document in documents:
        is_traces = "resourceSpans" in document
        try:
            (traces if is_traces else logs).send(document)
        except Unsupported:
            if is_traces:
                raise
            exported.warning = "the receiver takes no logs, so the log records were not sent"
            break
        exported.count(document)
    return exported
