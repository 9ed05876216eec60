"""Notices a command that is not Python, which only `--proxy` can record or replay."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from shutil import which
from typing import Literal

from otelreplay.model.call import Call
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.step import Trial

PROXY_PROCESS = "otelreplay-proxy-"  # begins the `service.instance.id` of the spans that the proxy makes
_PYTHON = re.compile(r"(?:python|pypy)[\d.]*[tw]?|py|pytest|uvx?|poetry|pdm|hatch|pipenv|pipx|tox|nox|.*\.py")
_OTHER = re.compile(
    r"node(?:js)?|npx|tsx|ts-node|deno|bunx?|go|cargo|java|dotnet|ruby|php|claude|codex|gemini|.*\.[cm]?[jt]s"
)
# These start other programs, so only their arguments can tell the language.
_LAUNCHERS = re.compile(
    r"(?:ba|da|z|fi)?sh|env|make|just|timeout|time|nice|nohup|xargs|(?:micro)?mamba|conda"
)

_Language = Literal["python", "other", "unknown", "launcher"]


def notice(command: Sequence[str]) -> str | None:
    """Returns what to tell the user before a command runs without the proxy."""
    language = _language(command[0])
    words = [_name(word) for argument in command[1:] for word in argument.split()]
    starts_python = language != "other" and any(map(_PYTHON.fullmatch, words))
    if (
        language == "python"
        or starts_python
        or (language == "launcher" and not any(map(_OTHER.fullmatch, words)))
    ):
        return None
    return f"{command[0]} does not look like Python. For an agent in another language, add --proxy."


def check_replayable(command: Sequence[str], trials: list[Trial], calls: list[Call]) -> None:
    """Refuses a replay that would be a live run, and warns if that is only likely.

    Any program may start Python. The first release allowed that, so its recordings are never refused.
    """
    if (text := notice(command)) is None:
        return
    language = _language(command[0])
    is_first_release = bool(calls) and not any(trial.info.utc_offsets for trial in trials)
    is_from_proxy = any(trial.info.process.startswith(PROXY_PROCESS) for trial in trials)
    if (language == "other" and not is_first_release) or (language == "unknown" and is_from_proxy):
        raise OtelreplayError(
            f"{command[0]} is not Python, so its model calls and tools would run for real",
            fix="add --proxy; or, if it only starts a Python agent, put `env` before it",
        )
    print(f"otelreplay: {text}", file=sys.stderr, flush=True)


def _name(word: str) -> str:
    return re.split(r"[/\\]", word)[-1].lower().removesuffix(".exe").removesuffix(".cmd")


def _language(program: str) -> _Language:
    names = [_name(program)]
    with suppress(OSError), Path(which(program) or program).open("rb") as file:
        if (line := file.readline(256)).startswith(b"#!"):
            names += [
                _name(word) for word in line[2:].decode(errors="replace").split() if word != "/usr/bin/env"
            ]
    if any(map(_PYTHON.fullmatch, names)):
        return "python"
    if any(map(_OTHER.fullmatch, names)):
        return "other"
    return "launcher" if any(map(_LAUNCHERS.fullmatch, names)) else "unknown"
