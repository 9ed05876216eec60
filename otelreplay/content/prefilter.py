"""Asks RE2 only whether a pattern occurs."""

from collections.abc import Callable
from contextlib import suppress

import re2


def screen(pattern: str) -> Callable[[bytes], bool]:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = True
    compiled = re2.compile(pattern.encode(), options)
    # On a short text, the wrapper's generator and match object cost more than the search.
    with suppress(AttributeError, TypeError):
        match, anywhere = compiled._regexp.Match, re2._Anchor.UNANCHORED
        if re2.compile(b"b")._regexp.Match(anywhere, b"ab", 0, 2) == [(1, 2)]:
            return lambda data: match(anywhere, data, 0, len(data))[0][0] >= 0
    return lambda data: compiled.search(data) is not None
