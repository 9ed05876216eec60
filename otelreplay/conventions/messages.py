"""Converts messages and tool definitions from any provider's format to the shape that steps use."""

import ast
from typing import Any

from otelreplay.content.values import parse, to_text
from otelreplay.conventions import hosted_tools, message_cache
from otelreplay.conventions.attributes import NOT_PYTHON, content, python_tree

Message = dict[str, Any]

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant", "developer": "system", "function": "tool"}
_TEXTS = ("text", "input_text", "output_text")
_CALLS = ("tool_call", "tool_use", "function_call", "tool-call")
_TOOL_RESPONSES = ("tool_call_response", "tool_result", "function_call_output", "tool-result")
# Gemini's and Bedrock's parts have no `type`. Their only key says what they are.
_KEYED = {
    **dict.fromkeys(("function_call", "functionCall", "toolUse"), "tool_call"),
    **dict.fromkeys(("function_response", "functionResponse", "toolResult"), "tool_call_response"),
}
_SCHEMAS = ("parameters", "input_schema", "inputSchema", "parameters_json_schema", "parametersJsonSchema")
_MESSAGE_KEYS = {
    "content",
    "parts",
    "tool_calls",
    "toolCalls",
    "function_call",
    "refusal",
    "finish_reason",
    "index",
}
_CALL_REPR = "ResponseFunctionToolCall("
_NOT_TEXT = ("tool_call", hosted_tools.CALL, hosted_tools.RESPONSE)
_ID_KEYS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")


def conversation(value: Any, role: str = "user", system: Any = None) -> list[Message]:
    """Normalises messages. Each tool result gets its own message, and leading system messages are merged."""
    shared = message_cache.shared()
    result = list(shared.once(_system_messages, system)) if system else []
    said = shared.read(value if isinstance(value, list) else [value], role, _messages)
    for at, message in enumerate(said):
        if not result:
            result.append(message)
        elif not message["role"] == result[0]["role"] == "system":
            return result + said[at:]
        elif message != result[0]:  # Some producers report the system prompt in both places.
            result[0] = {"role": "system", "parts": result[0]["parts"] + message["parts"]}
    return result


def _system_messages(system: Any) -> list[Message]:
    return [{"role": "system", "parts": parts}] if (parts := _parts(system)) else []


def _messages(item: Any, role: str) -> list[Message]:
    if not isinstance(item, dict):
        return [{"role": role, "parts": _parts(item)}]
    if standard := _standard(item):
        return [standard]
    if "role" not in item and (
        item.get("type") in (*_CALLS, *_TOOL_RESPONSES, "reasoning")
        or _is_call(item)
        or hosted_tools.part(item)
    ):
        item = {"role": "assistant", "parts": [item]}
    elif "role" not in item and item.get("type") in _TEXTS:
        item = {"parts": [item]}
    elif "role" not in item and not item.keys() <= _MESSAGE_KEYS:  # for example, a structured answer
        return [{"role": role, "parts": [{"type": "object", "content": item}]}]
    role = str(item.get("role") or role).lower()
    role = _ROLES.get(role, role)
    if "parts" in item:
        parts = _parts(item["parts"])
    elif role == "tool":
        blocks = item.get("content")
        is_listed = (
            isinstance(blocks, list) and blocks and all(_kind(block) in _TOOL_RESPONSES for block in blocks)
        )
        parts = _parts(blocks) if is_listed else [_tool_response(item)]
    elif role == "assistant" and (written := _calls_in_text(item)):
        parts = written
    elif item.keys() & {"content", "tool_calls", "toolCalls", "refusal", "function_call"} or item.keys() <= {
        "role"
    }:
        parts = _parts(item.get("content")) + _parts(item.get("refusal"))
    else:
        parts = [{"type": "object", "content": item}]  # An unknown shape is kept, so a change in it fails.
    if calls := _listed_calls(item):
        known = {part.get("id") for part in parts if part["type"] == "tool_call"} - {None}
        listed = [_call(call) for call in calls]
        parts += [call for call in listed if call["id"] not in known]
    answers = [{"role": "tool", "parts": [part]} for part in parts if part["type"] == "tool_call_response"]
    if not answers:
        return [{"role": role, "parts": parts}]
    rest = [part for part in parts if part["type"] != "tool_call_response"]
    return [*answers, {"role": role, "parts": rest}] if rest else answers


