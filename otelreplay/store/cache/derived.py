"""Caches a run's steps and digests. Where the store is read-only, the cache goes to a temporary folder."""

import tempfile
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property, lru_cache
from pathlib import Path
from shutil import rmtree
from typing import Any

import pyarrow.parquet as pq

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.model.step import Trial, TrialDigest, TrialInfo
from otelreplay.runtime.gc import rare_collections
from otelreplay.runtime.progress import progress
from otelreplay.store.cache import cache_files
from otelreplay.store.cache.step_tables import CONTENT, write_steps
from otelreplay.store.cache.trial_codec import Unpacker
from otelreplay.store.files import whole_file
from otelreplay.store.spans.snapshot import Snapshot

Digester = tuple[str, Callable[[Trial], TrialDigest]]  # the masks' key, and the function that uses them

_Place = tuple[int, int]  # the start and size of a packed trial
_Index = list[tuple[str, int, int]]  # each trial's id, and its place


class _FolderOwner:
    """A temporary folder is deleted when its owner is garbage collected."""


class Loader:
    """Loads trials by id. It pickles as its path, so any process that can read the cache can use it."""

    def __init__(self, path: Path, index: _Index | None = None, held: Sequence[_FolderOwner] = ()) -> None:
        self.path, self._index, self._held = path, index, held

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_loader, (self.path, cache_files.stamp(self.path))

    def __call__(self, trial_ids: Sequence[str] | None = None) -> Iterator[Trial]:
        """Yields the trials with these ids, or all trials if `trial_ids` is None."""
        try:
            ids = self._places if trial_ids is None else set(trial_ids)
            wanted = sorted(place for trial_id in ids for place in self._places.get(trial_id, ()))
            with self.path.open("rb") as file:
                unpacker = Unpacker(file.read(self.index[0][1])) if wanted else None
                for start, size in wanted:
                    assert unpacker
                    file.seek(start)
                    yield unpacker.unpack(file.read(size), is_first=False)
        except (OSError, ValueError) as error:
            with suppress(OSError):
                self.path.unlink()
            raise OtelreplayError(
                f"unreadable cache ({first_line(error)})", place=self.path, fix="try again"
            ) from error

    @cached_property
    def index(self) -> _Index:
        return _read_index(self.path) if self._index is None else self._index

    @cached_property
    def _places(self) -> dict[str, list[_Place]]:
        places: dict[str, list[_Place]] = {}
        for trial_id, start, size in self.index:
            places.setdefault(trial_id, []).append((start, size))
        return places


@lru_cache(maxsize=4)
def _shared_loader(path: Path, stamp: str) -> Loader:
    """A worker reads the index once, however many chunks it is given."""
    return Loader(path)


