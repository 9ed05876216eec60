"""A turn is one run of an agent, from its input to its answer. Hooks may ask to see turns."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cached_property
from typing import Any

from otelreplay.capture import carriers
from otelreplay.content import typed
from otelreplay.content.values import digest
from otelreplay.conventions import names
from otelreplay.intercept import hooks

_log = logging.getLogger("otelreplay")
enclosing: "ContextVar[Turn | None]" = ContextVar("otelreplay_turn", default=None)


class TurnHook(hooks.Attachable):
    def on_turn(self, turn: "Turn") -> None:
        """Called, if `sees_turns` is set, when an agent's run begins and again when it has its `end_ns`."""


class Turn:
    """`owner` is the agent object, and `call` the id of the tool call in whose body it runs."""

    def __init__(self, name: str, given: Any, owner: object, call: str | None) -> None:
        self.name, self.input, self.owner, self.call = name, given, owner, call
        self.id, self.outer = os.urandom(8).hex(), current()
        self.case = (carriers.inherited_labels() | carriers.labels_in(None)).get(names.CASE)
        self.start_ns = self.end_ns = 0
        self.output: Any = None
        self.error: BaseException | None = None
        self._hooks = [hook for hook in hooks.current() if hook.sees_turns and isinstance(hook, TurnHook)]

    @property
    def outermost(self) -> "Turn":
        return self.outer.outermost if self.outer else self

    @cached_property
    def task(self) -> bytes:
        """A hash that is equal for two runs of one agent on one input."""
        return digest([self.name, typed.as_json(self.input)])

    def begin(self) -> None:
        self.start_ns = time.time_ns()
        self._notify()

    def end(self, error: BaseException | None) -> None:
        self.end_ns = time.time_ns()
        self.error = None if isinstance(error, GeneratorExit) else error  # the reader only stopped early
        self._notify()

    @contextmanager
    def whole(self) -> Iterator[None]:
        self.begin()
        try:
            yield
        except BaseException as error:
            self.end(error)
            raise
        self.end(None)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Makes this the current turn while the agent's own code runs."""
        token = enclosing.set(self)
        try:
            yield
        finally:
            with suppress(ValueError):  # a generator may be closed in another context
                enclosing.reset(token)

    def _notify(self) -> None:
        for hook in self._hooks:
            try:
                hook.on_turn(self)
            except Exception:
                _log.exception("otelreplay: %s failed at a turn of %s", type(hook).__name__, self.name)


def current() -> Turn | None:
    turn = enclosing.get()
    while turn is not None and turn.end_ns:  # a thread may outlive the turn that started it
        turn = turn.outer
    return turn


def is_wanted(owner: object = None) -> bool:
    """Tells whether to start a turn: only if a hook sees turns, and the agent is not calling itself."""
    if not any(hook.sees_turns for hook in hooks.current()):
        return False
    turn = current()
    return turn is None or turn.owner is not owner
