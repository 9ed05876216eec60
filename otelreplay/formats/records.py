"""Tells by its keys which tool wrote an object, and finds the spans inside whatever wraps them."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from otelreplay.formats import fields, pages
from otelreplay.formats.documents import Part
from otelreplay.formats.fields import BadRecord, Record, Reject
from otelreplay.formats.otlp import json_codec, json_logs
from otelreplay.formats.readers import flat, jaeger, langfuse, langsmith, tables
from otelreplay.model.pages import Page
from otelreplay.model.span import LogRecord, Span

_DEEPEST_WRAPPER = 6
_OTHER_SIGNALS = {"resourceMetrics", "resource_metrics", "resourceProfiles"}
_LISTS = {"data", "spans", "runs", "traces", "items", "post", "patch"}
_CLAIMS = {
    "otlp": json_codec.is_export,
    "logs": json_logs.is_logs,
    "jaeger": jaeger.claims,
    "langsmith": langsmith.claims,
    "langfuse": langfuse.claims,
    "flat": flat.claims,
}


def holds_records(value: Any, depth: int = 0) -> bool:
    if isinstance(value, dict):
        if any(claims(value) for claims in _CLAIMS.values()) or tables.json_rows(value):
            return True
        value = list(value.values())
    return (
        isinstance(value, list)
        and depth < _DEEPEST_WRAPPER
        and any(holds_records(item, depth + 1) for item in value if isinstance(item, dict | list))
    )


def is_empty(record: Record) -> bool:
    """Whether it is an export that rightly has no spans."""
    return bool(record.keys() & {*_OTHER_SIGNALS, ""}) or any(record.get(key) == [] for key in _LISTS)


class Records:
    def __init__(self) -> None:
        self._runs = langsmith.Runs()
        self.file = ""  # that is being read
        self.pages: list[Page] = []
        self._ends: list[Any] = []  # the first and the latest row of a large page that comes in parts

    def read(self, value: Any, reject: Reject, trace_id: Any = None) -> Iterator[Span | LogRecord]:
        """In a list that holds records, whatever is none is rejected."""
        if isinstance(value, list):
            for at, item in enumerate(value):
                yield from self.read(item, fields.beneath((at,), reject), trace_id)
        elif not isinstance(value, dict):
            reject(BadRecord((), ValueError("not an object")))
        elif json_codec.is_export(value) or json_logs.is_logs(value):
            yield from _otlp(value, reject)
            self.note_cut(pages.cut_in(value) if len(value) > 1 else "")
        elif rows := tables.json_rows(value):
            yield from self.read(rows, reject)
            self.note_cut(pages.cut_in(value))
        elif jaeger.claims(value):
            yield from jaeger.read(value, reject)
            self.note_cut(pages.TRUNCATED if pages.is_truncated_trace(value) else "")
        elif langsmith.claims(value):
            yield from self._runs.read(value, reject)
        elif langfuse.claims(value):
            yield from langfuse.read(value, reject)
        elif flat.claims(value):
            yield from flat.read(value, reject, trace_id)
        elif flat.is_log(value) and not holds_records(value):
            yield from filter(None, fields.attempt((), reject, flat.log_record, value))
        else:
            yield from self._unwrapped(value, reject, fields.pick(value, "trace_id", "traceId") or trace_id)

    def _unwrapped(self, wrapper: Record, reject: Reject, trace_id: Any) -> Iterator[Span | LogRecord]:
        keys = [key for key, value in wrapper.items() if holds_records(value)]
        if not keys and not is_empty(wrapper):
            reject(BadRecord((), ValueError("no span of a known format: it lacks an id, a name or a start")))
        for key in keys:
            yield from self.read(wrapper[key], fields.beneath((key,), reject), trace_id)
        rows: list[Any] = next((wrapper[key] for key in keys if isinstance(wrapper[key], list)), [])
        self._note_page(wrapper, rows, is_listing=bool(rows) or any(wrapper.get(key) == [] for key in _LISTS))

    def _note_page(self, wrapper: Record, rows: list[Any], is_listing: bool) -> None:
        ends = [*rows[:1], *rows[-1:]]
        if isinstance(wrapper, Part):
            self._ends = [*(self._ends or ends)[:1], *ends[-1:]]
            return
        if "" in wrapper:
            ends, is_listing, self._ends = self._ends, bool(self._ends), []
        self.note_cut(pages.cut_in(wrapper))
        page = replace(pages.page_of(wrapper, _format_of(ends), ends), file=self.file)
        if page.number > page.total:  # an empty page past the end
            return
        if page.more or page.total or page.is_later or (is_listing and not self._repeats(page)):
            self.pages.append(page)

    def _repeats(self, page: Page) -> bool:
        """A file may wrap each of a million traces in a list of its own."""
        return bool(self.pages) and replace(self.pages[-1], key=page.key) == page

    def note_cut(self, why: str) -> None:
        if why and (page := Page(series="", key="", cut=why)) not in self.pages[-1:]:
            self.pages.append(page)

    def rest(self) -> Iterator[Span]:
        """What was held back for records that never came."""
        return self._runs.rest()


def _format_of(rows: list[Any]) -> str:
    if not rows:
        return ""
    found = (name for name, claims in _CLAIMS.items() if isinstance(rows[0], dict) and claims(rows[0]))
    return next(found, "wrapped")


def _otlp(document: Record, reject: Reject) -> Iterator[Span | LogRecord]:
    if json_codec.is_export(document):
        yield from json_codec.decode_export(document, reject)
    if json_logs.is_logs(document):
        for records in fields.attempt((), reject, lambda: list(json_logs.decode_logs(document))):
            yield from records
