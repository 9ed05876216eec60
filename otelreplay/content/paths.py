"""Paths into a step's content, such as `output.items[0].price`, and the user's rules that match them."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

Path = tuple[str | int, ...]
_FACETS = ("prompt", "model", "parameters", "tools", "input", "error", "output")


def spell(path: Path) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in path).removeprefix(".")


class PathRule:
    """A rule of the form `[step:]path`, where any name may contain `*`.

    A path that begins with a facet (`output.id`) is anchored there. Any other (`meta.id`) matches at every
    depth. List indexes may be left out.
    """

    def __init__(self, rule: str) -> None:
        step, _, path = rule.rpartition(":")
        self._step = step or "*"
        self._parts = re.findall(r"\[\d+\]|[^.\[\]]+", path.replace("[*]", "").removeprefix("$"))
        self._anchored = bool(self._parts) and self._parts[0] in _FACETS
        self._positions = any(part.startswith("[") for part in self._parts)

    def matches(self, step: str, path: Path) -> bool:
        parts = [
            f"[{part}]" if isinstance(part, int) else part
            for part in path
            if self._positions or isinstance(part, str)
        ]
        size = len(self._parts)
        if not size or len(parts) < size or (self._anchored and len(parts) != size):
            return False
        return fnmatchcase(step, self._step) and all(
            part == wanted or (not wanted.startswith("[") and fnmatchcase(part, wanted))
            for part, wanted in zip(parts[-size:], self._parts, strict=True)
        )


def any_match(rules: Sequence[PathRule], step: str, path: Path) -> bool:
    return any(rule.matches(step, path) for rule in rules)
