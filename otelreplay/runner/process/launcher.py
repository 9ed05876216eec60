"""`opentelemetry-instrument` calls this in every app, so it imports only what the settings ask for."""

from otelreplay.capture import autostart
from otelreplay.settings import is_guard_named


def under_instrument() -> None:
    autostart.under_instrument()
    if is_guard_named():
        from otelreplay.guards import block

        block.under_instrument()
