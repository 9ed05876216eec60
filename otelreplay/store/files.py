"""File operations that the whole store shares: atomic writes, locks and listings."""

import os
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from otelreplay.model.errors import OtelreplayError, first_line

if sys.platform != "win32":
    import fcntl


def unique_name() -> str:
    """A file name that sorts by time and differs between processes."""
    return f"{time.time_ns():016x}-{os.urandom(6).hex()}"


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Writes atomically: gives a scratch path, then syncs that file and renames it to `path`."""
    scratch = path.with_name(f".{unique_name()}.tmp")
    try:
        yield scratch
        with scratch.open("r+b") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    finally:
        with suppress(OSError):
            scratch.unlink()


def sync_folder(folder: Path) -> None:
    """Makes the folder's new entries survive a power cut, on systems that can sync a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Holds an exclusive lock on the file, among this machine's processes. On Windows it locks nothing.

    This does not use the filelock package, because the lock is also taken inside users' processes, for
    example by `record()` with an s3:// store. Importing filelock takes about 20 ms and adds fork handlers,
    and on Python 3.12 or later its first lock adds an audit hook. Neither can be removed.
    """
    with path.open("ab") as file:
        if sys.platform != "win32":
            fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            if sys.platform != "win32":
                fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a child was forked meanwhile


def listing(folder: Path) -> list[str]:
    """The sorted names in a folder, without hidden ones. A folder that does not exist is empty."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise OtelreplayError(first_line(error), place=folder, fix="check its permissions") from error
