"""Intercepts the tool calls of an MCP client session."""

import functools
import sys
from typing import Any

from otelreplay.content.values import to_text
from otelreplay.conventions.messages import tool_result
from otelreplay.conventions.writing import MCP_ERROR
from otelreplay.intercept.exchange import Values, athrough, is_wanted
from otelreplay.intercept.frameworks.framework import Framework
from otelreplay.intercept.tools import tool_exchange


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


def patch_session(module: Any) -> None:
    usual = module.ClientSession.call_tool

    @functools.wraps(usual)
    async def call_tool(session: Any, name: str, arguments: Any = None, *args: Any, **kwargs: Any) -> Any:
        run = functools.partial(usual, session, name, arguments, *args, **kwargs)
        if not is_wanted():
            return await run()
        return await athrough(tool_exchange(name, arguments or {}), run, _McpValues())

    module.ClientSession.call_tool = call_tool


PATCHES = {"mcp.client.session": patch_session}
FRAMEWORK = Framework("the MCP SDK", "mcp", tuple(PATCHES), sign="ClientSession")