def _standard(item: Message) -> Message | None:
    """Reads the commonest message, one standard part under a standard role, without the general rules."""
    role, parts = item.get("role"), item.get("parts")
    if len(item) != 2 or type(parts) is not list or len(parts) != 1 or type(part := parts[0]) is not dict:
        return None
    kind = part.get("type")
    if kind == "tool_call_response" and role == "tool":
        return {"role": role, "parts": [_tool_response(part)]}
    if kind == "tool_call" and role == "assistant":
        return {"role": role, "parts": [_call(part)]}
    if kind == "text" and role in ("user", "assistant") and type(body := part.get("content")) is str:
        is_plain = body and not body.startswith(_CALL_REPR)
        return {"role": role, "parts": [{"type": kind, "content": body}]} if is_plain else None
    return None


def _listed_calls(item: Message) -> list[Any]:
    if len(item) == 2 and "role" in item and "parts" in item:
        return []
    extra = item.get("additional_kwargs")
    keys = ("tool_calls", "toolCalls", "function_call", "invalid_tool_calls")
    for place in (item, extra if isinstance(extra, dict) else {}):
        if place.keys().isdisjoint(keys):
            continue
        found = [parse(place[key]) for key in keys if place.get(key)]
        if calls := [call for value in found for call in (value if isinstance(value, list) else [value])]:
            return calls
    return []


def _is_call(value: Any) -> bool:
    """Recognises a tool call that has no `type`, as Vercel, any-agent and OpenAI's chat API write it."""
    if not isinstance(value, dict):
        return False
    has_function = isinstance(value.get("function"), dict) and "arguments" in value["function"]
    return (
        has_function
        or {"toolCallId", "toolName"} <= value.keys()
        or {"tool.name", "tool.args"} <= value.keys()
    )


def _calls_in_text(item: Message) -> list[dict[str, Any]]:
    """Koog writes tool calls as the text of the answer."""
    listed = parse(item.get("content")) if item.get("finish_reason") == "tool_calls" else None
    return [_call(call) for call in listed] if isinstance(listed, list) and all(map(_is_call, listed)) else []


def _kind(block: Any) -> Any:
    if not isinstance(block, dict):
        return None
    keyed = next((kind for key, kind in _KEYED.items() if isinstance(block.get(key), dict)), None)
    return block.get("type") or keyed


def _typed(given: Any) -> dict[str, Any]:
    """Returns the block with a `type`, if one can be inferred."""
    block: dict[str, Any] = given if isinstance(given, dict) else {"type": "text", "content": given}
    kind = block.get("type")
    if kind == "text":
        body = block.get("content")
        is_repr = isinstance(body, str) and body.startswith(_CALL_REPR)
        return (is_repr and _from_repr(str(body))) or block
    if kind is None:
        for key, keyed in _KEYED.items():
            if isinstance(block.get(key), dict):
                return {**block[key], "type": keyed}
        if block.get("thought") is True and "text" in block:
            return {"type": "reasoning", "content": block["text"]}
    return block | {"type": "tool_call"} if kind in (None, "function") and _is_call(block) else block


def _is_text(block: dict[str, Any]) -> bool:
    return {key for key, item in block.items() if item is not None and key not in (*_OPAQUE, "thought")} == {
        "text"
    }


def _from_repr(source: str) -> dict[str, Any] | None:
    """The OpenAI Agents instrumentation writes a tool call as its Python `repr`."""
    try:
        tree = python_tree(source)
        given = {word.arg: word.value for word in tree.keywords} if isinstance(tree, ast.Call) else {}
        return {"type": "tool_call"} | {
            k: str(ast.literal_eval(given[k])) for k in ("arguments", "call_id", "name")
        }
    except (*NOT_PYTHON, KeyError):
        return None


