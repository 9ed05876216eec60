"""Intercepts CrewAI's tools, whether the model calls them natively or in text, and its tool cache."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any

from opentelemetry import trace

from otelreplay.content.values import parse
from otelreplay.intercept.exchange import is_wanted, through
from otelreplay.intercept.frameworks import functions, runs
from otelreplay.intercept.frameworks.framework import Framework
from otelreplay.intercept.frameworks.patching import Altered, method_using, patch_subclasses

_DELEGATION = ("crewai.tools.agent_tools.delegate_work_tool", "crewai.tools.agent_tools.ask_question_tool")


def _delegates(tool: Any) -> bool:
    """Delegation to a local agent runs as usual, so that the calls of that agent are replayed too."""
    return type(tool).__module__ in _DELEGATION and not any(getattr(a, "a2a", None) for a in tool.agents)


def _name(name: str) -> str:
    """Returns the name by which the model knows a tool."""
    return str(sys.modules["crewai.utilities.string_utils"].sanitize_tool_name(name))


def _intercepted(function: Any, tool: Any) -> Any:
    owner = getattr(tool, "_original_tool", None) or tool
    if _delegates(owner) and owner is not tool:  # the call goes on to the owner's `_run`
        return function
    # OpenInference's span has the tool's own name. As the call's handle, that name ties the two together.
    name, traced = _name(tool.name), getattr(trace.get_current_span(), "attributes", {}).get("tool.name")
    handle = traced if traced == tool.name != name else None
    return functions.intercepted(function, name, owner, call_id=handle, only_steers=_delegates(owner))


def _wrapped(usual: Any, call: Callable[..., Any]) -> Any:
    @functools.wraps(usual)
    def run(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        return call(tool, *args, **kwargs) if is_wanted(tool) else usual(tool, *args, **kwargs)

    @functools.wraps(usual)
    async def arun(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await run(tool, *args, **kwargs)

    return arun if inspect.iscoroutinefunction(usual) else run


def _around_method(usual: Any, name: str) -> Any:
    return _wrapped(
        usual, lambda tool, /, *args, **kwargs: _intercepted(usual.__get__(tool), tool)(*args, **kwargs)
    )


def _patch_func(kind: Any, name: str) -> None:
    """Patches a method that calls the tool's `func` itself."""
    usual = method_using(kind, name, "func")

    def call(tool: Any, /, *args: Any, **kwargs: Any) -> Any:
        return usual(Altered(tool, func=_intercepted(tool.func, tool)), *args, **kwargs)

    setattr(kind, name, _wrapped(usual, call))


def patch_tools(module: Any) -> None:
    _name("")  # this fails now if the function has moved
    method_using(module.BaseTool, "run", "_run")
    _patch_func(module.Tool, "run")
    patch_subclasses(module.BaseTool, ("_run", "_arun"), _around_method)


def patch_structured_tools(module: Any) -> None:
    _patch_func(module.CrewStructuredTool, "invoke")
    _patch_func(module.CrewStructuredTool, "ainvoke")


def patch_cache(module: Any) -> None:
    """A hit is a call like any other. The cache stays on, or a recording would run the tool more often."""
    usual = module.CacheHandler.read

    @functools.wraps(usual)
    def read(cache: Any, tool: str, input: str) -> Any:
        found = usual(cache, tool, input)
        # @CrewBase keeps its agents and tasks in a cache of the same class.
        is_for_tools = cache is not getattr(sys.modules.get("crewai.project.utils"), "cache", None)
        if found is None or not is_for_tools or not functions.is_recording() or not is_wanted():
            return found
        return through(functions.begin(_name(tool), parse(input or "{}"), cache), lambda: found)

    module.CacheHandler.read = read


PATCHES = {
    "crewai.tools.base_tool": patch_tools,
    "crewai.tools.structured_tool": patch_structured_tools,
    "crewai.agents.cache.cache_handler": patch_cache,
    "crewai.crew": lambda module: runs.patch_runs(module.Crew, "kickoff", "akickoff"),
    "crewai.agent.core": lambda module: runs.patch_runs(module.Agent, "kickoff", "kickoff_async"),
}
FRAMEWORK = Framework("CrewAI", "crewai", ("crewai.tools.base_tool", "crewai.tools.structured_tool"))
