"""Intercepts the tools of Microsoft Agent Framework, and turns on the content of its spans."""

import functools
import sys
from types import SimpleNamespace
from typing import Any

from opentelemetry import trace

from otelreplay.capture import providers
from otelreplay.content import typed
from otelreplay.intercept import hooks
from otelreplay.intercept.exchange import Hook, athrough, is_wanted
from otelreplay.intercept.frameworks import functions
from otelreplay.intercept.frameworks.framework import Framework
from otelreplay.intercept.frameworks.patching import method_using
from otelreplay.model.call import Call

_CONTENT = "$content"


class _Results(functions.ValuesWithState):
    """The framework's `Content` is no data class, so it is stored as its own dict."""

    def __init__(self, context: Any) -> None:
        super().__init__(getattr(getattr(context, "session", None), "state", {}))
        self._content = sys.modules["agent_framework._types"].Content

    def _plain(self, value: Any) -> Any:
        if type(value) is list:
            return [self._plain(item) for item in value]
        return {_CONTENT: value.to_dict()} if isinstance(value, self._content) else value

    def _rebuilt(self, value: Any) -> Any:
        if type(value) is list:
            return [self._rebuilt(item) for item in value]
        is_content = isinstance(value, dict) and value.keys() == {_CONTENT}
        return self._content.from_dict(value[_CONTENT]) if is_content else value

    def stored(self, value: Any) -> Any:
        return super().stored(self._plain(value))

    def given(self, value: Any) -> Any:
        return self._rebuilt(super().given(value))

    def shown(self, value: Any) -> Any:
        return typed.as_json(self._plain(value))


def _runs_local_agent(tool: Any) -> bool:
    return type(getattr(tool, "_wrapped_agent", None)).__module__ == "agent_framework._agents"


def patch_tools(module: Any) -> None:
    method_using(module.FunctionTool, "invoke", "_invoke_function")
    usual = module.FunctionTool._invoke_function

    @functools.wraps(usual)
    async def invoke_function(tool: Any, call_kwargs: Any) -> Any:
        run = functools.partial(usual, tool, call_kwargs)
        if not is_wanted(tool):
            return await run()
        arguments = dict(call_kwargs)
        results = _Results(arguments.pop(tool._context_parameter_name, None))
        call_id = getattr(trace.get_current_span(), "attributes", {}).get("gen_ai.tool.call.id")
        exchange = functions.begin(tool.name, arguments, tool, call_id, only_steers=_runs_local_agent(tool))
        return await athrough(exchange, run, results)

    module.FunctionTool._invoke_function = invoke_function


def _follows_first_release() -> bool:
    """A recording of the first release has no such content, so a replay of it must not add any."""
    call = Call(kind="llm", name="", request=None, is_new_kind=True)
    probe: Any = SimpleNamespace(call=call, owner=None)
    return any(isinstance(hook, Hook) and hook.bypasses(probe) for hook in hooks.current())


def patch_settings(module: Any) -> None:
    """The framework reads ENABLE_SENSITIVE_DATA once, which may be before a recording begins."""
    kind = module.ObservabilitySettings
    usual = kind.SENSITIVE_DATA_ENABLED.fget
    kind.SENSITIVE_DATA_ENABLED = property(
        lambda settings: (
            usual(settings) or (settings.ENABLED and providers.is_complete() and not _follows_first_release())
        )
    )


PATCHES = {"agent_framework._tools": patch_tools, "agent_framework.observability": patch_settings}
FRAMEWORK = Framework("Microsoft Agent Framework", "agent_framework", ("agent_framework._tools",))
