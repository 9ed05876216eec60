"""Formats text for a terminal.

Trace content is untrusted, so it is never treated as markup or escape codes.
"""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from typing import IO, Any

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

VERDICT_STYLES = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def safe(text: str) -> str:
    """Returns the text as one line, with each control character escaped."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def fit(text: str, width: int) -> str:
    """Escapes the text, and cuts it with "..." if it is wider than `width`."""
    text = safe(text[: max(width, 4) * 4])
    return text if cell_len(text) <= width else set_cell_size(text, max(width - 3, 1)).rstrip() + "..."


def line(*parts: str | tuple[str, str]) -> Text:
    return Text.assemble(
        *((safe(part), "") if isinstance(part, str) else (safe(part[0]), part[1]) for part in parts)
    )


def wrapped(label: str, text: str, width: int, style: str = "dim") -> list[Text]:
    """Wraps text beside a label. Long words are not broken, so that they can be copied."""
    rows = [""]
    for word in safe(text).split(" "):
        if rows[-1] and cell_len(f"{label}{rows[-1]} {word}") > width:
            rows.append(word)
        else:
            rows[-1] = f"{rows[-1]} {word}" if rows[-1] else word
    return [line((label if at == 0 else " " * len(label), style), row) for at, row in enumerate(rows)]


def table(headers: Sequence[str], rows: Iterable[Sequence[Any]], width: int | None) -> list[Text]:
    """Aligns numbers to the right. With a `width`, the widest columns are cut until the table fits."""
    values = [list(row) for row in rows]
    cells = [[safe("" if value is None else str(value)) for value in row] for row in (headers, *values)]
    sizes = [max(cell_len(row[at]) for row in cells) for at in range(len(headers))]
    while width and sum(sizes) + 2 * (len(sizes) - 1) > width and max(sizes) > 10:
        widest = sizes.index(max(sizes))
        sizes[widest] = max(10, min(sizes[widest] - 1, width))
    is_number = [
        any(row[at] for row in cells[1:]) and all(re.fullmatch(r"[-$\d.,e%?]*", row[at]) for row in cells[1:])
        for at in range(len(headers))
    ]
    lines = []
    for number, row in enumerate(cells):
        parts: list[str | tuple[str, str]] = []
        for cell, size, right in zip(row, sizes, is_number, strict=True):
            shown = fit(cell, size)
            padding = " " * (size - cell_len(shown))
            style = "bold" if number == 0 else VERDICT_STYLES.get(cell, "")
            parts += [padding, (shown, style), "  "] if right else [(shown, style), padding + "  "]
        lines.append(line(*parts))
        lines[-1].rstrip()
    return lines


def screen_width() -> int:
    return max(40, min(shutil.get_terminal_size((80, 24)).columns, 160))


def show(lines: Iterable[Text], file: IO[str] | None = None) -> None:
    stream = file or sys.stdout
    console = Console(file=stream, soft_wrap=True, highlight=False)
    if not console.is_terminal or os.environ.get("NO_COLOR"):
        stream.writelines(text.plain + "\n" for text in lines)
    else:
        console.print(Text("\n").join(lines))
    stream.flush()


def plain_text(lines: Iterable[Text]) -> str:
    return "\n".join(text.plain for text in lines)
