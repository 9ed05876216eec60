"""Finds the recording for a call by hash, so that the cost does not grow with their number."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from msgspec.structs import replace

from otelreplay.content.masking.clock import local_offsets
from otelreplay.content.masking.masks import Masks, unmasked
from otelreplay.content.redaction.first_release_rules import MatchingRedactor
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.content.typed import as_json
from otelreplay.model.call import Call
from otelreplay.playback.matching.identities import Identities
from otelreplay.playback.matching.shapes import Clocks, Offsets, Shape, call_shape, exact_key, step_shape
from otelreplay.playback.matching.swaps import swapped
from otelreplay.playback.plan import Plan, Recorded, Used
from otelreplay.playback.secrets import redact_older_requests, redacted
from otelreplay.playback.steps import step_of

Pairs = dict[str, str]
_Fit = Callable[[Recorded], Pairs | None]
_PARAMETERS = ("temperature", "top_p", "top_k", "seed", "max_tokens")  # producers spell these as APIs do


@dataclass(slots=True)
class Query:
    """A redacted call, with the time, the case and the trial in which the agent made it."""

    call: Call
    now: Clocks
    case: str | None
    followed: Recorded | None  # the last match in this trial
    defaults: Callable[[], Any]
    offsets: Offsets = field(default_factory=local_offsets)
    unremembered: Any = None  # the request as it is stored by a process that did not know its secrets


class _Index:
    """Finds recordings by key: within a trial, within a case, or among all."""

    def __init__(self) -> None:
        self.all: dict[bytes, list[Recorded]] = defaultdict(list)
        self._waiting: dict[tuple[bytes, str], deque[Recorded]] = defaultdict(deque)

    def add(self, key: bytes, recorded: Recorded) -> None:
        self.all[key].append(recorded)
        for scope in ("", f"case {recorded.case}", f"trial {recorded.trial}"):
            self._waiting[key, scope].append(recorded)

    def has(self, key: bytes, scope: str) -> bool:
        return (key, scope) in self._waiting

    def unused(self, key: bytes, scope: str, used: Used) -> Iterator[Recorded]:
        waiting = self._waiting.get((key, scope)) or deque()
        while waiting and waiting[0] in used:
            waiting.popleft()
        return (recorded for recorded in waiting if recorded not in used)


class Matcher:
    """Matches calls with recordings. It is not thread-safe."""

    def __init__(self, plan: Plan, used: Used) -> None:
        self._redactor = Redactor(plan.settings.redact)
        redact_older_requests(plan.recordings, self._redactor)
        self.masks, self.used = Masks(plan.settings), used
        # Calls inside a replayed tool sort last. They are kept because that tool may not be intercepted.
        self.recordings = sorted(plan.recordings, key=lambda recorded: not plan.policy.reaches(recorded))
        self.identities = Identities(plan.recordings, self.masks, self.shape_of)
        self._cases = {recorded.case for recorded in self.recordings if recorded.named}
        self._shapes: dict[Recorded, Shape] = {}
        self._exact, self._masked = _Index(), _Index()
        self._unshaped: dict[str, list[Recorded]] = defaultdict(list)  # these are masked only when needed
        self._has_steps = False
        hides_data = any(recorded.may_hide_data for recorded in self.recordings)
        self._first_release = MatchingRedactor() if hides_data else None
        for recorded in self.recordings:
            self._unshaped[_group(recorded.call)].append(recorded)
            if recorded.step is None:
                self._exact.add(exact_key(recorded.call), recorded)
            else:
                self._has_steps = True

    def shape_of(self, recorded: Recorded) -> Shape:
        if recorded not in self._shapes:
            self._shapes[recorded] = (
                step_shape(recorded.step, self.masks, recorded.clocks, recorded.utc_offsets)
                if recorded.step
                else call_shape(recorded.call, self.masks, recorded.clocks, recorded.utc_offsets)
            )
        return self._shapes[recorded]

    def take(self, query: Query) -> Recorded | None:
        """Takes the first unused match. Exact beats masked, and the trial being followed beats others."""
        for index, key, fit in self._lookups(query):
            for recorded in self._candidates(query, index, key, fit):
                if (pairs := fit(recorded)) is not None and self.used.take(recorded):
                    self.identities.keep(recorded, pairs)
                    return recorded
        return None

    def matches(self, query: Query) -> list[Recorded]:
        """Returns every matching recording, whether it is used or not."""
        found = (
            r
            for index, key, fit in self._lookups(query)
            for r in index.all.get(key, ())
            if fit(r) is not None
        )
        return list(dict.fromkeys(found))

    def _candidates(self, query: Query, index: _Index, key: bytes, fit: _Fit) -> Iterator[Recorded]:
        spent_case = None
        if (followed := query.followed) and index.has(key, f"trial {followed.trial}"):
            yield from index.unused(key, f"trial {followed.trial}", self.used)
            # Exclude the case's other trials, or they would answer a call that was made once too often.
            if any(r.trial == followed.trial and fit(r) is not None for r in index.all[key]):
                spent_case = followed.case
        scope = f"case {query.case}" if query.case in self._cases else ""
        yield from (r for r in index.unused(key, scope, self.used) if r.case != spent_case)

    def _lookups(self, query: Query) -> Iterator[tuple[_Index, bytes, _Fit]]:
        call = query.call
        yield from self._lookups_for(call, query)
        if query.unremembered is not None and query.unremembered != call.request:
            call = replace(call, request=query.unremembered)
            yield from self._lookups_for(call, query)
        if (
            self._first_release
            and (hidden := redacted(call.request, self._first_release)) is not call.request
        ):
            hidden = redacted(hidden, self._redactor)
            for index, key, fit in self._lookups_for(replace(call, request=hidden), query):
                yield index, key, partial(_fit_if_hidden, fit)

    def _lookups_for(self, call: Call, query: Query) -> Iterator[tuple[_Index, bytes, _Fit]]:
        yield self._exact, exact_key(call), lambda _: {}
        if (known := swapped(call.request, self.identities.from_tools)) is not call.request:
            call = replace(call, request=known)
            yield self._exact, exact_key(call), lambda _: {}
        for recorded in self._unshaped.pop(_group(call), ()):
            self._masked.add(self.shape_of(recorded).key, recorded)
        shape = call_shape(call, self.masks, query.now, query.offsets)
        yield self._masked, shape.key, lambda recorded: self.identities.fit(recorded, shape)
        if self._has_steps:
            for request in _spellings(call, query.defaults):
                yield self._by_step(replace(call, request=request), query)

    def _by_step(self, call: Call, query: Query) -> tuple[_Index, bytes, _Fit]:
        shape = step_shape(step_of(call), self.masks, query.now, query.offsets)

        def fit(recorded: Recorded) -> Pairs | None:
            old, new = shared_facets(self.shape_of(recorded).facets, shape.facets)
            agree = all(
                unmasked(old[f]) == unmasked(new[f]) for f in ("model", "parameters", "tools") if f in old
            )
            return self.identities.fit(recorded, shape) if agree else None

        return self._masked, shape.key, fit


def _fit_if_hidden(fit: _Fit, recorded: Recorded) -> Pairs | None:
    return fit(recorded) if recorded.may_hide_data else None


def _group(call: Call) -> str:
    return f"tool {call.name}" if call.kind == "tool" else call.kind


def _spellings(call: Call, defaults: Callable[[], Any]) -> Iterator[Any]:
    """Yields each form in which a trace may hold a tool's arguments, since a model may omit any default."""
    yield call.request
    if call.kind != "tool" or not isinstance(call.request, dict):
        return
    usual = [k for k, value in as_json(defaults()).items() if k in call.request and call.request[k] == value][
        :8
    ]
    for chosen in range(2 ** len(usual) - 1, 0, -1):
        omitted = {key for at, key in enumerate(usual) if chosen >> at & 1}
        yield {key: value for key, value in call.request.items() if key not in omitted}
    if len(call.request) == 1:  # OpenInference writes a single argument without its name
        yield next(iter(call.request.values()))


def shared_facets(traced: dict[str, Any], asked: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns those facets of a traced step and of a request that both are sure to spell alike."""
    sides: list[dict[str, Any]] = [
        {f: facets[f] for f in ("prompt", "input") if f in facets} for facets in (traced, asked)
    ]
    both = [
        key for key in _PARAMETERS if all(key in facets.get("parameters", ()) for facets in (traced, asked))
    ]
    for side, facets in zip(sides, (traced, asked), strict=True):
        side["parameters"] = {key: facets["parameters"][key] for key in both}
        if traced.get("model") not in (None, "unknown"):
            side["model"] = str(facets.get("model")).rpartition("/")[2]  # litellm puts the provider first
        if "tools" in traced:
            side["tools"] = {
                name: tool.get("description") if isinstance(tool, dict) else None
                for name, tool in facets.get("tools", {}).items()
            }
    return sides[0], sides[1]
