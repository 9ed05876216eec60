"""Passes the function behind a framework's tool through the hooks, whatever kind of function it is."""

import copy
import functools
import inspect
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from contextlib import suppress
from typing import Any

from otelreplay.content import typed
from otelreplay.intercept import hooks
from otelreplay.intercept.exchange import Exchange, Values, answered, athrough, is_wanted, returned
from otelreplay.intercept.frameworks import runs
from otelreplay.intercept.frameworks.steering import as_steering
from otelreplay.intercept.streams import astreamed, streamed
from otelreplay.intercept.tools import tool_exchange

_RESULT, _CHANGES = "$result", "$changes"


def begin(
    name: str,
    arguments: Any,
    owner: object,
    call_id: str | None = None,
    defaults: Callable[[], Any] = dict,
    only_steers: bool = False,
) -> Exchange:
    with runs.resumed():
        exchange = tool_exchange(name, arguments, owner, [call_id], defaults, is_new_kind=True)
    return as_steering(exchange) if only_steers else exchange


def is_recording() -> bool:
    """True under `record` and `replay`, and false if only a guard or a subscriber sees the calls."""
    return any(hook.role in ("recorder", "player") for hook in hooks.current())


def is_from(function: Any, *modules: str) -> bool:
    """Tells whether a function was written in one of these modules of a framework."""
    return getattr(inspect.unwrap(function), "__module__", None) in modules


def intercepted(
    function: Any,
    name: str,
    owner: object,
    *,
    call_id: str | None = None,
    injected: Collection[str | None] = (),
    arguments: Callable[..., Any] | None = None,
    values: Values | None = None,
    only_steers: bool = False,
) -> Any:
    """Returns a function whose calls are recorded or answered.

    `injected` names the parameters that the framework fills. `arguments`, if given, receives the call's
    arguments and returns those to match.
    """
    converter = values or Values()

    def start(args: Any, kwargs: Any) -> Exchange:
        if arguments is not None:
            return begin(name, arguments(*args, **kwargs), owner, call_id, only_steers=only_steers)
        given = {key: value for key, value in named(function, args, kwargs).items() if key not in injected}
        return begin(name, given, owner, call_id, functools.partial(_defaults, function), only_steers)

    def call(*args: Any, **kwargs: Any) -> Any:
        run = functools.partial(function, *args, **kwargs)
        return _through(start(args, kwargs), run, converter) if is_wanted(owner) else run()

    async def acall(*args: Any, **kwargs: Any) -> Any:
        run = functools.partial(function, *args, **kwargs)
        return await (athrough(start(args, kwargs), run, converter) if is_wanted(owner) else run())

    def stream(*args: Any, **kwargs: Any) -> Any:
        """The call begins now, while the framework's span is current, though its body runs later."""
        run = functools.partial(function, *args, **kwargs)
        passed = astreamed if inspect.isasyncgenfunction(function) else streamed
        return passed(start(args, kwargs), run, converter) if is_wanted(owner) else run()

    if inspect.iscoroutinefunction(function):
        return functools.wraps(function)(acall)
    return functools.wraps(function)(stream if is_generator(function) else call)


def is_generator(function: Any) -> bool:
    return inspect.isasyncgenfunction(function) or inspect.isgeneratorfunction(inspect.unwrap(function))


def _through(exchange: Exchange, run: Callable[[], Any], values: Values) -> Any:
    """A plain function may return an awaitable. The call then lasts until the framework has awaited it."""
    if (answer := exchange.ask()) is not None:
        return answered(exchange, answer, values)
    with exchange.running():
        value = run()
    if inspect.isawaitable(value):
        return _awaited(exchange, value, values)
    return returned(exchange, value, values)


async def _awaited(exchange: Exchange, pending: Awaitable[Any], values: Values) -> Any:
    with exchange.running():
        value = await pending
    return returned(exchange, value, values)


def named(function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a call's arguments by name. Those that have no name are listed under `args`."""
    if not args:
        return dict(kwargs)
    parameters = [p for p in _parameters(function) if p.name != "self"]
    names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    rest = {"args": list(args[len(names) :])} if len(args) > len(names) else {}
    return dict(zip(names, args, strict=False)) | rest | dict(kwargs)


def _defaults(function: Any) -> dict[str, Any]:
    return {p.name: p.default for p in _parameters(function) if p.default is not p.empty}


def _parameters(function: Any) -> list[inspect.Parameter]:
    with suppress(TypeError, ValueError):
        return list(inspect.signature(function).parameters.values())
    return []


class ValuesWithChanges(Values):
    """Stores what a tool changed in the agent's state beside its result, and repeats that in a replay."""

    def changes(self) -> Any:
        """Returns what the tool changed, or something empty."""
        raise NotImplementedError

    def repeat(self, changes: Any) -> None:
        raise NotImplementedError

    def stored(self, value: Any) -> Any:
        return {_RESULT: value, _CHANGES: changes} if (changes := self.changes()) else value

    def given(self, value: Any) -> Any:
        if isinstance(value, dict) and value.keys() == {_RESULT, _CHANGES}:
            self.repeat(value[_CHANGES])
            return value[_RESULT]
        return value


class ValuesWithState(ValuesWithChanges):
    """For a state that is a dict, which the tool changes in place."""

    def __init__(self, state: dict[Any, Any]) -> None:
        self.state, self._before = state, snapshot(state)

    def changes(self) -> Any:
        return changes_since(self._before, self.state)

    def repeat(self, changes: Any) -> None:
        self.state.update(copy.deepcopy(changes.get("set", {})))
        for key in changes.get("removed", ()):
            self.state.pop(key, None)


def snapshot(state: Mapping[Any, Any]) -> dict[Any, Any]:
    return {key: typed.encode(value) for key, value in list(state.items())}


def changes_since(before: dict[Any, Any], state: Mapping[Any, Any]) -> dict[str, Any]:
    now = snapshot(state)
    changed = {key: state[key] for key in now if key not in before or before[key] != now[key]}
    found = {"set": changed, "removed": [key for key in before if key not in now]}
    return {key: value for key, value in found.items() if value}
