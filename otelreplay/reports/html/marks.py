"""Splits a changed field into marked pieces for HTML: a word diff for prose, and a line diff for JSON."""

import json
import re
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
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
_CONTEXT_CHARACTERS, _CONTEXT_LINES = 120, 3
_LEAST_SHARED = 0.3  # If the texts share less than this, a word diff is too fragmented to read.
_CHANGED = ("removed", "added")
# Thai, Lao, Tibetan, Burmese, Khmer, Chinese and Japanese are written without spaces between words.
_UNSPACED = re.compile("[\\u0e00-\\u109f\\u1780-\\u17ff\\u2e80-\\u9fff\\uf900-\\ufaff\\uff00-\\uffef]")
_UNITS = re.compile(rf"(?s)(?:(?!{_UNSPACED.pattern})[^\W_])+|.")


@dataclass
class Marked:
    form: Literal["value", "words", "lines"]
    pieces: list[Piece]

    def split(self, characters: int, lines: int) -> tuple[list[Piece], list[Piece], str]:
        """Returns the pieces that fit, the rest, and a label that says what the rest holds.

        Nothing is clipped by the stylesheet, because then nothing could count what is out of sight.
        """
        for at, (kind, text) in enumerate(self.pieces):
            if (size := _cut(text, characters, lines)) < len(text) and kind != "gap":
                if not _changes(self.pieces[at:]):
                    break
                if kind not in _CHANGED:
                    rest = self.pieces[at:]
                    return self.pieces[:at], rest, counted(_changes(rest), "more change")
                shown: list[Piece] = [*self.pieces[:at], (kind, text[:size])] if size else self.pieces[:at]
                rest = [(kind, text[size:]), *self.pieces[at + 1 :]]
                others = _changes(self.pieces) - _changes(shown)
                if others == _changes(rest):
                    return shown, rest, counted(others, "more change")
                more = f", and {counted(others, 'more change')}" if others else ""
                return shown, rest, f"The rest of this change{more}"
            characters -= len(text)
            lines -= text.count("\n") + (self.form == "lines")
        return self.pieces, [], ""


def is_error(field: Field) -> bool:
    """Whether the field is a step's error. A new error is shown in red, although it was added."""
    return re.match(r"error(?:$|[.\[])", field.path) is not None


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
            pieces.append(("removed" if span.style == "red" else "added", _with_visible_spacing(part[2:-2])))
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
    is_short = all(len(to_json(value)) <= _SHORT for _, value in sides)
    if isinstance(old, str) and isinstance(new, str):
        # Even in a short text, a changed space or one changed character among many is easy to miss.
        is_subtle = old.split() == new.split() or _UNSPACED.search(old + new)
        pieces = _word_pieces(old, new) if is_subtle or not is_short else []
        if _shared(pieces) >= max(1, _LEAST_SHARED * min(len(old), len(new))):
            return Marked("words", _shortened(pieces))
    if is_short:
        return Marked("value", [(kind, to_json(value)) for kind, value in sides])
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


def _word_pieces(old: str, new: str) -> list[Piece]:
    """Returns a word diff, in which a changed stretch with no spaces is compared by character."""
    pieces: list[Piece] = []
    for kind, text in word_diff(old, new):
        if kind == "added" and pieces and pieces[-1][0] == "removed":
            pieces += _refined(pieces.pop()[1], text)
        else:
            pieces.append((kind, text))
    return [(kind, "".join(text for _, text in group)) for kind, group in groupby(pieces, itemgetter(0))]


def _refined(old: str, new: str) -> list[Piece]:
    if not _UNSPACED.search(old + new) and max(map(len, (old + " " + new).split()), default=0) <= _SHORT:
        return [("removed", old), ("added", new)]
    before, after = _UNITS.findall(old), _UNITS.findall(new)
    pieces: list[Piece] = []
    done = 0
    for i, i_end, j, j_end in hunks(before, after):
        pieces.append(("same", "".join(before[done:i])))
        pieces += [("removed", "".join(before[i:i_end])), ("added", "".join(after[j:j_end]))]
        done = i_end
    pieces.append(("same", "".join(before[done:])))
    if _shared(pieces) < _LEAST_SHARED * min(len(old), len(new)):
        return [("removed", old), ("added", new)]
    return [piece for piece in pieces if piece[1]]


def _shared(pieces: list[Piece]) -> int:
    return sum(len(text) for kind, text in pieces if kind == "same")


def _with_visible_spacing(text: str) -> str:
    """Spells out the line breaks in changed text, and its other spacing if nothing else changed."""
    if not text.strip():
        text = text.replace(" ", "·").replace("\t", "⇥").replace("\xa0", "⍽")
    return text.replace("\n", "↵\n")


def _shortened(pieces: list[Piece]) -> list[Piece]:
    """Keeps the text around each change: the rest of its line and one more, up to a limit."""
    result: list[Piece] = []
    for at, (kind, text) in enumerate(pieces):
        if kind != "same":
            result.append((kind, _with_visible_spacing(text)))
            continue
        head = "\n".join(text[:_CONTEXT_CHARACTERS].split("\n")[:2]) if at > 0 else ""
        tail = "\n".join(text[-_CONTEXT_CHARACTERS:].split("\n")[-2:]) if at < len(pieces) - 1 else ""
        between = text[len(head) : len(text) - len(tail)]
        if len(between) < _CONTEXT_CHARACTERS and between.count("\n") <= _CONTEXT_LINES:
            result.append((kind, text))
        elif between.startswith("\n") or between.endswith("\n"):
            gap = counted(len(between.strip("\n").split("\n")), "equal line")
            result += [("same", head and head + "\n"), ("gap", gap), ("same", tail and "\n" + tail)]
        else:
            head, tail = re.sub(r"(?<=\s)\S{1,20}\Z", "", head), re.sub(r"^\S{1,20}(?=\s)", "", tail)
            gap = counted(len(text) - len(head) - len(tail), "equal character")
            result += [("same", head), ("gap", gap), ("same", tail)]
    return [piece for piece in result if piece[1]]


def _cut(text: str, characters: int, lines: int) -> int:
    """Returns the length of the longest start of the text that is within both limits."""
    return len("\n".join(text[: max(0, characters)].split("\n")[: max(0, lines)]))


def _changes(pieces: list[Piece]) -> int:
    return sum(is_change for is_change, _ in groupby(kind in _CHANGED for kind, _ in pieces))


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