def _parts(value: Any) -> list[dict[str, Any]]:
    parts = []
    for block in value if isinstance(value, list) else [value]:
        block = _typed(block)
        kind = block.get("type")
        if kind in _TEXTS or (kind is None and _is_text(block)):
            body = block.get("content", block.get("text"))
            if body not in (None, ""):
                parts.append({"type": "text", "content": to_text(body)})
            elif block.keys() == {"type"}:
                parts.append({"type": "withheld"})
        elif kind in _CALLS:
            parts.append(_call(block))
        elif kind in _TOOL_RESPONSES:
            parts.append(_tool_response(block))
        elif run := hosted_tools.part(block):
            parts += run
        else:
            opaque = _OPAQUE_THOUGHT if kind in _THOUGHTS else _OPAQUE
            kept = {key: item for key, item in block.items() if item is not None and key not in opaque}
            parts.append(kept | {"type": str(kind or "object")})
    # Traceloop repeats Anthropic's tool_use blocks as text, next to the calls themselves.
    ids = {part["id"] for part in parts if part["type"] == "tool_call"} if len(parts) > 1 else None
    return [part for part in parts if not _repeats_call(part, ids)] if ids else parts


# These fields differ on every run, so they are dropped.
_OPAQUE = (
    "signature",
    "encrypted_content",
    "thought_signature",
    "thoughtSignature",
    "providerOptions",
    "providerMetadata",
)
_THOUGHTS = ("reasoning", "thinking", "redacted_thinking", "compaction")
_OPAQUE_THOUGHT = (*_OPAQUE, "id", "data")


def _repeats_call(part: dict[str, Any], ids: set[Any]) -> bool:
    block = parse(part["content"]) if part["type"] == "text" else None
    return isinstance(block, dict) and block.get("type") in _CALLS and _call(block)["id"] in ids


def _call(call: Any) -> dict[str, Any]:
    call = call if isinstance(call, dict) else {"arguments": call}
    function = call["function"] if isinstance(call.get("function"), dict) else call
    arguments = _first(function, ("arguments", "args", "input", "tool.args"))
    return {
        "type": "tool_call",
        "id": _id(call),
        "name": str(function.get("name") or function.get("toolName") or function.get("tool.name") or ""),
        "arguments": {} if arguments in (None, "") else parse(arguments),
    }


def _tool_response(block: dict[str, Any]) -> dict[str, Any]:
    body = _first(block, ("response", "result", "content", "output"))
    if isinstance(body, dict) and body.keys() == {"type", "value"} and body["type"] in ("json", "text"):
        body = body["value"]  # Vercel wraps a result in this object.
    return {"type": "tool_call_response", "id": _id(block), "response": tool_result(body)}


def _first(block: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if key in block:
            return block[key]
    return None


def _id(block: dict[str, Any]) -> str | None:
    for key in _ID_KEYS:
        if found := block.get(key):
            return str(found)
    return None


def tool_result(body: Any) -> Any:
    """Normalises a tool's result. A list with a single text block becomes that text."""
    body = content(message_cache.parsed(body))
    block = body[0] if isinstance(body, list) and len(body) == 1 else None
    is_text = (
        isinstance(block, dict)
        and block.get("type", "text") == "text"
        and {"text"} <= block.keys() <= {"type", "text", "id"}
        and str(block.get("id", "lc_")).startswith("lc_")  # LangChain generates these; other ids are data.
    )
    return content(block.get("text")) if is_text and isinstance(block, dict) else body


def definitions(value: Any) -> list[Any]:
    """Normalises tool definitions to `{"name", "description", "parameters"}`."""
    result = []
    for tool in value if isinstance(value, list) else [value] if value else []:
        tool = parse(tool)
        if isinstance(tool, dict) and (
            declared := tool.get("function_declarations") or tool.get("functionDeclarations")
        ):
            result += definitions(declared)
            continue
        if isinstance(tool, dict) and isinstance(tool.get("function"), dict):
            tool = tool["function"]
        if isinstance(tool, dict) and tool.get("name"):
            parameters = parse(next(filter(None, map(tool.get, _SCHEMAS)), None))
            fields = {"name": tool["name"], "description": tool.get("description"), "parameters": parameters}
            builtin = tool.get("type") not in (None, "function", "custom")
            tool = tool if builtin else {key: item for key, item in fields.items() if item}
        result.append(tool)
    return result


def texts(messages: list[Message], role: str) -> list[str]:
    """Returns the text of each message that has this role."""
    said = (
        "\n".join(
            to_text(part.get("content", part)) for part in message["parts"] if part["type"] not in _NOT_TEXT
        )
        for message in messages
        if message["role"] == role
    )
    return [text for text in said if text]


def calls(messages: list[Message]) -> list[dict[str, Any]]:
    return [part for message in messages for part in message["parts"] if part["type"] == "tool_call"]
