"""Renders a changed field in a line or two, as `eur: 120 -> 250` or as a word diff for prose."""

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
        # Join changes that only a space separates.
        if merged and not "".join(before[merged[-1][1] : i]).strip():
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
    """Shortens a field's path, leaving out what the rest of the line already says."""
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
    """Renders a field on one line of the given width."""
    label = f"{fit(short_path(field, divergence), max(12, width // 2))}: "
    room = max(12, width - cell_len(label))
    old, new = field.baseline, field.candidate
    if field.absent:
        sign, value, style = ("+ ", new, "green") if field.absent == "baseline" else ("- ", old, "red")
        is_whole_step = divergence.change in ("added", "removed") or (field.path == "error" and sign == "+ ")
        if isinstance(value, int | float) and not isinstance(value, bool):  # A sign would read as its own.
            sign = "added " if field.absent == "baseline" else "removed "
        return line(
            label,
            (
                fit(("" if is_whole_step else sign) + _formatted(value), room),
                style if field.path != "error" else "red",
            ),
        )
    before, after = _formatted(old), _formatted(new)
    if isinstance(old, str) and isinstance(new, str) and cell_len(before + after) + 4 > room:
        if (diff := _diff_line(old, new, room)) is not None:
            return line(label) + diff
        old, new, head, _ = differing_part(old, new, context=4)
        before, after = (_formatted(f"...{text}" if head else text) for text in (old, new))
    half = (room - 4) // 2
    before = fit(before, max(half, room - 4 - cell_len(after)))
    return line(label, (before, "red"), " -> ", (fit(after, room - 4 - cell_len(before)), "green"))


def field_lines(field: Field, divergence: Divergence, width: int, most: int) -> list[Text]:
    """Renders a field on up to `most` lines, wrapping a word diff that does not fit on one."""
    old, new = field.baseline, field.candidate
    single = field_line(field, divergence, width)
    if most == 1 or "..." not in single.plain:
        return [single]
    label = line(f"{short_path(field, divergence)}: ")
    if isinstance(old, str) and isinstance(new, str):
        whole = label + _marked(word_diff(old, new), context=30 if most < 10 else 200)
    else:
        whole = field_line(field, divergence, width * most)
    rows = _wrapped(whole, width)
    if len(rows) > most:
        rows = rows[:most]
        rows[-1].truncate(width - 3)
        rows[-1].append("...")
    return rows


def _wrapped(text: Text, width: int) -> list[Text]:
    rows: list[Text] = []
    indent = ""
    while text.cell_len > width - len(indent) and len(rows) < 200:
        room = (
            len(fit(text.plain, width - len(indent) + 3)) - 3
            if not text.plain.isascii()
            else width - len(indent)
        )
        cut = text.plain.rfind(" ", room // 2, room + 1)
        rows.append(Text(indent) + text[: cut if cut > 0 else room])
        text, indent = text[cut + 1 if cut > 0 else room :], "  "
    return [*rows, Text(indent) + text]


def _diff_line(old: str, new: str, room: int) -> Text | None:
    pieces = word_diff(*differing_part(old, new, context=room)[:2])
    for context in (room, 24, 16, 10, 5, 0):
        if (text := _marked(pieces, context)).cell_len <= room:
            return text
    return None


def _marked(pieces: list[Piece], context: int) -> Text:
    """Uses Git's word-diff notation, so that the diff can be read without colour."""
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


def _formatted(value: Any) -> str:
    if isinstance(value, list) and len(value) == 1 and isinstance(value[0], dict):
        value = value[0]
    if isinstance(value, dict):
        if value.keys() == {"name", "arguments"}:
            return f"{value['name']}({_formatted(value['arguments']).removeprefix('{').removesuffix('}')})"
        if value.keys() - {"role"} in ({"content"}, {"calls"}):
            return _formatted(value.get("content", value.get("calls")))
        return "{" + ", ".join(f"{key}: {_formatted(item)}" for key, item in value.items()) + "}"
    return "[" + ", ".join(map(_formatted, value)) + "]" if isinstance(value, list) else to_json(value)
