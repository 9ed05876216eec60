"""When runs and comparisons were written, from listings alone: no file is read or fetched."""

import time
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from otelreplay.content.values import digest
from otelreplay.store.root import Layout, Run, listing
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


def _objects(layout: Layout) -> dict[str, dict[str, Object]]:
    return _listed(layout.remote.bucket, time.monotonic() // _BUCKET_SECONDS) if layout.remote else {}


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
    sent = [int(held.written * 1e9) for held in _objects(run.layout).get(run.path.name, {}).values()]
    return max(sent or [mark.written_ns for mark in _on_disk(run)], default=0)


def stamp(layout: Layout) -> str:
    """Changes when a run or the history does."""
    runs = [(run.name, _on_disk(run)) for run in layout.local_runs()]
    return digest(repr([runs, listing(layout.root / "comparisons"), _objects(layout)])).hex()


def newest_comparisons(layout: Layout) -> list[str]:
    """Their ids."""
    times: dict[str, float] = {}
    if layout.remote:
        layout.remote.check()
        times = {name: held.written for name, held in layout.remote.bucket.list("comparisons").items()}
    else:
        for name in listing(folder := layout.root / "comparisons"):
            with suppress(FileNotFoundError):
                times[name] = (folder / name).stat().st_mtime_ns
    names = sorted(times, key=times.__getitem__, reverse=True)
    return [name.removesuffix(".json") for name in names if name.endswith(".json")]
