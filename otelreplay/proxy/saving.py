"""Makes one run of the proxy's calls and the program's spans, in which each call is one step."""

import os
import time
from bisect import bisect_left
from collections import defaultdict

from msgspec.structs import replace

from otelreplay.capture.commit import current_commit
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.conventions import names
from otelreplay.conventions.assembly.exact_calls import as_called
from otelreplay.conventions.assembly.inferred_tools import tool_results
from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.model.span import NO_SPAN, LogRecord, Resource, Span
from otelreplay.model.step import Step
from otelreplay.playback.secrets import redacted_call
from otelreplay.proxy.call_log import Entry, Place
from otelreplay.proxy.call_steps import span_for, step_for
from otelreplay.proxy.pairing import Requests, reporting_steps
from otelreplay.runner.replays.languages import PROXY_PROCESS
from otelreplay.store.calls import add_calls
from otelreplay.store.root import Run
from otelreplay.store.spans.ingest import add_spans


def save(
    run: Run, entries: list[Entry], spans: list[Span], logs: list[LogRecord], redactor: Redactor
) -> None:
    entries = sorted(entries, key=lambda entry: entry.call.start_ns)
    joined = _Joined(spans)
    joined.add_calls([entry for entry in entries if entry.is_step])
    joined.add_unwrapped_tools(entries)
    _attach_set_ups(entries)
    if commit := current_commit():
        run.note("commit", commit)
    add_calls(run, (redacted_call(entry.call, redactor, entry.place.trial or "") for entry in entries))
    add_spans(run, [*logs, *joined.spans.values()], redactor)


class _Joined:
    def __init__(self, traced: list[Span]) -> None:
        # The offset also tells a recording from one of the first release.
        own = {names.UTC_OFFSET: time.localtime().tm_gmtoff}
        self._resource = Resource(own | {"service.instance.id": PROXY_PROCESS + os.urandom(8).hex()})
        self.spans = {span.key: span for span in traced}
        for span in traced:
            span.resource = replace(span.resource, attributes=own | span.resource.attributes)

    def add_calls(self, entries: list[Entry]) -> None:
        own = {entry: step_for(entry) for entry in entries}
        traced = [step for trial in derive_trials([list(self.spans.values())]) for step in trial.steps]
        reported = reporting_steps(own, [step for step in traced if not step.is_container])
        requests, span_of = Requests(own.values()), dict[str | None, Span]()
        for entry, step in own.items():
            call, asker = entry.call, None
            if call.kind == "tool" and (found := requests.take(entry, step)):
                asker, asked = found
                step.name, step.call_id = asked["name"], step.call_id or asked["id"]
                call.handles = [step.call_id] if step.call_id else []
                if not entry.place.trial:  # an MCP server's wrapper does not know the case
                    entry.place = _in_case_of(entry.place, asker.place)
            elif call.kind == "llm":
                requests.add(entry, step)
            if entry in reported:
                span = self.spans[reported[entry].key]
            elif asker:
                span = self._add(step, self._parent_of(span_of[asker.call.id]))
            else:
                span = self._add(step, self.spans.get(entry.place.span or "") or span_of.get(call.parent))
            span_of[call.id], call.spans = span, [span.key]
            span.attributes = span.attributes | entry.attributes
            if call.origin != "live":
                span.attributes[names.ORIGIN] = call.origin
                if call.clock:
                    span.attributes[names.CLOCK] = list(call.clock)
        self._label_cases(entries)

    def add_unwrapped_tools(self, entries: list[Entry]) -> None:
        """Adds a step for each tool that shows only in the conversation, as a request and then its result."""
        calls = {key: entry.call for entry in entries for key in entry.call.spans}
        for trial in derive_trials([list(self.spans.values())], calls.get):
            shown = {step.name for step in trial.steps if step.kind == "tool"}
            for step, _ in tool_results([as_called(step) for step in trial.steps]):
                if step.name not in shown:
                    asker = self.spans[step.requested_by or ""]
                    step.output = "null" if step.output is None else step.output
                    span = self._add(step, self._parent_of(asker))
                    span.attributes |= names.labels(asker.attributes)

    def _parent_of(self, span: Span) -> Span | None:
        return self.spans.get(span.parent_key or "")

    def _add(self, step: Step, parent: Span | None) -> Span:
        """A span with no parent is a trace of its own. It joins its conversation when it is read."""
        step.trace_id = parent.trace_id if parent else os.urandom(16).hex()
        step.span_id, step.parent_span_id = os.urandom(8).hex(), parent.span_id if parent else None
        span = self.spans[step.key] = span_for(step, self._resource)
        return span

    def _label_cases(self, entries: list[Entry]) -> None:
        """Gives a call's case to its span, and to each span above it that holds no other case."""
        cases: dict[str, set[tuple[str, str | None]]] = defaultdict(set)
        for entry in entries:
            if entry.place.case is None:
                continue
            label = entry.place.case, entry.place.trial
            span = self.spans.get(entry.call.spans[0])
            while span is not None and label not in cases[span.key]:
                cases[span.key].add(label)
                span = self._parent_of(span)
        for key, ((case, trial), *others) in cases.items():
            if not others:
                labels = {names.CASE: case, names.TRIAL: trial} if trial else {names.CASE: case}
                self.spans[key].attributes = self.spans[key].attributes | labels


def _in_case_of(place: Place, other: Place) -> Place:
    return Place(other.case, other.trial, place.tool_call, place.span)


def _attach_set_ups(entries: list[Entry]) -> None:
    """Keeps each MCP handshake or list with the trace that follows it, where it is no step."""
    steps = [entry.call for entry in entries if entry.is_step]
    for call in (entry.call for entry in entries if not entry.is_step and steps):
        at = bisect_left(steps, call.start_ns, key=lambda step: step.start_ns)
        call.spans = [steps[min(at, len(steps) - 1)].spans[0][:32] + NO_SPAN]
