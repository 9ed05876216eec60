"""An exchange takes one call through the hooks. Every adapter passes its calls through one."""

import logging
import os
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from otelreplay.capture import providers
from otelreplay.content import real_values, typed
from otelreplay.content.values import to_json
from otelreplay.conventions import names
from otelreplay.intercept import hooks, turns
from otelreplay.intercept.call_spans import CallSpans
from otelreplay.model.call import Answer, Call, Miss, live_option
from otelreplay.playback.errors import TrajectoryDivergenceError

_log = logging.getLogger("otelreplay")
_unfinished: "dict[Exchange, int]" = {}  # the value is the id of the process that began it
enclosing: "ContextVar[Exchange | None]" = ContextVar("otelreplay_call", default=None)


class Hook(turns.TurnHook):
    """Sees each call, in the agent's own thread or task. `exchange.call` is not redacted."""

    def begins(self, exchange: "Exchange") -> None:
        """Every hook is told of a call before any is asked for an answer."""

    def bypasses(self, exchange: "Exchange") -> bool:
        """Return true to run a call of a new kind as the first release did: with no span and no answer."""
        return False

    def before(self, exchange: "Exchange") -> Answer | None:
        """Return an answer, return `None` to let the call go on, or raise to refuse it.

        Every hook is asked, the outermost first. `call.answer` holds an earlier hook's answer.
        """
        return None

    def after(self, exchange: "Exchange") -> None:
        """The call has ended: live, answered or refused. `call.answer` is `None` if it was cancelled."""


class Exchange:
    """`owner` is the tool or model object. `defaults` returns a tool's defaults, which a trace omits."""

    def __init__(self, call: Call, owner: object = None, defaults: Callable[[], Any] = dict) -> None:
        self.call, self.owner, self.defaults = call, owner, defaults
        self.hooks = [hook for hook in hooks.current() if isinstance(hook, Hook)]
        self.outer, self.turn = open_call(), turns.current()
        call.id, call.start_ns = os.urandom(8).hex(), time.time_ns()
        call.parent = self.outer.call.id if self.outer else None
        self.is_live = True
        self.output: Callable[[], Any] | None = None  # set when the call ends with a Python value
        self.flush: Callable[[], None] = lambda: self.finish(None)  # ends a stream with what was read
        self.is_bypassed = call.is_new_kind and any(hook.bypasses(self) for hook in self.hooks)
        if self.is_bypassed:  # the call is only written down, so that it is counted
            self.hooks = [hook for hook in self.hooks if hook.role == "recorder"]
        if (around := enclosing.get()) and around.is_bypassed and _is_same_call(around.call, call):
            around.hooks = []  # this exchange stands for the call, so that it is counted once
        self.report = CallSpans(call, self.is_bypassed)
        # The arguments that print as a repr, and their content.
        self._objects: tuple[list[Any], list[Any]] = [], []
        if call.kind == "llm" and call.request.get("stream"):
            self.report.before_sdk_span_ends(lambda: self.flush())  # the adapter sets `flush` later
        _unfinished[self] = os.getpid()

    @property
    def is_open(self) -> bool:
        return self in _unfinished

    @property
    def is_forwarded(self) -> bool:
        """True if a framework's tool of the same name only forwards this call, as to an MCP server."""
        outer = self.outer
        return (
            outer is not None
            and outer.owner is not None
            and self.owner is None
            and outer.call.name == self.call.name
        )

    def note_arguments(self, objects: list[Any]) -> None:
        """Adds to the spans the content of those arguments that print only as a repr."""
        self._objects = objects, self._note_real("input", objects)

    def note_result(self, objects: list[Any]) -> None:
        if self._objects[1]:
            real_values.note_changes(*self._objects)
        self._note_real("output", objects)

    def _note_real(self, facet: str, objects: list[Any]) -> list[Any]:
        # Reading a large table takes time, which a guard in production must not cost.
        if not objects or self.call.kind != "tool" or not providers.is_complete():
            return []
        found = real_values.real_values(objects, are_arguments=facet == "input")
        self.report.note(names.REAL + facet, to_json(found))
        return found

    def ask(self) -> Answer | None:
        """Returns a hook's answer, or `None` if the call is to go live. A hook's refusal is raised."""
        try:
            for hook in self.hooks:
                hook.begins(self)
            for hook in self.hooks:
                if (answer := hook.before(self)) is not None:
                    self.call.answer = answer
        except BaseException as error:
            self.is_live = False
            self.fail(error)
            raise
        self.is_live = self.call.answer is None
        self.report.mark()
        return self.call.answer

    @contextmanager
    def running(self) -> Iterator[None]:
        """Wraps the live work of the call. An error that the work raises ends the call."""
        token = enclosing.set(self)
        try:
            with self.report.as_current():
                yield
        except BaseException as error:
            self.fail(error)
            raise
        finally:
            enclosing.reset(token)

    def fail(self, error: BaseException) -> None:
        is_answer = isinstance(error, Exception) or self.call.miss is not None  # a cancellation is no answer
        self.finish(Answer(error=typed.encode_error(error)) if is_answer else None)

    def miss(self, why: str, fix: str = "", option: tuple[str, str] | None = None) -> NoReturn:
        """Ends a call whose recorded answer was found, but cannot be given to the agent."""
        problem = f"the recorded answer of {self.call.name} cannot be given back: {why}"
        self.call.set_miss(Miss(problem, fix=fix, option=option))
        error = TrajectoryDivergenceError(self.call.miss)
        self.fail(error)
        raise error

    def finish(self, answer: Answer | None, output: Callable[[], Any] | None = None) -> None:
        """Ends the call, unless it has ended. `output` gives the step's output where the answer does not."""
        if _unfinished.pop(self, None) is None:
            return
        self.call.answer, self.call.end_ns, self.output = answer, time.time_ns(), output
        self.report.end(output)
        for hook in self.hooks:
            try:
                hook.after(self)
            except Exception:
                _log.exception(
                    "otelreplay: %s failed after a call to %s", type(hook).__name__, self.call.name
                )

    def rebuilt(self, encoded: Any) -> Any:
        try:
            return typed.decode(encoded)
        except typed.NotRebuilt as error:
            self.miss(
                str(error), "return plain data, or run it with", live_option(self.call.kind, self.call.name)
            )


