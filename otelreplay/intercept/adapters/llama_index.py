"""Intercepts LlamaIndex's tools, for agents that call them natively, in text or from code."""

import copy
import functools
import inspect
import sys
from typing import Any

from otelreplay.content import typed
from otelreplay.content.values import to_text
from otelreplay.conventions.writing import MCP_ERROR
from otelreplay.intercept.exchange import Values, is_wanted
from otelreplay.intercept.frameworks import functions, runs
from otelreplay.intercept.frameworks.framework import Framework
from otelreplay.intercept.frameworks.patching import Altered, method_using, patch_subclasses

_TYPES, _FUNCTION_TOOL = "llama_index.core.tools.types", "llama_index.core.tools.function_tool"
_HANDOFF = "llama_index.core.agent.workflow.multi_agent_workflow"


class _Outputs(Values):
    def __init__(self, name: str) -> None:
        self._name = name

    def given(self, value: Any) -> Any:
        output = sys.modules[_TYPES].ToolOutput
        if isinstance(value, output):
            return value
        return output(tool_name=self._name, content=to_text(value), raw_input={}, raw_output=value)

    def shown(self, value: Any) -> Any:
        return getattr(value, "content", None) or typed.as_json(value)

    def failure(self, value: Any) -> str | None:
        return MCP_ERROR if getattr(value, "is_error", False) else None


def _around_method(usual: Any, name: str) -> Any:
    """Wraps a method of a tool that is no function, such as a query engine."""
    if functions.is_from(usual, _TYPES, _FUNCTION_TOOL):  # these only pass the call on
        return usual

    @functools.wraps(usual)
    def call(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        method = usual.__get__(tool, type(tool))
        if is_wanted(tool):
            named = tool.metadata.get_name()
            method = functions.intercepted(method, named, tool, values=_Outputs(named))
        return method(*args, **kwargs)

    @functools.wraps(usual)
    async def acall(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await call(tool, *args, **kwargs)

    return acall if inspect.iscoroutinefunction(usual) else call


def patch_tools(module: Any) -> None:
    patch_subclasses(module.BaseTool, ("__call__",), _around_method)
    patch_subclasses(module.AsyncBaseTool, ("call", "acall"), _around_method)


def _intercepted(function: Any, tool: Any, values: Values | None = None) -> Any:
    def arguments(*args: Any, **kwargs: Any) -> Any:
        hidden = (tool.ctx_param_name, *(key for key in tool.partial_params if _is_object(kwargs.get(key))))
        given = functions.named(tool.real_fn, args, kwargs)
        return {key: value for key, value in given.items() if key not in hidden}

    name, is_handoff = tool.metadata.get_name(), functions.is_from(tool.real_fn, _HANDOFF)
    return functions.intercepted(
        function, name, tool, arguments=arguments, values=values, only_steers=is_handoff
    )


def _is_object(value: Any) -> bool:
    """A client that the app binds to a tool is no argument of the call."""
    return bool(typed.reprs_in(typed.encode(value)))


def _with_state(tool: Any, context: Any) -> Any:
    """Records what a tool changes in the workflow's `state`, which the next prompt may show."""

    async def run(*args: Any, **kwargs: Any) -> Any:
        async def state() -> Any:
            found = await context.store.get("state", default={})
            return found if isinstance(found, dict) else {}

        async def live(*args: Any, **kwargs: Any) -> Any:
            result = await tool._async_fn(*args, **kwargs)
            values.state = await state()
            return result

        before = await state()
        values = functions.ValuesWithState(own := copy.copy(before))
        result = await _intercepted(live, tool, values)(*args, **kwargs)
        if values.state is own and values.changes():  # the tool did not run, and its changes were repeated
            await context.store.set("state", own)
        return result

    return run


def patch_function_tools(module: Any) -> None:
    kind = module.FunctionTool
    usual, ausual = method_using(kind, "call", "_fn"), method_using(kind, "acall", "_async_fn")

    @functools.wraps(usual)
    def call(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_wanted(tool):
            tool = Altered(tool, _fn=_intercepted(tool._fn, tool))
        return usual(tool, *args, **kwargs)

    @functools.wraps(ausual)
    async def acall(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        if is_wanted(tool):
            context = kwargs.get(tool.ctx_param_name)
            function = _intercepted(tool._async_fn, tool) if context is None else _with_state(tool, context)
            tool = Altered(tool, _async_fn=function)
        return await ausual(tool, *args, **kwargs)

    kind.call, kind.acall = call, acall


PATCHES = {
    _TYPES: patch_tools,
    _FUNCTION_TOOL: patch_function_tools,
    "workflows.workflow": lambda module: runs.patch_runs(getattr(module, "Workflow", None), "run"),
}
FRAMEWORK = Framework("LlamaIndex", "llama_index.core", (_TYPES, _FUNCTION_TOOL))
