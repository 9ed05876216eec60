"""Intercepts Agno's tools, inside their hooks, and keeps its disk caches out of a recording."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from otelreplay.content import typed
from otelreplay.content.values import to_text
from otelreplay.intercept.exchange import is_wanted
from otelreplay.intercept.frameworks import functions, runs
from otelreplay.intercept.frameworks.framework import Framework
from otelreplay.intercept.frameworks.patching import Altered, method_using

_CONTEXTS = {"agent", "team", "run_context", "_agno_agent", "_agno_team", "_agno_run_context"}


class _Results(functions.ValuesWithState):
    def shown(self, value: Any) -> Any:
        if isinstance(value, list) and any(map(_is_event, value)):  # a member's run, as a stream
            texts = (
                getattr(item, "content", item) for item in value if not _is_event(item) or _is_text(item)
            )
            return "".join(to_text(typed.as_json(text)) for text in texts if text is not None)
        return typed.as_json(value.content if type(value).__name__ == "ToolResult" else value)


def _is_event(item: Any) -> bool:
    return type(item).__module__.startswith("agno.run.")


def _is_text(event: Any) -> bool:
    """The model reads only these events. The others hold ids and times."""
    return type(event).__name__ in ("RunContentEvent", "CustomEvent", "WorkflowCompletedEvent")


def _only_steers(function: Any) -> bool:
    """A team's tasks and delegation run as usual, so that the calls of local members are replayed too."""
    delegates = function.name.startswith("delegate_task_to_member")
    home = "agno.team._default_tools" if delegates else "agno.team._task_tools"
    return functions.is_from(function.entrypoint, home) and _is_local(function._team)


def _is_local(agent: Any) -> bool:
    members = getattr(agent, "members", None) or []
    is_remote = any(kind.__name__ == "BaseRemote" for kind in type(agent).__mro__)
    return not is_remote and isinstance(members, list) and all(map(_is_local, members))


@contextmanager
def _intercepting(call: Any) -> Iterator[None]:
    """Agno makes one `FunctionCall` for each call, so no other thread sees its function change."""
    function = call.function
    if not is_wanted(function) or function.entrypoint is None:
        yield
        return
    injected = call._build_entrypoint_args()
    contexts = (function._run_context, function._agent, function._team)
    is_given_state = any(
        key in _CONTEXTS or any(v is c for c in contexts if c) for key, v in injected.items()
    )
    state = getattr(function._run_context, "session_state", None) if is_given_state else None
    values = _Results(state if isinstance(state, dict) else {})
    entrypoint = functions.intercepted(
        function.entrypoint,
        function.name,
        function,
        call_id=call.call_id,
        injected=injected,
        values=values,
        only_steers=_only_steers(function),
    )
    is_stream = functions.is_generator(function.entrypoint)  # Agno caches no generator
    is_cached = function.cache_results and not (is_stream or functions.is_recording())
    vars(call)["function"] = Altered(function, entrypoint=entrypoint, cache_results=is_cached)
    try:
        yield
    finally:
        vars(call)["function"] = function


def patch_tools(module: Any) -> None:
    kind = module.FunctionCall
    method_using(kind, "_build_entrypoint_args", "entrypoint")
    usual, ausual = (
        method_using(kind, "_execute", "entrypoint"),
        method_using(kind, "_aexecute", "entrypoint"),
    )

    @functools.wraps(usual)
    def execute(call: Any) -> Any:
        with _intercepting(call):
            return usual(call)

    @functools.wraps(ausual)
    async def aexecute(call: Any) -> Any:
        with _intercepting(call):
            return await ausual(call)

    kind._execute, kind._aexecute = execute, aexecute


def patch_model_cache(module: Any) -> None:
    usual = module.Model._get_cached_model_response

    @functools.wraps(usual)
    def cached(*args: Any, **kwargs: Any) -> Any:
        return None if functions.is_recording() else usual(*args, **kwargs)

    module.Model._get_cached_model_response = cached


PATCHES = {
    "agno.tools.function": patch_tools,
    "agno.models.base": patch_model_cache,
    "agno.agent.agent": lambda module: runs.patch_runs(module.Agent, "run", "arun"),
    "agno.team.team": lambda module: runs.patch_runs(module.Team, "run", "arun"),
    "agno.workflow.workflow": lambda module: runs.patch_runs(module.Workflow, "run", "arun"),
}
FRAMEWORK = Framework("Agno", "agno", ("agno.tools.function",))
