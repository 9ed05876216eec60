"""Finds the JSON objects in a text. They may be one a line, concatenated, in arrays, or among log lines.

A line is skipped as log output only if nothing in it looks like part of a span. A record that has lost
its beginning is therefore reported, and not mistaken for a log line.
"""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from otelreplay.content.decimals import read_decimal
from otelreplay.formats import large_objects, limits
from otelreplay.formats.fields import Place
from otelreplay.formats.streams import WAS_CUT, Damaged, too_large
from otelreplay.model.errors import first_line

OnBroken = Callable[[int | None, str, str], None]  # takes the line, the problem and the fix
FIX_RECORD = "fix or remove that record"

_ENDS_EARLY = "the JSON ends too early"
_LOOKAHEAD = 1 << 16
_LARGE = 1 << 22  # an object with more characters is read one list item at a time, where possible
# Concatenated files can have byte-order marks, padding and end-of-file marks between their objects.
_BLANK = re.compile(r"[\s,\ufeff\x00\x1a]*")
_OBJECT = re.compile(r'\{\s*(?:["}]|\Z)|\{[ \t]*\n')
_ARRAY = re.compile(r'\[[\s\[]*(?:\{\s*(?:["}]|\Z)|\]|\Z)')
_TOO_DEEP = re.compile(rf"(?:\[\s*+){{{limits.OPEN_LISTS + 1}}}")
_FRAGMENT = re.compile(r'"[^"\n]*"\s*:|[}\]][\s,}\]]*$|.*"\s*[}\]]{2,},?\s*$')
_INSIDE_LINE = re.compile(r'\{\s*"|\{\s*$')
_UNCLOSED_STRING = re.compile(r'"(?:[^"\\]++|\\.)*+\\?\Z')
_CUT_ESCAPE = re.compile(r"(?:\\?u[0-9a-fA-F]{0,4})?\s*\Z")  # the end of the text, perhaps inside an escape
_PUNCTUATION = re.compile(r"[\s,:]*")
_KEY = r"""["'](?:%s)\\?["']\s*:"""
_ID_KEY = re.compile(_KEY % r"(?:context\.)?(?:span|trace)_?id", re.IGNORECASE)
_BODY_KEY = re.compile(_KEY % r"(?:start|end)_?time\w*|\w*attributes", re.IGNORECASE)
_OWN_KEY = re.compile(_KEY % "resource_?spans|run_type|stringValue", re.IGNORECASE)
_decode = json.JSONDecoder(parse_float=read_decimal).raw_decode


def looks_like_span(text: str) -> bool:
    """Trace and span ids are not enough, because loggers add them to their lines."""
    return bool(_OWN_KEY.search(text) or (_ID_KEY.search(text) and _BODY_KEY.search(text)))


class Part(dict[str, Any]):
    """One item of a large object's list, wrapped as `{key: [item]}`.

    The object's other fields arrive afterwards as one more object, whose empty key holds the number of items.
    """


@dataclass
class Document:
    value: Any
    line: int
    text: str = ""

    def line_of(self, place: Place) -> int:
        """Returns the line on which a value inside the document starts."""
        at = 0
        for step in place if "\n" in self.text else ():
            if (found := self._child(at, step)) is None:
                break
            at = found
        return self.line + self.text.count("\n", 0, at)

    def _child(self, at: int, step: str | int) -> int | None:
        is_object, position = self.text[at] == "{", 0
        if self.text[at] not in "{[":
            return None
        at += 1
        while self.text[at := _end(_PUNCTUATION, self.text, at)] not in "}]":
            key: Any = position
            if is_object:
                key, at = _decode(self.text, at)
                at = _end(_PUNCTUATION, self.text, at)
            if key == step:
                return at
            at, position = _decode(self.text, at)[1], position + 1
        return None


def _end(pattern: re.Pattern[str], text: str, at: int) -> int:
    found = pattern.match(text, at)
    return found.end() if found else at


