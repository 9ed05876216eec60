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

_PATIENCE_SECONDS = 2.0  # how long Windows is given to let go of a file that a reader or a virus scanner has
# Windows' locks stop reads and writes too, so the locked byte lies far beyond the end of the file.
_LOCKED_BYTE = 1 << 30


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
        move(scratch, path)
    finally:
        with suppress(OSError):
            scratch.unlink()


def move(source: Path, target: Path) -> None:
    """Renames a file over its target, or a folder to a new name.

    Windows refuses while the file, its target or anything in the folder is open, so there it tries again.
    """
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while sys.platform == "win32" and time.monotonic() < deadline:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(0.02)
    source.replace(target)


def is_open_on_windows(path: Path) -> bool:
    """Windows refuses to rename a file that any process has open, even to its own name."""
    try:
        path.replace(path)
    except OSError:
        return True
    return False


def is_gone(path: str) -> bool:
    """Whether the file was deleted or moved. Writers ask this for every span, so the quick test is first."""
    if not os.access(path, os.F_OK):
        try:
            os.stat(path)
        except OSError as error:  # a process that has dropped its privileges can still write to the file
            return isinstance(error, FileNotFoundError | NotADirectoryError)
    return False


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
    """Holds an exclusive lock on the file, among this machine's processes.

    This does not use the filelock package, because the lock is also taken inside users' processes, for
    example by `record()` with an s3:// store. Importing filelock takes about 20 ms and adds fork handlers,
    and on Python 3.12 or later its first lock adds an audit hook. Neither can be removed.
    """
    with path.open("ab") as file:
        _lock(file.fileno())
        try:
            yield
        finally:
            _unlock(file.fileno())  # closing is not enough if a child was forked meanwhile


def _lock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        os.lseek(descriptor, _LOCKED_BYTE, os.SEEK_SET)
        while True:  # the blocking form gives up after ten seconds
            with suppress(PermissionError):
                return msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
            time.sleep(0.02)
    else:
        fcntl.flock(descriptor, fcntl.LOCK_EX)


def _unlock(descriptor: int) -> None:
    if sys.platform == "win32":
        import msvcrt

        msvcrt.locking(descriptor, msvcrt.LK_UNLCK, 1)
    else:
        fcntl.flock(descriptor, fcntl.LOCK_UN)


def listing(folder: Path) -> list[str]:
    """The sorted names in a folder, without hidden ones. A folder that does not exist is empty."""
    try:
        return sorted(name for name in os.listdir(folder) if not name.startswith("."))
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise OtelreplayError(first_line(error), place=folder, fix="check its permissions") from error
