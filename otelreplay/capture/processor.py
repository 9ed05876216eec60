"""`ParquetSpanProcessor`, which an app adds to its tracer provider to record a run."""

import os

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from otelreplay.capture import propagation, recorder
from otelreplay.settings import load_settings
from otelreplay.store.opening import open_store


class ParquetSpanProcessor(SpanProcessor):
    """Appends GenAI spans, and the spans that connect them, to a run.

    `store` and `run` default to `OTELREPLAY_STORE` and `OTELREPLAY_RUN`, else `.otelreplay` and
    `default`. Wrong settings raise `OtelreplayError` here; after that it never raises into the app.
    """

    def __init__(self, store: str | os.PathLike[str] | None = None, run: str | None = None) -> None:
        settings = load_settings(store=store)
        name = run if run is not None else os.environ.get("OTELREPLAY_RUN") or "default"
        self._recorder: recorder.Recorder | None = recorder.acquire(
            open_store(settings.store).run(name), settings
        )
        propagation.install()

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if active := self._recorder:
            active.on_start(span, parent_context)

    def on_end(self, span: ReadableSpan) -> None:
        if active := self._recorder:
            active.on_end(span)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        """Flush the spans that have ended to Parquet. Return False if any span was lost."""
        return self._recorder is None or self._recorder.flush()

    def shutdown(self) -> None:
        active, self._recorder = self._recorder, None
        if active:
            active.release()
