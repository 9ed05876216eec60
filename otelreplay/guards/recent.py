"""A table of bounded size, so that a long-running process does not grow without limit."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

_Value = TypeVar("_Value")


class Recent(Generic[_Value]):
    """Creates a value for each new key, and evicts the least recently used one when it is full."""

    def __init__(self, make: Callable[[], _Value], most: int) -> None:
        self._make, self._most = make, most
        self._values: OrderedDict[Hashable, _Value] = OrderedDict()

    def __getitem__(self, key: Hashable) -> _Value:
        if key not in self._values:
            self._values[key] = self._make()
            if len(self._values) > self._most:
                self._values.popitem(last=False)
        self._values.move_to_end(key)
        return self._values[key]
