"""Disables the default OTLP exporters when only `OTELREPLAY_RUN` is set.

The `opentelemetry-instrument` launcher imports this before it starts the app. It is the only hook that runs
before a distro, which by default sends everything to port 4317.
"""

import os
import sys


def _is_export_wanted() -> bool:
    flags = any(argument.startswith("--exporter_otlp") for argument in sys.argv)
    return flags or any(
        name.startswith("OTEL_EXPORTER_OTLP_") and name.endswith("ENDPOINT") for name in os.environ
    )


if os.environ.get("OTELREPLAY_RUN") and not _is_export_wanted():
    for _signal in ("TRACES", "METRICS", "LOGS"):
        os.environ.setdefault(f"OTEL_{_signal}_EXPORTER", "none")
