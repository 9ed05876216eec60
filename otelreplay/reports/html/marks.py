"""Splits a changed field into marked pieces for HTML: a word diff for prose, and a line diff for JSON."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from otelreplay.comparison.diff.deltas import hunks
from otelreplay.content.values import to_json
from otelreplay.model.comparison import Divergence, Field
from otelreplay.reports.comparison import gist
from otelreplay.reports.fields import word_diff
from otelreplay.reports.figures import counted

Piece = tuple[Literal["same", "removed", "added", "gap", "red", "green"], str]
_SHORT = 30  # Values up to this length are shown whole, as old -> new.
_ONE_LINE = 100
_CONTEXT_CHARACTERS, _CONTEXT_LINES = 200, 3
_LEAST_SHARED = 0.3  # If the texts share less than this, a word diff is too fragmented to read.


@dataclass
class Marked:
    form: Literal["value", "words", "lines"]
    pieces: list[Piece]


def pretty(value: Any) -> str:
    """Returns text unchanged, and anything else as JSON, on one line if it is short."""
    if isinstance(value, str):
        return value
    line = json.dumps(value, ensure_ascii=False, default=str)
    return line if len(line) <= _ONE_LINE else json.dumps(value, indent=2, ensure_ascii=False, default=str)


def marked_gist(divergence: Divergence, width: int) -> list[Piece]:
    """Splits the terminal's line for a step into pieces, replacing its `[-old-]{+new+}` notation."""
    text = gist(divergence, width)
    pieces: list[Piece] = []
    done = 0
    for span in sorted(span for span in text.spans if span.style in ("red", "green")):
        part = text.plain[span.start : span.end]
        before = text.plain[done : span.start]
        pieces.append(("same", " → " if before == " -> " else before))
        if part[:2] + part[-2:] in ("[--]", "{++}"):
            pieces.append(("removed" if span.style == "red" else "added", part[2:-2]))
        else:
            pieces.append(("red" if span.style == "red" else "green", part))
        done = span.end
    return [*pieces, ("same", text.plain[done:])]


def marked(field: Field) -> Marked:
    old, new = field.baseline, field.candidate
    sides: list[tuple[Literal["removed", "added"], Any]] = []
    if field.absent != "baseline":
        sides.append(("removed", old))
    if field.absent != "candidate":
        sides.append(("added", new))
    if field.absent:
        sides = [(kind, _answer_text(value)) for kind, value in sides]
    if all(len(to_json(value)) <= _SHORT for _, value in sides):
        return Marked("value", [(kind, to_json(value)) for kind, value in sides])
    if isinstance(old, str) and isinstance(new, str):
        pieces = word_diff(old, new)
        if sum(len(text) for kind, text in pieces if kind == "same") >= _LEAST_SHARED * min(
            len(old), len(new)
        ):
            return Marked("words", _shortened(list(pieces)))
    if isinstance(old, dict | list) and isinstance(new, dict | list):
        return Marked("lines", _line_diff(pretty(old).split("\n"), pretty(new).split("\n")))
    # A string keeps its quotes next to another type, or "[1]" and [1] would look the same.
    is_mixed = len({isinstance(value, str) for _, value in sides}) > 1
    return Marked(
        "lines", [(kind, to_json(v) if is_mixed and isinstance(v, str) else pretty(v)) for kind, v in sides]
    )


def _answer_text(value: Any) -> Any:
    """An added or removed answer is easier to read as its text than as JSON."""
    return value["content"] if isinstance(value, dict) and value.keys() == {"content"} else value


def _shortened(pieces: list[Piece]) -> list[Piece]:
    result: list[Piece] = []
    for at, (kind, text) in enumerate(pieces):
        head = _CONTEXT_CHARACTERS if at > 0 else 0
        tail = _CONTEXT_CHARACTERS if at < len(pieces) - 1 else 0
        if kind != "same" or len(text) < head + tail + _CONTEXT_CHARACTERS:
            result.append((kind, text))
        else:
            gap = counted(len(text) - head - tail, "equal character")
            result += [("same", text[:head]), ("gap", gap), ("same", text[len(text) - tail :])]
    return result


def _line_diff(before: list[str], after: list[str]) -> list[Piece]:
    pieces: list[Piece] = []
    done = 0
    for i, i_end, j, j_end in hunks(before, after):
        pieces += _equal_lines(before[done:i])
        pieces += [("removed", line) for line in before[i:i_end]]
        pieces += [("added", line) for line in after[j:j_end]]
        done = i_end
    return pieces + _equal_lines(before[done:])


def _equal_lines(lines: list[str]) -> list[Piece]:
    pieces: list[Piece] = [("same", line) for line in lines]
    if (hidden := len(lines) - 2 * _CONTEXT_LINES) > 1:
        pieces[_CONTEXT_LINES:-_CONTEXT_LINES] = [("gap", counted(hidden, "equal line"))]
    return pieces
