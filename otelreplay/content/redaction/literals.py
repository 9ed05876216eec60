"""Finds known values, such as the process's own keys, in every spelling that escaping gives them."""

import json
import threading
from collections.abc import Iterable
from html import escape
from urllib.parse import quote, quote_plus

from otelreplay.content.prefilter import WordFinder, word_finder

_START = 32  # bytes; the start of a value is enough to find it, and a long word is slow to compile
_COMPILE_AFTER = 2_000_000  # bytes searched one value at a time, which cost as much as compiling does


def spellings(value: str) -> set[str]:
    if value.isascii() and value.isalnum():
        return {value}
    value = value.encode("utf-8", "backslashreplace").decode()
    found = {value, quote(value, safe=""), quote_plus(value), escape(value), repr(value)[1:-1]}
    for _ in range(3):
        found |= {json.dumps(text, ensure_ascii=only)[1:-1] for text in found for only in (True, False)}
    return found


def longest_first(texts: Iterable[str]) -> list[str]:
    """One value may hold another, so the longer is replaced first."""
    return sorted(texts, key=lambda text: (-len(text), text))


class Literals:
    """A changing set of texts. Any thread may use it, and none ever waits."""

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self.starts: dict[str, bytes] = {}
        self._uncompiled: dict[str, bytes] = {}
        self._compiled: tuple[list[str], WordFinder] | None = None
        self._searched = 0
        self._compiling = threading.Lock()
        self.add(texts)

    def add(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.starts[text] = self._uncompiled[text] = text.encode("utf-8", "replace")[:_START]

    def discard(self, texts: Iterable[str]) -> None:
        for text in texts:
            self.starts.pop(text, None)
            self._uncompiled.pop(text, None)

    def found_in(self, data: bytes) -> list[str]:
        """Returns the texts whose start occurs in the bytes."""
        found = []
        if self._uncompiled:
            self._searched += len(data) * len(self._uncompiled)
            if self._searched > _COMPILE_AFTER + 8000 * len(self.starts):
                self.compile()
            found = [text for text, start in self._uncompiled.copy().items() if start in data]
        if (compiled := self._compiled) and (numbers := compiled[1](data)):
            found += [compiled[0][number] for number in numbers if compiled[0][number] in self.starts]
        return found

    def compile(self) -> None:
        if not self._compiling.acquire(blocking=False):
            return
        try:
            if starts := self.starts.copy():
                self._compiled = list(starts), word_finder(list(starts.values()))
            for text in starts:
                self._uncompiled.pop(text, None)
            self._searched = 0
        finally:
            self._compiling.release()
