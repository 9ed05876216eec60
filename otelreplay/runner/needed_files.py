"""Fetches from a bucket only the files of spans that the chosen parts of a run need.

A file is needed if it holds spans from around the time of a chosen trial. Its footer has its times, and a
condition is tried on just the columns that it names, so no file is fetched to find that out. Ids would not
do instead of times, because only their content shows that two traces are one conversation.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from functools import partial
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from otelreplay.runner.selection import Selection, check_condition, connected, matching
from otelreplay.store.root import Run, SpanOpener
from otelreplay.store.s3.remote import each
from otelreplay.store.spans.columns import SCHEMA
from otelreplay.store.spans.snapshot import Snapshot

_MINUTE_NS = 60 * 10**9
_PAUSE = 30  # minutes; a trial that pauses for longer may be cut there
_FIRST_MARGIN = 60  # minutes; most trials end within this, which saves a second round
# With any of these, a condition may depend on other rows, or on columns that it does not name.
_BEYOND_ITS_ROW = re.compile(r"(?i)\b(spans|columns|select|from)\b|#\d")
_LITERAL = re.compile(r"'[^']*'")

Minutes = tuple[int, int]  # the first and the last, since the epoch


def can_leave_out_files(run: Run, selections: Sequence[Selection]) -> bool:
    """`selections` are those of the sides that read this run."""
    if not run.store_root.is_remote:
        return False
    unconditional = [own for own in selections if own.where is None]
    if len(unconditional) == 2 or any(own.split_at is None for own in unconditional):
        return False
    return not any(_BEYOND_ITS_ROW.search(_LITERAL.sub("", own.where or "")) for own in selections)


class NeededFiles:
    def __init__(self, run: Run, selections: Sequence[Selection]) -> None:
        for own in selections:
            check_condition(run.name, own)
        self._run, self._selections = run, selections
        self._times: dict[str, list[Minutes]] = {}  # of each row group, by file
        self._found: set[int] = set()  # the minutes in which a span meets a condition
        self._wanted: set[str] = set()
        self.left_out: set[str] = set()

    def snapshot(self) -> Snapshot:
        """Fetches the needed files. The snapshot also has any others that this machine holds."""
        return Snapshot.of(self._run, self._choose)

    def add_around(self, periods: Iterable[tuple[int, int]]) -> bool:
        """Takes the start and the end of each chosen trial, and returns whether they need more files."""
        minutes: set[int] = set()
        for first, last in {(start // _MINUTE_NS, end // _MINUTE_NS) for start, end in periods}:
            minutes.update([*range(first, last, _PAUSE), last])
        more = self._near(self.left_out, minutes, _PAUSE) - self._wanted
        self._wanted |= more
        return bool(more)

    def _choose(self, missing: Collection[str], open_file: SpanOpener) -> set[str]:
        with connected() as connection:
            each(partial(self._look_into, connection, open_file), set(missing) - self._times.keys())
        self._wanted |= self._near(missing, self._found, _FIRST_MARGIN)
        self._wanted |= {name for name in missing if self._is_in_time(name)}
        self.left_out = set(missing) - self._wanted
        return self._wanted

    def _is_in_time(self, name: str) -> bool:
        """Whether a side that has only a time needs the file."""
        return any(
            own.is_in_time((minute + margin) * _MINUTE_NS)
            for own in self._selections
            if own.where is None
            for times in self._times[name]
            for minute, margin in zip(times, (-_FIRST_MARGIN, _FIRST_MARGIN), strict=True)
        )

    def _near(self, names: Iterable[str], minutes: set[int], margin: int) -> set[str]:
        ordered = np.array(sorted(minutes), np.int64)
        return {
            name
            for name in names
            for first, last in self._times[name]
            if ordered.searchsorted(first - margin) < ordered.searchsorted(last + margin, "right")
        }

    def _look_into(self, connection: Any, open_file: SpanOpener, name: str) -> None:
        with open_file(name) as remote:
            try:
                file = pq.ParquetFile(remote, page_checksum_verification=True)
                times = _row_group_times(file)
                for number, (_, last) in enumerate(times):
                    self._try_conditions(connection, file, number, last)
            except (pa.ArrowException, OSError, LookupError, duckdb.Error):
                # The file is then fetched, and its reader says what is wrong with it or with the condition.
                times = [(0, 2**63)]
                self._wanted.add(name)
        self._times[name] = [(first // _MINUTE_NS, last // _MINUTE_NS) for first, last in times]

    def _try_conditions(self, connection: Any, file: pq.ParquetFile, number: int, last_ns: int) -> None:
        # No span of the candidate is older than the split, but the baseline's last trials go on past it.
        conditions = [
            own.where
            for own in self._selections
            if own.where is not None
            and (own.side == "baseline" or own.split_at is None or own.is_in_time(last_ns))
        ]
        if not conditions:
            return
        words = set(re.findall(r"\w+", " ".join([*conditions, "start_time"]).lower()))
        rows = file.read_row_group(
            number, [name for name in SCHEMA.names if name in words], use_threads=False
        )
        # DuckDB reads a Parquet file's times in microseconds.
        times = rows["start_time"].cast(pa.timestamp("us", "UTC"), safe=False)
        rows = rows.set_column(rows.column_names.index("start_time"), "start_time", times)
        with connection.cursor() as cursor:
            cursor.execute("SET TimeZone = 'UTC'")
            for condition in conditions:
                spans = matching(cursor.from_arrow(rows), self._run.name, condition)
                minutes = spans.select("epoch_us(start_time) // 60000000").distinct().fetchall()
                self._found.update(minute for (minute,) in minutes)


def _row_group_times(file: pq.ParquetFile) -> list[tuple[int, int]]:
    """When the first and the last span of each row group began. Without statistics, it may be any time."""
    column = SCHEMA.get_field_index("start_time")
    found = (file.metadata.row_group(at).column(column).statistics for at in range(file.num_row_groups))
    return [(it.min_raw, it.max_raw) if it and it.has_min_max else (0, 2**63) for it in found]
