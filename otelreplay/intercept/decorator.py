"""`otelreplay.tool`."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, overload

from otelreplay.intercept import holds, hooks
from otelreplay.model.errors import OtelreplayError

if TYPE_CHECKING:
    from otelreplay.intercept.exchange import Exchange

_Function = TypeVar("_Function", bound=Callable[..., Any])


@overload
def tool(function: _Function, /) -> _Function: ...
@overload
def tool(*, name: str | None = None) -> Callable[[_Function], _Function]: ...
def tool(function: Any = None, /, *, name: str | None = None) -> Any:
    """Make a plain function, sync or async, a tool: a step when recorded, and not run when replayed.

    Outside a recording or a replay, it only calls the function.
    """
    if function is None:
        return functools.partial(tool, name=name)
    if not callable(function):
        raise OtelreplayError(f'@tool takes a function; to name the tool, write @tool(name="{function}")')
    name = name or getattr(function, "__name__", type(function).__name__)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise OtelreplayError(f"@tool cannot record the generator {name}; return a list instead")
    holds.note_decorated(name)
    begin = functools.partial(_begin, name, inspect.signature(function))

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if not hooks.current() or (exchange := begin(args, kwargs)) is None:
            return function(*args, **kwargs)
        from otelreplay.intercept.exchange import through

        return through(exchange, lambda: function(*args, **kwargs))

    @functools.wraps(function)
    async def acall(*args: Any, **kwargs: Any) -> Any:
        if not hooks.current() or (exchange := begin(args, kwargs)) is None:
            return await function(*args, **kwargs)
        from otelreplay.intercept.exchange import athrough

        return await athrough(exchange, lambda: function(*args, **kwargs))

    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return acall if is_async else call


def _begin(name: str, signature: inspect.Signature, args: Any, kwargs: Any) -> "Exchange | None":
    from otelreplay.intercept.exchange import is_wanted, open_call
    from otelreplay.intercept.tools import tool_exchange
    from otelreplay.playback.tool_runs import DECLARED

    outer = open_call()
    if not is_wanted() or (outer and outer.call.name == name and outer.owner is not None):
        return None  # a framework's adapter has already intercepted this call
    try:
        arguments, defaults = bound_arguments(signature, args, kwargs)
    except TypeError:
        return None  # the function's own TypeError is clearer
    hold = DECLARED if holds.came_early(holds.decorated.get(name)) else None
    return tool_exchange(name, arguments, defaults=lambda: defaults, hold=hold)


def bound_arguments(
    signature: inspect.Signature, args: Any, kwargs: Any
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns a call's arguments by name, and the function's defaults."""
    bound = signature.bind(*args, **kwargs)
    bound.apply_defaults()
    arguments = {key: value for key, value in bound.arguments.items() if key not in ("self", "cls")}
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments = arguments.pop(parameter.name) | arguments
    defaults = {key: p.default for key, p in signature.parameters.items() if p.default is not p.empty}
    return arguments, defaults
