"""A run's steps and digests. They are read from its cache, which is first brought up to date."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from time import time
from typing import Any, TypeVar

import pyarrow.parquet as pq

from otelreplay.model.step import TrialDigest, TrialInfo
from otelreplay.runtime import workers
from otelreplay.runtime.gc import rare_collections
from otelreplay.runtime.progress import progress
from otelreplay.store.cache import cache_files, manifest
from otelreplay.store.cache.loader import Loader, listed, segments_in
from otelreplay.store.cache.manifest import Stored
from otelreplay.store.cache.segments import (
    DamagedCache,
    Digester,
    Segment,
    Summary,
    TurnReader,
)
from otelreplay.store.cache.step_tables import CONTENT, write_steps
from otelreplay.store.files import whole_file
from otelreplay.store.root import Run
from otelreplay.store.spans.snapshot import Snapshot

T = TypeVar("T")

_MANY_STEPS = 20_000  # below this, starting workers costs more than it saves


def trial_order(info: TrialInfo) -> tuple[int, str]:
    """The order of a run's trials, which does not depend on how its spans arrived."""
    return info.start_ns, info.id


class Derived:
    def __init__(self, snapshot: Snapshot, digester: Digester | None = None) -> None:
        """Derives what the cache lacks. With a digester, new trials are hashed while they are in memory."""
        self.snapshot, self._digester = snapshot, digester
        with manifest.opened(snapshot, manifest.DERIVED) as stored:
            if stored.manifest.key != snapshot.key:
                self._update(stored)
                return
        self._use(stored)
        if min(stored.manifest.retired.values(), default=time()) < time() - cache_files.GRACE_SECONDS:
            manifest.sweep(snapshot.run)

    @property
    def summary(self) -> Summary:
        return Summary.of_all([record.summary for record in self.manifest.segments])

    @cached_property
    def infos(self) -> list[TrialInfo]:
        return sorted(self._from_segments(Segment.infos), key=trial_order)

    @property
    def versions(self) -> set[int]:
        """A hash of each trial's steps."""
        return set(self._from_segments(lambda segment: segment.places.versions))

    @cached_property
    def digests(self) -> list[TrialDigest]:
        return sorted(self._repairing(self._digests), key=lambda digest: trial_order(digest.info))

    def hash_new_trials(self) -> None:
        """Hashes the trials that have no digest yet, without holding those of the others."""
        assert self._digester
        suffix = f"{self._digester.key}.digests"
        self._repairing(lambda: self._hash([s for s in self.load.segments if not s.path(suffix).exists()]))

    def step_files(self, with_content: bool) -> list[Path]:
        """The Parquet files of the `steps` view. Without content, they lack `input` and `output`."""
        if with_content:
            return self._repairing(self._content_files)
        return [segment.path("brief") for segment in self.load.segments]

    def column(self, name: str) -> list[Any]:
        """One column of the `steps` view."""
        values = []
        for path in self.step_files(with_content=name in CONTENT):
            with pq.ParquetFile(path) as file:
                values += file.read([name])[name].to_pylist()
        return values

    def _use(self, stored: Stored) -> None:
        self.manifest, self.load = stored.manifest, Loader(stored.segments)

    def _update(self, stored: Stored) -> None:
        if not self.snapshot.stamps and not stored.segments:
            return self._use(manifest.nothing())
        from otelreplay.store.cache.update import update  # a cached run never needs its imports

        def updated(stored: Stored) -> Stored:
            write = partial(update, self.snapshot, stored, stored.index(), self._digester)
            return cache_files.in_writable_folder(self.snapshot.run, write)

        try:
            self._use(updated(stored))
        except DamagedCache:
            self._use(updated(manifest.nothing()))

    @rare_collections()
    def _repairing(self, read: Callable[[], T]) -> T:
        try:
            return read()
        except DamagedCache:
            self._update(manifest.nothing())
            return read()

    def _from_segments(self, read: Callable[[Segment], list[T]]) -> list[T]:
        return self._repairing(lambda: [item for segment in self.load.segments for item in read(segment)])

    def _digests(self) -> list[TrialDigest]:
        assert self._digester
        folders, key = cache_files.folders(self.snapshot.run), self._digester.key
        found = {segment: segment.digests(folders, key) for segment in self.load.segments}
        found |= self._hash([segment for segment, digests in found.items() if not all(digests)])
        return [digest for digests in found.values() for digest in digests if digest]

    def _hash(self, segments: list[Segment]) -> dict[Segment, list[TrialDigest | None]]:
        assert self._digester
        return self._fill("masking", partial(_write_digests, self._digester), segments)

    def _content_files(self) -> list[Path]:
        found = {segment: _content_file(self.snapshot.run, segment) for segment in self.load.segments}
        found |= self._fill("tabulating", _write_content, [it for it, path in found.items() if not path])
        return [path for path in found.values() if path]

    def _fill(
        self, doing: str, write: Callable[[Path, Segment], T], segments: list[Segment]
    ) -> dict[Segment, T]:
        """Writes a file that these segments lack, on every core if there is much to do."""
        is_large = len(segments) > 1 and sum(segment.step_count for segment in segments) >= _MANY_STEPS

        def write_all(folder: Path) -> dict[Segment, T]:
            with workers.pool() as pool:
                results = (pool.map if is_large and workers.cores() > 1 else map)(
                    partial(write, folder), segments
                )
                shown = progress(results, f"{doing} '{self.snapshot.run.name}', in segments", len(segments))
                return dict(zip(segments, shown, strict=True))

        return cache_files.in_writable_folder(self.snapshot.run, write_all) if segments else {}


def cached_infos(snapshot: Snapshot) -> list[TrialInfo] | None:
    """The run's trials if its cache is up to date. This derives nothing."""
    with suppress(DamagedCache), manifest.opened(snapshot, manifest.DERIVED) as stored:
        if stored.manifest.key == snapshot.key:
            return _infos_in(listed(stored.segments))
    return None


@lru_cache(maxsize=32)
@rare_collections()
def _infos_in(packed: bytes) -> list[TrialInfo]:
    return sorted((info for segment in segments_in(packed) for info in segment.infos()), key=trial_order)


@rare_collections()
def _write_digests(digester: Digester, folder: Path, segment: Segment) -> list[TrialDigest | None]:
    digests = segment.digests({segment.folder, folder}, digester.key)
    missing = [row for row, digest in enumerate(digests) if digest is None]
    for row, trial in zip(missing, TurnReader().trials((segment, row) for row in missing), strict=True):
        digests[row] = digester.digest(trial)
    cache_files.write(folder / f"{segment.record.name}.{digester.key}.digests", digests)
    return digests


def _content_file(run: Run, segment: Segment) -> Path | None:
    for path in (folder / f"{segment.record.name}.steps" for folder in cache_files.folders(run)):
        with suppress(OSError, ValueError):
            if cache_files.read(path.with_suffix(".stamp"), tuple[int, int]) == cache_files.stamp(path):
                return path
    return None


@rare_collections()
def _write_content(folder: Path, segment: Segment) -> Path | None:
    path = folder / f"{segment.record.name}.steps"
    with whole_file(path) as scratch:
        write_steps(scratch, TurnReader().trials((segment, row) for row in range(len(segment.slots))))
    cache_files.write(path.with_suffix(".stamp"), cache_files.stamp(path))
    return path
