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
    """Sorts by time, and differs between processes."""
    return f"{time.time_ns():016x}-{os.urandom(6).hex()}"


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A scratch path that becomes `path` only once it is complete and on disk."""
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
    """A new name outlasts a power cut only once its folder is synced. Some systems cannot do that."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """One holder at a time on this machine. Windows has no such lock."""
    with path.open("ab") as file:
        if sys.platform != "win32":
            fcntl.flock(file, fcntl.LOCK_EX)
        try:
            yield
        finally:
            if sys.platform != "win32":
                fcntl.flock(file, fcntl.LOCK_UN)  # closing is not enough if a child was forked meanwhile


def listing(folder: Path) -> list[str]:
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise OtelreplayError(f"{folder}: {first_line(error)}; check its permissions") from error
