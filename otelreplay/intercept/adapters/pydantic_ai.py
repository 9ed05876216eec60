"""Intercepts pydantic-ai's tools inside the framework's own span, and reports each run as a turn."""

import functools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from otelreplay.intercept import turns
from otelreplay.intercept.exchange import athrough, is_wanted, new_turn
from otelreplay.intercept.frameworks.framework import Framework
from otelreplay.intercept.tools import schema_defaults, tool_exchange


def patch_tools(module: Any) -> None:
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


def patch_agents(module: Any) -> None:
    """Every way to run an agent goes through `iter`."""
    usual = module.Agent.iter

    @functools.wraps(usual)
    def iterate(agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        block = usual(agent, *args, **kwargs)
        return (
            _iterated(agent, args[0] if args else kwargs.get("user_prompt"), block)
            if turns.is_wanted()
            else block
        )

    module.Agent.iter = iterate


@asynccontextmanager
async def _iterated(agent: Any, given: Any, block: Any) -> AsyncIterator[Any]:
    turn = new_turn(agent, given)
    with turn.whole(), turn.running():
        async with block as run:
            yield run
        turn.output = run.result and run.result.output


PATCHES = {"pydantic_ai.toolsets.function": patch_tools, "pydantic_ai.agent": patch_agents}
FRAMEWORK = Framework("pydantic-ai", "pydantic_ai", ("pydantic_ai.toolsets.function",))
