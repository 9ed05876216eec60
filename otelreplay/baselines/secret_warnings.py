"""Warns about what looks like a secret in saved cassettes, since they are about to be committed."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from otelreplay.content.paths import spell
from otelreplay.content.redaction.suspects import suspects

_MOST_WARNINGS = 10
_FIX = "If it is a secret, add a pattern for it to the setting `redact`, and save the baseline again."


def secret_warnings(files: Iterable[Path]) -> list[str]:
    """Names the first place of each value. The value itself is left out, because logs are kept too."""
    places: dict[str, str] = {}
    for file in files:
        with file.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                for path, value in _suspects_in(json.loads(line), ()):
                    places.setdefault(value, f"{file}:{number}: {spell(path)}")
    warnings = [
        f"{place} holds {len(value)} characters that look like a secret, beginning with '{value[:2]}'."
        for value, place in list(places.items())[:_MOST_WARNINGS]
    ]
    if len(places) > _MOST_WARNINGS:
        warnings.append(f"{len(places) - _MOST_WARNINGS} more values look like secrets.")
    return [*warnings, _FIX] if warnings else []


def _suspects_in(value: Any, path: tuple[str | int, ...]) -> Iterator[tuple[tuple[str | int, ...], str]]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _suspects_in(item, (*path, key))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            yield from _suspects_in(item, (*path, at))
    elif isinstance(value, str):
        key = next((part for part in reversed(path) if isinstance(part, str)), "")
        yield from ((path, found) for _, found in suspects(value, key))
