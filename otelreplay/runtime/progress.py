"""Shows the progress of long work on stderr, if that is a terminal."""

import sys
from collections.abc import Iterable, Iterator
from time import monotonic
from typing import TypeVar

T = TypeVar("T")

_QUIET_SECONDS = 1.0  # work that finishes sooner shows nothing
_REFRESH_SECONDS = 0.2


def progress(items: Iterable[T], doing: str, total: int | None = None) -> Iterator[T]:
    """Yields the items, and counts them on one line that is cleared at the end."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield from items
        return
    numbered, quiet_until = enumerate(items, 1), monotonic() + _QUIET_SECONDS
    for _, item in numbered:
        yield item
        if monotonic() >= quiet_until:
            yield from _displayed(numbered, doing, total)


def _displayed(numbered: Iterator[tuple[int, T]], doing: str, total: int | None) -> Iterator[T]:
    from rich.console import Console  # rich is slow to import, and short work never needs it
    from rich.live import Live
    from rich.text import Text

    # If the caller raises, this generator may stay open while the error is printed. A refresh thread
    # would draw over that message, and redirection would move stdout to stderr.
    with Live(
        console=Console(stderr=True),
        transient=True,
        auto_refresh=False,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as line:
        due = monotonic()
        for done, item in numbered:
            if monotonic() >= due:
                due = monotonic() + _REFRESH_SECONDS
                count = f"{done:,}" if total is None else f"{done:,} of {total:,}"
                line.update(Text(f"{doing}: {count}"), refresh=True)
            yield item
