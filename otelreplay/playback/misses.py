"""Says why a call has no answer, and how the nearest recorded call differs."""

from collections.abc import Iterator
from typing import Any

from rapidfuzz import fuzz

from otelreplay.comparison.diff.deltas import ABSENT, diff
from otelreplay.comparison.diff.words import differing_part
from otelreplay.content.masking.masks import unmasked
from otelreplay.content.paths import spell
from otelreplay.content.values import to_json, to_text
from otelreplay.model.call import Call, Miss, live_option
from otelreplay.playback.matching.matcher import Matcher, Query, shared_facets
from otelreplay.playback.matching.shapes import call_shape, step_shape
from otelreplay.playback.plan import Recorded
from otelreplay.playback.steps import step_of

_MOST_FIELDS = 8
_SAMPLE = 2000  # characters from each end of a request, used to find the nearest call
_LONGEST = 160


def described(call: Call) -> str:
    if call.kind != "tool":
        model = (call.request.get("model") if isinstance(call.request, dict) else None) or call.name
        return f"the {'embedding ' if call.kind == 'embedding' else ''}call to {model}"
    if not isinstance(call.request, dict):
        return f"{call.name}({'...' if call.request is None else _cut(to_json(call.request))})"
    return f"{call.name}({_cut(', '.join(f'{key}={to_json(value)}' for key, value in call.request.items()))})"


def explain(query: Query, matcher: Matcher) -> Miss:
    call, details = query.call, tuple[str, ...]()
    found = matcher.matches(query)
    if spent := [recorded for recorded in found if matcher.used.anywhere(recorded)]:
        times = "once" if len(spent) == 1 else f"{len(spent)} times"
        problem = f"the recording of {described(call)} is used up: it has been answered {times}"
    elif found:
        problem = f"{described(call)} was recorded only in another case, '{found[0].case}'"
    else:
        problem, details = f"no recorded call matches {described(call)}", tuple(_nearest(query, matcher))
    option = live_option(call.kind, call.name) if call.kind == "tool" else ("mode", "selective")
    return Miss(problem, details, "use", option, may_be_intended=True)


def _nearest(query: Query, matcher: Matcher) -> Iterator[str]:
    call = query.call
    comparable = [recorded for recorded in matcher.recordings if recorded.call.kind == call.kind]
    if not (comparable := [r for r in comparable if r.call.name == call.name or call.kind != "tool"]):
        names = sorted({r.call.name for r in matcher.recordings if r.call.kind == "tool"})
        others = f"; its tools are {_cut(', '.join(names))}" if call.kind == "tool" and names else ""
        yield f"the recording has no call to {call.name if call.kind == 'tool' else 'such a model'}{others}"
        return
    exact = call_shape(call, matcher.masks, query.now, query.offsets).facets
    traced = step_shape(step_of(call), matcher.masks, query.now, query.offsets).facets
    trial = query.followed and query.followed.trial

    def sides(recorded: Recorded) -> tuple[dict[str, Any], dict[str, Any]]:
        old = matcher.shape_of(recorded).facets
        if recorded.step:
            return shared_facets(old, traced)
        return old | {"api": recorded.call.name}, exact | {"api": call.name}

    def nearness(recorded: Recorded) -> float:
        old, new = sides(recorded)
        alike = sum(
            fuzz.ratio(_sample(old.get(f)), _sample(new.get(f))) for f in ("prompt", "input", "tools")
        )
        is_close = recorded.trial == trial or recorded.case == query.case
        return alike + 20 * is_close + 10 * (recorded not in matcher.used)

    nearest = max(comparable, key=nearness)
    place = [r for r in matcher.recordings if r.trial == nearest.trial].index(nearest) + 1
    yield f"nearest: call {place} of case '{nearest.case}'"
    old, new = sides(nearest)
    # Two ids in one place are masked alike, so only their literals show that they differ.
    fields = _fields(old, new, call) or _fields(unmasked(old), unmasked(new), call)
    yield from (f"  {field}" for field in fields[:_MOST_FIELDS])
    if len(fields) > _MOST_FIELDS:
        yield f"  and {len(fields) - _MOST_FIELDS} more"


def _sample(value: Any) -> str:
    text = to_text(unmasked(value))
    return text if len(text) < 2 * _SAMPLE else text[:_SAMPLE] + text[-_SAMPLE:]


def _fields(old: dict[str, Any], new: dict[str, Any], call: Call) -> list[str]:
    lines = []
    for facet in dict.fromkeys([*old, *new]):
        empty = {} if facet in ("parameters", "tools") else ABSENT
        for delta in diff(old.get(facet, empty), new.get(facet, empty), (facet,)):
            path = spell(delta.path)
            if facet == "input":
                path = path.removeprefix("input.") if call.kind == "tool" else "messages" + path[5:]
            expected, got = _spelled(unmasked(delta.old), unmasked(delta.new))
            lines.append(f"{'system prompt' if path == 'prompt' else path}: expected {expected}, got {got}")
    return lines


def _spelled(old: Any, new: Any) -> list[str]:
    if isinstance(old, str) and isinstance(new, str) and max(len(old), len(new)) > _LONGEST:
        *parts, head, tail = differing_part(old, new, context=30)
        old, new = (f"{'...' if head else ''}{part!s}{'...' if tail else ''}" for part in parts)
    return ["nothing" if value is ABSENT else _cut(to_json(value)) for value in (old, new)]


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST + 10 else f"{text[:_LONGEST]}..."
