"""Writes data to stdout, and everything else to stderr.

Every command imports this module, so msgspec and rich are imported only when they are used.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from rich.text import Text

EXIT_CODES = {"pass": 0, "fail": 1, "inconclusive": 3}
STDERR = 2  # its file descriptor


def emit(form: str, data: Any, text: Callable[[int], Iterable[Text]]) -> None:
    """Prints `data` as JSON, or else the lines that `text` returns for the screen's width."""
    import msgspec

    from otelreplay.reports.terminal import screen_width, show

    if form == "json":
        _write(msgspec.json.format(msgspec.json.encode(data, enc_hook=str), indent=2) + b"\n")
    else:
        with _ignoring_closed_pipe():
            show(text(screen_width()))


def emit_document(document: str) -> None:
    """Prints Markdown, XML or HTML, always as UTF-8, whatever the locale is."""
    _write(document.encode(errors="backslashreplace"))


def _write(data: bytes) -> None:
    with _ignoring_closed_pipe():
        sys.stdout.flush()
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


@contextmanager
def _ignoring_closed_pipe() -> Iterator[None]:
    """A reader that closes the pipe early, as `head` does, must not change the exit code."""
    try:
        yield
    except BrokenPipeError:
        with suppress(OSError):
            discard_stdout()


def discard_stdout() -> None:
    """After a broken pipe, Python would print a second error when it flushes stdout at exit."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def say(message: str) -> None:
    """Prints progress or a warning to stderr."""
    from otelreplay.reports.terminal import safe

    print(safe(message), file=sys.stderr, flush=True)
