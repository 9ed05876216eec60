"""Tests quickly whether a pattern occurs at all, so that Python's slower regex engine can be skipped."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import import_module
from typing import Any

import re2

# Returns the positions, in the list that it was compiled from, of the words that occur in some bytes.
WordFinder = Callable[[bytes], Sequence[int]]
_SHORT = 8192  # bytes; stopping a search raises an exception, which costs more than reading this many


def latin1_options() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = True
    options.max_mem = 32 << 20  # If its states do not fit, RE2 falls back to a far slower engine.
    return options


def screen(pattern: str) -> Callable[[bytes], bool]:
    """Compiles a test for whether the pattern occurs anywhere in some bytes."""
    match = _re2_set([pattern.encode()])
    return lambda data: match(data) is not None


def word_finder(words: Sequence[bytes], in_any_case: Sequence[bytes] = (), stops: bool = False) -> WordFinder:
    """Compiles a search for many words at once. Those in `in_any_case` are numbered after `words`.

    Hyperscan reads five times as fast as RE2, but is quick to compile only plain words. RE2 gives the same
    answers on a platform that lacks it. If `stops`, a long search may end at the first word.
    """
    patterns = [*map(_escaped, words), *(b"(?i)" + _escaped(word) for word in in_any_case)]
    if (find := _hyperscan_finder(patterns, stops)) is not None:
        return find
    match = _re2_set(patterns)
    return lambda data: match(data) or ()


def _escaped(word: bytes) -> bytes:
    return b"\\x" + word.hex(" ").replace(" ", "\\x").encode()


def _re2_set(patterns: Sequence[bytes]) -> Callable[[bytes], list[int] | None]:
    # A set builds no generator or match object, so it is faster than `search` on short input.
    compiled = re2.Set.SearchSet(latin1_options())
    for pattern in patterns:
        compiled.Add(pattern)
    compiled.Compile()
    match: Callable[[bytes], list[int] | None] = compiled.Match
    return match


def _hyperscan_finder(patterns: Sequence[bytes], stops: bool) -> WordFinder | None:
    try:
        hyperscan = import_module("hyperscan")
    except ImportError:
        return None
    database = hyperscan.Database()
    try:
        database.compile(patterns, list(range(len(patterns))), flags=hyperscan.HS_FLAG_SINGLEMATCH)
    except hyperscan.error:  # The processor lacks the instructions that it needs.
        return None
    scan = database.scan
    idle: list[Any] = []  # A scan releases the GIL, so each needs scratch space of its own.

    def find(data: bytes) -> list[int]:
        try:
            scratch = idle.pop()
        except IndexError:
            scratch = hyperscan.Scratch(database)
        found: list[int] = []
        if stops and len(data) > _SHORT:
            with suppress(hyperscan.ScanTerminated):
                scan(data, _note_and_stop, 0, found, scratch)
        else:
            scan(data, _note, 0, found, scratch)
        idle.append(scratch)
        return found

    return find


def _note(number: int, _start: int, _end: int, _flags: int, found: Any) -> None:
    found.append(number)


def _note_and_stop(number: int, _start: int, _end: int, _flags: int, found: Any) -> bool:
    found.append(number)
    return True
