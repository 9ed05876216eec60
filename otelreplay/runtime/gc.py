"""Lets the garbage collector rest while a large run is read.

It would walk all that is held after every few hundred new objects, which takes a fifth of a compare.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 50_000


@contextmanager
def rare_collections() -> Iterator[None]:
    before = gc.get_threshold()
    is_raised = 0 < before[0] < _NEW_OBJECTS  # not by an outer block or another thread, and not switched off
    if is_raised:
        gc.set_threshold(_NEW_OBJECTS, *before[1:])
    try:
        yield
    finally:
        if is_raised:
            gc.set_threshold(*before)
