"""Says why a baseline's case would be written again, where a comparison of its steps does not show it."""

import json
from collections import Counter
from collections.abc import Iterator
from os.path import commonprefix
from typing import Any

from otelreplay.baselines.cassettes import Cassette
from otelreplay.content.masking.masks import Masks
from otelreplay.content.paths import Path, spell
from otelreplay.content.typed import TYPE
from otelreplay.model.step import Trial
from otelreplay.playback.matching.shapes import answer_shape, call_shape, viewed
from otelreplay.playback.recordings import calls_by_trial

_MOST_FIELDS, _WIDTH = 5, 120
_Fields = Counter[tuple[str, str]]  # how often each place holds each value


def reasons_for(
    old: Cassette, olds: list[Trial], new: Cassette, news: list[Trial], masks: Masks, is_shown: bool
) -> list[str]:
    """With `is_shown`, a comparison already shows how the steps differ. Otherwise a reason is given."""
    reasons = []
    if len(olds) != len(news):
        reasons.append(f"the number of trials goes from {len(olds)} to {len(news)}")
    elif (was := _outcomes(olds)) != (now := _outcomes(news)):
        reasons.append(f"the test's outcome goes from {was} to {now}")
    if old.notes != new.notes:
        reasons.append(f"the recording's faults go from {_notes(old)} to {_notes(new)}")
    if is_shown:
        return reasons
    if bool(old.calls) != bool(new.calls):
        reasons.append(f"its calls recorded for replay go from {len(old.calls)} to {len(new.calls)}")
    with_calls = bool(old.calls and new.calls)
    before, after = _fields(old, olds, masks, with_calls), _fields(new, news, masks, with_calls)
    if len(olds) != len(news):  # another number of trials changes every count
        before, after = Counter(set(before)), Counter(set(after))
    reasons += _differences(before, after)
    return reasons or ["the same values stand in another order or nesting, or an id differs"]


def _outcomes(trials: list[Trial]) -> str:
    return ", ".join(sorted(trial.info.outcome or "not recorded" for trial in trials))


def _notes(cassette: Cassette) -> str:
    return ", ".join(f"'{note}'" for notes in cassette.notes.values() for note in notes) or "none"


def _fields(cassette: Cassette, trials: list[Trial], masks: Masks, with_calls: bool) -> _Fields:
    calls = calls_by_trial(trials, cassette.calls) if with_calls else {}
    found: _Fields = Counter()
    for trial in trials:
        info = trial.info
        masking = masks, [(info.start_ns, info.end_ns), *info.clocks], info.utc_offsets
        for step in trial.steps:
            found.update(_leaves(f"{step.kind} {step.name}", viewed(step, *masking).views[0].facets))
        for call in calls.get(info.id, ()):
            facets = call_shape(call, *masking).facets
            if call.answer and call.kind == "tool":
                facets = facets | answer_shape(call, *masking).facets
                types = _types([call.answer.value, call.answer.chunks])
                facets["result_type"] = ", ".join(sorted(types)) or "plain JSON"
            if call.answer:
                facets = facets | {"status": call.answer.status, "abandoned": call.answer.left}
            found.update(_leaves(f"the recorded call to {call.name}", facets))
    return found


def _leaves(owner: str, value: Any, path: Path = ()) -> Iterator[tuple[str, str]]:
    if value and isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(owner, item, (*path, str(key) if isinstance(key, str) else key))
    else:
        yield f"{spell(path)} of {owner}", json.dumps(value, ensure_ascii=False, default=str)


def _types(value: Any) -> Iterator[str]:
    """Yields the names of the Python types in a recorded value that JSON does not have."""
    if isinstance(value, dict) and TYPE in value:
        yield str(value[TYPE])
    if isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _types(item)


def _differences(before: _Fields, after: _Fields) -> list[str]:
    gone, come = dict((before - after).keys()), dict((after - before).keys())
    places, lines = list(gone | come), []
    for place in places[:_MOST_FIELDS]:
        if place in gone and place in come:
            start = max(0, len(commonprefix([gone[place], come[place]])) - _WIDTH // 3)
            lines.append(f"{place} goes from {_part(gone[place], start)} to {_part(come[place], start)}")
        elif place in gone:
            lines.append(f"{place} loses {_part(gone[place], 0)}")
        else:
            lines.append(f"{place} gains {_part(come[place], 0)}")
    if more := len(places) - len(lines):
        lines.append(f"more fields differ ({more})")
    return lines


def _part(text: str, start: int) -> str:
    return ("…" if start else "") + text[start : start + _WIDTH] + ("…" if text[start + _WIDTH :] else "")
