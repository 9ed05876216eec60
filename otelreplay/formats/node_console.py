"""Turns what Node's console exporters print into JSON. They print JavaScript, with `console.dir`.

The text is parsed and never run. Everything else in the file passes through, and lines keep their numbers.
"""

import re
from collections.abc import Iterator
from typing import Any

from otelreplay.conventions import names
from otelreplay.formats.fields import MAX_DEPTH, as_json
from otelreplay.formats.streams import Damaged

_START = re.compile(r"\{[ \t]{0,200}\n  (?:resource|traceId): ")
_END = "\n}"  # Node indents every line inside a record, and escapes the line ends in a string.
_LONGEST_START = 216
_LARGEST = 64 << 20  # characters in one record; Node cuts each of its strings at 10,000
_COLOUR = re.compile(r"\x1b\[\d+m")
_TOKEN = re.compile(
    r"""\s*(?:(?P<string>'(?:[^'\\\n]++|\\.)*+'|"(?:[^"\\\n]++|\\.)*+"|`(?:[^`\\\n]++|\\.)*+`)
    |(?P<more>\.\.\.\ \d+\ more\ (?:character|item)s?)
    |(?P<open>(?:\[Object:\ null\ prototype\]\ |[A-Z_]\w*(?:\(\d+\))?\ )?\{)
    |(?P<hidden>\[[A-Z]\w*(?:[ :][^\]\n]*)?\]|<\d+\ empty\ items?>)
    |(?P<number>-?\d+(?:\.\d+)?(?:e[+-]?\d+)?)n?
    |(?P<word>-?[A-Za-z_$][\w$]*)
    |(?P<mark>=>|[][}:,+]))""",
    re.VERBOSE,
)
_ESCAPE = re.compile(r"\\(x[0-9A-Fa-f]{2}|u[0-9A-Fa-f]{4}|.)")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v"}
_WORDS = {"undefined": None, "null": None, "true": True, "false": False}
_NOT_FINITE = ("NaN", "Infinity", "-Infinity")
_MARKER = "[truncated]"


def as_json_text(chunks: Iterator[str]) -> Iterator[str]:
    held = ""
    try:
        for chunk in chunks:
            held, at = held + chunk, 0
            while (start := _START.search(held, at)) and (end := held.find(_END, start.end())) >= 0:
                yield held[at : start.start()] + _converted(held[start.start() : end + len(_END)])
                at = end + len(_END)
            keep = start.start() if start else max(at, len(held) - _LONGEST_START)
            if len(held) - keep > _LARGEST:
                keep = len(held)
            yield held[at:keep]
            held = held[keep:]
    except Damaged:
        yield held
        raise
    yield held


def _converted(printed: str) -> str:
    """Text that cannot be parsed is returned as it is, and is then reported as a broken record."""
    try:
        parser = _Parser(_COLOUR.sub("", printed))
        record = parser.whole()
    except ValueError:
        return printed
    if type(record.get("kind")) is int:
        record["kind"] += 1  # JavaScript counts the kinds from 0, and OTLP from 1.
    if parser.cut and isinstance(record.get("attributes"), dict):
        record["attributes"][names.TRUNCATED] = sorted(parser.cut)
    return as_json(record) + "\n" * printed.count("\n")


class _Parser:
    def __init__(self, text: str) -> None:
        self.cut: set[str] = set()  # the attributes of which Node printed only a part
        self._tokens: list[tuple[str, str]] = []
        at = 0
        while found := _TOKEN.match(text, at):
            self._tokens.append((kind := str(found.lastgroup), found[kind]))
            at = found.end()
        if at < len(text):
            raise ValueError("not JavaScript as Node prints it")
        self._tokens = [("end", ""), *reversed(self._tokens)]

    def whole(self) -> dict[str, Any]:
        record: dict[str, Any] = self._value(())
        if len(self._tokens) > 1:
            raise ValueError("text follows the record")
        return record

    def _skip(self, mark: str) -> bool:
        if is_next := self._tokens[-1] == ("mark", mark):
            self._tokens.pop()
        return is_next

    def _value(self, path: tuple[str, ...]) -> Any:
        kind, text = self._tokens.pop()
        if len(path) > MAX_DEPTH:
            raise ValueError("nested too deeply")
        if kind == "string":
            return self._string(text, path)
        if kind == "number":
            return int(text) if text.lstrip("-").isdecimal() else float(text)
        if kind == "open":
            return self._object(path)
        if kind in ("hidden", "more"):
            return self._marker(path)
        if text == "[":
            items = []
            while not self._skip("]"):
                items.append(self._value((*path, "")))
                self._skip(",")
            return items
        if text in _WORDS or text in _NOT_FINITE:
            return _WORDS.get(text, text)
        raise ValueError("not a value")

    def _object(self, path: tuple[str, ...]) -> dict[str, Any]:
        found = {}
        while not self._skip("}"):
            kind, text = self._tokens.pop()
            if kind not in ("string", "word") or not (self._skip(":") or self._skip("=>")):
                raise ValueError("not a key")
            key = _unquoted(text) if kind == "string" else text
            found[key] = self._value((*path, key))
            self._skip(",")
        return found

    def _string(self, first: str, path: tuple[str, ...]) -> str:
        """Node prints a long string as one piece for each of its lines, joined by `+`."""
        pieces = [_unquoted(first)]
        while self._skip("+"):
            kind, text = self._tokens.pop()
            if kind != "string":
                raise ValueError("not a string")
            pieces.append(_unquoted(text))
        if self._tokens[-1][0] == "more":
            self._tokens.pop()
            pieces.append(self._marker(path))
        return "".join(pieces)

    def _marker(self, path: tuple[str, ...]) -> str:
        if path[0] in ("attributes", "events") and "attributes" in path[:-1]:
            self.cut.add(path[path.index("attributes") + 1])
        return _MARKER


def _unquoted(literal: str) -> str:
    return _ESCAPE.sub(_character, literal[1:-1])


def _character(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _ESCAPED.get(code, code)
