"""Merges the reports that several instrumentors make of one call. A real retry stays a separate step."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict

from otelreplay.content.canonical import is_messages
from otelreplay.content.values import digest, to_text
from otelreplay.conventions.dialects.registry import dialect_of
from otelreplay.conventions.extras import beside
from otelreplay.conventions.messages import calls, texts
from otelreplay.model.step import Step

_FILLED = (
    "owner",
    "model",
    "response_model",
    "provider",
    "call_id",
    "input_tokens",
    "output_tokens",
    "cache_read_tokens",
    "cache_write_tokens",
    "user_id",
    "session_id",
    "thread_id",
    "continues",
    "exact",
)
_SLACK_NS = 5_000_000  # Two callbacks for one event do not fire at the same instant.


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


def _may_be_inside(outer: Step, inner: Step, siblings: int) -> bool:
    if outer.is_container:  # Traceloop opens two spans for one graph.
        bare = outer.input is None and outer.output is None
        return inner.is_container and inner.name == outer.name and bare and siblings == 1
    if inner.kind != outer.kind:
        return False
    if outer.kind == "llm":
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
                low = bisect_left(starts, step.start_ns - longest - _SLACK_NS)
                for other in range(low, bisect_right(starts, step.until_ns + _SLACK_NS)):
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
    apart = abs(a.start_ns - b.start_ns) + abs(a.until_ns - b.until_ns)
    overlap = min(a.until_ns, b.until_ns) - max(a.start_ns, b.start_ns)
    if a.call_id and a.call_id == b.call_id:
        return (0, apart) if overlap > 0 or apart < _SLACK_NS else None
    if (a.call_id and b.call_id) or overlap * 2 < min(a.until_ns - a.start_ns, b.until_ns - b.start_ns):
        return None
    if a.kind == "llm" and not are_asked_alike(question_of(a), question_of(b)):
        return None
    if a.output is not None and b.output is not None:
        return (1, apart) if answer_of(a) == answer_of(b) else None
    known = [(x, y) for x, y in ((a.output_tokens, b.output_tokens), (a.model, b.model)) if x and y]
    return (
        (2, apart)
        if all(
            str(x).startswith(str(y)) or str(y).startswith(str(x)) if isinstance(x, str) else x == y
            for x, y in known
        )
        else None
    )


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
            return digest("".join("".join(words).split()))
    return None


def are_asked_alike(one: bytes | None, other: bytes | None) -> bool:
    return one is None or other is None or one == other


def _merge_into(original: Step, duplicate: Step, removed: dict[str, Step | None]) -> None:
    removed[duplicate.key] = original
    for name in _FILLED:
        if getattr(original, name) is None:
            setattr(original, name, getattr(duplicate, name))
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
