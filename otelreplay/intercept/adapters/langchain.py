"""Intercepts LangChain's tools, and those of its models that no HTTP adapter would see.

The patches wrap the private methods that subclasses implement. So callbacks, validation and error
handling run as usual, and every span is still emitted.
"""

import functools
import inspect
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextvars import ContextVar
from typing import Any

from otelreplay.capture import open_spans
from otelreplay.content import typed
from otelreplay.conventions.messages import conversation
from otelreplay.conventions.providers import wire
from otelreplay.intercept import hooks
from otelreplay.intercept.exchange import Exchange, Values, athrough, is_wanted, through
from otelreplay.intercept.frameworks.framework import Framework
from otelreplay.intercept.frameworks.patching import patch_subclasses
from otelreplay.intercept.streams import astreamed, streamed
from otelreplay.intercept.tools import schema_defaults, tool_exchange
from otelreplay.model.call import Call

# For these packages, an HTTP adapter records the provider's own response instead.
_OVER_HTTP = ("langchain_openai", "langchain_anthropic", "langchain_google_genai")
_MODEL_METHODS = ("_generate", "_agenerate", "_stream", "_astream")
_call_id: ContextVar[str | None] = ContextVar("otelreplay_tool_call_id", default=None)
_Begin = Callable[[Any, str, tuple[Any, ...], dict[str, Any]], tuple[Exchange, Values] | None]


def patch_callbacks(module: Any) -> None:
    for manager in (module.CallbackManager, module.AsyncCallbackManager):
        for name, kind in (
            ("on_chat_model_start", "llm"),
            ("on_llm_start", "llm"),
            ("on_tool_start", "tool"),
        ):
            setattr(manager, name, _announcing(getattr(manager, name), kind))


def _announcing(usual: Any, kind: str) -> Any:
    @functools.wraps(usual)
    def start(*args: Any, **kwargs: Any) -> Any:
        if not hooks.current():
            return usual(*args, **kwargs)
        _call_id.set(kwargs.get("tool_call_id"))
        with open_spans.announcing(kind):
            return usual(*args, **kwargs)

    @functools.wraps(usual)
    async def astart(*args: Any, **kwargs: Any) -> Any:
        if not hooks.current():
            return await usual(*args, **kwargs)
        _call_id.set(kwargs.get("tool_call_id"))
        with open_spans.announcing(kind):
            return await usual(*args, **kwargs)

    return astart if inspect.iscoroutinefunction(usual) else start


def patch_tools(module: Any) -> None:
    _patch_subclasses(module.BaseTool, ("_run", "_arun"), functools.partial(_begin_tool, module))


def patch_chat_models(module: Any) -> None:
    _patch_subclasses(module.BaseChatModel, _MODEL_METHODS, _begin_model)


def patch_text_models(module: Any) -> None:
    _patch_subclasses(module.BaseLLM, _MODEL_METHODS, _begin_model)


def _patch_subclasses(base: Any, names: tuple[str, ...], begin: _Begin) -> None:
    patch_subclasses(base, names, lambda usual, name: _wrapped(usual, name, begin))


