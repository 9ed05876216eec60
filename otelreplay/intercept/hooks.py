"""The registry of hooks, which decides which hooks see a call.

`otelreplay.tool` imports this module in production, so it imports nothing heavy.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass


class Attachable:
    """What this registry knows of a hook. `exchange.Hook` adds the methods that a hook implements."""

    role: str | None = None  # inside its block, a hook replaces an outer one of the same role
    sees_turns = False  # turns are tracked only while some hook asks for them


@dataclass(eq=False)
class Block:
    hooks: tuple[Attachable, ...]
    takes_strays: bool


_blocks: list[Block] = []
_everywhere: list[Attachable] = []
_lock = threading.RLock()
own_blocks: ContextVar[tuple[Block, ...] | None] = ContextVar("otelreplay_hooks", default=None)


def attach_everywhere(*hooks: Attachable) -> None:
    """Attaches hooks for the rest of the process, or until `detach`."""
    global _everywhere
    with _lock:  # a new list, since other threads may be reading the old one
        _everywhere = [*_everywhere, *hooks]


def detach(hook: Attachable) -> None:
    global _everywhere
    with _lock:
        _everywhere = [other for other in _everywhere if other is not hook]


@contextmanager
def attached(*hooks: Attachable, takes_strays: bool = False) -> Iterator[None]:
    """Attaches hooks for the calls of a block, including its threads and tasks.

    With `takes_strays`, the latest block also gets the calls of threads that are in no block, such as a
    worker that started earlier. Otherwise they would go live in the middle of a replay.
    """
    block = Block(hooks, takes_strays)
    _blocks.append(block)
    token = own_blocks.set((*(own_blocks.get() or ()), block))
    try:
        yield
    finally:
        _blocks.remove(block)
        with suppress(ValueError):  # a generator may be closed in another context
            own_blocks.reset(token)


def current() -> list[Attachable]:
    if not _blocks:
        return _everywhere
    blocks = [block for block in own_blocks.get() or () if block in _blocks]
    if not any(block.takes_strays for block in blocks):
        blocks = [block for block in _blocks[:] if block.takes_strays][-1:] + blocks
    hooks = [*_everywhere, *(hook for block in blocks for hook in block.hooks)]
    innermost = {hook.role: hook for hook in hooks}
    return [hook for hook in hooks if hook.role is None or innermost[hook.role] is hook]
