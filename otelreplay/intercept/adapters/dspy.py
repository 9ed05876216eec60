"""Intercepts DSPy's tools, and keeps its cache out of a recording. `dspy_client` has its model calls."""

import functools
import inspect
import sys
from typing import Any

from otelreplay.intercept.exchange import is_wanted
from otelreplay.intercept.frameworks import functions, runs
from otelreplay.intercept.frameworks.framework import Framework
from otelreplay.intercept.frameworks.patching import Altered, method_using

_TRACEBACK = "_otelreplay_traceback"


def _altered(tool: Any) -> Any:
    """ReAct's `submit` only returns its arguments, so it runs as usual."""
    if not is_wanted(tool):
        return tool
    function, is_submit = _keeping_traceback(tool.func), functions.is_from(tool.func, "dspy.predict.react")
    return Altered(tool, func=functions.intercepted(function, tool.name, tool, only_steers=is_submit))


def _keeping_traceback(function: Any) -> Any:
    """ReAct shows the model a failed tool's traceback. It is kept on the error, for a replay to repeat."""

    def keep(error: Exception) -> None:
        if describe := getattr(sys.modules.get("dspy.utils.exceptions"), "format_error_for_lm", None):
            frames = error.__traceback__
            error.__traceback__ = frames and frames.tb_next  # leaves out the frame of this module
            vars(error)[_TRACEBACK] = describe(error, traceback_frames=5)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            keep(error)
            raise

    @functools.wraps(function)
    async def acall(*args: Any, **kwargs: Any) -> Any:
        try:
            return await function(*args, **kwargs)
        except Exception as error:
            keep(error)
            raise

    return acall if inspect.iscoroutinefunction(function) else call


def patch_tools(module: Any) -> None:
    kind = module.Tool
    usual, ausual = method_using(kind, "__call__", "func"), method_using(kind, "acall", "func")

    @functools.wraps(usual)
    def call(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        return usual(_altered(tool), *args, **kwargs)

    @functools.wraps(ausual)
    async def acall(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await ausual(_altered(tool), *args, **kwargs)

    kind.__call__, kind.acall = call, acall
    module.ToolCalls.ToolCall.execute = _executing(module.ToolCalls.ToolCall.execute)


def _executing(usual: Any) -> Any:
    """An app's own loop runs a call with `execute`, which calls the function past its `Tool`."""
    intercepted = functions.intercepted

    @functools.wraps(usual)
    def execute(call: Any, functions: Any = None) -> Any:
        if functions is None:  # DSPy would look among the caller's variables, but this is now the caller
            frame = sys._getframe(1)
            functions = {call.name: frame.f_locals.get(call.name) or frame.f_globals.get(call.name)}
        if isinstance(functions, list):
            functions = {tool.name: tool.func for tool in reversed(functions)}
        found = functions.get(call.name) if isinstance(functions, dict) else None
        if found is not None and is_wanted():
            functions = {call.name: intercepted(found, call.name, found)}
        return usual(call, functions)

    return execute


def patch_react(module: Any) -> None:
    usual = module.format_error_for_lm

    @functools.wraps(usual)
    def describe(error: BaseException, **options: Any) -> Any:
        return vars(error).get(_TRACEBACK) or usual(error, **options)

    module.format_error_for_lm = describe


def patch_cache(module: Any) -> None:
    """A hit would hide a call, and an answer that a fork made up must not be kept for a later run."""
    for name in ("get", "put"):
        setattr(module.Cache, name, _unless_recording(getattr(module.Cache, name)))


def _unless_recording(usual: Any) -> Any:
    @functools.wraps(usual)
    def method(*args: Any, **kwargs: Any) -> Any:
        return None if functions.is_recording() else usual(*args, **kwargs)

    return method


PATCHES = {
    "dspy.adapters.types.tool": patch_tools,
    "dspy.predict.react": patch_react,
    "dspy.clients.cache": patch_cache,
    "dspy.primitives.module": lambda module: runs.patch_runs(module.Module, "__call__", "acall"),
}
FRAMEWORK = Framework("DSPy", "dspy", ("dspy.adapters.types.tool",))
