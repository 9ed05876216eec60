"""Writes and reads the Parquet files of spans, and flushes journals to Parquet."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import islice
from operator import attrgetter, length_hint
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.model.span import Span
from otelreplay.store import journal
from otelreplay.store.files import listing, sync_folder, whole_file
from otelreplay.store.root import Run
from otelreplay.store.spans import merges, written
from otelreplay.store.spans.columns import FORMAT_KEY, SCHEMA, to_batch
from otelreplay.store.version import check_format

_GROUP_BYTES = 8 << 20  # bounds the writer's memory
_MOST_BYTES = 12 << 20
_GROUP_ROWS = 8192
_BATCH_ROWS = 2048  # larger batches convert more slowly, since they outgrow the CPU's cache
_LOOKUP_ROWS = 2048
_SAMPLE_BYTES = 1 << 20
RESEND_FILES = 256  # how many of the newest files a flush searches for a span that was sent again
_neighbours = attrgetter("trace_id", "kind", "start_ns")


def batches(spans: Iterable[Span]) -> Iterator[pa.RecordBatch]:
    """Sorts each batch so that a prompt is next to the one that it extends, which compresses well."""
    group: list[Span] = []
    size = 0
    for span in spans:
        # Splitting a trace stores its history twice, so a full batch may grow until the trace ends.
        is_full = size >= _GROUP_BYTES or len(group) >= _BATCH_ROWS
        if is_full and (
            span.trace_id != group[-1].trace_id or size >= _MOST_BYTES or len(group) >= _GROUP_ROWS
        ):
            yield to_batch(sorted(group, key=_neighbours))
            group, size = [], 0
        group.append(span)
        size += sum(map(length_hint, span.attributes.values()))
    if group:
        yield to_batch(sorted(group, key=_neighbours))


def regrouped(small: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Joins batches until they make a row group. A full one takes no more, or each merge would grow it."""
    group: list[pa.RecordBatch] = []
    size = rows = 0
    for batch in small:
        own = batch.get_total_buffer_size()
        if group and (
            size >= _GROUP_BYTES or size + own > _MOST_BYTES or rows + batch.num_rows > _GROUP_ROWS
        ):
            yield pa.concat_batches(group)
            group, size, rows = [], 0, 0
        group.append(batch)
        size, rows = size + own, rows + batch.num_rows
    if group:
        yield pa.concat_batches(group)


def write_spans(path: Path, spans: Iterable[Span]) -> int:
    return write_batches(path, batches(spans))


def write_batches(
    path: Path, pending: Iterator[pa.RecordBatch], metadata: dict[bytes, bytes] | None = None
) -> int:
    """Writes the file atomically, and returns the number of rows. With no rows it writes no file."""
    if (batch := next(pending, None)) is None:
        return 0
    rows = 0
    dictionary = ["name", "scope_name", "scope_version", "extras", "attributes.key_value.key"]
    dictionary += ["resource.key_value.key", "resource.key_value.value", "json_attributes.list.element"]
    with (
        whole_file(path) as scratch,
        pq.ParquetWriter(
            scratch,
            SCHEMA,
            compression="zstd",
            compression_level=6 if _is_repetitive(batch) else 1,
            data_page_size=_MOST_BYTES,  # each new page would store a history once more
            use_dictionary=dictionary,
            write_statistics=["trace_id", "start_time"],
            write_page_checksum=True,
        ) as writer,
    ):
        while batch is not None:
            writer.write_batch(batch)
            rows += batch.num_rows
            batch = next(pending, None)
        if metadata:
            writer.add_key_value_metadata(metadata)
    written.add(path)
    return rows


def _is_repetitive(batch: pa.RecordBatch) -> bool:
    """Whether the text repeats, as chat histories do. Only then is a high zstd level cheap."""
    text = batch["attributes"].items.buffers()[2]
    return bool(text and text.size >= _SAMPLE_BYTES) and (
        pa.compress(text[:_SAMPLE_BYTES], "zstd").size * 12 < _SAMPLE_BYTES
    )


@contextmanager
def opened(path: Path) -> Iterator[pq.ParquetFile]:
    """Opens a file of spans. Damage that is found now or while reading raises an error naming the file."""
    try:
        with _open(path) as file:
            version = (file.metadata.metadata or {}).get(FORMAT_KEY, b"")
            check_format(int(version) if version.isdigit() else None, path)
            yield file
    except FileNotFoundError:
        raise
    except (pa.ArrowException, OSError, UnicodeError) as error:
        fix = "restore the file, or delete the run and record it again"
        raise OtelreplayError(
            f"unreadable Parquet file ({first_line(error)[:80]})", place=path, fix=fix
        ) from error


