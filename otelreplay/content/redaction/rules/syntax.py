"""The punctuation that joins a name to its value, and where that value ends.

There is no parser for each format, because agents handle fragments: one line of a file, inside a log, inside
JSON. Each mark is instead matched in all its spellings, at any depth of escaping. The upper-case patterns
without a leading underscore are valid in both RE2 and `re`.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from otelreplay.content.redaction import budget
from otelreplay.content.redaction.names import REDACTED

SPACE = r"(?:[ \t]|\\+t|%20)"
BLANK = r"(?:\s|\\+[nrt\n]|%20)"
QUOTE = r"""(?:\\*["']|`|&quot;|%22|\\+u002[27])"""
LINE_END = r"""(?:[\r\n"']|\\+[nr"']|$)"""
SIGN = r"(?::=|=>|<- |\?=|[:=]|%3[ad]|\\+u003d)"
_LESS, _MORE = r"(?:<|\\+u003c|&lt;)", r"(?:>|\\+u003e|&gt;)"
_TAG = rf"(?:{_LESS}\\*/?[a-z:]+{_MORE})"
_CLOSE = rf"{QUOTE}?(?:\]|\*\*)?"
_TYPE = r"&?(?:str|string|secretstr)"
_FIELD = rf"{QUOTE}?[a-z_]+{QUOTE}?{SPACE}*{SIGN}{SPACE}*"
_VALUE_FIELD = rf"{QUOTE}?(?:[a-z_]*value|default){QUOTE}?{SPACE}*{SIGN}{SPACE}*"
_BETWEEN_FIELDS = rf"(?:{BLANK}|[,{{])+"

LOGIN = rf"{SPACE}*=?{SPACE}*\({QUOTE}[\w.@-]+{QUOTE},"  # `auth=("ann", VALUE)`

# The four links between a name and a value.
# `NAME = VALUE`, `"NAME": VALUE`, `env["NAME"] => VALUE`, `NAME: str = VALUE`
ASSIGNMENT = rf"{_CLOSE}{SPACE}*(?::{SPACE}*{_TYPE}{SPACE}*=|{SIGN})(?:\*\* )?{SPACE}*"
# `<NAME>VALUE</NAME>`
ELEMENT = rf"(?: [a-z:]+={QUOTE}[\w:]*{QUOTE})?{_MORE}{BLANK}*(?:{_LESS}!\[CDATA\[)?"
# `name: NAME, value: VALUE`, with up to three other fields between the two; a part of a multipart form
RECORD = (
    rf"(?:{QUOTE}?(?:{SPACE}*{SIGN}{SPACE}*\{{|{BLANK}|,)(?:{_BETWEEN_FIELDS})?"
    rf"(?:{_FIELD}(?:{QUOTE}[^\"'\\\n]*{QUOTE}|\w+){_BETWEEN_FIELDS}){{0,3}}"
    rf"{_VALUE_FIELD}(?:\{{{BLANK}*{_VALUE_FIELD})?"
    rf"|{_TAG}{BLANK}*{_LESS}(?:value|string){_MORE}|{QUOTE}(?:(?:\r|\\+r)(?:\n|\\+n)){{2}})"
)
# `NAME VALUE`, `"NAME", "VALUE"`, `NAME is VALUE`, `| NAME | VALUE |`, and a value on the next line
NEIGHBOUR = (
    rf"{_CLOSE}(?:,{BLANK}*|{LOGIN}|\(|{SPACE}*(?:[:=](?:{SPACE}*[|>]-?)?{BLANK}+(?:- )?|\||===?|->|{_MORE}"
    rf"|:?(?:{_TAG}{BLANK}*)+)|{SPACE}+\\+{BLANK}+"
    rf"|{SPACE}+(?:(?:for [\w.@-]+ )?(?:is|was|to|is now|is set to):? |for [\w.@-]+: )?){SPACE}*"
)
# What may stand before a value's opening quote: a list's bracket, a wrapper, or a prefix of the string.
OPENING = rf"(?:(?:\[{BLANK}*|secret[a-z]*\()?[bru$]?{QUOTE})"

_OPENING = re.compile(rf"(?i)(?:(\[){BLANK}*+|(?:secret[a-z]*|\[REDACTED\])\()?[bru$]?({QUOTE})")
_NEXT_ITEM = re.compile(rf"(?i),{BLANK}*+[bru]?({QUOTE})")
_NEXT_DASH = re.compile(rf"{BLANK}++- ")
# What follows a quote that closes a string, as in `{"prompt": "Password:", "next": 1}`.
_AFTER_STRING = re.compile(
    rf"(?:\s|\\+[nrt])*+(?:[,:](?:{BLANK}|{QUOTE}|[\[{{]|[\w.+-]+(?:[,\]}}]|{BLANK}))"
    r"|[\]})]+(?:[,;\s\\\"']|$)|\+ |$)"
)
_WORD = re.compile(
    r"""(?:[^\s"'`\\\x1b]++|\\++u(?!00(?:2[27]|3c|26|1b))[0-9a-fA-F]{4}|\\++(?!x1b)[^nrtu"'`\s\\])++""",
    re.ASCII,
)
_PLAIN = re.compile(r"[A-Za-z0-9+/=_.-]+")
_ENDS_WORD = ("", " ", "\n", '"', "'")
_NEXT_FIELD = re.compile(
    r"[&;,|](?:[\w.\[\]-]{1,40}[=:]|(?:[A-Z]?[a-z_]+|[0-9.]+)[,;&|)\]}]*$|[0-9a-z]*[,|][0-9a-z]*[,|])|\)[.,;]|</|<br|\]\]>|&(?:amp|quot|lt);|%2[26]"
)
_ELEMENT_TEXT = re.compile(rf"((?:[^<\\\n\"&\]]++|\\++/|&(?!lt;)|\](?!\]>))++)(?:\]\]>)?{BLANK}*+{_LESS}\\*/")
_JSON_LITERAL = re.compile(rf"(?:true|false|null|NaN|-?Infinity|-?[0-9][0-9.eE+-]*+)(?={BLANK}*+[,\]}}])")
_BRACED = re.compile(r"\{[^\s{}\"'\\]{1,200}\}(?=;)")
_PAIRS = {")": "(", "]": "[", "}": "{", ">": "<"}
_DEEPEST = 63  # backslashes before a quote, which is JSON in JSON six times over
_LONGEST_WORD = 256  # Only this much of a word is read to judge it.


class Value(NamedTuple):
    start: int
    end: int
    quote: str = ""  # empty for a bare word
    is_in_list: bool = False


def value_at(text: str, at: int, is_json_key: bool) -> Value | None:
    """Reads the quoted text or bare word that begins here. `is_json_key` is true if the name is quoted."""
    if is_json_key and (literal := _JSON_LITERAL.match(text, at, at + _LONGEST_WORD)):
        return Value(at, literal.end())
    if opening := _OPENING.match(text, at, at + 200):
        start, quote = opening.end(), opening[2]
        if not is_json_key and _AFTER_STRING.match(text, start, start + 80):
            return None
        if (end := _closing_quote(text, start, quote, is_json_key)) is not None:
            return Value(start, end, quote, bool(opening[1]))
        at = start  # The text was cut before the closing quote.
    if text.startswith(("{", "[", "=", ":"), at) and not text.startswith(REDACTED, at):
        braced = _BRACED.match(text, at)  # as ODBC quotes a value
        return braced and Value(at, braced.end())
    end = word_end(text, at, at + _LONGEST_WORD)
    return Value(at, end) if end > at else None


def whole(text: str, value: Value) -> Value:
    """Extends a bare word of which `value_at` read only the start."""
    if value.quote or value.end - value.start < _LONGEST_WORD - 16:
        return value
    return Value(value.start, word_end(text, value.start, len(text)))


def next_item(text: str, value: Value) -> Value | None:
    """Returns the value that follows this one in a list."""
    at = value.end + len(value.quote)
    if not value.quote:
        dash = _NEXT_DASH.match(text, at, at + 200)
        end = word_end(text, dash.end(), len(text)) if dash else at
        return Value(dash.end(), end, "", True) if dash and end > dash.end() else None
    if (comma := _NEXT_ITEM.match(text, at, at + 200)) and comma[1] == value.quote:
        closing = _closing_quote(text, comma.end(), value.quote, True)
        return None if closing is None else Value(comma.end(), closing, value.quote, True)
    return None


def element_text(text: str, at: int) -> Value | None:
    """Reads the text that a closing tag follows."""
    found = _ELEMENT_TEXT.match(text, at, at + 8000)
    return found and Value(at, at + len(found[1].rstrip()), "<")


def word_end(text: str, start: int, limit: int) -> int:
    """A password may hold any mark, so a mark ends the word only if it starts a field or closes a bracket."""
    plain = _PLAIN.match(text, start, limit) if limit < len(text) else budget.read(_PLAIN, text, start)
    at = plain.end() if plain else start
    if at > start and text[at : at + 1] in _ENDS_WORD:
        return at
    stop = min(limit, at + _LONGEST_WORD)
    while True:  # The window grows, so that a short value in a long line without spaces costs little.
        if (word := _WORD.match(text, at, stop)) is None:
            return at
        field = _NEXT_FIELD.search(text, at, word.end())
        if stop >= limit or (field or word).end() < stop - 64:
            break
        stop = min(limit, at + 8 * (stop - at))
        budget.spend((stop - at) / 2000)
    found = text[start : field.start() if field else word.end()]
    kept = found.rstrip(",;&)]}>")
    for mark in found[len(kept) : len(kept) + 4]:
        if mark not in _PAIRS or kept.count(_PAIRS[mark]) <= kept.count(mark):
            break
        kept += mark
    return start + len(kept)


def _closing_quote(text: str, start: int, quote: str, may_span_lines: bool) -> int | None:
    if len(quote) > _DEEPEST + 1:
        return None
    found = budget.read(_quoted_text(quote, may_span_lines), text, start)
    return found.end() if found and text.startswith(quote, found.end()) else None


@lru_cache(maxsize=512)
def _quoted_text(quote: str, may_span_lines: bool) -> re.Pattern[str]:
    """Each level of escaping doubles the backslashes, so those of the opening quote give the depth."""
    mark = quote[-1]
    if mark not in "\"'`":
        return re.compile(rf"(?:(?!{re.escape(quote)})[^\"\n]){{0,2000}}+")
    depth = len(quote) - 1
    escaped = rf"\\{{{2 * depth + 2}}}|\\{{{2 * depth + 1}}}{mark}"
    if mark == '"':
        line_break = rf"(?!\\{{{(depth + 1) // 2}}}n)" if depth else ""
        body = rf'[^\\"\n]++|{escaped}|{line_break}\\++(?!")'
    else:  # The text may itself be inside a JSON string, whose end it must not pass.
        line_break = "" if may_span_lines else "n"
        body = rf'[^\\"\n{mark}]++|"(?!\s*[,:}}\]])|\\++(?![{mark}{line_break}])|{escaped}'
    return re.compile(rf"(?:{body})*+")
