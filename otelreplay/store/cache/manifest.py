"""The one file of a cache that is ever replaced. It lists the segments, and holds the run's trace index.

Replacing it is the commit, so a kill leaves the cache as it was. Processes that derive at once do not wait
for each other: each writes segments of its own, and any of their manifests is true of the files it names.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, BinaryIO

from msgspec import Struct

from otelreplay.store.cache import cache_files
from otelreplay.store.cache.segments import DamagedCache, Segment, SegmentRecord
from otelreplay.store.files import whole_file
from otelreplay.store.root import Run
from otelreplay.store.spans.snapshot import Snapshot

if TYPE_CHECKING:
    from otelreplay.store.cache.trace_index import TraceIndex

DERIVED = "manifest"
COUNTED = "counts"  # a manifest with no segments, for queries that read only spans


class Manifest(Struct):
    key: str = ""  # the snapshot's
    counts: tuple[int, int] = (0, 0)  # the distinct spans, and the rows
    cases: int = 0
    segments: list[SegmentRecord] = []
    retired: dict[str, float] = {}  # when each segment that readers may still need was replaced


@dataclass
class Stored:
    """A manifest whose file is still open, so that its index can be read even if it is replaced."""

    manifest: Manifest
    segments: list[Segment]
    file: BinaryIO | None = None

    def index(self) -> "TraceIndex":
        from otelreplay.store.cache.trace_index import TraceIndex  # a cached run never needs its imports

        if self.file is None:
            return TraceIndex()
        self.file.seek(0)
        self.file.seek(8 + int.from_bytes(self.file.read(8)))
        try:
            return TraceIndex.unpacked(self.file.read())
        except ValueError as error:
            raise DamagedCache("unreadable cache", place=self.file.name, fix="try again") from error


def nothing() -> Stored:
    return Stored(Manifest(), [])


def _path(folder: Path, kind: str) -> Path:
    return folder / f"{cache_files.code_key()}.{kind}"


def _head(file: BinaryIO) -> Manifest:
    size = int.from_bytes(file.read(8))
    manifest: Manifest = cache_files.unpacked(file.read(min(size, os.fstat(file.fileno()).st_size)), Manifest)
    return manifest


def listed_in(folder: Path) -> Manifest:
    with suppress(OSError, ValueError), _path(folder, DERIVED).open("rb") as file:
        return _head(file)
    return Manifest()


@contextmanager
def opened(snapshot: Snapshot, *kinds: str) -> Iterator[Stored]:
    """Gives the manifest of this snapshot, or else the newest one whose segments are intact."""
    folders = cache_files.folders(snapshot.run)
    found = [((False, 0), nothing())]
    with ExitStack() as files:
        for path in (_path(folder, kind) for folder in folders for kind in kinds):
            with suppress(OSError, ValueError):
                manifest = _head(file := files.enter_context(path.open("rb")))
                segments = [_intact(folders, record) for record in manifest.segments]
                rank = manifest.key == snapshot.key, path.stat().st_mtime_ns
                found.append((rank, Stored(manifest, segments, file)))
        yield max(found, key=lambda option: option[0])[1]


def _intact(folders: list[Path], record: SegmentRecord) -> Segment:
    for folder in folders:
        if (segment := Segment(folder, record)).is_intact:
            return segment
    raise ValueError("a segment is missing or has changed")


def write(folder: Path, kind: str, manifest: Manifest, index: "TraceIndex") -> None:
    head = cache_files.packed(manifest)
    with whole_file(_path(folder, kind)) as scratch:
        scratch.write_bytes(len(head).to_bytes(8) + head + index.packed())
    if kind == DERIVED:
        _path(folder, COUNTED).unlink(missing_ok=True)


def retired_by(earlier: Manifest, segments: list[Segment]) -> dict[str, float]:
    now, live = time(), {segment.record.name for segment in segments}
    retired = earlier.retired | {record.name: now for record in earlier.segments}
    return {
        name: when
        for name, when in retired.items()
        if name not in live and when > now - cache_files.GRACE_SECONDS
    }


def sweep(run: Run) -> None:
    """Deletes the files that no manifest lists and that no reader can still need."""

    def needed() -> set[str]:
        manifest, since = listed_in(folder), time() - cache_files.GRACE_SECONDS
        recent = {name for name, when in manifest.retired.items() if when > since}
        return recent | {record.name for record in manifest.segments}

    for folder in cache_files.folders(run):
        cache_files.sweep(folder, needed)


def span_counts(snapshot: Snapshot) -> tuple[int, int]:
    """Counts the distinct spans and the rows. It reads the ids in new files, and derives nothing."""
    with opened(snapshot, DERIVED, COUNTED) as stored:
        if stored.manifest.key == snapshot.key:
            return stored.manifest.counts
        try:
            index = stored.index()
        except DamagedCache:
            index = nothing().index()
    index, _ = index.updated(snapshot)
    with suppress(OSError):  # a store may be read-only
        (folder := snapshot.run.path / "cache").mkdir(exist_ok=True)
        write(folder, COUNTED, Manifest(snapshot.key, index.counts), index)
    return index.counts
