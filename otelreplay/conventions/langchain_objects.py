"""Reads LangChain objects as instrumentations serialise them, and drops their ids and usage."""

from typing import Any

from otelreplay.content.values import to_text
from otelreplay.conventions.attributes import text
from otelreplay.conventions.messages import Message, conversation, tool_result
from otelreplay.model.step import Step

_TYPES = ("human", "ai", "system", "tool", "function", "chat", "remove")
_BARE = {"type", "content", "id", "name", "tool_calls", "tool_call_id", "status"}
_PAIR_ROLES = ("user", "human", "assistant", "ai", "system")


def _fields(value: Any) -> dict[str, Any] | None:
    """Returns a message's fields from any of its three serialised forms, or `None` for another value."""
    if not isinstance(value, dict):
        return None
    if value.get("lc") and isinstance(value.get("kwargs"), dict):
        path = value.get("id")  # LangChain.js gives the type only as the class name.
        name = str(path[-1]) if isinstance(path, list) and path else ""
        value = {"type": name, "additional_kwargs": {}} | value["kwargs"]
    elif isinstance(value.get("data"), dict) and len(value) == 2 and "type" in value:
        value = value["data"]
    elif "additional_kwargs" not in value and not (value.keys() <= _BARE and value.get("type") in _TYPES):
        return None
    kind = str(value.get("type")).removesuffix("Chunk").removesuffix("Message").lower()
    return value | {"role": value.get("role") or kind} if kind in _TYPES and "content" in value else None


def _as_message(value: Any) -> Message | None:
    if (fields := _fields(value)) is not None:
        return fields
    if isinstance(value, list) and len(value) == 2 and value[0] in _PAIR_ROLES and isinstance(value[1], str):
        return {"role": value[0], "content": value[1]}
    return value if isinstance(value, dict) and value.keys() == {"role", "content"} else None


def message(value: Any) -> Any:
    """Returns a LangChain message's fields. Any other value is returned unchanged."""
    return _as_message(value) or value


def is_tool_message(value: Any) -> bool:
    return (_fields(value) or {}).get("role") == "tool"


def state(value: Any) -> Any:
    """Converts the messages inside a graph's state or a chain's value to the shape that steps use."""
    if isinstance(value, list):
        messages = [_as_message(item) for item in value]
        if messages and all(messages):
            return conversation(messages)
        return [state(item) for item in value]
    if not isinstance(value, dict):
        return value
    if (fields := _fields(value)) is not None:
        return conversation([fields])
    if value.get("lc") and "kwargs" in value:
        return state(value["kwargs"])
    return {key: state(item) for key, item in value.items()}


def read_tool_output(step: Step, value: Any) -> None:
    """Reads a tool's result, which may be a message with the call's id and an error status."""
    fields = _fields(value)
    if fields is None or fields["role"] != "tool":
        step.output = tool_result(state(value))
        return
    step.output = tool_result(fields["content"])
    step.call_id = step.call_id or text(fields, "tool_call_id")
    if fields.get("status") == "error":
        step.error = to_text(step.output)


def read_metadata(step: Step, metadata: dict[str, Any]) -> None:
    """Reads LangChain's run metadata. The nodes of one LangGraph superstep count as parallel."""
    step.owner = text(metadata, "langgraph_node") or step.owner
    step.user_id = step.user_id or text(metadata, "user_id")
    step.session_id = step.session_id or text(metadata, "session_id", "thread_id")
    step.thread_id = step.thread_id or text(metadata, "thread_id", "conversation_id")
    if step.is_container and metadata.get("langgraph_node") == step.name and "langgraph_step" in metadata:
        step.batch = f"superstep {metadata['langgraph_step']}"