def _open(path: Path) -> pq.ParquetFile:
    # Arrow reads ahead in threads of its own, and their allocators keep tens of megabytes for good.
    options = {"page_checksum_verification": True, "pre_buffer": False}
    for _ in range(2):  # a compaction can move a file twice
        with suppress(FileNotFoundError):
            return pq.ParquetFile(path, **options)
        path = merges.locate(path)
    return pq.ParquetFile(path, **options)


def read_batches(path: Path, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
    with opened(path) as file:
        for group in range(file.num_row_groups):
            yield from file.read_row_group(group, columns, use_threads=False).to_batches()


def flushed_path(path: Path) -> Path:
    """A journal and its Parquet file share a name, so a flush is safe to kill and to repeat."""
    return path.parent.parent / "spans" / f"{path.stem}.parquet"


def flush_journal(path: Path, drop_resent: bool = True) -> None:
    """Converts a journal that has no writer to Parquet, and deletes it."""
    target = flushed_path(path)
    target.parent.mkdir(exist_ok=True)
    if not target.exists():
        spans = journal.read_journal(path)
        is_received = drop_resent and path.stem.endswith(journal.RECEIVED)
        pending = batches(_without_resent(spans, target.parent) if is_received else spans)
        write_batches(target, _while_present(path, pending))
    for folder in target.parents[:2]:
        sync_folder(folder)
    path.unlink(missing_ok=True)


def _while_present(path: Path, pending: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Raises at the end if the journal is gone, so that a replaced run's spans stay out of the new run."""
    yield from pending
    path.stat()


def _without_resent(spans: Iterator[Span], folder: Path) -> Iterator[Span]:
    """Drops the spans that are already stored. It checks the files, so it works after a restart too."""
    groups: list[_Group] = []
    for name in [name for name in listing(folder) if name.endswith(".parquet")][-RESEND_FILES:]:
        with suppress(OSError, OtelreplayError):  # storing a span twice is better than losing it
            groups += _groups(folder / name)
    ended: dict[str, bool] = {}
    while chunk := list(islice(spans, _LOOKUP_ROWS)):
        # A duplicate has the same start time, so most row groups need not be read.
        starts = sorted(span.start_ns for span in chunk)
        for group in groups:
            if bisect_left(starts, group.first_ns) < bisect_right(starts, group.last_ns):
                with suppress(OSError, OtelreplayError):
                    for key, has_ended in _stored_duplicates(group, chunk):
                        ended[key] = has_ended or ended.get(key, False)
        for span in chunk:
            if (key := span.key) not in ended or (span.end_ns is not None and not ended[key]):
                ended[key] = span.end_ns is not None
                yield span


class _Group(NamedTuple):
    path: Path
    number: int
    first_ns: int
    last_ns: int


def _groups(path: Path) -> Iterator[_Group]:
    with opened(path) as file:
        for number in range(file.num_row_groups):
            times = file.metadata.row_group(number).column(SCHEMA.get_field_index("start_time")).statistics
            yield _Group(path, number, *((times.min_raw, times.max_raw) if times else (0, 2**63)))


def _stored_duplicates(group: _Group, spans: list[Span]) -> Iterator[tuple[str, bool]]:
    """The key of each row with one of these span ids, and whether it has ended."""
    import pyarrow.compute as pc  # slow to import, and the span processor's flushes never need it

    with opened(group.path) as file:
        rows = file.read_row_group(group.number, ["trace_id", "span_id", "duration_ns"], use_threads=False)
    for row in rows.filter(pc.is_in(rows["span_id"], pa.array([span.span_id for span in spans]))).to_pylist():
        yield row["trace_id"] + row["span_id"], row["duration_ns"] is not None


def flush_finished(run: Run, own: Sequence[Path] = ()) -> None:
    """Flushes the run's finished journals to Parquet, and uploads them if the store is remote."""
    flush_journals(run, own)
    run.store_root.uploader().close()


def flush_journals(run: Run, own: Sequence[Path] = ()) -> None:
    """Flushes each journal whose writer is gone. A journal that fails stays, and is still read."""
    folder = run.path / "journal"
    for name in listing(folder):
        with (
            suppress(OSError, OtelreplayError),
            journal.claimed(folder / name, folder / name in own) as is_free,
        ):
            if is_free:
                # A spool's files may belong to a run that has since been replaced, so they prove no resend.
                flush_journal(folder / name, drop_resent=not run.store_root.is_remote)
    if listing(run.path / "merges"):
        with suppress(OtelreplayError):
            merges.current(run)  # finishes a compaction that was killed
    pa.default_memory_pool().release_unused()  # or a service would keep the most that any flush has needed
