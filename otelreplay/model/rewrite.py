"""A change that a fork makes to an agent's model requests."""

from typing import Any

from msgspec import Struct


class Rewrite(Struct, kw_only=True, omit_defaults=True):
    """A change to the model requests that the agent makes with one model, or with one system prompt."""

    model: str | None = None
    parameters: dict[str, Any] = {}
    of_model: str | None = None  # the model whose requests are changed; `None` means any
    system: str | None = None
    of_system: str | None = None
    since_ns: int = 0  # when it took effect in its branch
