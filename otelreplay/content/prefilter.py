"""Tests quickly whether a pattern occurs at all, so that Python's slower regex engine can be skipped."""

from collections.abc import Callable

import re2


def screen(pattern: str) -> Callable[[bytes], bool]:
    """Compiles a test for whether the pattern occurs anywhere in some bytes."""
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = True
    # On short input, `search` spends a third of its time on a generator and a match object. A set has neither.
    patterns = re2.Set.SearchSet(options)
    patterns.Add(pattern.encode())
    patterns.Compile()
    match = patterns.Match
    return lambda data: match(data) is not None
