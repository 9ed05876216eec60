"""The backend of an s3:// store."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.store.files import listing
from otelreplay.store.merge_record import Merge
from otelreplay.store.root import Backend, Run, SpanOpener, StoreRoot
from otelreplay.store.s3 import remote_merges, spool
from otelreplay.store.s3.bucket import Bucket, Object
from otelreplay.store.s3.remote import Remote, prefix
from otelreplay.store.s3.spool import SyncState
from otelreplay.store.s3.uploader import Uploader
from otelreplay.store.spans import losses, merges

_LISTING_SECONDS = 10  # S3 charges by the request, so a page that polls lists the bucket at most this often


@dataclass(frozen=True)
class S3Backend(Remote, Backend):
    """Adds the rest of the `Backend` interface to `Remote`, which uploads, downloads and replaces runs."""

    @property
    def url(self) -> str:
        return self.bucket.url

    def uploader(self, store_root: StoreRoot) -> Uploader:
        return Uploader(store_root.path, _send_spool)

    @contextmanager
    def compacting(self, run: Run) -> Iterator[Callable[[Merge], None]]:
        if spool.staging(run).exists():  # a scratch run is not in the bucket yet
            yield partial(merges.commit, run)
        else:
            with remote_merges.claimed(self, run) as claim:
                yield claim.commit

    def detected_losses(self, run: Run) -> list[str]:
        """Reports the files that were missing from the bucket when the run was last fetched."""
        return losses.detect(run, lambda run: SyncState.of(run).lost)

    def span_opener(self, run: Run) -> SpanOpener:
        return partial(_opened, self.bucket, prefix(run, SyncState.of(run).generation or "0", "spans"))

    def uploaded(self) -> Mapping[str, Mapping[str, Object]]:
        return _listed(self.bucket, time.monotonic() // _LISTING_SECONDS)

    def put(self, store_root: StoreRoot, key: str, data: bytes) -> None:
        self.check(to_write=True)
        self.bucket.put(key, data)

    def local_copy(self, store_root: StoreRoot, key: str) -> Path:
        if not (path := store_root.path / key).exists():
            path.parent.mkdir(exist_ok=True)
            with suppress(FileNotFoundError):  # the caller reports this when it reads the path
                self.download(key, path)
        return path

    def delete(self, store_root: StoreRoot, key: str) -> None:
        self.bucket.delete(key)
        (store_root.path / key).unlink(missing_ok=True)

    def names(self, store_root: StoreRoot, folder: str) -> list[str]:
        """Also deletes the local copies of the files that another machine has deleted."""
        copies = listing(store_root.path / folder)
        self.check()
        names = sorted(self.bucket.list(folder, recursive=False))
        for name in set(copies) - set(names):
            (store_root.path / folder / name).unlink(missing_ok=True)
        return names

    def write_times(self, store_root: StoreRoot, folder: str) -> dict[str, float]:
        self.check()
        return {name: found.written for name, found in self.bucket.list(folder).items()}


def open_spool(folder: Path) -> StoreRoot:
    return StoreRoot(folder, S3Backend(spool.bucket_of(folder)))


def _send_spool(folder: str) -> None:
    """Runs in the uploader's child process, which reports a failure on standard error."""
    try:
        backend = S3Backend(spool.bucket_of(Path(folder)))
        store_root = StoreRoot(Path(folder), backend)
        store_root.check_format()
        backend.send_all(store_root)
    except OtelreplayError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename}: {first_line(error)}")


def _opened(bucket: Bucket, folder: str, name: str) -> AbstractContextManager[Any]:
    return bucket.opened(f"{folder}/{name}")


@lru_cache(maxsize=2)
def _listed(bucket: Bucket, _period: float) -> dict[str, dict[str, Object]]:
    found = {"comparisons": bucket.list("comparisons")}
    for key, held in bucket.list("runs").items():
        found.setdefault(key.partition("/")[0], {})[key] = held
    return found
