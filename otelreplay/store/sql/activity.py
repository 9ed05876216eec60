"""When runs and comparisons were written, from listings alone: no file is read or fetched."""

import re
from contextlib import suppress
from typing import NamedTuple

from otelreplay.content.values import digest
from otelreplay.store.files import listing
from otelreplay.store.root import Run, StoreRoot

_BEGUN = re.compile(r"([0-9a-f]{16})-")  # how `unique_name` begins


class _FileState(NamedTuple):
    written_ns: int
    size: int


def _on_disk(run: Run) -> list[_FileState]:
    """Parquet files and notes are only added or removed, so the time of their folder covers them."""
    paths = [run.path / "spans", run.path / "notes"]
    paths += [run.path / kind / name for kind in ("journal", "logs") for name in listing(run.path / kind)]
    states = []
    for path in paths:
        with suppress(FileNotFoundError):
            status = path.stat()
            states.append(_FileState(status.st_mtime_ns, status.st_size))
    return states


def last_file_begun_ns(run: Run) -> int:
    """When the run's newest file of spans was begun, or 0 if it has none.

    The time is read from the file's name, which stays the same through a flush, an upload and a fetch.
    """
    names = [*listing(run.path / "spans"), *listing(run.path / "journal")]
    uploaded = run.store_root.backend.uploaded().get(run.path.name, {})
    names += [key.rpartition("/")[2] for key in uploaded if key.endswith(".parquet")]
    return max((int(found[1], 16) for name in names if (found := _BEGUN.match(name))), default=0)


def stamp(store_root: StoreRoot) -> str:
    """A value that changes whenever a run or the list of comparisons changes."""
    runs = [(run.name, _on_disk(run)) for run in store_root.local_runs()]
    return digest(repr([runs, listing(store_root.path / "comparisons"), store_root.backend.uploaded()])).hex()


def newest_comparisons(store_root: StoreRoot) -> list[str]:
    """The ids of the stored comparisons, newest first."""
    times = store_root.backend.write_times(store_root, "comparisons")
    names = sorted(times, key=times.__getitem__, reverse=True)
    return [name.removesuffix(".json") for name in names if name.endswith(".json")]
