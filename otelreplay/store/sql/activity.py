"""When runs and comparisons were written, from listings alone: no file is read or fetched."""

import time
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from otelreplay.content.values import digest
from otelreplay.store.files import listing
from otelreplay.store.root import Run, StoreRoot
from otelreplay.store.s3.bucket import Bucket, Object

_BUCKET_SECONDS = 10  # a bucket is paid by the request, so a page that watches it lists it no more often


class _Mark(NamedTuple):
    written_ns: int
    size: int


@lru_cache(maxsize=2)
def _listed(bucket: Bucket, _period: float) -> dict[str, dict[str, Object]]:
    """By the folder of a run, and `comparisons`."""
    found = {"comparisons": bucket.list("comparisons")}
    for key, held in bucket.list("runs").items():
        found.setdefault(key.partition("/")[0], {})[key] = held
    return found


def _objects(store_root: StoreRoot) -> dict[str, dict[str, Object]]:
    return _listed(store_root.remote.bucket, time.monotonic() // _BUCKET_SECONDS) if store_root.remote else {}


def _on_disk(run: Run) -> list[_Mark]:
    """Files of spans only come and go, which moves their folder's time."""
    paths = [run.path / "spans", run.path / "notes"]
    paths += [run.path / kind / name for kind in ("journal", "logs") for name in listing(run.path / kind)]
    marks = []
    for path in paths:
        with suppress(FileNotFoundError):
            status = path.stat()
            marks.append(_Mark(status.st_mtime_ns, status.st_size))
    return marks


def last_written_ns(run: Run) -> int:
    """In a bucket if the run has reached it, since fetching moves the times of the spool."""
    sent = [int(held.written * 1e9) for held in _objects(run.store_root).get(run.path.name, {}).values()]
    return max(sent or [mark.written_ns for mark in _on_disk(run)], default=0)


def stamp(store_root: StoreRoot) -> str:
    """Changes when a run or the history does."""
    runs = [(run.name, _on_disk(run)) for run in store_root.local_runs()]
    return digest(repr([runs, listing(store_root.path / "comparisons"), _objects(store_root)])).hex()


def newest_comparisons(store_root: StoreRoot) -> list[str]:
    """Their ids."""
    times: dict[str, float] = {}
    if store_root.remote:
        store_root.remote.check()
        times = {name: held.written for name, held in store_root.remote.bucket.list("comparisons").items()}
    else:
        for name in listing(folder := store_root.path / "comparisons"):
            with suppress(FileNotFoundError):
                times[name] = (folder / name).stat().st_mtime_ns
    names = sorted(times, key=times.__getitem__, reverse=True)
    return [name.removesuffix(".json") for name in names if name.endswith(".json")]
