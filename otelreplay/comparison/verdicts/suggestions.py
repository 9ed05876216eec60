"""Suggests masks when two trials differ only in values that look like generated ids.

A mask is suggested only after the trials have been compared again with it and found equal. It matches by
the id's field, prefix or neighbouring words, because two samples say little about the length and alphabet
of the next id.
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
_MOST_ROUNDS = 4  # Each round compares the trials again.
_MOST_MASKS = 12
_LONGEST_TEXT = 20_000
_STAND_IN = re.compile(r"<(?:id\w+|today\w+|now|masked)>")
_WORD = re.compile(r"[\w-]+|[^\w-]")
_CHECKSUM_NAME = re.compile(r"(?i)md5|checksum|sha\d*\b|digest|hash|commit")
_WORDS_BEFORE = re.compile(r"(?<![\w-])(?:[A-Za-z_]+[^\w\n\0]{1,5}){1,3}$")
_WORDS_AFTER = re.compile(r"(?:[^\w\n\0]{1,5}[A-Za-z_]+\b){1,3}")
_YEAR = re.compile(r"(?:19|20)\d\d(?:[01]\d[0-3]\d)?")


def masks_for(alignment: Alignment, rules: Rules) -> list[str]:
    """Returns lines for `[tool.otelreplay]` that make the trials equal.

    They include the user's existing masks.
    """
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
    """Returns one line per setting, or nothing unless the whole comparison would then pass.

    `suggested` has the case's name and the suggested lines for each pair of trials that fails.
    """
    found = list(suggested)
    cases = {name for name, _ in found}
    is_all = all(c.verdict == "pass" or (c.case_name in cases and not c.reason) for c in comparison.cases)
    # A replay miss raises, so the replayed command will stop failing once the mask makes the call match.
    excused = len(candidate.failures) if any(digest.info.replayed for digest in candidate.digests) else 0
    if len(comparison.reasons) > excused or not is_all or not all(lines for _, lines in found):
        return []
    lines = joined(line for _, lines in found for line in lines)
    paths = tomllib.loads("\n".join(lines)).get("mask_paths", [])
    # Masking a tool's whole output for one case would stop an id inside it from being followed in another.
    wholes = tuple(f"{path}." for path in paths if path.endswith(_WHOLE_VALUES))
    return [] if any(path.startswith(wholes) for path in paths) else lines


def joined(lines: Iterable[str], width: int | None = None) -> list[str]:
    """Merges lines that set the same key, which TOML allows only once.

    A line wider than `width` is split into one row per mask.
    """
    masks: dict[str, dict[str, None]] = {name: {} for name in _SETTINGS}
    rows = []
    for line in lines:
        try:
            ((name, values),) = tomllib.loads(line).items()
            masks[name] |= dict.fromkeys(values)
        except (ValueError, KeyError, TypeError):
            rows.append(line)  # A stored comparison may hold any text here.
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
    """Lists the remaining differences, with `None` for a step that was added, removed or moved.

    A call that the replay refused has no response to compare.
    """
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
    """Whether the replay refused the last call.

    If it refused an earlier one, later calls might still miss.
    """
    if (pair := _last_call(alignment)) is None or not pair.changed("prompt", "input"):
        return False
    old, new = pair.sides
    return bool(old and new and new.step.origin != "live" and new.step.error and not old.step.error)


def _next_masks(alignment: Alignment, is_refused: bool) -> tuple[str, list[str]]:
    """Tries paths before patterns, because a value masked by path is masked wherever it is quoted."""
    paths: dict[object, str] = {}
    patterns: list[str] = []
    said = " ".join(view.trial.info.case_input for view in alignment.trials)
    for pair, delta in _differing(alignment, is_refused):
        if delta is None or delta.facet == "model" or (texts := _texts(delta)) is None:
            return "mask_paths", []
        path = _path(pair, delta)
        # A pattern on the id's prefix is more precise.
        is_too_wide = path and path.endswith(_WHOLE_VALUES) and _split(*texts)[0]
        if path and not is_too_wide and _is_id_field(delta.key, *texts):
            paths.setdefault(texts if isinstance(delta.old, str) else path, path)
            continue
        for old, new, before, after in _changes(*texts):
            if not _look_like_ids(old, new, before) or (re.search(UUID, old) and old in said):
                return "mask_paths", []
            patterns += _pattern(old, new, before, after)
    return ("mask_paths", list(paths.values())) if paths else ("mask_patterns", patterns)


def _texts(delta: Delta) -> tuple[str, str] | None:
    """Returns both values as text, with a NUL in place of each part that is already masked."""
    if any(type(unmasked(value)) not in (str, int) for value in (delta.old, delta.new)):
        return None
    old, new = (_STAND_IN.sub("\0", str(value)) for value in (delta.old, delta.new))
    return (old, new) if max(len(old), len(new)) <= _LONGEST_TEXT else None


def _changes(old: str, new: str) -> Iterator[tuple[str, str, str, str]]:
    """Yields the old and new text of each change, with the text before and after it."""
    olds, news = _WORD.findall(old), _WORD.findall(new)
    for i, i_end, j, j_end in hunks(olds, news):
        parts = olds[i:i_end], news[j:j_end], olds[max(0, i - 30) : i], olds[i_end : i_end + 30]
        was, now, before, after = map("".join, parts)
        yield was, now, before, after


def _path(pair: Pair, delta: Delta) -> str | None:
    """Returns the mask path of a change.

    A tool's input or output keeps that tool's path when a message quotes it.
    """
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
    """Whether both values look generated. Amounts, dates, names, wallet addresses and checksums must not."""
    if not all(re.fullmatch(r"(?!0x)[\w-]{6,}", text, re.ASCII) for text in (old, new)):
        return False
    if abs(len(old) - len(new)) > 3 or _CHECKSUM_NAME.search(before[-20:]):
        return False
    prefix, was, now, _ = _split(old, new)
    if was.isdigit() and now.isdigit():
        return bool(prefix) and min(len(was), len(now)) >= 4 and not _YEAR.fullmatch(was)
    return any(random_length(text) >= 0.6 * len(text) >= 3.6 for text in (was, now))


def _split(old: str, new: str) -> tuple[str, str, str, str]:
    """Returns the shared prefix, the two differing middles and the shared suffix."""
    start = re.match(r"(?:[A-Za-z]{2,}[_-]|[A-Z]-)*", commonprefix([old, new]))
    end = re.match(r"(?:[A-Za-z]{3,}[_-])*", commonprefix([old[::-1], new[::-1]]))
    prefix, suffix = start[0] if start else "", end[0][::-1] if end else ""
    was, now = (text.removeprefix(prefix).removesuffix(suffix) for text in (old, new))
    return prefix, was, now, suffix


def _pattern(old: str, new: str, before: str, after: str) -> list[str]:
    """Returns a pattern that finds the id by its own prefix, or else by the words next to it."""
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