class Derived:
    def __init__(self, snapshot: Snapshot, digester: Digester | None = None) -> None:
        """Derives what is not cached on first use, or immediately if a digester is given."""
        self.snapshot = snapshot
        self._stem = cache_files.stem(snapshot)
        self._folder = snapshot.run.path / "cache"
        self._temporary: list[_FolderOwner] = []
        self._loader: Loader | None = None
        self.digests: list[TrialDigest] = []
        if digester and not self._open(digester):
            self._read_digests(digester)

    @property
    def load(self) -> Loader:
        if self._loader is None:
            self._open(None)
        assert self._loader
        return self._loader

    @property
    def is_gone(self) -> bool:
        """Whether the cache was deleted since it was opened."""
        return self._loader is not None and not self._loader.path.exists()

    @cached_property
    def infos(self) -> list[TrialInfo]:
        path = self.load.path.with_suffix(".infos")
        return _cached(path, list[TrialInfo], lambda: [trial.info for trial in self._trials("listing")])

    @property
    def steps_path(self) -> Path:
        """The `steps` view, written when first asked for, since comparing never reads it.

        It is Parquet under another suffix, so that `**/*.parquet` in a store finds only spans.
        """
        return self._table("steps")

    @property
    def brief_path(self) -> Path:
        """Like `steps_path`, but the file may lack the columns `input` and `output`."""
        return self._table("steps" if self._has("steps") and not self._has("brief") else "brief")

    def column(self, name: str) -> list[Any]:
        """One column of the `steps` view."""
        with pq.ParquetFile(self.steps_path if name in CONTENT else self.brief_path) as file:
            return list(file.read([name])[name].to_pylist())

    def _path(self, ending: str) -> Path:
        return self._folder / f"{self._stem}.{ending}"

    def _has(self, table: str) -> bool:
        with suppress(OSError, ValueError):
            return bool(
                cache_files.read(self._path(f"{table}-stamp"), str) == cache_files.stamp(self._path(table))
            )
        return False

    def _table(self, table: str) -> Path:
        def write() -> None:
            with whole_file(self._path(table)) as scratch:
                write_steps(scratch, self._trials("tabulating"), with_content=table == "steps")
            cache_files.write(self._path(f"{table}-stamp"), cache_files.stamp(self._path(table)))

        if not self._has(table):
            if self._loader is None:
                self._open(None)
            self._write_with_fallback(write)
        return self._path(table)

    def _open(self, digester: Digester | None) -> bool:
        """Opens the cache, and returns whether it had to be built first."""
        try:
            self._loader = Loader(self._path("packed"), _read_index(self._path("packed")), self._temporary)
        except (OSError, ValueError):
            self._write_with_fallback(lambda: self._build(digester))
            return True
        return False

    @rare_collections()
    def _write_with_fallback(self, write: Callable[[], None]) -> None:
        try:
            self._folder.mkdir(exist_ok=True)
            write()
        except OSError:
            self._folder = Path(tempfile.mkdtemp(prefix="otelreplay-"))
            self._temporary.append(held := _FolderOwner())
            weakref.finalize(held, rmtree, self._folder, ignore_errors=True)
            write()

    def _trials(self, doing: str) -> Iterator[Trial]:
        name = self.snapshot.run.name
        return progress(self.load(), f"{doing} the trials of '{name}'", len(self.load.index))

    def _read_digests(self, digester: Digester) -> None:
        path = self._path(f"{digester[0]}.digests")
        self.digests = _cached(
            path, list[TrialDigest], lambda: list(map(digester[1], self._trials("masking")))
        )

    def _build(self, digester: Digester | None) -> None:
        from otelreplay.store.cache.derive import built_trials  # a cached run never needs its imports

        index, infos, self.digests = [], [], []
        trials = built_trials(self.snapshot, digester[1] if digester else None, self._folder)
        with whole_file(self._path("packed")) as scratch, scratch.open("wb") as file, closing(trials):
            for built in trials:
                if isinstance(built, bytes):
                    file.write(built)
                    continue
                packed, info, digest = built
                index.append((info.id, file.tell(), file.write(packed)))
                infos.append(info)
                if digest:
                    self.digests.append(digest)
        cache_files.write(self._path("index"), (cache_files.stamp(self._path("packed")), index))
        cache_files.write(self._path("infos"), infos)
        if digester:
            cache_files.write(self._path(f"{digester[0]}.digests"), self.digests)
        cache_files.sweep(self._folder, self._stem)
        self._loader = Loader(self._path("packed"), index, self._temporary)


@rare_collections()
def _cached(path: Path, shape: Any, make: Callable[[], list[Any]]) -> list[Any]:
    with suppress(OSError, ValueError):
        return list(cache_files.read(path, shape))
    made = make()
    with suppress(OSError):
        cache_files.write(path, made)
    return made


def _read_index(packed: Path) -> _Index:
    stamp, index = cache_files.read(packed.with_suffix(".index"), tuple[str, _Index])
    if stamp != cache_files.stamp(packed):
        raise ValueError("it has changed")
    return list(index)
