"""Providers' HTTP APIs: which requests are model calls, and what they ask, in the shape of a step."""

import re
from typing import Any

from otelreplay.conventions import hosted_tools
from otelreplay.conventions.attributes import table, text
from otelreplay.conventions.messages import Message, conversation, definitions
from otelreplay.model.step import Step

Json = dict[str, Any]

CHAT, RESPONSES, MESSAGES, GEMINI = "openai.chat", "openai.responses", "anthropic.messages", "gemini.generate"
LANGCHAIN = "langchain"  # a model with no HTTP API; its request is written as OpenAI's chat

# The end of a path, the API, and a key that its body must have.
_ENDPOINTS = (
    (r"/chat/completions", CHAT, "messages"),
    (r"/completions", "openai.completions", "prompt"),
    (r"/responses", RESPONSES, "model"),
    (r"/embeddings", "openai.embeddings", "input"),
    (r"/v1/messages|/anthropic/models/[^/]+:(?:streamR|r)awPredict", MESSAGES, "messages"),
    (r":(?:streamG|g)enerateContent", GEMINI, "contents"),
    (r":embedContent", "gemini.embeddings", "content"),
    (r":batchEmbedContents", "gemini.embeddings", "requests"),
)
_PATH = re.compile("(?:" + "|".join(f"({pattern})" for pattern, _, _ in _ENDPOINTS) + ")/?$")
_MODEL_IN_PATH = re.compile(r"/(?:models|deployments)/([^/:]+)")
_DEPLOYMENT = re.compile(r"(?i)(?:models?|deployments|endpoints|engines)/([^/]+?)(?=/|:[a-z]+$|$)")
_CONTENT = ("messages", "input", "contents", "prompt", "content", "requests")
_SYSTEM = ("system", "instructions", "systemInstruction", "system_instruction")
_DEFINED = ("type", "function", "name", "description", "parameters", "input_schema")
_NOT_PARAMETERS = ("model", "tools", "stream", "stream_options")


def may_be_model_call(method: str, path: str) -> bool:
    return method.upper() == "POST" and _PATH.search(path) is not None


def model_call(path: str, body: Any) -> tuple[str, Json] | None:
    """The API, and the body with what the path adds to it. The host and the query are left out."""
    found = _PATH.search(path)
    if found is None or not isinstance(body, dict):
        return None
    _, api, needed = _ENDPOINTS[(found.lastindex or 1) - 1]
    if named := _MODEL_IN_PATH.search(path):
        body = {"model": named[1], **body}
    if ":streamGenerateContent" in path:
        body = {**body, "stream": True}
    return (api, body) if needed in body and "model" in body else None


def deployment_in(path: str) -> str:
    """What a URL's path says about the model. It may differ from the name in the body."""
    return "/".join(_DEPLOYMENT.findall(path))


def is_embedding(api: str) -> bool:
    return api.endswith(".embeddings")


def provider_of(api: str) -> str:
    return {"gemini": "gcp.gemini"}.get(provider := api.partition(".")[0], provider)


def asked(api: str, body: Json) -> Step:
    """A step that holds a request's model, messages, tools and parameters."""
    # In the Responses API, `prompt` names a stored prompt.
    asks = next((key for key in _CONTENT if key in body and (key, api) != ("prompt", RESPONSES)), "")
    instructs = next((key for key in _SYSTEM if body.get(key)), "")
    content: Any = body.get(asks, [])
    system = body.get(instructs)
    read = (*_NOT_PARAMETERS, asks, instructs, *(key for key in _SYSTEM if not body.get(key)))
    if api == GEMINI:
        content = [gemini_message(item) for item in (content if isinstance(content, list) else [content])]
        system = system and gemini_message(system)["parts"]
    elif api == RESPONSES and isinstance(content, list):
        content = responses_messages(content)
    return Step(
        trace_id="",
        span_id="",
        kind="embedding" if is_embedding(api) else "llm",
        name=api,
        start_ns=0,
        end_ns=0,
        model=str(body.get("model") or "") or None,
        parameters={key: value for key, value in body.items() if key not in read},
        continues=text(body, "previous_response_id"),
        thread_id=text(table(body.get("conversation")), "id") or text(body, "conversation"),
        tools=definitions(_tools(body)),
        input=content if is_embedding(api) else conversation(content, "user", system),
    )


def _tools(body: Json) -> list[Json]:
    listed = body["tools"] if isinstance(body.get("tools"), list) else []
    return [
        declared if isinstance(declared, dict) else {"name": str(declared)}
        for tool in (tool if isinstance(tool, dict) else {"name": str(tool)} for tool in listed)
        for declared in tool.get("functionDeclarations") or tool.get("function_declarations") or [tool]
    ]


def unread(body: Json) -> Json:
    """What a request says beyond `asked`, but for ids and signatures, which differ on every run."""
    rest = {key: body[key] for key in ("stream", "stream_options") if body.get(key)}
    for tool in _tools(body):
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


def responses_messages(items: list[Any]) -> list[Any]:
    """The Responses API lists each call as an item; a step has one message for the model's turn."""
    messages: list[Any] = []
    turn: Json | None = None
    for item in items:
        item = item if isinstance(item, dict) else {"role": "user", "content": item}
        kind = item.get("type")
        if kind == "reasoning":
            continue
        is_hosted = "role" not in item and bool(hosted_tools.part(item))
        if kind != "function_call" and item.get("role") != "assistant" and not is_hosted:
            messages.append(item)
            turn = None
            continue
        if turn is None or ("role" in item and _has_words(turn)):
            messages.append(turn := {"role": "assistant", "content": [], "tool_calls": []})
        said = [item] if is_hosted else item.get("content")
        if kind == "function_call":
            turn["tool_calls"].append(item)
        else:
            turn["content"] += said if isinstance(said, list) else [said]
    return messages


def _has_words(turn: Json) -> bool:
    blocks = turn["content"]
    return bool(turn["tool_calls"]) or not all(isinstance(b, dict) and hosted_tools.part(b) for b in blocks)


def gemini_message(content: Any) -> Message:
    if not isinstance(content, dict):
        return {"role": "user", "parts": [content]}
    parts = content.get("parts") or []
    return {
        "role": content.get("role") or "user",
        "parts": [_gemini_part(part) for part in (parts if isinstance(parts, list) else [parts])],
    }


def _gemini_part(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    if call := part.get("functionCall") or part.get("function_call"):
        return {"type": "tool_call", **call}
    if answer := part.get("functionResponse") or part.get("function_response"):
        return {"type": "tool_call_response", **answer}
    if part.get("thought"):
        return {"type": "reasoning", "content": part.get("text")}
    return {key: item for key, item in part.items() if key not in ("thoughtSignature", "thought_signature")}
