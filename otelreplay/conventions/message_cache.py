"""Caches parsed messages, because every prompt in a trace repeats the earlier ones.

Inside `sharing()`, prompts share the same message objects, so callers must not modify them.
"""

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from otelreplay.content.values import extends, parse

T = TypeVar("T")

_RECENT = 16  # how many interleaved conversations of one trace are cached
_OVERLAP = 64  # in characters; more than any marker that is searched for


class MessageCache:
    def __init__(self) -> None:
        self._recent: deque[tuple[str, list[Any]]] = deque(maxlen=_RECENT)
        # The key is the first item's `id` and the default role. Holding the items stops ids being reused.
        self._read: dict[tuple[int, str], tuple[list[Any], list[Any]]] = {}
        self._clean: dict[Hashable, str] = {}
        self._passed: dict[int, list[Any]] = {}
        self._places: dict[int, tuple[list[Any], list[int]]] = {}
        self._once: dict[tuple[Callable[[Any], Any], str | int], tuple[Any, Any]] = {}

    def once(self, read: Callable[[Any], T], given: Any) -> T:
        """Caches `read(given)`. A string is looked up by value, and anything else by identity."""
        key = read, given if type(given) is str else id(given)
        if (entry := self._once.get(key)) is None:
            entry = self._once[key] = given, read(given)
        found: T = entry[1]
        return found

    def is_found(self, screen: Callable[[bytes], bool], key: Hashable, text: str) -> bool:
        """Screens a text, except for the start that it shares with the last clean text under this key."""
        earlier = self._clean.get(key, "")
        if text == earlier:
            return False
        end = len(earlier) - 1  # A longer history lacks the closing bracket.
        start = end - _OVERLAP if end > _OVERLAP and text.startswith(earlier[:end]) else 0
        if screen(text[start:].encode("utf-8", "replace")):
            return True
        self._clean[key] = text
        return False

    def has_withheld(self, messages: list[Any]) -> bool:
        earlier = self._passed.get(id(messages[0]), []) if messages else []
        fresh = messages[len(earlier) :] if extends(messages, earlier) else messages
        if "withheld" in [part["type"] for message in fresh for part in message["parts"]]:
            return True
        if messages:
            self._passed[id(messages[0])] = list(messages)
        return False

    def places(self, items: list[Any], is_wanted: Callable[[Any], bool]) -> list[int]:
        """Returns the indexes of the wanted items. A prefix that was seen before is not tested again."""
        earlier, found = self._places.get(id(items[0]), ([], []))
        if not extends(items, earlier):
            earlier, found = [], []
        found = found + [at for at in range(len(earlier), len(items)) if is_wanted(items[at])]
        self._places[id(items[0])] = list(items), found
        return found

    def read(self, items: list[Any], role: str, messages_in: Callable[[Any, str], list[Any]]) -> list[Any]:
        """Returns the messages in the items. A prefix that was seen before is not read again."""
        if not items:
            return []
        earlier, said = self._read.get(key := (id(items[0]), role), ([], []))
        if not extends(items, earlier):
            earlier, said = [], []
        elif len(items) == len(earlier):
            return said
        said = said + [message for item in items[len(earlier) :] for message in messages_in(item, role)]
        self._read[key] = list(items), said
        return said

    def parse(self, text: str) -> Any:
        """Works like `values.parse`, but parses only the new items if an array extends an earlier one."""
        if self.is_whole(text):
            return list(self._recent[0][1])
        value = self._extended(text) or parse(text)
        if type(value) is list and value and text.endswith("]"):
            self._recent.appendleft((text, value))
            return list(value)
        return value

    def is_whole(self, text: str) -> bool:
        """Returns whether this same string object was the last one to be parsed as a JSON array."""
        return bool(self._recent) and self._recent[0][0] is text

    def _extended(self, text: str) -> list[Any] | None:
        for at, (earlier, items) in enumerate(self._recent):
            end = len(earlier) - 1
            if text[end : end + 1] == "," and text.startswith(earlier[:end]):
                added = parse("[" + text[end + 1 :])
                if type(added) is not list or not added:
                    return None
                del self._recent[at]
                return items + added
        return None


_current: ContextVar[MessageCache | None] = ContextVar("message_cache", default=None)


def shared() -> MessageCache:
    """Returns the current cache, or an empty one outside `sharing()`."""
    return _current.get() or MessageCache()


def parsed(value: Any) -> Any:
    """Works like `values.parse`. A tool's result is read from its own span and from the next prompt."""
    cache = _current.get()
    return cache.once(parse, value) if cache and type(value) is str else parse(value)


@contextmanager
def sharing() -> Iterator[None]:
    token = _current.set(MessageCache())
    try:
        yield
    finally:
        _current.reset(token)
