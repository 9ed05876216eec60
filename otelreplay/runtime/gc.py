"""Makes garbage collections rare while a large run is read.

By default the collector runs after every few hundred new objects, which takes a fifth of a comparison's
time.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_NEW_OBJECTS = 50_000


@contextmanager
def rare_collections() -> Iterator[None]:
    before = gc.get_threshold()
    # Leave the threshold alone if it is already raised, or if collection is off.
    is_raised = 0 < before[0] < _NEW_OBJECTS
    if is_raised:
        gc.set_threshold(_NEW_OBJECTS, *before[1:])
    try:
        yield
    finally:
        if is_raised:
            gc.set_threshold(*before)
