"""Starts the exchange of a tool call. The adapters and `otelreplay.tool` share this code."""

from collections.abc import Callable, Sequence
from typing import Any

from otelreplay.content import typed
from otelreplay.intercept import holds
from otelreplay.intercept.exchange import Exchange
from otelreplay.model.call import Call
from otelreplay.playback.tool_runs import FRAMEWORK


def tool_exchange(
    name: str,
    arguments: Any,
    owner: object = None,
    handles: Sequence[str | None] = (),
    defaults: Callable[[], Any] = dict,
    *,
    is_new_kind: bool = False,
    hold: str | None = None,
) -> Exchange:
    """Handles are ids that the tool's result may quote. The first is the id of the model's tool call."""
    known = [str(handle or "") for handle in handles] if any(handles) else []
    with typed.collecting() as objects:
        request = typed.as_json(arguments)
    call = Call(kind="tool", name=name, request=request, handles=known, is_new_kind=is_new_kind)
    package = holds.package_of(type(owner))
    is_checkable = package and holds.came_early(holds.patched[package])
    call.hold = hold or (f"{FRAMEWORK}{package}" if is_checkable else None)
    exchange = Exchange(call, owner, defaults)
    exchange.note_arguments(objects)
    return exchange


def schema_defaults(properties: Any) -> dict[str, Any]:
    return {key: field["default"] for key, field in (properties or {}).items() if "default" in field}
