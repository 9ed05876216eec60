"""Shows how long work is getting on: on stderr, and only on a terminal."""

import sys
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 1.0  # short work shows nothing
_EVERY_SECONDS = 0.2
_CLEAR = "\r\x1b[K"


def progress(items: Iterable[T], doing: str, total: int | None = None) -> Iterator[T]:
    """The items, counted on one line that is cleared at the end."""
    stream = sys.stderr
    if stream is None or not stream.isatty():
        yield from items
        return
    due, is_shown = monotonic() + _QUIET_SECONDS, False
    try:
        for done, item in enumerate(items, 1):
            if monotonic() >= due:
                due, is_shown = monotonic() + _EVERY_SECONDS, True
                count = f"{done:,}" if total is None else f"{done:,} of {total:,}"
                print(f"{_CLEAR}{doing}: {count}", end="", file=stream, flush=True)
            yield item
    finally:
        if is_shown:
            print(_CLEAR, end="", file=stream, flush=True)
