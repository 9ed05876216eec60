"""Merges the reports that several instrumentors make of one call. A real retry stays a separate step."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable

from msgspec.structs import replace

from otelreplay.content.canonical import is_messages
from otelreplay.content.values import digest, to_text, without_spaces
from otelreplay.conventions.assembly.exact_calls import CALL
from otelreplay.conventions.dialects.registry import dialect_of
from otelreplay.conventions.extras import beside
from otelreplay.conventions.messages import calls, texts
from otelreplay.conventions.tokens import fill_counts, has_counts
from otelreplay.model.call import Call
from otelreplay.model.span import Span
from otelreplay.model.step import Step

_FILLED = (
    "owner",
    "model",
    "response_model",
    "provider",
    "call_id",
    "user_id",
    "session_id",
    "thread_id",
    "continues",
    "exact",
)
SLACK_NS = 5_000_000  # Two callbacks for one event do not fire at the same instant.
# This follows a model's name in that of its snapshot: `-2024-08-06`, `-0613`, `@001` or `-20250929-v1:0`.
_SNAPSHOT = re.compile(r"(?:[-@:](?:\d{4}-\d\d-\d\d|\d\d-\d{4}|\d\d-\d\d|\d{3,8}|v\d+(?::\d+)?|latest))*")


def without_copies(spans: list[Span], call_of: Callable[[str], Call | None]) -> list[Span]:
    """Drops each span that equals another in all but its id. Parents must come before their children.

    A span that took no time may come from a frozen clock, and one with an exact call was really made.
    Neither is a copy.
    """
    if len({span.start_ns for span in spans}) == len(spans):
        return spans
    kept: list[Span] = []
    alike: dict[tuple[object, ...], list[Span]] = defaultdict(list)
    originals: dict[str | None, str] = {}  # maps a copy's key to the id of the span that is kept
    for span in spans:
        if span.parent_key in originals:
            span = replace(span, parent_span_id=originals[span.parent_key])
        if span.end_ns is not None and span.end_ns > span.start_ns and span.attributes:
            said = frozenset(v for v in span.attributes.values() if type(v) is str and v != span.span_id)
            others = alike[span.trace_id, span.parent_span_id, span.name, span.start_ns, span.end_ns, said]
            original = next((other for other in others if _is_copy(span, other)), None)
            if original is not None and call_of(span.key) is None:
                originals[span.key] = original.span_id
                continue
            others.append(span)
        kept.append(span)
    return kept


def _is_copy(span: Span, other: Span) -> bool:
    """Some exports keep a span's own id as an attribute."""
    ids = span.span_id, other.span_id
    same_ids = {key: ids[1] for key, value in span.attributes.items() if value == ids[0]}
    return replace(span, span_id=ids[1], attributes=span.attributes | same_ids) == other


def merge_duplicates(steps: list[Step], nested: bool = True) -> list[Step]:
    """Returns the steps without duplicates. They must be in start order, with parents first."""
    removed: dict[str, Step | None] = {}  # maps a removed step's key to the step that replaces it, if any
    if nested:
        _merge_nested(steps, removed)
    if len({step.producer for step in steps}) > 1:
        _merge_across_producers([step for step in steps if step.key not in removed], removed)
    if not removed:
        return steps
    parents = {step.key: step.parent_key for step in steps}
    kept = [step for step in steps if step.key not in removed]
    new_parents: dict[str, str | None] = {}
    for step in steps:
        above = parents[step.key]
        new_parent = new_parents.get(above) if above in removed else above
        if step.key in removed:
            replacement = removed[step.key]
            while replacement is not None and replacement.key in removed:
                replacement = removed[replacement.key]
            new_parents[step.key] = (
                replacement.key if replacement and replacement.trace_id == step.trace_id else new_parent
            )
        else:
            step.parent_span_id = (
                new_parent.removeprefix(step.trace_id) if new_parent and new_parent != step.key else None
            )
    return kept


