"""Changes the model, the system prompt or a parameter of a request, as each provider's API spells it."""

from typing import Any

from otelreplay.content.values import to_text
from otelreplay.conventions.providers import wire
from otelreplay.conventions.providers.wire import Json

APIS = (wire.CHAT, wire.RESPONSES, wire.MESSAGES)


def system_prompt(messages: Any) -> str | None:
    """Of a model step's input."""
    first = messages[0] if isinstance(messages, list) and messages else None
    if not isinstance(first, dict) or first.get("role") != "system":
        return None
    return "\n".join(to_text(part.get("content", part)) for part in first.get("parts", ()))


def with_system_prompt(api: str, body: Json, text: str) -> Json:
    if api == wire.MESSAGES:
        return body | {"system": text}
    key = "input" if api == wire.RESPONSES else "messages"
    listed = body.get(key)
    first = listed[0] if isinstance(listed, list) and listed else None
    is_listed = isinstance(first, dict) and first.get("role") in ("system", "developer")
    if api == wire.RESPONSES and (body.get("instructions") or not is_listed):
        return body | {"instructions": text}
    role = body[key][0]["role"] if is_listed else "system"
    return body | {key: [{"role": role, "content": text}, *body[key][is_listed:]]}


def with_settings(body: Json, model: str | None, parameters: Json) -> Json:
    """A parameter that is `None` is left out."""
    changed = body | parameters | ({"model": model} if model else {})
    return {key: value for key, value in changed.items() if key not in parameters or value is not None}
