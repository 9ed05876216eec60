"""Changes the model, the system prompt or a parameter of a request, in its provider's format."""

from typing import Any

from otelreplay.content.values import to_text
from otelreplay.conventions.providers.base import Json
from otelreplay.conventions.providers.registry import FORMATS

_SETTERS = {each.name: each.with_system_prompt for each in FORMATS if each.with_system_prompt}
APIS = tuple(_SETTERS)  # the APIs whose requests can be changed


def system_prompt(messages: Any) -> str | None:
    """Returns the system prompt in a model step's input, if it has one."""
    first = messages[0] if isinstance(messages, list) and messages else None
    if not isinstance(first, dict) or first.get("role") != "system":
        return None
    return "\n".join(to_text(part.get("content", part)) for part in first.get("parts", ()))


def with_system_prompt(api: str, body: Json, text: str) -> Json:
    return _SETTERS[api](body, text)


def with_settings(body: Json, model: str | None, parameters: Json) -> Json:
    """Sets the model and the parameters. A parameter whose value is `None` is removed."""
    changed = body | parameters | ({"model": model} if model else {})
    return {key: value for key, value in changed.items() if key not in parameters or value is not None}
