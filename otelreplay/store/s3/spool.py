"""The local folder of an s3:// store: writers add to it, and readers find the bucket's files in it.

It is laid out as any store, and also holds:

    bucket.json                 the bucket's address, so that the store can be opened by this path too
    locks/, staged/             one file per run; a staged run is not uploaded until it replaces another
    runs/run=NAME/.ledger       which files are in the bucket, and in which generation of the run
"""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import msgspec

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.store import journal
from otelreplay.store.files import listing, locked, whole_file
from otelreplay.store.root import ADDRESS, Run, StoreRoot, create_store
from otelreplay.store.s3.bucket import Bucket

FETCHED = 2**63  # the stamp of another writer's file, which is never sent from here
_DERIVED = ("cache", "merges", "retired")


class _Address(msgspec.Struct):
    path: str
    endpoint: str | None


def folder_for(path: str) -> Path:
    """The spool of a store, which is created if it does not exist. `path` is what follows `s3://`."""
    path = "/".join(part for part in path.split("/") if part)
    if not re.fullmatch(r"[\w.-]+(/[^?#]*)?", path) or {".", ".."} & set(path.split("/")):
        raise OtelreplayError(
            "the store's URL is not of the form s3://BUCKET/PREFIX",
            fix="give keys and options as AWS_ variables",
        )
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None
    if endpoint and not re.fullmatch(r"https?://[^@\s]+", endpoint):
        raise OtelreplayError(
            "not a server's address", place="AWS_ENDPOINT_URL", fix="write it as https://HOST:PORT"
        )
    address = msgspec.json.encode(_Address(path, endpoint))
    state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "otelreplay")
    home = os.path.realpath(os.path.expanduser(os.environ.get("OTELREPLAY_SPOOL") or state))
    folder = Path(home, f"{path.partition('/')[0]}-{hashlib.sha256(address).hexdigest()[:12]}")
    try:
        if not (folder / ADDRESS).exists():
            create_store(folder)
            with whole_file(folder / ADDRESS) as scratch:
                scratch.write_bytes(address)
    except OSError as error:
        fix = "set OTELREPLAY_SPOOL to a folder that can be written"
        raise OtelreplayError(f"cannot spool here ({first_line(error)})", place=folder, fix=fix) from error
    return folder


def bucket_of(folder: Path) -> Bucket:
    try:
        address = msgspec.json.decode((folder / ADDRESS).read_bytes(), type=_Address)
    except ValueError as error:
        raise OtelreplayError("damaged", place=folder / ADDRESS, fix="delete the file") from error
    return Bucket(address.path, address.endpoint)


def identity(store_root: StoreRoot) -> str:
    """A random id that names this spool in its compaction claims."""
    with locked(store_root.path / ".identity"):
        if not (known := (store_root.path / ".identity").read_text()):
            (store_root.path / ".identity").write_text(known := os.urandom(8).hex())
    return known


def lock(run: Run) -> AbstractContextManager[None]:
    """The lock that is held while a run's files are sent, fetched or listed. Span writers never take it."""
    (run.store_root.path / "locks").mkdir(exist_ok=True)
    return locked(run.store_root.path / "locks" / run.path.name)


def staging(run: Run) -> Path:
    """The marker file that exists while a scratch run is kept out of the bucket."""
    return run.store_root.path / "staged" / run.path.name


class SyncState(msgspec.Struct):
    """Which of a run's local files the bucket has. A stamp is a file's size, or a note's write time."""

    generation: str | None = None
    stamps: dict[str, int] = {}  # the stamp of each file in the bucket, by its path in the run
    read: float = 0.0  # when the run was last read here
    lost: list[str] = []  # the uploaded Parquet files that the bucket lacked at that read

    @classmethod
    def of(cls, run: Run) -> "SyncState":
        try:
            return msgspec.json.decode((run.path / ".ledger").read_bytes(), type=cls)
        except FileNotFoundError:
            return cls()
        except ValueError as error:
            raise OtelreplayError(
                "damaged", place=run.path / ".ledger", fix="delete the folder it is in"
            ) from error

    def save(self, run: Run) -> None:
        run.path.mkdir(parents=True, exist_ok=True)
        with whole_file(run.path / ".ledger") as scratch:
            scratch.write_bytes(msgspec.json.encode(self))

    def unsent(self, run: Run) -> dict[str, int]:
        """The stamps of the files that the bucket lacks or has only in part.

        Spans are listed first, so that everything written before them is included too.
        """
        others = sorted(set(listing(run.path)) - {"spans", journal.SPANS, *_DERIVED})
        found = {}
        for folder in ("spans", *others):
            for name in listing(run.path / folder):
                with suppress(FileNotFoundError):
                    status = (run.path / folder / name).stat()
                    # Call and log files grow. A note is always empty, but may be written again.
                    stamp = status.st_mtime_ns if folder == "notes" else status.st_size
                    if stamp > self.stamps.get(f"{folder}/{name}", -1):
                        found[f"{folder}/{name}"] = stamp
        return found

    def follow(self, run: Run, generation: str) -> None:
        """If the run was replaced or deleted, removes its old files. Unsent files join the new run."""
        if self.generation not in (None, generation):
            for folder in _DERIVED:
                shutil.rmtree(run.path / folder, ignore_errors=True)
            self.evict(run, list(self.stamps))
            self.stamps, self.lost = {}, []
        self.generation = generation

    def evict(self, run: Run, keys: Iterable[str]) -> None:
        """Deletes each of these local files if the bucket has all of it and nobody is writing to it."""
        for key in keys:
            path, stamp = run.path / key, self.stamps[key]
            with suppress(FileNotFoundError), journal.claimed(path, False) as is_free:
                status = path.stat()
                if (
                    not is_free
                    or (status.st_mtime_ns if key.startswith("notes/") else status.st_size) > stamp
                ):
                    continue
                path.unlink()
            del self.stamps[key]


def has_unsent(run: Run) -> bool:
    """Whether the spool holds any part of the run that the bucket lacks."""
    return bool(listing(run.path / journal.SPANS) or SyncState.of(run).unsent(run))
