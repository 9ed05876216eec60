"""Recognises the HTTP requests that are model calls, and reads them as steps."""

import re
from typing import Any

from otelreplay.conventions.attributes import table, text
from otelreplay.conventions.messages import conversation, definitions
from otelreplay.conventions.providers import anthropic, gemini, opaque, openai_chat, openai_responses
from otelreplay.conventions.providers.base import Json, listed_tools
from otelreplay.conventions.providers.registry import FORMATS, format_of
from otelreplay.model.step import Step

CHAT, RESPONSES = openai_chat.CHAT.name, openai_responses.RESPONSES.name
MESSAGES, GEMINI = anthropic.MESSAGES.name, gemini.GENERATE.name
OPAQUE = opaque.OPAQUE.name
LANGCHAIN = "langchain"  # a model with no HTTP API, whose request is stored in OpenAI's chat format

responses_messages = openai_responses.responses_messages

_ENDPOINTS = [(pattern, each, key) for each in FORMATS for pattern, key in each.endpoints.items()]
_BY_GROUP = {f"endpoint{at}": endpoint for at, endpoint in enumerate(_ENDPOINTS)}
_PATH = re.compile("(?:" + "|".join(f"(?P<{group}>{each[0]})" for group, each in _BY_GROUP.items()) + ")/?$")
_PROVIDERS = {each.name: each.provider for each in FORMATS}
_DEPLOYMENT = re.compile(r"(?i)(?:models?|deployments|endpoints|engines)/([^/]+?)(?=/|:[a-z]+$|$)")
_DEFINED = ("type", "function", "name", "description", "parameters", "input_schema")


def may_be_model_call(method: str, path: str) -> bool:
    return method.upper() == "POST" and _PATH.search(path) is not None


def model_call(path: str, body: Any) -> tuple[str, Json] | None:
    """Returns the API's name, and the body with what the path adds. The host and the query are ignored."""
    found = _PATH.search(path)
    if found is None or not isinstance(body, dict):
        return None
    _, wire_format, needed = _BY_GROUP[str(found.lastgroup)]
    body = wire_format.with_path(path, body)
    is_call = (not needed or needed in body) and wire_format.names_model(body)
    return (wire_format.name, body) if is_call else None


def deployment_in(path: str) -> str:
    """Returns the model or deployment that a URL's path names. It may differ from the body's model."""
    return "/".join(_DEPLOYMENT.findall(path))


def is_embedding(api: str) -> bool:
    return api.endswith(".embeddings")


def is_opaque(api: str) -> bool:
    return any(api == each.name for each in opaque.FORMATS)


def provider_of(api: str) -> str:
    return _PROVIDERS.get(api) or api.partition(".")[0]


def asked(api: str, body: Json) -> Step:
    """Returns a step that holds a request's model, messages, tools and parameters."""
    wire_format = format_of(api)
    content_key = next((key for key in wire_format.content_keys if key in body), "")
    system_key = next((key for key in wire_format.system_keys if body.get(key)), "")
    empty_keys = (key for key in wire_format.system_keys if not body.get(key))
    read = (*wire_format.not_parameters, content_key, system_key, *empty_keys)
    content = body.get(content_key, [])
    if not is_embedding(api):
        content, system = wire_format.request_messages(content, body.get(system_key))
        content = conversation(content, "user", system)
    return Step(
        trace_id="",
        span_id="",
        kind="embedding" if is_embedding(api) else "llm",
        name=api,
        start_ns=0,
        end_ns=0,
        model=str(body.get("model") or "") or None,
        parameters=wire_format.parameters({key: value for key, value in body.items() if key not in read}),
        continues=text(body, "previous_response_id"),
        thread_id=text(table(body.get("conversation")), "id") or text(body, "conversation"),
        tools=definitions(wire_format.tools(body)),
        input=content,
    )


def unread(body: Json) -> Json:
    """Returns the parts of a request that `asked` drops, except ids and signatures, which always differ."""
    rest = {key: body[key] for key in ("stream", "stream_options") if body.get(key)}
    for tool in listed_tools(body):
        flat = tool | tool["function"] if isinstance(tool.get("function"), dict) else tool
        if options := {key: value for key, value in flat.items() if key not in _DEFINED}:
            rest.setdefault("tool_options", {})[str(flat.get("name") or flat.get("type"))] = options
    messages = body.get("messages")
    marks = [
        [at, key, part[key]]
        for at, message in enumerate(messages if isinstance(messages, list) else ())
        if isinstance(message, dict)
        for part in (message, *(message["content"] if isinstance(message.get("content"), list) else ()))
        for key in ("is_error", "cache_control", "name")
        if isinstance(part, dict) and part.get(key) and (key != "name" or part is message)
    ]
    return rest | {"marks": marks} if marks else rest
