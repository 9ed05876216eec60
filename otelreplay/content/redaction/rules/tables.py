"""Finds the secrets in a table's column, under a heading that is a secret's name.

A table is lines of cells (CSV, Markdown, a database client's output), a list of lists, SQL's `INSERT`, or
HTML. It ends at the first row that has another number of cells.
"""

import re
from collections.abc import Iterator, Sequence

from otelreplay.content.redaction import budget
from otelreplay.content.redaction.names import STRONG, WEAK, Name, secret_name
from otelreplay.content.redaction.rules import table_rows
from otelreplay.content.redaction.rules.named_values import Found
from otelreplay.content.redaction.rules.ordinary_data import Link, is_code, is_secret, looks_secret
from otelreplay.content.redaction.rules.syntax import BLANK, QUOTE
from otelreplay.content.redaction.rules.table_rows import ROWS_LABEL

# RE2 is given "?" for a character beyond ASCII, such as the bar of a drawn box.
_DELIMITER = r"(?:[,;|\t]|\\+t| \?|\xe2\x94[\x82\x83]|[│┃]|\\+u250[23])"
_BREAK = r"(?:[\r\n]|\\+[rn])"
_HEADINGS = r"""(?:[\w ,;|\t"./#?\x80-\xff│┃-]|\\+["tu]|\([\w %]+\))*"""
_NAME = rf"(?:{STRONG}|{WEAK}){QUOTE}?"
_MORE_ITEMS = rf"(?:,{BLANK}*{QUOTE}?[\w .-]+{QUOTE}?)*{BLANK}*[\])]"
_FOLLOWED = (
    rf"{_NAME}(?:(?: *{_DELIMITER}|  +\w){_HEADINGS}{_BREAK}| *</t[hd]>"
    rf"|{_MORE_ITEMS}(?:,{BLANK}*[\[(]|,?{BLANK}*{QUOTE}?{ROWS_LABEL}))"
)
_LAST = rf"{_NAME} *{_BREAK}"
TRIGGER = f"(?i:{_FOLLOWED}|{_LAST})".replace("|[│┃]", "").replace("│┃", "")

_IN_HEADER = re.compile(rf"(?i)-?(?:(?={_FOLLOWED})|(?P<last>)(?={_LAST}))(?:{STRONG}|{WEAK})(?![a-z0-9_])")
_AFTER_CELL = re.compile(rf"(?:{_DELIMITER} *|\S  +){QUOTE}?(?:[\w.-]+ )?[\w.-]*$")
_HEADING = re.compile(r"[\w .()/#%?-]{0,40}")
_PASSWORDS = ("password", "passwd", "passphrase", "pwd", "pass", "pw")
_LONGEST_HEADER = 2000


def column_at(text: str, at: int) -> tuple[list[Found], int] | None:
    """Returns the secrets under the heading that a trigger has found, and the heading's end."""
    if (heading := _IN_HEADER.match(text, at, at + _LONGEST_HEADER)) is None:
        return None
    if heading["last"] is not None and not _AFTER_CELL.search(text, max(0, at - 100), at):
        return None
    for header, rows, is_marked in table_rows.tables_at(text, heading.end(), _LONGEST_HEADER):
        column = next((n for n, (start, end) in enumerate(header) if start < heading.end() <= end), None)
        headings = [text[start:end] for start, end in header]
        if column is None or not are_headings(headings[1:]):  # Prose may lead up to the first.
            continue
        if (place := column_place(headings, column, is_marked)) and (
            found := list(_secrets(text, rows, column - len(header), *place))
        ):
            return found, heading.end()
    return None


def are_headings(cells: Sequence[str]) -> bool:
    return all(
        _HEADING.fullmatch(cell) and not looks_secret(cell, 16) and not cell.isdigit() for cell in cells
    )


def column_place(headings: Sequence[str], column: int, is_marked: bool | None) -> tuple[Name, Link] | None:
    """`is_marked` is true if the syntax marks the header as one, and `None` if it may be prose or code."""
    if (
        sum(map(bool, headings)) < 2
        or headings[column].count(" ") > 2
        or not (name := secret_name(headings[column]))
    ):
        return None
    if is_marked is None or (
        not any(headings[:column]) and not is_marked
    ):  # It may list names with their values.
        return name, Link.POSSIBLE
    return name, Link.CERTAIN if name.text.endswith(_PASSWORDS) else Link.LIKELY


def is_secret_cell(name: Name, value: str, link: Link) -> bool:
    """A cell may also hold a remark, a mark for "nothing", or code."""
    if link is Link.CERTAIN and (" " in value or len(value) < 4):
        link = Link.LIKELY
    return is_secret(name, value, link) and not is_code(name, value)


def _secrets(
    text: str, rows: Iterator[table_rows.Row], column: int, name: Name, link: Link
) -> Iterator[Found]:
    for row in rows:
        budget.spend(0.5)
        start, end = row[column]
        if is_secret_cell(name, text[start:end], link):
            yield Found(start, end)
