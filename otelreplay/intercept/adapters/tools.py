"""Tools of MCP, pydantic-ai and OpenAI Agents. Each seam lies inside the framework's own span."""

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any

from otelreplay.content import typed
from otelreplay.content.values import parse, to_text
from otelreplay.conventions.messages import tool_result
from otelreplay.conventions.writing import MCP_ERROR
from otelreplay.intercept.exchange import Exchange, Values, athrough, is_wanted
from otelreplay.model.call import Call


def tool_exchange(
    name: str,
    arguments: Any,
    owner: object = None,
    handles: Sequence[str | None] = (),
    defaults: Callable[[], Any] = dict,
) -> Exchange:
    """The first handle is the id of the model's tool call."""
    known = [str(handle or "") for handle in handles] if any(handles) else []
    with typed.collecting() as objects:
        request = typed.as_json(arguments)
    exchange = Exchange(Call(kind="tool", name=name, request=request, handles=known), owner, defaults)
    exchange.note_arguments(objects)
    return exchange


def schema_defaults(properties: Any) -> dict[str, Any]:
    return {key: field["default"] for key, field in (properties or {}).items() if "default" in field}


class _McpValues(Values):
    def given(self, value: Any) -> Any:
        types = sys.modules["mcp.client.session"].types
        if isinstance(value, types.Result):
            return value
        failed = isinstance(value, dict) and value.keys() == {MCP_ERROR}
        content = [types.TextContent(type="text", text=to_text(value[MCP_ERROR] if failed else value))]
        structured = value if isinstance(value, dict) and not failed else None
        return types.CallToolResult(content=content, structuredContent=structured, isError=failed)

    def failure(self, value: Any) -> str | None:
        return MCP_ERROR if getattr(value, "is_error", False) else None

    def shown(self, value: Any) -> Any:
        result = value.model_dump(mode="json", by_alias=True, exclude_none=True)
        return tool_result(result["content"]) if result.get("content") else result.get("structuredContent")


def patch_mcp(module: Any) -> None:
    usual = module.ClientSession.call_tool

    @functools.wraps(usual)
    async def call_tool(session: Any, name: str, arguments: Any = None, *args: Any, **kwargs: Any) -> Any:
        run = functools.partial(usual, session, name, arguments, *args, **kwargs)
        if not is_wanted():
            return await run()
        return await athrough(tool_exchange(name, arguments or {}), run, _McpValues())

    module.ClientSession.call_tool = call_tool


def patch_pydantic_ai(module: Any) -> None:
    usual = module.FunctionToolset.call_tool

    @functools.wraps(usual)
    async def call_tool(toolset: Any, name: str, tool_args: Any, ctx: Any, tool: Any) -> Any:
        run = functools.partial(usual, toolset, name, tool_args, ctx, tool)
        if not is_wanted():
            return await run()
        schema = tool.tool_def.parameters_json_schema
        defaults = functools.partial(schema_defaults, schema.get("properties"))
        return await athrough(tool_exchange(name, tool_args, tool, [ctx.tool_call_id], defaults), run)

    module.FunctionToolset.call_tool = call_tool


class _AgentsValues(Values):
    def __init__(self, result: Any) -> None:
        self._result = result

    def stored(self, value: Any) -> Any:
        return value if value.is_sdk_generated_error else value.output

    def given(self, value: Any) -> Any:
        return value if isinstance(value, self._result) else self._result(value)

    def failure(self, value: Any) -> str | None:
        return MCP_ERROR if value.is_sdk_generated_error else None  # the SDK caught what the tool raised

    def shown(self, value: Any) -> Any:
        return str(value.output)  # as the model reads it


def patch_agents_tools(module: Any) -> None:
    """A handoff is no function tool, so it runs as ever."""
    home: Any = sys.modules["agents.tool"]
    usual, values = (
        home._invoke_function_tool_with_metadata,
        _AgentsValues(home._FunctionToolInvocationResult),
    )

    @functools.wraps(usual)
    async def invoke(*, function_tool: Any, context: Any, arguments: str) -> Any:
        run = functools.partial(usual, function_tool=function_tool, context=context, arguments=arguments)
        if not is_wanted():
            return await run()
        given = parse(arguments or "{}")
        exchange = tool_exchange(function_tool.name, given, function_tool, [context.tool_call_id])
        return await athrough(exchange, run, values)

    home._invoke_function_tool_with_metadata = module._invoke_function_tool_with_metadata = invoke
