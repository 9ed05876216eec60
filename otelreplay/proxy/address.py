"""Tells the command's processes where the proxy listens."""

import os
from pathlib import Path

VARIABLE = "OTELREPLAY_PROXY"
PROTOCOL = "/otelreplay/v1"
FOLDER_PREFIX = "otelreplay-proxy-"
_FILE = "address"


def publish(folder: str, url: str) -> dict[str, str]:
    """Returns the variables that lead to `url`. `folder` is empty, and its name has `FOLDER_PREFIX`.

    An MCP client passes only a few variables on to its servers. PATH is one, so it leads there too.
    """
    Path(folder, _FILE).write_text(url)
    return {VARIABLE: url, "PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), folder])}


def find() -> str | None:
    """Returns `None` outside a recording or a replay. Raises `OSError` if that has ended."""
    if url := os.environ.get(VARIABLE):
        return url
    for entry in map(Path, reversed(os.environ.get("PATH", "").split(os.pathsep))):
        if entry.name.startswith(FOLDER_PREFIX):
            return (entry / _FILE).read_text()
    return None
