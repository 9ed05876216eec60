"""Keeps the processes that otelreplay starts for its own work out of a recording or a replay."""

import os

OWN_PROCESS = "_OTELREPLAY_OWN_PROCESS"


def own_environment() -> dict[str, str]:
    """An uploader that joined the recording would start an uploader of its own at exit, without end."""
    kept = (name for name in os.environ if name != "OTELREPLAY_RUN" and not name.startswith("_OTELREPLAY_"))
    return {name: os.environ[name] for name in kept} | {OWN_PROCESS: "1"}