def _merge_nested(steps: list[Step], removed: dict[str, Step | None]) -> None:
    children: dict[str | None, list[Step]] = defaultdict(list)
    for step in steps:
        children[step.parent_key].append(step)
    for outer in reversed(steps):
        below = children.get(outer.key, [])
        if below and (_is_turn(outer, children) or _is_batched(outer, below)):
            outer.kind = "workflow"
            outer.gaps = {
                facet: why for facet, why in outer.gaps.items() if getattr(outer, facet) is not None
            }
        inner = [
            step for step in below if step.key not in removed and _may_be_inside(outer, step, len(below))
        ]
        if not inner:
            continue
        finished = [step for step in inner if step.error is None] or inner[-1:]
        if len(finished) > 1:
            if outer.kind == "llm":  # This is a framework's span around several calls.
                outer.kind, outer.gaps = "workflow", {}
            continue
        for attempt in inner:
            if attempt is finished[0]:
                continue
            attempt.parent_span_id = outer.parent_span_id
            if attempt.input is None and outer.input is not None:
                attempt.input, attempt.gaps = outer.input, {}
            outer.start_ns = finished[0].start_ns
        _merge_into(outer, finished[0], removed)


def _is_turn(outer: Step, children: dict[str | None, list[Step]]) -> bool:
    """Recognises a span that is labelled as a model call, has no model or usage, and holds a whole turn."""
    if outer.kind != "llm" or outer.model or outer.exact or has_counts(outer):
        return False
    inside = list(children[outer.key])
    if all(step.kind == "llm" for step in inside):
        return False  # It is one more report of these calls.
    for step in inside:
        if step.kind == "llm":
            return True
        inside += children.get(step.key, [])
    return False


def _is_batched(outer: Step, below: list[Step]) -> bool:
    """Recognises a framework's span around an embedding that it sent as several requests."""
    if outer.kind != "embedding" or outer.exact:
        return False
    return sum(step.kind == "embedding" and step.error is None for step in below) > 1


def _hold_different_calls(a: Step, b: Step) -> bool:
    if a.exact is None or b.exact is None:
        return False
    facets = ("model", "parameters", "tools", "input", "output", "call_id")
    return any(getattr(a.exact, facet) != getattr(b.exact, facet) for facet in facets)


def _may_be_inside(outer: Step, inner: Step, siblings: int) -> bool:
    if outer.is_container:  # Traceloop opens two spans for one graph.
        bare = outer.input is None and outer.output is None
        return inner.is_container and inner.name == outer.name and bare and siblings == 1
    if inner.kind != outer.kind or _hold_different_calls(outer, inner):
        return False
    if outer.kind == "llm" or not inner.name:  # A step with no name is a phase of the call around it.
        return True
    same_input = outer.input is None or inner.input is None or outer.input == inner.input
    if dialect_of(inner).is_protocol and inner.input is None and outer.name.endswith(inner.name):
        return True  # A framework may prefix the tool's name with the server's.
    if outer.kind == "tool":  # A tool that calls itself is two steps.
        if inner.producer != outer.producer:
            return _bare_name(inner.name) == _bare_name(outer.name)
        return inner.name == outer.name and same_input
    return same_input


def _bare_name(name: str) -> str:
    """CrewAI offers the tool `Issue Refund` to the model as `issue_refund`."""
    return "".join(filter(str.isalnum, name.lower()))


def _merge_across_producers(steps: list[Step], removed: dict[str, Step | None]) -> None:
    """Keeps the steps of the producer that reports the most, so timing never decides which are kept."""
    size = Counter(step.producer for step in steps if step.is_container)
    content = Counter(step.producer for step in steps if step.input is not None)
    producers = sorted(
        {step.producer for step in steps}, key=lambda name: (-size[name], -content[name], name)
    )
    kept: list[Step] = []
    for producer in producers:
        own = [step for step in steps if step.producer == producer]
        starts = [step.start_ns for step in kept]
        longest = max((step.until_ns - step.start_ns for step in kept), default=0)
        matches = []
        for at, step in enumerate(own):
            if not step.is_container:
                low = bisect_left(starts, step.start_ns - longest - SLACK_NS)
                for other in range(low, bisect_right(starts, step.until_ns + SLACK_NS)):
                    if (score := _match_score(kept[other], step)) is not None:
                        matches.append((score, at, other))
        taken: set[int] = set()
        for _, at, other in sorted(matches):
            if own[at].key not in removed and other not in taken:
                taken.add(other)
                _merge_into(kept[other], own[at], removed)
        own_calls = [step for step in own if not step.is_container]
        if (
            own_calls
            and all(step.key in removed for step in own_calls)
            and any(s.is_container for s in steps if s.producer != producer)
        ):
            removed.update({step.key: None for step in own if step.is_container})
        kept = sorted(kept + [s for s in own_calls if s.key not in removed], key=lambda step: step.start_ns)


