"""Splits the table around a place in a text into rows and cells, at any depth of escaping."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache, partial
from typing import NamedTuple

from otelreplay.content.redaction import budget
from otelreplay.content.redaction.rules import syntax
from otelreplay.content.redaction.rules.syntax import BLANK, QUOTE

Row = list[tuple[int, int]]  # the start and the end of each cell


class Table(NamedTuple):
    header: Row
    rows: Iterator[Row]
    is_marked: bool | None  # True if the syntax marks the header as one; `None` if it may be prose or code


ROWS_LABEL = r"(?:rows|data|values|records|results?)"
_LONGEST_ROW = 16_000
_BREAK = re.compile(r"\n|(\\+)n")
_RULE = re.compile(r"(?:[ |+:=\u2500-\u257f-]|\\+u25[0-7][0-9a-f]){3,}")
_BAR = r"[|│┃]|\\+u250[23]"
_DELIMITERS = [re.compile(it) for it in (_BAR, r"\t|\\+t", ",", ";")]
_GAPS = [re.compile(r"\S+(?: \S+)*"), re.compile(r"\S+")]
_QUOTED_CELL = re.compile(r"""(\\*["`]|\*\*|')(.*)\1""")
_STRING_START = re.compile(r"(?:^|[:=(\[,] ?)b?'")
_STRING_END = re.compile(r"\\*'(?=[,})\]]|$)")
_ITEM_HEADING = re.compile(rf"{BLANK}*+(?P<quote>{QUOTE})?([\w .#/-]*){QUOTE}?{BLANK}*+[,\])]")
_FIRST_ROW = re.compile(
    rf"(?i)(?:,?{BLANK}*+{QUOTE}?(?P<label>{ROWS_LABEL}){QUOTE}?{BLANK}*+(?:[:=]{BLANK}*+\[)?|,){BLANK}*+[\[(]"
)
_NEXT_ROW = re.compile(rf",{BLANK}*+[\[(]")
_AFTER_ROW = re.compile(rf"[\])],{BLANK}*$")
_BARE_ITEM = re.compile(r"""[^,()\[\]{}"'\\]{0,200}+(?:\([^()"]{0,200}\))?""")
_ITEM_START, _ITEM_END = re.compile(rf"{BLANK}*+"), re.compile(rf"{BLANK}*+([,\])])")
_HTML_CELL = re.compile(
    rf"(?i){BLANK}*+<t[hd]\b[^<>]{{0,200}}>(?:<\w+>| )*+([^<>\n]*?)(?:</\w+>| )*?</t[hd]>"
)
_HTML_ROW = re.compile(rf"(?i)(?:{BLANK}|</tr>|</?t(?:head|body)>)*+<tr\b[^<>]{{0,200}}>")


def tables_at(text: str, at: int, reach: int) -> Iterator[Table]:
    """Yields each reading of the text as a table whose header holds this place."""
    first = max(0, at - reach)
    yield from _html(text, at, first)
    yield from _lists(text, at, first)
    yield from _lines(text, at, first, at + reach)


def _lines(text: str, at: int, first: int, limit: int) -> Iterator[Table]:
    if (found := _BREAK.search(text, at, limit)) is None:
        return
    escapes = len(found[1] or "")
    line, line_break = _line_pattern(escapes), "\\" * escapes + "n" if escapes else "\n"
    start = _line_start(text, first, at, line_break)
    if (header := line.match(text, start, found.end())) is None or header.end() != found.end():
        return
    end = header.end(1)
    above = _line_above(text, first, start, line_break)
    delimiter = next((it for it in _DELIMITERS if it.search(text, start, end)), None)
    splits = [partial(_cells, it) for it in [delimiter] if it] or [partial(_words, it) for it in _GAPS]
    if header[1].startswith(" ") and header[1].endswith((",", ";")):  # a line of code
        return
    is_spaced = ", " in header[1] or "; " in header[1]
    for split in splits:
        cells = split(text, start, end)
        # A frame's index has no heading, so its rows have one cell more.
        widths = (len(cells),) if delimiter else (len(cells), len(cells) + 1)
        # A row is no header. A sentence above a table may have as many commas or words as the table.
        is_like = (
            ("  " in text[slice(*above)]) if not delimiter else (", " in text[slice(*above)]) <= is_spaced
        )
        if is_like and abs(len(split(text, *above)) - len(cells)) < len(widths):
            return
        below = line.match(text, header.end(), header.end() + _LONGEST_ROW)
        is_ruled = bool(below and _RULE.fullmatch(below[1]))
        is_loose = not is_ruled and (is_spaced or not delimiter or header[1].endswith((",", ";")))
        rows = _line_rows(text, header.end(), line, split, widths, bool(escapes))
        yield Table(cells, rows, None if is_loose else is_ruled)


@lru_cache(maxsize=32)
def _line_pattern(escapes: int) -> re.Pattern[str]:
    """Reads a line whose break is written with so many backslashes. It stops where its JSON string ends."""
    if not escapes:
        return re.compile(r"([^\r\n]*+)(\r?\n)?")
    within = rf'[^\\"\n]++|\\{{{2 * escapes}}}|\\{{{2 * escapes - 1}}}"|\\{{1,{escapes}}}[^nr\\"]'
    return re.compile(rf"((?:{within})*+)((?:\\{{{escapes}}}r)?\\{{{escapes}}}n)?")


def _line_start(text: str, first: int, at: int, line_break: str) -> int:
    """The first line of an escaped table begins where its string does."""
    found = text.rfind(line_break, first, at)
    start = first if found < 0 else found + len(line_break)
    if escapes := len(line_break) - 1:
        quote = at
        while (quote := text.rfind('"', start, quote)) >= 0:
            if not text.endswith("\\" * (2 * escapes - 1), 0, quote):
                start = quote + 1
        if text.count("'", start, at) % 2:
            start = max((it.end() for it in _STRING_START.finditer(text, start, at)), default=start)
    return start


def _line_above(text: str, first: int, start: int, line_break: str) -> tuple[int, int]:
    for _ in range(2):
        if not text.endswith(line_break, first, start):
            break
        end = start - len(line_break)
        start = _line_start(text, first, end, line_break)
        if not _RULE.match(text, start, end):
            return start, end
    return start, start


def _line_rows(
    text: str,
    at: int,
    line: re.Pattern[str],
    split: Callable[[str, int, int], Row],
    widths: tuple[int, ...],
    is_escaped: bool,
) -> Iterator[Row]:
    while found := line.match(text, at, at + _LONGEST_ROW):
        start, end = found.span(1)
        budget.spend(0.1 + (end - start) / 300)
        # In a Python repr, the last row is followed by the rest of the value.
        last = _STRING_END.search(text, start, end) if is_escaped else None
        if last and text.count("'", start, last.start()) % 2:
            last = None
        if not _RULE.fullmatch(found[1]):
            if len(row := split(text, start, last.start() if last else end)) not in widths:
                return
            yield row
        if last or not found[2]:
            return
        at = found.end()


def _cells(delimiter: re.Pattern[str], text: str, start: int, end: int) -> Row:
    row, seen, quotes = [], start, 0
    for found in delimiter.finditer(text, start, end):
        quotes, seen = quotes + text.count('"', seen, found.start()), found.start()
        if quotes % 2 == 0:
            row.append(_content(text, start, found.start()))
            start = found.end()
    return [*row, _content(text, start, end)]


def _content(text: str, start: int, end: int) -> tuple[int, int]:
    cell = text[start:end].lstrip(" ")
    start = end - len(cell)
    end = start + len(cell.rstrip(" "))
    quoted = _QUOTED_CELL.fullmatch(text, start, end)
    return quoted.span(2) if quoted else (start, end)


def _words(word: re.Pattern[str], text: str, start: int, end: int) -> Row:
    return [_content(text, *found.span()) for found in word.finditer(text, start, end)]


def _lists(text: str, at: int, first: int) -> Iterator[Table]:
    opening = max(text.rfind("[", first, at), text.rfind("(", first, at))
    if opening < 0 or _AFTER_ROW.search(text, max(0, opening - 60), opening):
        return
    header, end, is_quoted = [], opening + 1, True
    while text[end - 1] not in "])":
        if (item := _ITEM_HEADING.match(text, end, 2 * at - first + 200)) is None:
            return
        header.append(item.span(2))
        end, is_quoted = item.end(), is_quoted and bool(item["quote"])
    if end > at and (row := _FIRST_ROW.match(text, end, end + 200)) and (is_quoted or row["label"]):
        yield Table(header, _list_rows(text, row.end(), len(header)), bool(row["label"]))


def _list_rows(text: str, at: int, width: int) -> Iterator[Row]:
    """An item without quotes is a number, a null or code, and is given as empty."""
    row: Row = []
    while start := _ITEM_START.match(text, at, at + 200):
        budget.spend(0.1)
        if (value := syntax.value_at(text, at := start.end(), True)) and value.quote and not value.is_in_list:
            row.append((value.start, value.end))
            at = value.end + len(value.quote)
        elif bare := _BARE_ITEM.match(text, at):
            row.append((at, at))
            at = bare.end()
        if (end := _ITEM_END.match(text, at, at + 200)) is None or len(row) > width:
            return
        at = end.end()
        if end[1] != ",":
            if len(row) < width:
                return
            yield row
            if (following := _NEXT_ROW.match(text, at, at + 200)) is None:
                return
            row, at = [], following.end()


def _html(text: str, at: int, first: int) -> Iterator[Table]:
    start = text.rfind("<tr", first, at)
    if start < 0 or "</td>" in text[max(0, start - 60) : start].rpartition("<table")[2]:
        return
    rows = _html_rows(text, start)
    # Where each row has a heading of its own, the rows are names with their values.
    if (header := next(rows, None)) and not (
        "<td" in (cells := text[start : header[-1][1]]) and "<th" in cells
    ):
        yield Table(header, rows, "<th" in cells)


def _html_rows(text: str, at: int) -> Iterator[Row]:
    width = 0
    while opening := _HTML_ROW.match(text, at, at + 1000):
        row, at = [], opening.end()
        while cell := _HTML_CELL.match(text, at, at + 4000):
            budget.spend(0.1)
            row.append(cell.span(1))
            at = cell.end()
        if not row or width not in (0, len(row)):
            return
        width = len(row)
        yield row
