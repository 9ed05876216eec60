"""Starts capture with no change to the app's code, when `OTELREPLAY_RUN` is set."""

import os
import sys
from typing import TYPE_CHECKING

from otelreplay.model.errors import OtelreplayError

if TYPE_CHECKING:
    from otelreplay.store.root import Run

_started = False


def under_instrument() -> None:
    """`opentelemetry-instrument` calls this, and loads the instrumentations itself."""
    if os.environ.get("OTELREPLAY_RUN") and not _started:
        _start(complete=False)


def under_record() -> "Run | None":
    """Every Python process under `otelreplay record` calls this at startup.

    It returns the run being written.
    """
    return _start(complete=True) if os.environ.get("OTELREPLAY_RUN") and not _started else None


def _start(complete: bool) -> "Run | None":
    global _started
    _started = True
    from otelreplay.capture import instrumentors, propagation, providers, recorder
    from otelreplay.settings import load_settings
    from otelreplay.store.opening import open_store

    try:
        settings = load_settings()
        run = open_store(settings.store).run(os.environ["OTELREPLAY_RUN"])
    except OtelreplayError as error:
        print(f"otelreplay: nothing is recorded: {error}", file=sys.stderr)
        return None
    os.environ["OTELREPLAY_STORE"] = str(run.store_root.path)  # a subprocess may start in another folder
    propagation.install()
    active = recorder.acquire(run, settings)
    providers.listen(active, complete=complete)
    if complete:
        instrumentors.switch_on(settings.instrumentation)
    elif settings.instrumentation != "none":
        instrumentors.instrument_pydantic_ai()
    return active.run
