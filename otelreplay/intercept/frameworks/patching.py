"""Ways to reach the place where a framework runs a tool.

Each raises `AttributeError` if the framework has moved that place, so that a replay can refuse to go on.
"""

import functools
import inspect
from collections.abc import Callable
from typing import Any


class Altered:
    """Behaves as an object does, except for some of its attributes.

    A framework's method that gets this as `self` still validates, counts and reports the call. The tool
    itself is not changed, since other threads may be using it.
    """

    def __new__(cls, original: Any, /, **attributes: Any) -> Any:
        return object.__new__(_named(type(original).__name__))

    def __init__(self, original: Any, /, **attributes: Any) -> None:
        vars(self).update(attributes, _otelreplay_original=original)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._otelreplay_original, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._otelreplay_original, name, value)

    def __eq__(self, other: object) -> bool:
        return bool(self._otelreplay_original == getattr(other, "_otelreplay_original", other))

    def __hash__(self) -> int:
        return hash(self._otelreplay_original)

    def __repr__(self) -> str:
        return repr(self._otelreplay_original)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return self._otelreplay_original.__class__


@functools.cache
def _named(name: str) -> type:
    """An instrumentation may name a span after `type(self)`."""
    return type(name, (Altered,), {})


def method_using(kind: Any, name: str, attribute: str) -> Any:
    """Returns a method, after checking that it still finds the tool's function under this attribute."""
    method = getattr(kind, name)
    if not _uses(inspect.unwrap(method).__code__, attribute):
        raise AttributeError(f"{kind.__name__}.{name} no longer uses {attribute}")
    return method


def _uses(code: Any, attribute: str) -> bool:
    return attribute in code.co_names or any(
        _uses(inner, attribute) for inner in code.co_consts if inspect.iscode(inner)
    )


def patch_subclasses(base: Any, names: tuple[str, ...], wrap: Callable[[Any, str], Any]) -> None:
    """Wraps these methods in the subclasses that already exist and in any that are defined later."""
    done: dict[int, Any] = {}  # it keeps the wrappers alive, so that their ids are not reused
    for name in names:
        inspect.getattr_static(base, name)  # this raises if the method has moved

    def patch(kind: Any) -> None:
        for name in names:
            found = inspect.getattr_static(kind, name)  # it may come from a mixin
            inherited = inspect.getattr_static(base, name)  # an instrumentor may have replaced it since
            if isinstance(found, staticmethod | classmethod):
                found = _as_method(found)
            if inspect.isfunction(found) and found is not inherited and id(found) not in done:
                setattr(kind, name, wrapper := wrap(found, name))
                done[id(wrapper)] = wrapper
        for below in type.__subclasses__(kind):
            patch(below)

    def init_subclass(kind: Any, /, **options: Any) -> None:
        (usual.__get__(None, kind) if usual else super(base, kind).__init_subclass__)(**options)
        patch(kind)

    usual = vars(base).get("__init_subclass__")
    base.__init_subclass__ = classmethod(init_subclass)
    patch(base)


def _as_method(found: Any) -> Any:
    """Turns a static method or a class method into an ordinary one with the same parameters."""

    def method(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return found.__get__(self, type(self))(*args, **kwargs)

    async def amethod(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await method(self, *args, **kwargs)

    made: Any = amethod if inspect.iscoroutinefunction(found.__func__) else method
    signature = inspect.signature(found.__get__(None, object))
    first = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    made.__signature__ = signature.replace(parameters=[first, *signature.parameters.values()])
    made.__annotations__, made.__doc__ = found.__func__.__annotations__, found.__func__.__doc__
    return made
