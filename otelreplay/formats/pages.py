"""Reads the fields with which a tracing tool's response says that it does not hold all the spans."""

import re
from typing import Any

import xxhash

from otelreplay.formats.fields import Record, number
from otelreplay.model.pages import Page
from otelreplay.model.span import LogRecord, Span

# Each of these fields is set when another page follows.
_MORE = (
    "meta.cursor",  # Langfuse
    "next_cursor",  # Phoenix, and LangSmith's newer routes
    "nextCursor",  # Phoenix's JavaScript client
    "cursors.next",  # LangSmith
    # Spans of any tool can be read as a flat list, so these are the other usual spellings.
    "cursor",
    "meta.next_cursor",
    "meta.nextCursor",
    "meta.page.after",
    "pagination.next_cursor",
    "next_page_token",
    "nextPageToken",
    "next_token",
    "nextToken",
    "NextToken",
    "links.next",
    "has_more",
    "hasMore",
    "pageInfo.hasNextPage",
)
_TEMPO_KEYS = {"trace", "batches", "resourceSpans", ""}  # the empty key is explained at `Part`
_JAEGER_WARNINGS = "@jaeger@warnings"
_JAEGER_CUT = re.compile(r"showing first \d+ spans|trace size exceeded")
_AGAIN = "and export it again for a new run"
PARTIAL = f"Tempo marks a trace as PARTIAL; raise its max_bytes_per_trace, {_AGAIN}"
TRUNCATED = f"Jaeger cut a trace at its size limit; raise its max_trace_size, {_AGAIN}"
ERRORS = f"the export lists errors beside its traces; fix what they name, {_AGAIN}"
UNFINISHED = f"the Logs Insights query had not completed; wait until it has, {_AGAIN}"
# Logfire does not say when it leaves rows out. These are its two APIs' default limits, and their maximum.
_LOGFIRE_LIMITS = (100, 500, 10_000)
AT_LIMIT = (
    f"it has exactly {{:,}} rows, which is a limit of Logfire's; raise limit or narrow the query, {_AGAIN}"
)
LIMITED = f"the query's LIMIT left rows out; raise or remove it, {_AGAIN}"


def page_of(wrapper: Record, series: str, ends: list[Any]) -> Page:
    """Describes the page `wrapper`, whose first and last records are `ends`."""
    marks = [row.get("id", row) if isinstance(row, dict) else row for row in ends]
    more = next((path for path in _MORE if _at(wrapper, path)), "")
    if wrapper.get("has_more", wrapper.get("hasMore")) is False:  # this overrides a cursor
        more = ""
    key = xxhash.xxh3_64_hexdigest(ascii([marks, more and _at(wrapper, more)]).encode())
    for holder in (wrapper.get("meta"), wrapper.get("pagination"), wrapper):
        total = _count(holder, "totalPages") or _count(holder, "total_pages")
        if total and (at := _count(holder, "page")):
            return Page(series=series, key=key, number=at, total=total)
    offset, limit = _count(wrapper, "offset"), _count(wrapper, "limit")
    if limit and offset + limit < _count(wrapper, "total"):
        more = more or "total"
    is_later = bool(offset or _at(wrapper, "cursors.prev"))
    return Page(series=series, key=key, more=more, is_later=is_later)


def why_incomplete(wrapper: Record, rows: int | None = None) -> str:
    """Returns the reason and the fix if a response lacks spans that no later page has either.

    `rows` is the number of rows in it, where that is known.
    """
    if rows in _LOGFIRE_LIMITS and _is_logfire(wrapper):
        return AT_LIMIT.format(rows)
    if isinstance(statistics := wrapper.get("statistics"), dict) and "recordsMatched" in statistics:
        if wrapper.get("status") not in (None, "Complete"):  # CloudWatch Logs Insights
            return UNFINISHED
        if rows is not None and rows < _count(statistics, "recordsMatched") and not wrapper.get("nextToken"):
            return LIMITED
    if str(wrapper.get("status")).upper() in ("PARTIAL", "1") and wrapper.keys() & _TEMPO_KEYS:
        return PARTIAL
    if wrapper.keys() & {"data", ""} and (wrapper.get("errors") or wrapper.get("exception")):
        return ERRORS  # Jaeger writes "errors", and ClickHouse "exception"
    return LIMITED if _count(wrapper, "rows_before_limit_at_least") > _count(wrapper, "rows") else ""


def _is_logfire(wrapper: Record) -> bool:
    columns = wrapper.get("columns") or _at(wrapper, "schema.fields")
    return isinstance(columns, list) and any(_at(column, "name") == "start_timestamp" for column in columns)


def is_truncated_trace(record: Record) -> bool:
    """In Jaeger's own format, the warning is on the trace or on one of its spans."""
    parts = [record, *spans] if isinstance(spans := record.get("spans"), list) else [record]
    return any(_JAEGER_CUT.search(str(_at(part, "warnings"))) for part in parts)


def is_truncated_span(span: Span | LogRecord) -> bool:
    """In OTLP, Jaeger's warning is an attribute."""
    warnings = span.attributes.get(_JAEGER_WARNINGS)
    return bool(warnings and _JAEGER_CUT.search(str(warnings)))


def _at(value: Any, path: str) -> Any:
    for key in path.split("."):
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _count(holder: Any, key: str) -> int:
    value = _at(holder, key)
    return 0 if value is None else min(int(number(value) or 0), 2**63)