def _is_same_call(outer: Call, inner: Call) -> bool:
    return outer.kind == inner.kind and (inner.kind != "tool" or outer.name == inner.name)


def open_call() -> Exchange | None:
    outer = enclosing.get()
    # A thread may outlive the call that started it.
    while outer is not None and (not outer.is_open or outer.is_bypassed):
        outer = outer.outer
    return outer


def new_turn(agent: Any, given: Any) -> turns.Turn:
    """Makes a turn that runs inside the open tool call, if there is one."""
    call = open_call()
    return turns.Turn(str(agent.name or type(agent).__name__), given, agent, call.call.id if call else None)


def is_wanted(owner: object = None) -> bool:
    """Tells whether to intercept a call.

    The answer is no when no hook is attached, inside a model call, and when one method of a tool only
    calls another method of the same tool.
    """
    if not hooks.current():
        return False
    outer = open_call()
    return outer is None or (outer.call.kind == "tool" and (owner is None or outer.owner is not owner))


def flush(hook: Hook) -> None:
    """Ends the calls that a hook still waits for, such as a stream that was abandoned but never closed."""
    for exchange, process in list(_unfinished.items()):
        if hook in exchange.hooks and process == os.getpid():
            exchange.flush()


class Values:
    """Converts a library's Python values to and from answers and steps. An adapter may subclass it."""

    def stored(self, value: Any) -> Any:
        return value

    def given(self, value: Any) -> Any:
        """Returns what the caller gets for a stored value, or for a plain value from a trace."""
        return value

    def shown(self, value: Any) -> Any:
        """Returns the step's output."""
        return typed.as_json(value)

    def failure(self, value: Any) -> str | None:
        """Returns the step's error, if the value reports one."""
        return None


_PLAIN = Values()


def through(exchange: Exchange, run: Callable[[], Any], values: Values = _PLAIN) -> Any:
    if (answer := exchange.ask()) is not None:
        return answered(exchange, answer, values)
    with exchange.running():
        value = run()
    return returned(exchange, value, values)


async def athrough(exchange: Exchange, run: Callable[[], Awaitable[Any]], values: Values = _PLAIN) -> Any:
    if (answer := exchange.ask()) is not None:
        return answered(exchange, answer, values)
    with exchange.running():
        value = await run()
    return returned(exchange, value, values)


def answered(exchange: Exchange, answer: Answer, values: Values) -> Any:
    if answer.error is not None:
        exchange.finish(answer)
        raise typed.decode_error(answer.error)
    value = values.given(exchange.rebuilt(answer.value))
    exchange.report.failure = values.failure(value)
    exchange.finish(answer, lambda: values.shown(value))
    return value


def returned(exchange: Exchange, value: Any, values: Values) -> Any:
    exchange.report.failure = values.failure(value)
    with typed.collecting() as objects:
        encoded = typed.encode(values.stored(value))
    exchange.note_result(objects)
    exchange.finish(Answer(value=encoded), lambda: values.shown(value))
    return value
