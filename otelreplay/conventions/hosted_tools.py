"""Reads the tools that a provider runs or defines: hosted MCP, search, code, shell and custom tools.

They are recognised by the suffix of their type, so a tool that a provider adds later is recognised too.
"""

from typing import Any

from otelreplay.content.values import parse

CALL, RESPONSE = "server_tool_call", "server_tool_call_response"

_CALL_ENDS = ("_call", "_tool_use", "_approval_request")
_RESPONSE_ENDS = ("_call_output", "_tool_result", "_call_response", "_approval_response", "_list_tools")
_FUNCTIONS = ("tool_call", "function_call", "function_call_output", "tool_call_response", "invalid_tool_call")
# Gemini's parts have no `type`. Their only key says what they are.
_KEYED = {
    **dict.fromkeys(("executableCode", "executable_code"), "code_execution_call"),
    **dict.fromkeys(("codeExecutionResult", "code_execution_result"), "code_execution_call_output"),
    "toolCall": CALL,
    "toolResponse": RESPONSE,
}
_IDS = ("call_id", "tool_use_id", "tool_call_id", "approval_request_id", "id")
_NOT_CONTENT = (*_IDS, "type", "name", "status", "container_id", "index", "caller", "extras")
_RESULTS = ("output", "outputs", "result", "results", "error")
_ENCRYPTED = ("encrypted_content", "encrypted_index", "encrypted_stdout")


def part(block: dict[str, Any]) -> list[dict[str, Any]]:
    """Converts a block to a GenAI call part, response part or both. Any other block gives an empty list."""
    kind = block.get("type")
    if kind is None and (key := next((key for key in _KEYED if isinstance(block.get(key), dict)), None)):
        block, kind = block[key], _KEYED[key]
    if not isinstance(kind, str) or kind in _FUNCTIONS or not kind.endswith((*_CALL_ENDS, *_RESPONSE_ENDS)):
        return []
    call_id = next(filter(None, map(block.get, _IDS)), None)
    given: dict[str, Any] = block[kind] if isinstance(block.get(kind), dict) else block
    fields = {
        key: _readable(parse(v)) for key, v in given.items() if key not in _NOT_CONTENT and v is not None
    }
    if kind.endswith(_RESPONSE_ENDS):
        return [{"type": RESPONSE, "id": call_id, RESPONSE: fields}]
    results = {key: fields.pop(key) for key in _RESULTS if key in fields}
    # These are a search's results.
    if isinstance(action := fields.get("action"), dict) and "sources" in action:
        results["sources"] = action.pop("sources")
    name = block.get("name") or given.get("type") or block.get("toolType") or kind
    call = {"type": CALL, "id": call_id, "name": str(name).removesuffix("_call"), CALL: fields}
    return [call, {"type": RESPONSE, "id": call_id, RESPONSE: results}] if results else [call]


def has_failed(response: dict[str, Any]) -> bool:
    """OpenAI sets `error`. Anthropic sets `is_error`, or gives the content a type that ends in `_error`."""
    fields = response.get(RESPONSE)
    if not isinstance(fields, dict):
        return False
    content = fields.get("content")
    kind = str(content.get("type")) if isinstance(content, dict) else ""
    return bool(fields.get("error") or fields.get("is_error")) or kind.endswith("_error")


def _readable(value: Any) -> Any:
    """Removes encrypted content, which differs on every run."""
    if isinstance(value, dict):
        return {key: _readable(item) for key, item in value.items() if key not in _ENCRYPTED}
    return [_readable(item) for item in value] if isinstance(value, list) else value