def _match_score(a: Step, b: Step) -> tuple[int, int] | None:
    """Scores two producers' steps as one call: lower is more certain, and `None` means that they differ."""
    if a.kind != b.kind or (a.kind == "tool" and a.name != b.name) or (a.error is None) != (b.error is None):
        return None
    if _hold_different_calls(a, b) or (CALL in a.extras and CALL in b.extras and a.input != b.input):
        return None
    apart = abs(a.start_ns - b.start_ns) + abs(a.until_ns - b.until_ns)
    overlap = min(a.until_ns, b.until_ns) - max(a.start_ns, b.start_ns)
    if a.call_id and a.call_id == b.call_id:
        return (0, apart) if overlap > 0 or apart < SLACK_NS else None
    if (a.call_id and b.call_id) or overlap * 2 < min(a.until_ns - a.start_ns, b.until_ns - b.start_ns):
        return None
    if a.kind == "llm" and not are_asked_alike(question_of(a), question_of(b)):
        return None
    if a.output is not None and b.output is not None:
        return (1, apart) if answer_of(a) == answer_of(b) else None
    if a.output_tokens and b.output_tokens and a.output_tokens != b.output_tokens:
        return None
    return (2, apart) if not a.model or not b.model or _is_one_model(a.model, b.model) else None


def _is_one_model(one: str, other: str) -> bool:
    """`gpt-4o-2024-08-06` is `gpt-4o`, and `gpt-4o-mini` is not."""
    name, longer = sorted((one, other), key=len)
    return longer.startswith(name) and _SNAPSHOT.fullmatch(longer, len(name)) is not None


def answer_of(step: Step) -> bytes:
    """Hashes a call's answer in a form that is the same for every producer."""
    if step.kind != "llm" or step.output is None:
        return digest(step.output)
    return digest(
        [texts(step.output, "assistant"), [(c["name"], c["arguments"]) for c in calls(step.output)]]
    )


def question_of(step: Step) -> bytes | None:
    """Hashes the last user message in a form that is the same for every producer."""
    for message in reversed(step.input if is_messages(step.input) and "input" not in step.gaps else ()):
        if message["role"] == "user":
            words = (to_text(part["content"]) for part in message["parts"] if part["type"] == "text")
            return digest(without_spaces("".join(words)))
    return None


def are_asked_alike(one: bytes | None, other: bytes | None) -> bool:
    return one is None or other is None or one == other


def _merge_into(original: Step, duplicate: Step, removed: dict[str, Step | None]) -> None:
    removed[duplicate.key] = original
    for name in _FILLED:
        if getattr(original, name) is None:
            setattr(original, name, getattr(duplicate, name))
    fill_counts(original, duplicate)
    if duplicate.origin != "live":
        original.origin = duplicate.origin
    original.error = original.error or duplicate.error
    original.tools = original.tools or duplicate.tools
    original.finish = original.finish or duplicate.finish
    original.paused = original.paused or duplicate.paused
    for facet in ("input", "output"):
        if getattr(original, facet) is None or facet in original.gaps:
            if (
                getattr(duplicate, facet) is not None
                and facet not in duplicate.gaps
                and original.end_ns is not None
            ):
                setattr(original, facet, getattr(duplicate, facet))
                original.gaps.pop(facet, None)
                original.partial = [other for other in original.partial if other != facet]
            elif original.is_container and facet in duplicate.gaps:
                original.gaps[facet] = duplicate.gaps[facet]
    report = f"{duplicate.producer} as {duplicate.name}"  # One producer may report a call at several depths.
    more = {
        report if source == duplicate.producer else source: found
        for source, found in duplicate.extras.items()
    }
    original.extras = {report: {}} | more | original.extras
    if not dialect_of(duplicate).is_protocol:
        original.extras[f"{report}, beside {original.name}"] = beside(duplicate, original)
