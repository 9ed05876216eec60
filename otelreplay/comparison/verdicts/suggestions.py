"""Suggests the masks to add when two trials differ only in what looks like an id.

A suggestion is tried out before it is made. It is also no narrower than the place of the id, since
two samples say little about the length and the letters of the third.
"""

import json
import re
import tomllib
from collections.abc import Iterable, Iterator
from dataclasses import replace
from os.path import commonprefix

import msgspec

from otelreplay.comparison.alignment.pairs import RESPONSE, Alignment, Pair, align_trials
from otelreplay.comparison.diff.deltas import Delta, hunks
from otelreplay.comparison.rules import Rules
from otelreplay.content.masking.ids import UUID
from otelreplay.content.masking.masks import ID_NAME, unmasked
from otelreplay.content.randomness import random_length
from otelreplay.model.comparison import Comparison
from otelreplay.model.step import Side

_SETTINGS = ("mask_paths", "mask_patterns")
_WHOLE_VALUES = (":input", ":output")
_MOST_ROUNDS = 4  # each compares the trials once more
_MOST_MASKS = 12
_LONGEST_TEXT = 20_000
_STAND_IN = re.compile(r"<(?:id\w+|today\w+|now|masked)>")
_WORD = re.compile(r"[\w-]+|[^\w-]")
_CHECKSUM_NAME = re.compile(r"(?i)md5|checksum|sha\d*\b|digest|hash|commit")
_WORDS_BEFORE = re.compile(r"(?<![\w-])(?:[A-Za-z_]+[^\w\n\0]{1,5}){1,3}$")
_WORDS_AFTER = re.compile(r"(?:[^\w\n\0]{1,5}[A-Za-z_]+\b){1,3}")
_YEAR = re.compile(r"(?:19|20)\d\d(?:[01]\d[0-3]\d)?")


def masks_for(alignment: Alignment, rules: Rules) -> list[str]:
    """Lines for `[tool.otelreplay]` under which the trials are equal. They hold the user's masks too."""
    masks = {name: list(getattr(rules.settings, name)) for name in _SETTINGS}
    baseline, candidate = (view.trial for view in alignment.trials)
    is_refused = _was_last_call_refused(alignment)
    for _ in range(_MOST_ROUNDS):
        name, found = _next_masks(alignment, is_refused)
        found = [mask for mask in dict.fromkeys(found) if mask not in masks[name]]
        if not 0 < len(found) <= _MOST_MASKS:
            return []
        masks[name] += found
        settings = msgspec.structs.replace(rules.settings, **masks)
        alignment = align_trials(baseline, candidate, replace(rules, settings=settings))
        if not _differing(alignment, is_refused):
            return [_line(key, new) for key, new in masks.items() if new != getattr(rules.settings, key)]
    return []


def masks_for_all(
    comparison: Comparison, candidate: Side, suggested: Iterable[tuple[str, list[str]]]
) -> list[str]:
    """One line a setting, and none unless the whole comparison would then pass.

    `suggested` has the case's name and the lines for each pair of trials that fails.
    """
    found = list(suggested)
    cases = {name for name, _ in found}
    is_all = all(c.verdict == "pass" or (c.case_name in cases and not c.reason) for c in comparison.cases)
    # A refused call raises, so the command's failure in a replay goes when the call matches.
    excused = len(candidate.failures) if any(digest.info.replayed for digest in candidate.digests) else 0
    if len(comparison.reasons) > excused or not is_all or not all(lines for _, lines in found):
        return []
    lines = joined(line for _, lines in found for line in lines)
    paths = tomllib.loads("\n".join(lines)).get("mask_paths", [])
    # One case's mask for a tool's whole answer would keep another's id in it from being followed.
    wholes = tuple(f"{path}." for path in paths if path.endswith(_WHOLE_VALUES))
    return [] if any(path.startswith(wholes) for path in paths) else lines


def joined(lines: Iterable[str], width: int | None = None) -> list[str]:
    """TOML allows a key once. A line over `width` gets a row for each mask, so that none is cut in two."""
    masks: dict[str, dict[str, None]] = {name: {} for name in _SETTINGS}
    rows = []
    for line in lines:
        try:
            ((name, values),) = tomllib.loads(line).items()
            masks[name] |= dict.fromkeys(values)
        except (ValueError, KeyError, TypeError):
            rows.append(line)  # a stored comparison may hold anything
    for name, values in masks.items():
        if width is not None and len(_line(name, values)) > width:
            rows += [f"{name} = [", *(f"  {_quoted(value)}," for value in values), "]"]
        elif values:
            rows.append(_line(name, values))
    return rows


def _line(name: str, values: Iterable[str]) -> str:
    return f"{name} = [{', '.join(map(_quoted, values))}]"


def _quoted(value: str) -> str:
    is_literal = "\\" in value and "'" not in value and value.isprintable()
    return f"'{value}'" if is_literal else json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _differing(alignment: Alignment, is_refused: bool) -> list[tuple[Pair, Delta | None]]:
    """`None` is a step that came, went or moved. A refused call has no answer to compare."""
    pairs = [pair for pair in alignment.pairs if pair.diverges]
    if whole := [pair for pair in pairs if pair.moved or not pair.deltas]:
        return [(whole[0], None)]
    last = _last_call(alignment)
    return [
        (pair, delta)
        for pair in pairs
        for delta in pair.deltas
        if not (is_refused and delta.facet in RESPONSE and (pair is last or pair.view.step.is_container))
    ]


def _last_call(alignment: Alignment) -> Pair | None:
    return next((pair for pair in reversed(alignment.pairs) if not pair.view.step.is_container), None)


