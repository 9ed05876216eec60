"""A run's exact calls: each request that `record` saw, with its answer.

Each process appends to a file of its own in `calls/`: a header with the format, then one call per line.
A last line without a newline is a write that never finished, and is skipped.
"""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from otelreplay.model.call import Call
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.model.versioned import Versioned, check_json_version
from otelreplay.store.files import is_gone, listing, unique_name
from otelreplay.store.root import Run

FORMAT = 1
T = TypeVar("T")


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Call).decode


class CallFile:
    """Writes each call immediately, so that killing the process loses no call that had ended."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._lock = threading.RLock()
        self._fd: int | None = None
        self._path = ""
        self._pid = os.getpid()

    def append(self, call: Call) -> None:
        data = _encode(call) + b"\n"
        if self._pid != os.getpid():  # a forked child must not write between its parent's bytes
            self._lock, self._fd, self._pid = threading.RLock(), None, os.getpid()
        with self._lock:
            try:
                if self._fd is not None and is_gone(self._path):  # the run was deleted or replaced
                    self.close()
                if self._fd is None:
                    self._path = os.fspath(self._run.folder("calls") / f"{unique_name()}.jsonl")
                    self._fd = os.open(
                        self._path, os.O_WRONLY | os.O_CREAT | getattr(os, "O_BINARY", 0), 0o666
                    )
                    data = _encode(Versioned(FORMAT)) + b"\n" + data
                while data:
                    data = data[os.write(self._fd, data) :]
            except OSError:
                self.close()  # the last line may be truncated, so nothing more may be appended
                raise

    def close(self) -> None:
        with self._lock:
            fd, self._fd = self._fd, None
            if fd is not None:
                os.close(fd)


def add_calls(run: Run, calls: Iterable[Call]) -> None:
    file = CallFile(run)
    try:
        for call in calls:
            file.append(call)
    finally:
        file.close()


def read_calls(run: Run) -> list[Call]:
    """The run's calls, in the order in which they started."""
    found = (call for path, size in call_files(run) for _, call in _read(path, size, _decode))
    return sorted(found, key=lambda call: call.start_ns)


def call_files(run: Run) -> list[tuple[Path, int]]:
    """The run's call files with their current sizes, which fix what is read while writers append."""
    paths = [run.path / "calls" / name for name in listing(run.path / "calls") if name.endswith(".jsonl")]
    try:
        return [(path, path.stat().st_size) for path in paths]
    except FileNotFoundError as error:
        raise _replaced(error) from error


class _CallSpans(Struct):
    spans: list[str] = []


class CallIndex:
    """Finds the call that a span reports. It keeps only file offsets, so memory stays small."""

    def __init__(self, files: Sequence[tuple[Path, int]] = ()) -> None:
        self.files = files

    @cached_property
    def _offsets(self) -> dict[str, tuple[Path, int]]:
        # An SDK's retries share one span. The last retry gave the answer, so it wins.
        return {
            key: (path, start)
            for path, size in self.files
            for start, call in _read(path, size, msgspec.json.Decoder(_CallSpans).decode)
            for key in call.spans
        }

    def span_keys(self) -> Iterable[str]:
        return self._offsets.keys()

    def versions(self) -> Iterator[tuple[str, str]]:
        """Each span's key, with a text that changes when a later call replaces the span's."""
        return ((span_key, str(start)) for span_key, (_, start) in self._offsets.items())

    def get(self, span_key: str) -> Call | None:
        if (place := self._offsets.get(span_key)) is None:
            return None
        try:
            with place[0].open("rb") as file:
                file.seek(place[1])
                return _decode(file.readline())
        except FileNotFoundError as error:
            raise _replaced(error) from error
        except ValueError as error:
            raise _damaged(error, place[0]) from error


def _read(path: Path, size: int, decode: Callable[[bytes], T]) -> Iterator[tuple[int, T]]:
    """Yields the offset of each line with its record."""
    try:
        file = path.open("rb")
    except FileNotFoundError as error:
        raise _replaced(error) from error
    with file:
        start = 0
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n") or start + len(line) > size:
                return
            try:
                if number > 1:
                    yield start, decode(line)
                else:
                    check_json_version(line, FORMAT, path)
            except (ValueError, RecursionError) as error:
                raise _damaged(error, path, number) from error
            start += len(line)


def _damaged(error: Exception, path: Path, line: int | None = None) -> OtelreplayError:
    return OtelreplayError(
        f"damaged ({first_line(error)})",
        place=path,
        line=line,
        fix="restore the file, or record the run again",
    )


def _replaced(error: FileNotFoundError) -> OtelreplayError:
    return OtelreplayError("its run was replaced while it was read", place=error.filename, fix="try again")
