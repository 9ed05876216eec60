"""Patches the libraries through which an agent calls models and tools.

An adapter is one module and one entry in `ADAPTERS`. Its `PATCHES` maps the name of a library's
module to the function that patches it. That function runs when the module is imported, and the
patch is never removed. While no hook is attached, a patch only calls the original.
"""

import functools
import logging
from collections.abc import Callable
from typing import Any

from wrapt import register_post_import_hook

from otelreplay.capture import propagation
from otelreplay.intercept import exchange, hooks, turns
from otelreplay.intercept.adapters import (
    aiohttp,
    httpx,
    langchain,
    langgraph,
    mcp,
    openai_agents,
    pydantic_ai,
)

_log = logging.getLogger("otelreplay")
ADAPTERS = [
    aiohttp,
    httpx,
    langchain,
    langgraph,
    mcp,
    openai_agents,
    pydantic_ai,
]


@functools.cache
def install() -> None:
    propagation.install()
    propagation.carry(hooks.own_blocks)
    propagation.carry(exchange.enclosing)
    propagation.carry(turns.enclosing)
    for adapter in ADAPTERS:
        for module, patch in adapter.PATCHES.items():
            register_post_import_hook(functools.partial(_apply, patch), module)


def _apply(patch: Callable[[Any], None], module: Any) -> None:
    try:
        patch(module)
    except (AttributeError, KeyError) as error:
        _log.warning(
            "otelreplay: calls through this %s are not recorded or replayed (%r)", module.__name__, error
        )
