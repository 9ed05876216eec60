"""Find what broke an AI agent, and where it started, from its OpenTelemetry traces.

The names in `__all__` are the public API. Every module below this one is internal.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from otelreplay.branches.checkpoints import create_checkpoint, list_checkpoints, restore_checkpoint
    from otelreplay.branches.forking import fork
    from otelreplay.capture.cases import case
    from otelreplay.capture.processor import ParquetSpanProcessor
    from otelreplay.guards.block import guard
    from otelreplay.intercept.decorator import tool
    from otelreplay.intercept.events import Event, subscribe
    from otelreplay.model.errors import OtelreplayError
    from otelreplay.playback.errors import GuardError, TrajectoryDivergenceError
    from otelreplay.runner.recording import record
    from otelreplay.runner.replays.replaying import replay
    from otelreplay.runner.results import compare
    from otelreplay.store.sql.query import Store

__version__ = "0.1.0"
__all__ = [
    "Event",
    "GuardError",
    "OtelreplayError",
    "ParquetSpanProcessor",
    "Store",
    "TrajectoryDivergenceError",
    "case",
    "compare",
    "create_checkpoint",
    "fork",
    "guard",
    "list_checkpoints",
    "record",
    "replay",
    "restore_checkpoint",
    "subscribe",
    "tool",
]

# The module of each public name. It is imported on first use, so `import otelreplay` stays fast.
_HOMES = {
    "Event": "intercept.events",
    "GuardError": "playback.errors",
    "OtelreplayError": "model.errors",
    "ParquetSpanProcessor": "capture.processor",
    "Store": "store.sql.query",
    "TrajectoryDivergenceError": "playback.errors",
    "case": "capture.cases",
    "compare": "runner.results",
    "create_checkpoint": "branches.checkpoints",
    "fork": "branches.forking",
    "guard": "guards.block",
    "list_checkpoints": "branches.checkpoints",
    "record": "runner.recording",
    "replay": "runner.replays.replaying",
    "restore_checkpoint": "branches.checkpoints",
    "subscribe": "intercept.events",
    "tool": "intercept.decorator",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'otelreplay' has no attribute {name!r}")
    return getattr(import_module(f"otelreplay.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
