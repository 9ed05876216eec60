"""Recognises the temporary folders and files of pytest, `tempfile` and `mktemp` in a path."""

import re

from otelreplay.content.randomness import is_pronounceable

_SLASH = r"(?:/|\\{1,4})"  # JSON escapes each backslash, perhaps twice.
_TEST = rf"(?:{_SLASH}[\w-]{{0,60}}\d\b)?"
TEMPORARY = (
    rf"pytest-of-[\w.@$-]{{1,64}}{_SLASH}pytest-\d+(?:{_SLASH}popen-gw\d+)?{_TEST}"
    rf"|popen-gw\d+{_TEST}|tmp[a-z0-9_]{{8}}|tmp\.[A-Za-z0-9]{{10}}"
)

_LONGEST_ROOT = 300
# These two patterns match a reversed path, from the temporary name back to the root.
_POSIX_ROOT = re.compile(r"(?:/[\w.~+@-]+)*/")
_WINDOWS_ROOT = re.compile(r"(?:\\+[\w.~+@ -]+)*\\+:[A-Za-z]")
_USUAL_ROOT = re.compile(
    r"(?:/private)?(?:/var)?/tmp/|(?:/private)?/var/folders/[^/]+/[^/]+/T/|(?i:[a-z]:.*\\temp\\+)"
)
_TEMPORARY_ROOT = re.compile(r"(?i)[/\\][._]?(?:te?mp(?:dir)?|t)[/\\]")
_NUMBERED = re.compile(r"(?:pytest-|popen-gw)\d+")
_NAME = re.compile(r"_?([a-z]{4,})_?\d*|_?[a-z]{0,3}_?\d{5,}|_([a-z]{3,})_([a-z]+|\d+)")


def temporary_start(match: re.Match[str]) -> int | None:
    """Returns where the varying part of a `TEMPORARY` match begins, or `None` if a person chose the name.

    That part includes the system's temporary folder, which differs between machines.
    """
    text, (start, end) = match.string, match.span()
    backwards = text[max(0, start - _LONGEST_ROOT) : start][::-1]
    found = _POSIX_ROOT.match(backwards) or _WINDOWS_ROOT.match(backwards)
    root = found[0][::-1] if found else ""
    if not match[0].startswith("tmp"):
        return start - len(root)
    if text[end : end + 1].isalnum() or not _TEMPORARY_ROOT.search(root) or _is_chosen(match[0][3:]):
        return None
    return start - len(root) if _USUAL_ROOT.fullmatch(root) else start


def lasting_name(path: str) -> str:
    """Returns the part that is the same in every run, such as the test's name in a pytest folder."""
    name = re.split(r"[/\\]", path)[-1]
    is_named = ("pytest-of-" in path or "popen-gw" in path) and not _NUMBERED.fullmatch(name)
    return name.rstrip("0123456789") if is_named else "tmp"


def _is_chosen(name: str) -> bool:
    """Whether a person probably chose the name, as with `tmp_reports`, `tmpfile0001` and `tmp20240101`."""
    if not (found := _NAME.fullmatch(name)):
        return False
    word = found[1] or found[2]
    if word is None:
        return name.startswith("_") or name.isdigit() or is_pronounceable(name.rstrip("_0123456789"))
    return is_pronounceable(word)
