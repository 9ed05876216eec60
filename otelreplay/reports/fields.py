"""A changed field in a line or two: `eur: 120 -> 250`, or a word diff for prose."""

import re
from typing import Any, Literal

from rich.cells import cell_len
from rich.text import Text

from otelreplay.comparison.diff.deltas import hunks
from otelreplay.comparison.diff.words import differing_part
from otelreplay.content.values import to_json
from otelreplay.model.comparison import Divergence, Field
from otelreplay.model.step import CONTAINERS
from otelreplay.reports.terminal import fit, line

Piece = tuple[Literal["same", "removed", "added"], str]
_WORDS = re.compile(r"\s+|\S+")


def word_diff(old: str, new: str) -> list[Piece]:
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    merged: list[list[int]] = []
    for i, i_end, j, j_end in hunks(before, after):
        if merged and not "".join(before[merged[-1][1] : i]).strip():  # two changes with only a space between
            merged[-1][1], merged[-1][3] = i_end, j_end
        else:
            merged.append([i, i_end, j, j_end])
    pieces: list[Piece] = []
    done = 0
    for i, i_end, j, j_end in merged:
        pieces += [
            ("same", "".join(before[done:i])),
            ("removed", "".join(before[i:i_end])),
            ("added", "".join(after[j:j_end])),
        ]
        done = i_end
    pieces.append(("same", "".join(before[done:])))
    return [piece for piece in pieces if piece[1]]


def short_path(field: Field, divergence: Divergence) -> str:
    """The path without what the line around it already says."""
    path = field.path
    if divergence.kind in ("llm", *CONTAINERS):
        if asked := re.fullmatch(r"output.*\.calls(?:\[\d+\])?(?:\.arguments(.*))?", path):
            return f"asks{asked[1]}".replace("asks.", "asks for ") if asked[1] else "asks for"
        if answer := re.fullmatch(r"output(?:\.messages)?(?:\[\d+\])?\.content(.*)", path):
            return f"answer{answer[1]}"
        if said := re.fullmatch(r"input\[(\d+)\](?:\.content)?(.*)", path):
            return f"message {int(said[1]) + 1}{said[2]}"
    return path.removeprefix(f"{divergence.change}.")


def field_line(field: Field, divergence: Divergence, width: int) -> Text:
    """One line, as narrow as asked."""
    label = f"{fit(short_path(field, divergence), max(12, width // 2))}: "
    room = max(12, width - cell_len(label))
    old, new = field.baseline, field.candidate
    if field.absent:
        sign, value, style = ("+ ", new, "green") if field.absent == "baseline" else ("- ", old, "red")
        is_whole_step = divergence.change in ("added", "removed") or (field.path == "error" and sign == "+ ")
        return line(
            label,
            (
                fit(("" if is_whole_step else sign) + _spelled(value), room),
                style if field.path != "error" else "red",
            ),
        )
    before, after = _spelled(old), _spelled(new)
    if isinstance(old, str) and isinstance(new, str) and cell_len(before + after) + 4 > room:
        if (diff := _diff_line(old, new, room)) is not None:
            return line(label) + diff
        old, new, head, _ = differing_part(old, new, context=4)
        before, after = (_spelled("..." * bool(head) + text) for text in (old, new))
    half = (room - 4) // 2
    before = fit(before, max(half, room - 4 - cell_len(after)))
    return line(label, (before, "red"), " -> ", (fit(after, room - 4 - cell_len(before)), "green"))


def field_lines(field: Field, divergence: Divergence, width: int, most: int) -> list[Text]:
    """Up to `most` lines; prose that does not fit one gets its word diff folded over several."""
    old, new = field.baseline, field.candidate
    single = field_line(field, divergence, width)
    if most == 1 or "..." not in single.plain:
        return [single]
    label = line(f"{short_path(field, divergence)}: ")
    if isinstance(old, str) and isinstance(new, str):
        whole = label + _marked(word_diff(old, new), context=30 if most < 10 else 200)
    else:
        whole = field_line(field, divergence, width * most)
    rows = _folded(whole, width)
    if len(rows) > most:
        rows = rows[:most]
        rows[-1].truncate(width - 3)
        rows[-1].append("...")
    return rows


def _folded(text: Text, width: int) -> list[Text]:
    rows: list[Text] = []
    while text.cell_len > width - 2 * bool(rows) and len(rows) < 200:
        room = (
            len(fit(text.plain, width - 2 * bool(rows) + 3)) - 3
            if not text.plain.isascii()
            else width - 2 * bool(rows)
        )
        cut = text.plain.rfind(" ", room // 2, room + 1)
        rows.append(Text("  " * bool(rows)) + text[: cut if cut > 0 else room])
        text = text[cut + 1 if cut > 0 else room :]
    return [*rows, Text("  " * bool(rows)) + text]


def _diff_line(old: str, new: str, room: int) -> Text | None:
    pieces = word_diff(*differing_part(old, new, context=room)[:2])
    for context in (room, 24, 16, 10, 5, 0):
        if (text := _marked(pieces, context)).cell_len <= room:
            return text
    return None


def _marked(pieces: list[Piece], context: int) -> Text:
    """Git's notation, so that it reads without colour too."""
    parts: list[str | tuple[str, str]] = []
    for at, (kind, text) in enumerate(pieces):
        if kind != "same":
            parts.append((f"[-{text}-]", "red") if kind == "removed" else (f"{{+{text}+}}", "green"))
            continue
        head = "" if at == 0 else text[: context + 1].rpartition(" ")[0] + " "
        tail = "" if at == len(pieces) - 1 else " " + text[-context - 1 :].partition(" ")[2]
        is_short = len(text) <= max(len(head) + len(tail) + 3, context)
        parts.append(text if is_short else f"{head}...{tail}")
    return line(*parts)


def _spelled(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        value = value[0]
    if isinstance(value, dict):
        if value.keys() == {"name", "arguments"}:
            return f"{value['name']}({_spelled(value['arguments']).removeprefix('{').removesuffix('}')})"
        if value.keys() - {"role"} in ({"content"}, {"calls"}):
            return _spelled(value.get("content", value.get("calls")))
        return "{" + ", ".join(f"{key}: {_spelled(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(_spelled, value)) + "]" if isinstance(value, list) else to_json(value)
