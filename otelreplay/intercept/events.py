"""`otelreplay.subscribe`."""

import inspect
import logging
from collections.abc import Callable
from contextvars import ContextVar
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, Literal, Self

from otelreplay.content import typed
from otelreplay.intercept import adapters, hooks
from otelreplay.intercept.exchange import Exchange, Hook
from otelreplay.intercept.outcomes import outcome_of, request_of
from otelreplay.intercept.turns import Turn
from otelreplay.model.errors import OtelreplayError

_log = logging.getLogger("otelreplay")
_is_notifying: ContextVar[bool] = ContextVar("otelreplay_telling", default=False)


@dataclass(frozen=True, kw_only=True, slots=True)
class Event:
    """A call or an agent's turn has started, ended or failed. Its content is a copy, and is not redacted."""

    kind: Literal["llm", "embedding", "tool", "agent"]
    phase: Literal["start", "end", "error"]
    name: str
    id: str
    parent_id: str | None
    case_name: str | None
    input: Any
    output: Any = None
    error: str | None = None
    duration_ns: int | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None


class Subscription:
    """A subscription ends with `close()`, or at the end of a `with` block."""

    def __init__(self, hook: Hook) -> None:
        self._hook = hook

    def close(self) -> None:
        hooks.detach(self._hook)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def subscribe(function: Callable[[Event], object]) -> Subscription:
    """Call the function when a model call, tool call or agent turn of this process starts, ends or fails.

    It runs in the agent's own thread or task. What it raises is logged, and the agent goes on.
    """
    if not callable(function):
        raise OtelreplayError(f"subscribe() takes a function of one event, not {function!r:.60}")
    if inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__):
        raise OtelreplayError(
            "subscribe() cannot await a function; give a plain one, such as a queue's put_nowait"
        )
    adapters.install()
    hooks.attach_everywhere(hook := _Subscriber(function))
    return Subscription(hook)


class _Subscriber(Hook):
    sees_turns = True

    def __init__(self, function: Callable[[Event], object]) -> None:
        self._function = function
        self._is_reported: dict[str, bool] = {}  # for each open call, whether the subscriber hears of it
        self._has_raised = False

    def before(self, exchange: Exchange) -> None:
        # A subscriber's own calls are not reported to it, since that would recurse forever.
        is_reported = self._is_reported[exchange.call.id] = (
            not _is_notifying.get() and not exchange.is_forwarded
        )
        if is_reported:
            self._notify(lambda: _of_call(exchange))

    def after(self, exchange: Exchange) -> None:
        if exchange.call.id not in self._is_reported:  # an earlier hook refused it
            self.before(exchange)
        if self._is_reported.pop(exchange.call.id):
            self._notify(lambda: _of_call(exchange, has_ended=True))

    def on_turn(self, turn: Turn) -> None:
        if not _is_notifying.get():
            self._notify(lambda: _of_turn(turn))

    def _notify(self, event: Callable[[], Event]) -> None:
        token = _is_notifying.set(True)
        try:
            self._function(event())
        except Exception:
            level, self._has_raised = logging.DEBUG if self._has_raised else logging.ERROR, True
            _log.log(level, "otelreplay: the subscriber %r raised", self._function, exc_info=True)
        finally:
            _is_notifying.reset(token)


def _parent(call: str | None, turn: Turn | None) -> str | None:
    """Returns the id of the nearer parent, since a turn may run inside a tool and a tool inside a turn."""
    return turn.id if turn and turn.call == call else call


def _of_call(exchange: Exchange, has_ended: bool = False) -> Event:
    call = exchange.call
    step = outcome_of(exchange) if has_ended else request_of(call)
    return Event(
        kind=call.kind,
        phase="start" if not has_ended else "end" if step.error is None else "error",
        name=step.name,
        id=call.id,
        parent_id=_parent(call.parent, exchange.turn),
        case_name=exchange.report.case,
        input=deepcopy(step.input),
        output=deepcopy(step.output),
        error=step.error,
        duration_ns=call.end_ns - call.start_ns if has_ended else None,
        input_tokens=step.input_tokens,
        output_tokens=step.output_tokens,
        cost_usd=step.cost_usd,
    )


def _of_turn(turn: Turn) -> Event:
    error = turn.error
    return Event(
        kind="agent",
        phase="start" if not turn.end_ns else "end" if error is None else "error",
        name=turn.name,
        id=turn.id,
        parent_id=_parent(turn.call, turn.outer),
        case_name=turn.case,
        input=typed.as_json(turn.input),
        output=typed.as_json(turn.output) if error is None else None,
        error=None if error is None else f"{type(error).__name__}: {error}".removesuffix(": "),
        duration_ns=turn.end_ns - turn.start_ns if turn.end_ns else None,
    )