def _was_last_call_refused(alignment: Alignment) -> bool:
    """After an earlier call that a replay refused, nothing shows whether the rest would match."""
    if (pair := _last_call(alignment)) is None or not pair.changed("prompt", "input"):
        return False
    old, new = pair.sides
    return bool(old and new and new.step.origin != "live" and new.step.error and not old.step.error)


def _next_masks(alignment: Alignment, is_refused: bool) -> tuple[str, list[str]]:
    """Paths come first, since a value that a path masks is followed into the texts that quote it."""
    paths: dict[object, str] = {}
    patterns: list[str] = []
    said = " ".join(view.trial.info.case_input for view in alignment.trials)
    for pair, delta in _differing(alignment, is_refused):
        if delta is None or delta.facet == "model" or (texts := _texts(delta)) is None:
            return "mask_paths", []
        path = _path(pair, delta)
        is_too_wide = path and path.endswith(_WHOLE_VALUES) and _split(*texts)[0]  # its prefix says more
        if path and not is_too_wide and _is_id_field(delta.key, *texts):
            paths.setdefault(texts if isinstance(delta.old, str) else path, path)
            continue
        for old, new, before, after in _changes(*texts):
            if not _look_like_ids(old, new, before) or (re.search(UUID, old) and old in said):
                return "mask_paths", []
            patterns += _pattern(old, new, before, after)
    return ("mask_paths", list(paths.values())) if paths else ("mask_patterns", patterns)


def _texts(delta: Delta) -> tuple[str, str] | None:
    """Both values, with a NUL for each part that is masked already."""
    if any(type(unmasked(value)) not in (str, int) for value in (delta.old, delta.new)):
        return None
    old, new = (_STAND_IN.sub("\0", str(value)) for value in (delta.old, delta.new))
    return (old, new) if max(len(old), len(new)) <= _LONGEST_TEXT else None


def _changes(old: str, new: str) -> Iterator[tuple[str, str, str, str]]:
    """Each changed stretch as it was and is, with the text before and after it."""
    olds, news = _WORD.findall(old), _WORD.findall(new)
    for i, i_end, j, j_end in hunks(olds, news):
        parts = olds[i:i_end], news[j:j_end], olds[max(0, i - 30) : i], olds[i_end : i_end + 30]
        was, now, before, after = map("".join, parts)
        yield was, now, before, after


def _path(pair: Pair, delta: Delta) -> str | None:
    """A tool's arguments and answer are masked as that tool's, wherever a message quotes them."""
    keys = [part for part in delta.path if isinstance(part, str)]
    message = delta.message[0] if delta.message else None
    if isinstance(message, dict) and message.get("tool") and "content" in keys:
        return f"{message['tool']}:{'.'.join(['output', *keys[keys.index('content') + 1 :]])}"
    if pair.view.step.kind == "tool":
        is_plain = not any(re.search(r"[:<.\[]", key) for key in keys)
        return f"{pair.view.step.name}:{'.'.join(keys)}" if is_plain else delta.key
    if len(keys) == 1 or delta.key == "content":
        return None
    return delta.key if message or "arguments" in keys else ".".join(keys)


def _is_id_field(key: str, old: str, new: str) -> bool:
    if not all(re.fullmatch(r"[\w-]+", text) for text in (old, new)):
        return False
    is_number = old.isdigit() and new.isdigit()
    return (is_number and bool(ID_NAME.search(key))) or _look_like_ids(old, new, key)


def _look_like_ids(old: str, new: str, before: str) -> bool:
    """An amount, a date, a name, a wallet or a checksum must never be offered."""
    if not all(re.fullmatch(r"(?!0x)[\w-]{6,}", text, re.ASCII) for text in (old, new)):
        return False
    if abs(len(old) - len(new)) > 3 or _CHECKSUM_NAME.search(before[-20:]):
        return False
    prefix, was, now, _ = _split(old, new)
    if was.isdigit() and now.isdigit():
        return bool(prefix) and min(len(was), len(now)) >= 4 and not _YEAR.fullmatch(was)
    return any(random_length(text) >= 0.6 * len(text) >= 3.6 for text in (was, now))


def _split(old: str, new: str) -> tuple[str, str, str, str]:
    """The words that both begin with, the two middles, and the words that both end with."""
    start = re.match(r"(?:[A-Za-z]{2,}[_-]|[A-Z]-)*", commonprefix([old, new]))
    end = re.match(r"(?:[A-Za-z]{3,}[_-])*", commonprefix([old[::-1], new[::-1]]))
    prefix, suffix = start[0] if start else "", end[0][::-1] if end else ""
    was, now = (text.removeprefix(prefix).removesuffix(suffix) for text in (old, new))
    return prefix, was, now, suffix


def _pattern(old: str, new: str, before: str, after: str) -> list[str]:
    """By the id's own prefix, or else by the words beside it."""
    prefix, was, now, suffix = _split(old, new)
    both = was + now
    may_hold_dashes = "-" in both or both not in (both.lower(), both.upper())
    letters = r"[\w-]" if may_hold_dashes else r"\w"
    if prefix:
        return [rf"\b{prefix}{letters}+{suffix}"]
    body = rf"{letters}{{4,}}{suffix}"
    if words := _WORDS_BEFORE.search(before[-24:]):
        return [f"(?<={_escaped(words[0])}){body}"]
    if words := _WORDS_AFTER.match(after[:40]):
        return [rf"(?<![\w-]){body}(?={_escaped(words[0])})"]
    return []


def _escaped(text: str) -> str:
    return re.escape(text).replace("\\ ", " ")
