"""The local folder of an s3:// store: writers add to it, and readers find the bucket's files in it.

It is laid out as any store, and also holds:

    bucket.json                 the bucket, so that the folder's path names the store too
    locks/, staged/             by run; a staged run stays here until it takes another's place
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
from otelreplay.store.root import ADDRESS, Run, StoreRoot
from otelreplay.store.s3.bucket import Bucket

FETCHED = 2**63  # the stamp of another writer's file, which is never sent from here
_DERIVED = ("cache", "merges", "retired")


class _Address(msgspec.Struct):
    path: str
    endpoint: str | None


def folder_for(path: str) -> Path:
    """Made if need be. `path` is what follows `s3://`."""
    path = "/".join(part for part in path.split("/") if part)
    if not re.fullmatch(r"[\w.-]+(/[^?#]*)?", path) or {".", ".."} & set(path.split("/")):
        raise OtelreplayError(
            "the store's URL is no s3://BUCKET/PREFIX; give keys and options as AWS_ variables"
        )
    endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL") or None
    if endpoint and not re.fullmatch(r"https?://[^@\s]+", endpoint):
        raise OtelreplayError("AWS_ENDPOINT_URL: not a server's address; write it as https://HOST:PORT")
    address = msgspec.json.encode(_Address(path, endpoint))
    state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state", "otelreplay")
    home = os.path.realpath(os.path.expanduser(os.environ.get("OTELREPLAY_SPOOL") or state))
    folder = Path(home, f"{path.partition('/')[0]}-{hashlib.sha256(address).hexdigest()[:12]}")
    try:
        if not (folder / ADDRESS).exists():
            StoreRoot(folder).create()
            with whole_file(folder / ADDRESS) as scratch:
                scratch.write_bytes(address)
    except OSError as error:
        mend = "set OTELREPLAY_SPOOL to a folder that can be written"
        raise OtelreplayError(f"{folder}: cannot spool here ({first_line(error)}); {mend}") from error
    return folder


def bucket_of(folder: Path) -> Bucket:
    try:
        address = msgspec.json.decode((folder / ADDRESS).read_bytes(), type=_Address)
    except ValueError as error:
        raise OtelreplayError(f"{folder / ADDRESS}: damaged; delete the file") from error
    return Bucket(address.path, address.endpoint)


def identity(store_root: StoreRoot) -> str:
    with locked(store_root.path / ".identity"):
        if not (known := (store_root.path / ".identity").read_text()):
            (store_root.path / ".identity").write_text(known := os.urandom(8).hex())
    return known


def lock(run: Run) -> AbstractContextManager[None]:
    """Held while a run's files are sent, fetched or listed. Writers of spans never take it."""
    (run.store_root.path / "locks").mkdir(exist_ok=True)
    return locked(run.store_root.path / "locks" / run.path.name)


def staging(run: Run) -> Path:
    return run.store_root.path / "staged" / run.path.name


class SyncState(msgspec.Struct):
    generation: str | None = None
    stamps: dict[str, int] = {}  # of each file that the bucket has, by its path in the run
    read: float = 0.0  # when the run was last read here
    lost: list[str] = []  # the Parquet files that the bucket had been given, and lacked at that time

    @classmethod
    def of(cls, run: Run) -> "SyncState":
        try:
            return msgspec.json.decode((run.path / ".ledger").read_bytes(), type=cls)
        except FileNotFoundError:
            return cls()
        except ValueError as error:
            raise OtelreplayError(f"{run.path / '.ledger'}: damaged; delete the folder it is in") from error

    def save(self, run: Run) -> None:
        run.path.mkdir(parents=True, exist_ok=True)
        with whole_file(run.path / ".ledger") as scratch:
            scratch.write_bytes(msgspec.json.encode(self))

    def unsent(self, run: Run) -> dict[str, int]:
        """With their stamps. Spans are listed first, so whatever was written before them is here too."""
        others = sorted(set(listing(run.path)) - {"spans", journal.SPANS, *_DERIVED})
        found = {}
        for folder in ("spans", *others):
            for name in listing(run.path / folder):
                with suppress(FileNotFoundError):
                    status = (run.path / folder / name).stat()
                    # Calls and logs grow; a note is empty, and may be made again.
                    stamp = status.st_mtime_ns if folder == "notes" else status.st_size
                    if stamp > self.stamps.get(f"{folder}/{name}", -1):
                        found[f"{folder}/{name}"] = stamp
        return found

    def follow(self, run: Run, generation: str) -> None:
        """If the run was replaced or deleted, forget its old files. What is unsent goes to the new run."""
        if self.generation not in (None, generation):
            for folder in _DERIVED:
                shutil.rmtree(run.path / folder, ignore_errors=True)
            self.evict(run, list(self.stamps))
            self.stamps, self.lost = {}, []
        self.generation = generation

    def evict(self, run: Run, keys: Iterable[str]) -> None:
        """Delete those of these files that the bucket has in full, and that nobody is adding to."""
        for key in keys:
            path, stamp = run.path / key, self.stamps[key]
            with suppress(FileNotFoundError), journal.claimed(path, True) as is_free:
                status = path.stat()
                if (
                    not is_free
                    or (status.st_mtime_ns if key.startswith("notes/") else status.st_size) > stamp
                ):
                    continue
                path.unlink()
            del self.stamps[key]


def holds_more(run: Run) -> bool:
    """Whether the spool has something of the run that the bucket lacks."""
    return bool(listing(run.path / journal.SPANS) or SyncState.of(run).unsent(run))
