"""Where calls are intercepted. A library is patched when it is imported, and stays patched.

With no hook attached, a patch only calls the original.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any

from wrapt import register_post_import_hook

from otelreplay.capture import propagation
from otelreplay.intercept import exchange, hooks, turns
from otelreplay.intercept.adapters import agents, aiohttp, httpx, langchain, tools

_log = logging.getLogger("otelreplay")
_PATCHES = {
    "httpx": httpx.patch,
    "httpx2": httpx.patch,
    "aiohttp": aiohttp.patch,
    "langchain_core.callbacks.manager": langchain.patch_callbacks,
    "langchain_core.tools.base": langchain.patch_tools,
    "langchain_core.language_models.chat_models": langchain.patch_chat_models,
    "langchain_core.language_models.llms": langchain.patch_text_models,
    "langgraph.pregel.main": agents.patch_langgraph,
    "mcp.client.session": tools.patch_mcp,
    "pydantic_ai.toolsets.function": tools.patch_pydantic_ai,
    "pydantic_ai.agent": agents.patch_pydantic_ai,
    "agents.run_internal.tool_execution": tools.patch_agents_tools,
    "agents.run": agents.patch_openai_agents,
}


@functools.cache
def install() -> None:
    propagation.install()
    propagation.carry(hooks.own_blocks)
    propagation.carry(exchange.enclosing)
    propagation.carry(turns.enclosing)
    for module, patch in _PATCHES.items():
        register_post_import_hook(functools.partial(_apply, patch), module)


def _apply(patch: Callable[[Any], None], module: Any) -> None:
    try:
        patch(module)
    except (AttributeError, KeyError) as error:
        _log.warning(
            "otelreplay: calls through this %s are not recorded or replayed (%r)", module.__name__, error
        )
