"""Patches the libraries through which an agent calls models and tools.

An adapter is one module and one entry in `ADAPTERS`. Its `PATCHES` maps the name of a library's
module to the function that patches it. That function runs when the module is imported, and the
patch is never removed. While no hook is attached, a patch only calls the original.

An adapter of tools also declares a `FRAMEWORK`, which names the patches that a replay cannot do without.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any

from wrapt import register_post_import_hook

from otelreplay.capture import propagation
from otelreplay.intercept import exchange, holds, hooks, turns
from otelreplay.intercept.adapters import (
    agent_framework,
    agno,
    aiohttp,
    crewai,
    dspy,
    dspy_client,
    google_adk,
    httpx,
    langchain,
    langgraph,
    llama_index,
    mcp,
    network,
    openai_agents,
    pydantic_ai,
    smolagents,
    strands,
)
from otelreplay.intercept.frameworks import framework, runs

_log = logging.getLogger("otelreplay")
ADAPTERS = [
    agent_framework,
    agno,
    aiohttp,
    crewai,
    dspy,
    dspy_client,
    google_adk,
    httpx,
    langchain,
    langgraph,
    llama_index,
    mcp,
    network,
    openai_agents,
    pydantic_ai,
    smolagents,
    strands,
]


@functools.cache
def install() -> None:
    propagation.install()
    propagation.carry(hooks.own_blocks)
    propagation.carry(exchange.enclosing)
    propagation.carry(turns.enclosing)
    propagation.carry(runs.enclosing)
    for adapter in ADAPTERS:
        if declared := getattr(adapter, "FRAMEWORK", None):
            framework.known.append(declared)
        for module, patch in adapter.PATCHES.items():
            holds_tools = declared is not None and module in declared.needed
            register_post_import_hook(functools.partial(_apply, patch, holds_tools), module)


def _apply(patch: Callable[[Any], None], holds_tools: bool, module: Any) -> None:
    try:
        patch(module)
    except Exception as error:  # a library that has changed must not break the app's import
        if holds_tools:
            holds.note_failed(module.__name__)
        _log.warning(
            "otelreplay: calls through this %s are not recorded or replayed (%r)", module.__name__, error
        )
    else:
        if holds_tools:
            holds.note_patched(module.__name__)
