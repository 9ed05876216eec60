"""Guesses from its name and description whether a string parameter takes only a few values."""

import re

from otelreplay.lint.words import words

_ALWAYS = {"status", "mode", "priority", "severity", "direction", "visibility", "units"}
# These names can also mean free text: a `state` can be "Ohio", and a `format` can be "%Y".
_OFTEN = _ALWAYS | {"state", "type", "kind", "level", "format", "order", "sort", "unit", "action", "method"}
# "username or organization" names kinds of value, not values.
_KINDS = {"id", "name", "username", "login", "url", "uri", "sha", "slug", "path", "uuid", "organization"}
_VALUE = r"""(?:"[^"\n]{1,30}"|'[^'\n]{1,30}'|`[^`\n]{1,30}`|[\w+-]{1,30})"""
_NOTE = r"(?: \([^()\n]{1,60}\))?"
_LIST = re.compile(
    r"(?:(?P<cue>one of(?: the following)?|either|must be|can be|options(?: are)?"
    r"|(?:valid|allowed|possible|supported|accepted) \w+(?: are)?)|[:(]|^)[\s:\[({]{0,6}"
    rf"(?P<values>{_VALUE}{_NOTE}(?:(?:\s?[,|]\s?(?:or |and )?| or |/){_VALUE}{_NOTE}){{1,40}})"
    r"(?=\s*(?:[;)\]}\n]|\.(?!\S)|$))",
    re.IGNORECASE,
)
_BULLET = re.compile(rf"^[ \t]*(?:[-*]|\d+\.) +({_VALUE})(?: +-|:| *$)", re.MULTILINE)
_OPEN = re.compile(
    r"\b(e\.g|eg|examples?|such as|like|etc|separated|free[- ](text|form)|any|custom|format|pattern)\b"
    r"|\.\.\.",
    re.I,
)


def listed_values(name: str, description: str) -> list[str]:
    """Returns the allowed values if the description lists them all, and otherwise an empty list."""
    is_choice = bool(_OFTEN & set(words(name)[-1:]))
    bullets = [value.strip("\"'`") for value in _BULLET.findall(description[:4000])]
    if is_choice and len(bullets) > 1 and not _OPEN.search(description.partition("\n")[0]):
        return bullets
    for sentence in re.split(r"(?<!e\.g\.)(?<=\.)\s+(?=[A-Z])", description[:2000]):
        for found in _LIST.finditer(sentence):
            spelled = re.findall(rf"({_VALUE}){_NOTE}", found["values"])
            values = list(dict.fromkeys(v.strip("\"'`") for v in spelled if v not in ("or", "and")))
            is_quoted = all(v[0] in "\"'`" for v in spelled if v not in ("or", "and"))
            # "Output format: json or csv" is a list, and "Date, in the format: DD/MM/YYYY" is not.
            is_open = any(m[0].lower() not in words(name) for m in _OPEN.finditer(sentence))
            # Values with colons are probably query syntax.
            is_open |= any(":" in value for value in values) and not found["cue"]
            if (
                is_open
                or len(values) < 2
                or (not is_quoted and not is_choice and _names_kinds(found["values"]))
            ):
                continue
            if found["cue"] or is_quoted or is_choice or (len(values) > 2 and found[0].startswith(":")):
                return values
    return []


def _names_kinds(values: str) -> bool:
    return "/" in values or bool(_KINDS & set(words(values)))


def is_surely_a_choice(name: str, description: str) -> bool:
    return bool(_ALWAYS & set(words(name)[-1:])) and not re.search(
        r"free[- ](text|form)|custom", description, re.I
    )
