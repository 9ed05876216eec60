"""Finds where a YAML syntax mistake began, and says how to fix it.

A parser stops where it can go no further, which for an open quote or bracket is many lines later. So this
looks back through the tokens before that place. The parser's own message is only the last resort.
"""

import re
from contextlib import suppress
from typing import Any, NamedTuple

from ruamel.yaml import YAML, tokens
from ruamel.yaml.composer import ComposerError
from ruamel.yaml.error import YAMLError
from ruamel.yaml.reader import ReaderError
from ruamel.yaml.scanner import ScannerError

from otelreplay.model.errors import first_line

_CLOSERS = {"[": "]", "{": "}"}
_QUOTES = ('"', "'")
_QUOTE_IT = "put the whole value in quotes"
_LINE_UP = "line it up with the keys or items that it belongs with"


class Mistake(NamedTuple):
    line: int
    problem: str
    fix: str


def find_mistake(text: str, error: Exception) -> Mistake:
    if isinstance(error, ReaderError):
        problem = f"it holds the control character U+{ord(text[error.position]):04X}"
        return Mistake(text.count("\n", 0, error.position) + 1, problem, "remove it")
    if isinstance(error, RecursionError):
        return Mistake(1, "it is nested too deeply", "use fewer levels")
    if getattr(error, "problem_mark", None) is None:
        return Mistake(1, first_line(error), "correct the syntax")
    failure = _Failure(text, error)
    return (
        failure.open_quote()
        or failure.pasted()
        or failure.bad_escape()
        or failure.open_bracket()
        or failure.missing_colon()
        or failure.stray_text()
    )


def _tokens_before(text: str, end: int) -> list[Any]:
    yaml = YAML(typ="safe", pure=True)
    yaml.get_constructor_parser(text)  # this gives the text to the scanner
    scanner, found = yaml.scanner, []
    with suppress(YAMLError, AssertionError):
        while scanner.check_token():
            found.append(scanner.get_token())
    # The scanner holds back the tokens that may yet turn out to be a key.
    written = [it for it in (*found, *scanner.tokens) if it.start_mark.index < it.end_mark.index]
    return [token for token in written if token.start_mark.index < end]


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip(" "))


