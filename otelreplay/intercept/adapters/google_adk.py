"""Intercepts the tools and code executors of Google's Agent Development Kit.

A tool steers its agent through `tool_context.actions`. Those are recorded with its result, so a replay
repeats a transfer, an exit from a loop and a change of state without running the tool.
"""

import functools
from typing import Any

from otelreplay.intercept.exchange import Values, athrough, is_wanted, through
from otelreplay.intercept.frameworks import functions
from otelreplay.intercept.frameworks.framework import Framework
from otelreplay.intercept.frameworks.patching import patch_subclasses

# Any other agent, such as a remote one, may have effects that no adapter sees.
_LOCAL_AGENTS = {f"google.adk.agents.{name}_agent" for name in ("llm", "sequential", "parallel", "loop")}
_TOOLS = "google.adk.tools"
_STEERING = (
    *(f"{_TOOLS}.{name}_tool" for name in ("transfer_to_agent", "exit_loop", "set_model_response")),
    "google.adk.agents.llm.task._finish_task_tool",
)


class _Actions(functions.ValuesWithChanges):
    def __init__(self, context: Any) -> None:
        self._context = context
        self._before = functions.snapshot(self._now())

    def _now(self) -> dict[str, Any]:
        self._context.state.has_delta()  # this notes the changes inside the state's lists and dicts
        return {key: value for key, value in self._context.actions if value not in (None, {})}

    def changes(self) -> Any:
        return functions.changes_since(self._before, self._now()).get("set")

    def repeat(self, changes: Any) -> None:
        for key, value in changes.items():
            if key == "state_delta":
                self._context.state.update(value)
            else:
                setattr(self._context.actions, key, value)


def _is_local(agent: Any) -> bool:
    return type(agent).__module__ in _LOCAL_AGENTS and all(map(_is_local, agent.sub_agents))


def _only_steers(tool: Any, method: Any) -> bool:
    if functions.is_from(method, f"{_TOOLS}.agent_tool"):
        return _is_local(tool.agent)
    is_function = functions.is_from(method, f"{_TOOLS}.function_tool")
    return functions.is_from(tool.func if is_function else method, *_STEERING)


def _arguments(tool: Any, args: Any, context: Any) -> Any:
    """The tool itself asks for a confirmation, so a call with another reply is another call."""
    if (reply := getattr(context, "tool_confirmation", None)) is not None:
        return args | {"$confirmation": "given" if reply.confirmed else "refused"}
    return args | {"$confirmation": "required"} if getattr(tool, "_require_confirmation", False) else args


def _wrapped_tool(usual: Any, name: str) -> Any:
    @functools.wraps(usual)
    async def run_async(tool: Any, /, args: Any, tool_context: Any, **kwargs: Any) -> Any:
        run = functools.partial(usual, tool, args=args, tool_context=tool_context, **kwargs)
        if not is_wanted(tool):
            return await run()
        actions = _Actions(tool_context) if tool_context is not None else Values()
        call_id = getattr(tool_context, "function_call_id", None)
        given, only_steers = _arguments(tool, args, tool_context), _only_steers(tool, usual)
        exchange = functions.begin(tool.name, given, tool, call_id, only_steers=only_steers)
        return await athrough(exchange, run, actions)

    return run_async


def _wrapped_executor(usual: Any, name: str) -> Any:
    @functools.wraps(usual)
    def execute_code(executor: Any, invocation_context: Any, code_execution_input: Any) -> Any:
        run = functools.partial(usual, executor, invocation_context, code_execution_input)
        if not is_wanted(executor):
            return run()
        given = {"code": code_execution_input.code, "files": code_execution_input.input_files}
        return through(functions.begin("execute_code", given, executor), run)

    return execute_code


def patch_tools(module: Any) -> None:
    patch_subclasses(module.BaseTool, ("run_async",), _wrapped_tool)


def patch_executors(module: Any) -> None:
    patch_subclasses(module.BaseCodeExecutor, ("execute_code",), _wrapped_executor)


PATCHES = {
    "google.adk.tools.base_tool": patch_tools,
    "google.adk.code_executors.base_code_executor": patch_executors,
}
FRAMEWORK = Framework("Google ADK", "google.adk", tuple(PATCHES))
