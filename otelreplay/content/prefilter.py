"""Tests quickly whether a pattern occurs at all, so that Python's slower regex engine can be skipped."""

from collections.abc import Callable

import re2


def screen(pattern: str) -> Callable[[bytes], bool]:
    """Compiles a test for whether the pattern occurs anywhere in some bytes."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = True
    # A set builds no generator or match object, so it is faster than `search` on short input.
    patterns = re2.Set.SearchSet(options)
    patterns.Add(pattern.encode())
    patterns.Compile()
    match = patterns.Match
    return lambda data: match(data) is not None