class _Failure:
    """The place where the parser stopped. Each method looks for one kind of mistake before it."""

    def __init__(self, text: str, error: Any) -> None:
        self.text, self.lines, self.error = text, text.split("\n"), error
        self.at = error.problem_mark.index
        self.line = self._line(self.at)
        self.character = text[self.at : self.at + 1]
        self.tokens = _tokens_before(text, self.at)
        # This is where the token began that the scanner could not finish.
        self.began = (
            error.context_mark.index if isinstance(error, ScannerError) and error.context_mark else None
        )

    def _line(self, index: int) -> int:
        return self.text.count("\n", 0, index) + 1

    def _runs_on(self, start: int, end: int) -> bool:
        """Tells whether the text between two places takes in a line that is indented like a new entry."""
        first, *others = self.lines[self._line(start) - 1 : self._line(end)]
        deepest = len(first) - len(first.lstrip(" -")) if re.match(r"[ -]*\w+: ", first) else _indent(first)
        return any(
            line.strip()[:1] not in ("", "#", "]", "}") and _indent(line) <= deepest for line in others
        )

    def _unclosed(self, start: int) -> Mistake:
        opener = self.text[start]
        kind, column = "quote" if opener in _QUOTES else "bracket", start - self.text.rfind("\n", 0, start)
        problem = f"the {kind} {opener} that opens in column {column} is not closed"
        return Mistake(self._line(start), problem, f"add {_CLOSERS.get(opener, opener)} where the value ends")

    def open_quote(self) -> Mistake | None:
        """An open quote ends at the next one, so the text in quotes may look whole to the parser."""
        for token in self.tokens:
            start, end = token.start_mark.index, token.end_mark.index
            if self.text[start] in _QUOTES and "\n" in self.text[start:end]:
                ends_well = re.match(r"[ \t]*($|[\r\n,\]}])|[ \t]+#", self.text[end:])
                if not ends_well or (
                    self._runs_on(start, end) and re.search(r"\n *(- |\w+:)", self.text[start:end])
                ):
                    return self._unclosed(start)
        if self.began is None or not self.text.startswith(_QUOTES, self.began):
            return None
        if any(token.start_mark.index == self.began for token in self.tokens):
            return None
        if self.character and not self._runs_on(self.began, self.at):
            return None
        return self._unclosed(self.began)

    def pasted(self) -> Mistake | None:
        for number, line in enumerate(self.lines[: self.line], 1):
            if line.startswith("```"):
                return Mistake(number, "this line is not part of the case", "remove the Markdown fence")
            if re.match(r"(<{7}|={7}|>{7})( |$)", line):
                return Mistake(
                    number, "this is the mark of a merge conflict", "keep one side, and remove the marks"
                )
            if re.match(r"[ -]*\w+:\xa0", line):
                fix = "replace each no-break space (U+00A0) after a key with a plain space"
                return Mistake(number, "the space after the colon is not a plain one", fix)
        if self.lines[self.line - 1].lstrip(" ").startswith("\t") or self.character == "\t":
            return Mistake(self.line, "the line has a tab", "use spaces, not tabs")
        return None

    def bad_escape(self) -> Mistake | None:
        if self.began is None or not re.match(r'".*\\[xuU]?$', self.text[self.began : self.at], re.DOTALL):
            return None
        problem = "in double quotes, a backslash begins an escape such as \\n"
        return Mistake(self.line, problem, "write it twice, or use single quotes")

    def open_bracket(self) -> Mistake | None:
        opened: list[int] = []
        for token in self.tokens:
            if isinstance(token, tokens.FlowSequenceStartToken | tokens.FlowMappingStartToken):
                opened.append(token.start_mark.index)
            elif opened and isinstance(token, tokens.FlowSequenceEndToken | tokens.FlowMappingEndToken):
                opened.pop()
        if not opened or isinstance(self.error, ComposerError):
            return None
        if self.character in ("", "]", "}") or self._runs_on(opened[-1], self.at):
            return self._unclosed(opened[-1])
        problem = f"the items after {self.text[opened[-1]]} cannot be told apart"
        return Mistake(
            self.line, problem, "put one comma between them, and quotes around text with punctuation"
        )

    def missing_colon(self) -> Mistake | None:
        start = self.began if self.began in [token.start_mark.index for token in self.tokens] else None
        if start is None and self.character == ":" and self.tokens:
            # The first key of a mapping, without its colon, is read as text that goes on to the next key.
            *before, last = self.tokens
            is_value = before and before[-1].end_mark.line == last.start_mark.line and before[-1].id == ":"
            if not is_value and last.start_mark.line < last.end_mark.line:
                start = last.start_mark.index
        if start is None:
            return None
        written = self.text[start:].partition("\n")[0].strip()
        if re.match(r"-\S", written):
            return Mistake(self._line(start), "no space follows the dash", "add one")
        if key := re.match(r"\w+:(?=\S)", written):
            return Mistake(self._line(start), f"no space follows `{key[0]}`", "add one")
        fix = "write `key: value`, or indent the line if it continues the one above"
        return Mistake(self._line(start), f"`{written[:40]}` has no colon after its key", fix)

    def stray_text(self) -> Mistake:
        line, character = self.line, self.character
        last = self.tokens[-1] if self.tokens else None
        before = self.text[: self.at].rpartition("\n")[2]
        if not before and self.text.startswith("---", self.at):
            return Mistake(
                line, "a second document begins here", "remove `---`, and list the cases under `cases`"
            )
        if self.began is not None and self.text[self.began] in "|>":
            fix = f"begin the text on the next line and indent it evenly, or {_QUOTE_IT}"
            return Mistake(line, f"{self.text[self.began]} begins a block of text", fix)
        first = character if self.began is None else self.text[self.began]
        if first and first in "@`%*&!":
            return Mistake(line, f"a plain value cannot begin with {first}", _QUOTE_IT)
        if not before.strip() or (last and last.start_mark.line < last.end_mark.line):
            return Mistake(line, "the line's indentation does not fit the lines above", _LINE_UP)
        if character == ":":
            return Mistake(line, "a colon in the value reads as another key", _QUOTE_IT)
        if before.rstrip().endswith(_QUOTES):
            fix = "put the whole value in the other kind of quotes, or remove the extra quote"
            return Mistake(line, "text follows the closing quote", fix)
        if character in ("]", "}"):
            return Mistake(line, f"the bracket {character} closes nothing", f"remove it, or {_QUOTE_IT}")
        if before.rstrip().endswith(("]", "}")):
            return Mistake(line, "text follows the closing bracket", f"remove it, or {_QUOTE_IT}")
        if character == "-":
            fix = f"begin each item on a line of its own, or {_QUOTE_IT}"
            return Mistake(line, "a list cannot begin on its key's line", fix)
        return Mistake(line, str(self.error.problem), f"if this is text, {_QUOTE_IT}")
