"""A request in the comparison's canonical, masked form, split into what must be equal and what may vary."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from otelreplay.content.canonical import TrialView, view_trial
from otelreplay.content.masking.masks import Masked, Masks, Slot
from otelreplay.content.typed import untyped
from otelreplay.content.values import digest, to_json
from otelreplay.conventions.attributes import content
from otelreplay.conventions.providers import wire
from otelreplay.model.call import Answer, Call
from otelreplay.model.step import Step, Totals, Trial, TrialInfo
from otelreplay.playback.matching.swaps import swapped
from otelreplay.playback.steps import step_of

Clocks = Sequence[tuple[int, int]]
Offsets = Sequence[int]  # the time zones of those clocks, in seconds ahead of UTC
_TYPES = re.compile(r'"\$type":"([^"]*)"')


@dataclass(slots=True)
class Shape:
    """Two requests can match only if their keys are equal; the slots then decide."""

    key: bytes
    slots: list[Slot]
    facets: dict[str, Any]


def is_id(slot: Slot) -> bool:
    return slot[1].startswith("<id")


def exact_key(call: Call) -> bytes:
    return digest([call.kind, call.name, call.request])


def call_shape(call: Call, masks: Masks, clocks: Clocks, offsets: Offsets = ()) -> Shape:
    step = step_of(call)
    if call.kind != "tool":
        step.parameters |= wire.unread(call.request)
    facets = viewed(step, masks, clocks, offsets).views[0].facets
    return _shape([call.kind, call.name], facets, facets)


def step_shape(step: Step, masks: Masks, clocks: Clocks, offsets: Offsets = ()) -> Shape:
    """Uses only what every producer records: the conversation, or a tool's name and arguments."""
    facets = viewed(replace(step, output=None, error=None), masks, clocks, offsets).views[0].facets
    compared = {facet: facets.get(facet) for facet in ("prompt", "input")}
    return _shape(["step", step.name if step.kind == "tool" else None], compared, facets)


def result_view(call: Call, masks: Masks, clocks: Clocks, offsets: Offsets = ()) -> TrialView:
    """Returns the masked view of a tool call, with its result."""
    value = content(untyped(call.answer.value)) if call.answer else None
    return viewed(replace(step_of(call), output=value), masks, clocks, offsets)


def answer_shape(call: Call, masks: Masks, clocks: Clocks, offsets: Offsets = ()) -> Shape:
    """Returns the shape of a tool's result, which includes the names of its types."""
    known = swapped(call.answer, {handle: "<handle>" for handle in call.handles if handle}, Answer)
    facets = result_view(replace(call, answer=known), masks, clocks, offsets).views[0].facets
    return _shape(sorted(_TYPES.findall(to_json(known))), {"output": facets.get("output")}, facets)


def viewed(step: Step, masks: Masks, clocks: Clocks, offsets: Offsets = ()) -> TrialView:
    (start, end), *others = clocks or [(0, 0)]
    info = TrialInfo(
        id="",
        trace_id="",
        case_name="",
        named=False,
        start_ns=start,
        end_ns=end,
        clocks=others,
        utc_offsets=list(offsets),
        totals=Totals(),
    )
    return view_trial(Trial(info, [step]), masks)


def _shape(head: list[Any], compared: dict[str, Any], facets: dict[str, Any]) -> Shape:
    slots: list[Slot] = []
    return Shape(digest([head, _framed(compared, slots)]), slots, facets)


def _framed(value: Any, slots: list[Slot]) -> Any:
    if isinstance(value, Masked):
        slots += value.slots
        return ["frame", *value.frame]
    if type(value) in (int, float) and value >= 1e9:  # the other side may have masked this number as a time
        slots.append((str(value), str(value)))
        return ["frame", "", ""]
    if isinstance(value, dict):
        return ["object", *([_framed(key, slots), _framed(value[key], slots)] for key in sorted(value))]
    return ["array", *(_framed(item, slots) for item in value)] if isinstance(value, list) else value