def _wrapped(usual: Any, name: str, begin: _Begin) -> Any:
    def begun(owner: Any, args: Any, kwargs: Any) -> tuple[Exchange, Values] | None:
        return begin(owner, name, args, kwargs) if is_wanted(owner) else None

    def call(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        run = functools.partial(usual, self, *args, **kwargs)
        return through(found[0], run, found[1]) if (found := begun(self, args, kwargs)) else run()

    async def acall(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        run = functools.partial(usual, self, *args, **kwargs)
        return await (athrough(found[0], run, found[1]) if (found := begun(self, args, kwargs)) else run())

    def stream(self: Any, /, *args: Any, **kwargs: Any) -> Iterator[Any]:
        run = functools.partial(usual, self, *args, **kwargs)
        return streamed(found[0], run, found[1]) if (found := begun(self, args, kwargs)) else run()

    def astream(self: Any, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        run = functools.partial(usual, self, *args, **kwargs)
        return astreamed(found[0], run, found[1]) if (found := begun(self, args, kwargs)) else run()

    kinds = {"_stream": stream, "_astream": astream, "_arun": acall, "_agenerate": acall}
    return functools.wraps(usual)(kinds.get(name, call))


class _ToolValues(Values):
    def __init__(self, tool: Any) -> None:
        self._has_artifact = tool.response_format == "content_and_artifact"

    def given(self, value: Any) -> Any:
        return (value, None) if self._has_artifact and not isinstance(value, tuple) else value

    def shown(self, value: Any) -> Any:
        return typed.as_json(value[0] if self._has_artifact else value)


def _begin_tool(module: Any, tool: Any, method: str, args: Any, kwargs: Any) -> tuple[Exchange, Values]:
    config = module._get_runnable_config_param(getattr(tool, method))
    arguments = {key: value for key, value in tool._filter_injected_args(kwargs).items() if key != config}
    injected = [value for key, value in kwargs.items() if key not in arguments and key != config]
    if args:
        arguments = dict(zip(tool.args, args, strict=False)) | arguments
    handles = [_call_id.get(), *_message_ids(injected)]
    exchange = tool_exchange(tool.name, arguments, tool, handles, lambda: schema_defaults(tool.args))
    return exchange, _ToolValues(tool)


def _message_ids(injected: list[Any]) -> Iterator[str | None]:
    """Yields the ids of the state's messages.

    A handoff returns them, and with the recorded ids the graph would hold each message twice.
    """
    for value in injected:
        state = getattr(value, "state", value)
        messages = state.get("messages") if isinstance(state, dict) else getattr(state, "messages", state)
        if isinstance(messages, list):
            yield from (getattr(message, "id", None) for message in messages)


class _ModelValues(Values):
    def __init__(self, is_stream: bool) -> None:
        self._is_stream = is_stream

    def given(self, value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        messages, outputs = (sys.modules[f"langchain_core.{name}"] for name in ("messages", "outputs"))
        if self._is_stream:
            return outputs.ChatGenerationChunk(message=messages.AIMessageChunk(**value))
        return outputs.ChatResult(generations=[outputs.ChatGeneration(message=messages.AIMessage(**value))])

    def shown(self, value: Any) -> Any:
        parts = [sum(value[1:], value[0])] if self._is_stream else value.generations
        flat = [one for part in parts for one in (part if isinstance(part, list) else [part])]
        return conversation(_as_chat([getattr(one, "message", one.text) for one in flat], "assistant"))


def _begin_model(model: Any, method: str, args: Any, kwargs: Any) -> tuple[Exchange, Values] | None:
    if any(kind.__module__.startswith(_OVER_HTTP) for kind in type(model).__mro__):
        return None
    options = {key: value for key, value in kwargs.items() if key != "run_manager" and value is not None}
    given = (
        args[0] if args else next(options.pop(k) for k in ("messages", "prompts", "prompt") if k in options)
    )
    if len(args) > 1 and args[1]:
        options["stop"] = args[1]
    own = {
        key: item for key, item in model._identifying_params.items() if isinstance(item, str | int | float)
    }
    known = {key[3:]: item for key, item in model._get_ls_params().items() if item is not None}
    request = own | {key: known[key] for key in ("temperature", "max_tokens") if key in known} | options
    request |= {"model": known.get("model_name") or type(model).__name__}
    request |= {"messages": _as_chat(given if isinstance(given, list) else [given], "user")}
    if is_stream := method.endswith("stream"):
        request["stream"] = True
    call = Call(kind="llm", name=wire.LANGCHAIN, request=typed.as_json(request))
    return Exchange(call, model), _ModelValues(is_stream)


def _as_chat(messages: list[Any], role: str) -> list[Any]:
    convert = sys.modules["langchain_core.messages"].convert_to_openai_messages
    return [
        one
        for message in messages
        for one in ([{"role": role, "content": message}] if isinstance(message, str) else convert([message]))
    ]


PATCHES = {
    "langchain_core.callbacks.manager": patch_callbacks,
    "langchain_core.tools.base": patch_tools,
    "langchain_core.language_models.chat_models": patch_chat_models,
    "langchain_core.language_models.llms": patch_text_models,
}
FRAMEWORK = Framework("LangChain", "langchain_core", ("langchain_core.tools.base",))