class Scanner:
    """Yields the objects of a text, with one in memory at a time.

    It calls `on_broken` for each unreadable record, and goes on if that call returns.
    It calls `on_log_line` with the number of each line that it skips as log output.
    """

    def __init__(
        self, chunks: Iterator[str], on_broken: OnBroken, on_log_line: Callable[[int], None]
    ) -> None:
        self._chunks, self._on_broken, self._on_log_line = filter(None, chunks), on_broken, on_log_line
        self._text, self._at, self._line = "", 0, 1
        # This has one entry for each open array. It is None unless the array is a large object's list.
        self._open: list[large_objects.LargeList | None] = []
        self._damage: Damaged | None = None
        self._prefixes = 0, 0  # a line's number, and how many of its records have followed other text

    def __iter__(self) -> Iterator[Document]:
        while self._skip_blanks():
            text, at = self._text, self._at
            if len(self._open) > limits.OPEN_LISTS or (text[at] == "[" and _TOO_DEEP.match(text, at)):
                problem = f"lists are nested more than {limits.OPEN_LISTS} deep"
                raise Damaged(problem, line=self._line, fix="save the spans as one list, or one a line")
            if _OBJECT.match(text, at) or (text[at] == "[" and self._open and self._open[-1]):
                yield from self._object()
            elif _ARRAY.match(text, at):
                self._open.append(None)
                self._move(at + 1)
            elif text[at] == "]" and self._open:
                self._move(at + 1)
                if large := self._open.pop():  # the other fields are read as an object of their own
                    self._text, self._at = json.dumps({"": large.items} | large.head)[:-1] + text[at + 1 :], 0
            else:
                self._other_line()
        if self._damage:
            raise self._damage
        if self._open:
            self._on_broken(self._line, _ENDS_EARLY, WAS_CUT)

    def _more(self) -> bool:
        """Doubles the buffer, so that the repeated attempts to parse a long object take linear time."""
        if (held := len(self._text) - self._at) > limits.RECORD_SIZE:
            raise too_large("a record or a line", self._line)
        pieces, wanted = [], max(min(held, limits.RECORD_SIZE - held), 4 * _LOOKAHEAD)
        try:
            while wanted > 0 and (chunk := next(self._chunks, "")):
                pieces.append(chunk)
                wanted -= len(chunk)
        except Damaged as damage:
            self._damage = damage
        if pieces:
            self._text, self._at = "".join([self._text[self._at :], *pieces]), 0
        return bool(pieces)

    def _move(self, to: int) -> None:
        self._line += self._text.count("\n", self._at, to)
        self._at = to

    def _skip_blanks(self) -> bool:
        while True:
            self._move(_end(_BLANK, self._text, self._at))
            if len(self._text) - self._at >= _LOOKAHEAD or not self._more():
                return self._at < len(self._text)

    def _line_end(self) -> int:
        while (end := self._text.find("\n", self._at)) < 0:
            if not self._more():
                if self._damage:  # the damage is the reason why this line is incomplete
                    raise self._damage
                return len(self._text)
        return end

    def _object(self) -> Iterator[Document]:
        while True:
            try:
                value, end = _decode(self._text, self._at)
                break
            except json.JSONDecodeError as error:
                ran_out = self._ran_out(error)
                if ran_out and len(self._text) - self._at > _LARGE and self._text[self._at] == "{":
                    if large_objects.is_by_column(self._text, self._at):
                        return (yield from self._by_column())
                    if large := large_objects.list_at(self._text, self._at):
                        self._open.append(large)
                        return self._move(large.start)
                if ran_out and self._more():
                    continue
                if ran_out and self._damage:  # the damage is the reason why this object is incomplete
                    raise self._damage from error
                return self._not_json(error)
            except (RecursionError, ValueError) as error:
                return self._skip(self._line, first_line(error), FIX_RECORD)
        text, line = self._text[self._at : end], self._line
        self._move(end)
        if self._open and (large := self._open[-1]):
            large.items += 1
            # A row that is a bare list needs the names of the columns.
            head = large.head if isinstance(value, list) and large.key == "data" else {}
            yield Document(Part(head | {large.key: [value]}), line, f'{{"{large.key}":[{text}]}}')
        else:
            yield Document(value, line, text)

    def _ran_out(self, error: json.JSONDecodeError) -> bool:
        return error.pos >= len(self._text) - 12 or bool(_UNCLOSED_STRING.match(self._text, error.pos))

    def _by_column(self) -> Iterator[Document]:
        line, count, row = self._line, 0, {}
        for text in large_objects.rows_by_column(self):
            count, row = count + 1, _decode(text)[0]
            yield Document(Part(rows=[row]), line)
        yield Document({"": count, "columns": [{"name": name} for name in row]}, line)

    def skip(self, mark: str) -> bool:
        if not self._skip_blanks():
            raise self._damage or Damaged(_ENDS_EARLY, line=self._line, fix=WAS_CUT)
        if is_next := self._text[self._at] == mark:
            self._move(self._at + 1)
        return is_next

    def take(self, mark: str = "") -> str:
        if self.skip(mark):
            return mark
        while not mark:
            try:
                text = self._text[self._at : _decode(self._text, self._at)[1]]
            except (ValueError, RecursionError) as error:
                if not isinstance(error, json.JSONDecodeError) or not self._ran_out(error):
                    break
                if not self._more():
                    raise self._damage or Damaged(_ENDS_EARLY, line=self._line, fix=WAS_CUT) from error
            else:
                self._move(self._at + len(text))
                return text
        raise Damaged("not JSON, or not a table of columns", line=self._line, fix="export it again")

    def _not_json(self, error: json.JSONDecodeError) -> None:
        text, at = self._text, self._at
        line = self._line + text.count("\n", at, error.pos)
        problem, fix = f"not JSON ({error.msg}: column {error.colno})", FIX_RECORD
        if self._is_one_line() and (line > self._line or text.startswith("\n", error.pos)):
            line, problem, fix = self._line, _ENDS_EARLY, "the line was cut, so fix or remove it"
        elif _UNCLOSED_STRING.match(text, error.pos) or _CUT_ESCAPE.match(text, error.pos):
            problem, fix, self._open = _ENDS_EARLY, WAS_CUT, []
        self._skip(line, problem, fix)

    def _is_one_line(self) -> bool:
        end = self._line_end()
        return self._text[self._at + 1 : end].strip() != "" and self._text[end + 1 : end + 2] not in (
            " ",
            "\t",
        )

    def _skip(self, line: int, problem: str, fix: str) -> None:
        """Reports a broken record and moves past it. Indentation shows where a multi-line record ends."""
        self._on_broken(line, problem, fix)
        if self._is_one_line():
            self._move(self._line_end())
            return
        before = self._text[self._text.rfind("\n", 0, self._at) + 1 : self._at]
        depth = len(before) - len(before.lstrip(" \t"))
        boundary = re.compile(rf"\n[ \t]{{0,{depth}}}(?:\}}|(?=[{{\]]))")
        while not (found := boundary.search(self._text, self._at)) and self._more():
            pass
        self._move(found.end() if found else len(self._text))

    def _other_line(self) -> None:
        end = self._line_end()
        line = self._text[self._at : end]
        inside = _INSIDE_LINE.search(line)
        # A record may start after a logger's prefix.
        start = inside.start() if inside and '":' not in line[: inside.start()] else 0
        is_tail = '":' in line and line.count("}") > line.count("{")
        if start and not is_tail and (line[start:].strip() == "{" or looks_like_span(line[start:])):
            # Each of them searches the rest of the line, so without a limit the work would be quadratic.
            self._prefixes = self._line, self._prefixes[1] + 1 if self._prefixes[0] == self._line else 1
            if self._prefixes[1] > limits.PREFIXES:
                problem = f"more than {limits.PREFIXES} records with text between them are on one line"
                raise Damaged(problem, line=self._line, fix="put each record on a line of its own")
            self._move(self._at + start)
            return
        is_item = bool(self._open) and line.rstrip().endswith(("]", ",")) and line[0] in '"0123456789ntf'
        if is_item or is_tail or looks_like_span(line) or (not start and _FRAGMENT.match(line)):
            self._on_broken(self._line, "a part of a record, or not JSON", "fix or remove that line")
        else:
            self._on_log_line(self._line)
        self._move(end)
