"""Finds the records inside whatever wraps them, and passes each to the reader that claims it."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from otelreplay.formats import fields, pages, tables
from otelreplay.formats.documents import Part
from otelreplay.formats.fields import BadRecord, Record, Reject
from otelreplay.formats.reader import Reader
from otelreplay.formats.readers import READERS, cloudwatch, flat
from otelreplay.model.pages import Page
from otelreplay.model.span import LogRecord, Span

_DEEPEST_WRAPPER = 6
_OTHER_SIGNALS = {"resourceMetrics", "resource_metrics", "resourceProfiles"}
_LISTS = {"data", "spans", "runs", "traces", "items", "post", "patch"}
# A span has `events` too, so these count as an empty list only beside the other keys of a page.
_PAGE_LISTS = ("events", "rows", "results")
_PAGE_KEYS = {*_PAGE_LISTS, "cursor", "nextToken", "searchedLogStreams", "columns", "statistics", "status"}
_PAGE_KEYS |= {"queryLanguage", "ResponseMetadata"}


def _has_empty_list(record: Record) -> bool:
    keys = (*_LISTS, *_PAGE_LISTS) if record.keys() <= _PAGE_KEYS else _LISTS
    return any(record.get(key) == [] for key in keys)


def is_empty(record: Record) -> bool:
    """Tells whether the record is a valid export that has no spans, such as an empty page."""
    return bool(record.keys() & {*_OTHER_SIGNALS, ""}) or _has_empty_list(record)


class Records:
    """Reads the documents of one command's files, and collects what they say about missing spans."""

    def __init__(self) -> None:
        self._readers = [reader() for reader in READERS]
        self.file = ""  # the name of the file that is being read
        self.pages: list[Page] = []
        self._ends: list[Any] = []  # the first and the latest row of a large page that arrives in parts

    def found_in(self, value: Any, depth: int = 0) -> bool:
        """Tells whether the value is a record that a reader claims, or contains one."""
        if isinstance(value, dict):
            if self._reader_of(value) or tables.json_rows(value):
                return True
            value = list(value.values())
        return (
            isinstance(value, list)
            and depth < _DEEPEST_WRAPPER
            and any(self.found_in(item, depth + 1) for item in value if isinstance(item, dict | list))
        )

    def _reader_of(self, record: Record) -> Reader | None:
        for reader in self._readers:
            if reader.claims(record):
                return reader
        return None

    def read(self, value: Any, reject: Reject, trace_id: Any = None) -> Iterator[Span | LogRecord]:
        """Yields the value's spans. In a list of records, any item that is not a record is rejected."""
        if isinstance(value, list):
            for at, item in enumerate(cloudwatch.only_messages(value)):
                yield from self.read(item, fields.reject_under((at,), reject), trace_id)
        elif not isinstance(value, dict):
            reject(BadRecord((), ValueError("not an object")))
        elif rows := tables.json_rows(value):
            yield from self.read(rows, reject)
            self.note_incomplete(pages.why_incomplete(value, len(rows)))
        elif reader := self._reader_of(value):
            yield from reader.read(value, reject, trace_id)
            self.note_incomplete(reader.why_incomplete(value))
        elif flat.is_log(value) and not self.found_in(value):
            yield from filter(None, fields.attempt((), reject, flat.log_record, value))
        else:
            yield from self._unwrap(value, reject, fields.pick(value, "trace_id", "traceId") or trace_id)

    def _unwrap(self, wrapper: Record, reject: Reject, trace_id: Any) -> Iterator[Span | LogRecord]:
        keys = [key for key, value in wrapper.items() if self.found_in(value)]
        if not keys and not is_empty(wrapper):
            reject(BadRecord((), ValueError("no span of a known format: it lacks an id, a name or a start")))
        for key in keys:
            yield from self.read(wrapper[key], fields.reject_under((key,), reject), trace_id)
        rows: list[Any] = next((wrapper[key] for key in keys if isinstance(wrapper[key], list)), [])
        self._note_page(wrapper, rows, is_listing=bool(rows) or _has_empty_list(wrapper))

    def _note_page(self, wrapper: Record, rows: list[Any], is_listing: bool) -> None:
        ends = [*rows[:1], *rows[-1:]]
        if isinstance(wrapper, Part):
            self._ends = [*(self._ends or ends)[:1], *ends[-1:]]
            return
        size = wrapper.get("", len(rows))
        if "" in wrapper:  # these are the other fields of a large object
            ends, is_listing, self._ends = self._ends, bool(self._ends), []
        self.note_incomplete(pages.why_incomplete(wrapper, size if isinstance(size, int) else None))
        page = replace(pages.page_of(wrapper, self._format_of(ends), ends), file=self.file)
        if page.number > page.total:  # this is an empty page after the last one
            return
        if page.more or page.total or page.is_later or (is_listing and not self._repeats(page)):
            self.pages.append(page)

    def _format_of(self, rows: list[Any]) -> str:
        if not rows:
            return ""
        reader = self._reader_of(rows[0]) if isinstance(rows[0], dict) else None
        return reader.name if reader else "wrapped"

    def _repeats(self, page: Page) -> bool:
        """Keeps `pages` short when a file wraps each of a million traces in a list of its own."""
        return bool(self.pages) and replace(self.pages[-1], key=page.key) == page

    def note_incomplete(self, why: str) -> None:
        if why and (page := Page(series="", key="", cut=why)) not in self.pages[-1:]:
            self.pages.append(page)

    def finish(self) -> Iterator[Span | LogRecord]:
        """Yields what the readers held back while they waited for further records."""
        for reader in self._readers:
            yield from reader.finish()
