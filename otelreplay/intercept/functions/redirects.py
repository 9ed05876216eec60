"""Redirects a function's calls by replacing its code.

Replacing a module's attribute would miss the references that the app already holds: in a dict, a closure, a
partial or a bound method. The function object is the one thing that all of them share.
"""

import functools
import inspect
from collections.abc import Callable
from types import CodeType, FunctionType
from typing import Any

_PLACEHOLDER = "the redirect"
_ORIGINAL = "_otelreplay_original"
Handler = Callable[["Redirect", tuple[Any, ...], dict[str, Any]], Any]


class Redirect:
    """Sends each call of `function` to `handler`. For an async function, that returns an awaitable."""

    def __init__(self, function: FunctionType, name: str, handler: Handler) -> None:
        self.function, self.name, self._handler = function, name, handler
        self.original = FunctionType(
            function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
        )
        self.original.__kwdefaults__ = function.__kwdefaults__
        self.original.__qualname__ = function.__qualname__
        vars(self.original)[_ORIGINAL] = True
        self.signature = inspect.signature(self.original)
        self.is_async = inspect.iscoroutinefunction(self.original)
        code = _forwarding_code(function.__code__)
        constants = tuple(self if each == _PLACEHOLDER else each for each in code.co_consts)
        function.__code__ = code.replace(
            co_consts=constants,
            # These keep tracebacks and `inspect.getsource` pointing at the app's own source.
            co_name=function.__code__.co_name,
            co_qualname=function.__code__.co_qualname,
            co_filename=function.__code__.co_filename,
            co_firstlineno=function.__code__.co_firstlineno,
        )

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._handler(self, args, kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        """cloudpickle sends a function's constants to another process, which then calls the original."""
        return functools.partial, (self.original,)

    def undo(self) -> None:
        self.function.__code__ = self.original.__code__


def can_redirect(function: FunctionType) -> bool:
    """A generator has no single result to record."""
    is_generator = function.__code__.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)
    return not is_generator and _ORIGINAL not in vars(function)


def _forwarding_code(code: CodeType) -> CodeType:
    """Compiles code with the same parameters and free variables, which only passes its arguments on.

    The parameters are kept because frameworks build a tool's schema from them.
    """
    names = iter(code.co_varnames)
    positional = [next(names) for _ in range(code.co_argcount)]
    keywords = [next(names) for _ in range(code.co_kwonlyargcount)]
    rest = [f"*{next(names)}"] if code.co_flags & inspect.CO_VARARGS else []
    options = [f"**{next(names)}"] if code.co_flags & inspect.CO_VARKEYWORDS else []
    declared = [*positional, *(rest or (["*"] if keywords else [])), *keywords, *options]
    if code.co_posonlyargcount:
        declared.insert(code.co_posonlyargcount, "/")
    passed = ", ".join([*positional, *rest, *(f"{name}={name}" for name in keywords), *options])
    free = ", ".join(code.co_freevars)
    define, wait = ("async def", "await ") if code.co_flags & inspect.CO_COROUTINE else ("def", "")
    body = f"{f'nonlocal {free}; ' if free else ''}return {wait}{_PLACEHOLDER!r}.__call__({passed})"
    source = f"def outer({free}):\n {define} forward({', '.join(declared)}): {body}"
    return _inner_code(_inner_code(compile(source, "<otelreplay>", "exec")))


def _inner_code(code: CodeType) -> CodeType:
    return next(each for each in code.co_consts if isinstance(each, CodeType))
