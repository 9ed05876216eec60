"""The environment variables that make instrumentations record everything."""

import os
from pathlib import Path

from otelreplay.capture.recorder import STAGE
from otelreplay.conventions.content_flags import CONTENT_ON, HIDE_PREFIXES, OFFICIAL_CONTENT
from otelreplay.store.root import Run

BOOTSTRAP = str(Path(__file__).with_name("bootstrap"))
_MANY = "1000000"


def recording_variables(run: Run, target: Run) -> dict[str, str | None]:
    """Returns the variables that record `run` into `target`, its scratch or itself. `None` unsets one."""
    path = [
        entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry and entry != BOOTSTRAP
    ]
    variables: dict[str, str | None] = {
        "OTELREPLAY_STORE": str(run.store_root.path),
        "OTELREPLAY_RUN": run.name,
        STAGE: target.name,
        "PYTHONPATH": os.pathsep.join([BOOTSTRAP, *path]),
        "OTEL_SDK_DISABLED": None,
        "OTEL_TRACES_SAMPLER": "always_on",
        "OTEL_ATTRIBUTE_COUNT_LIMIT": _MANY,
        "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT": _MANY,
        "OTEL_SPAN_EVENT_COUNT_LIMIT": _MANY,
        "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT": None,
        "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT": None,
        **CONTENT_ON,
    }
    if os.environ.get(OFFICIAL_CONTENT, "").upper() in ("EVENT_ONLY", "SPAN_AND_EVENT"):
        variables[OFFICIAL_CONTENT] = "SPAN_AND_EVENT"
    return variables | dict.fromkeys(name for name in os.environ if name.startswith(HIDE_PREFIXES))
