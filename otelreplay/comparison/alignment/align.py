"""Aligns the steps of two trials.

Calls are matched by content, from the surest key to the loosest, and containers then by the calls
that they hold. Tree edit distance was rejected: it trusts parents and sibling order, and real traces
get both wrong.
"""

from collections import Counter
from collections.abc import Hashable

from rapidfuzz.fuzz import ratio

from otelreplay.comparison.alignment.matching import Key, StepMatcher
from otelreplay.comparison.alignment.schedule import Schedule
from otelreplay.content.canonical import CanonicalStep
from otelreplay.content.values import to_text

_ALIKE = 60  # of 100: below it, two prompts are two different steps unless they stand in one place


def align(
    baseline: list[CanonicalStep], candidate: list[CanonicalStep], schedules: tuple[Schedule, Schedule]
) -> tuple[dict[CanonicalStep, CanonicalStep], bool]:
    """Each matched step's partner, both ways; and whether the work budget ran out."""
    old_calls, new_calls = (
        [view for view in side if not view.step.is_container] for side in (baseline, candidate)
    )
    calls = _Calls(old_calls, new_calls, schedules)
    calls.match()
    old_boxes, new_boxes = (
        [view for view in side if view.step.is_container] for side in (baseline, candidate)
    )
    boxes = StepMatcher(old_boxes, new_boxes, schedules)
    _match_containers(boxes, baseline, candidate, calls.matcher.partner)
    return calls.matcher.partner | boxes.partner, calls.matcher.fell_back or boxes.fell_back


class _Calls:
    def __init__(
        self,
        baseline: list[CanonicalStep],
        candidate: list[CanonicalStep],
        schedules: tuple[Schedule, Schedule],
    ) -> None:
        self.matcher = StepMatcher(baseline, candidate, schedules)
        self._is_baseline = set(baseline)
        self._attempt = _attempts(baseline) | _attempts(candidate)
        self._homes: dict[CanonicalStep, str | None] = {}
        owners = [{view.step.owner for view in side} for side in (baseline, candidate)]
        self._shared_owners = owners[0] & owners[1]

    def match(self) -> None:
        matcher = self.matcher
        matcher.unique(lambda view: view.request)
        self._by_request(lambda view: view.step.kind == "llm")
        self._changed_model_calls()
        self._by_request(lambda view: view.step.kind != "llm")
        for key in (self._asker, self._home):
            matcher.by_similarity(lambda view, key=key: _named(view, key(view)))  # type: ignore[misc]
        matcher.by_similarity(lambda view: _named(view, ""), self._may_have_moved)

    def _by_request(self, chosen: Key) -> None:
        """The same request, with ever less said about where it was made."""

        def keyed(*parts: Key) -> Key:
            return lambda view: (view.request, *(part(view) for part in parts)) if chosen(view) else None

        attempt, answer = self._attempt.get, lambda view: view.response
        for context in ((self._asker, self._home), (self._asker,), ()):
            self.matcher.in_sequence(keyed(*context))
            self.matcher.by_position(keyed(*context, attempt, answer))
            self.matcher.by_similarity(keyed(*context, attempt))
        self.matcher.by_position(keyed())

    def _changed_model_calls(self) -> None:
        def keyed(*parts: Key) -> Key:
            return lambda view: tuple(part(view) for part in parts) if view.step.kind == "llm" else None

        def prompt(view: CanonicalStep) -> Hashable:
            return to_text(view.facets.get("prompt"))

        def history(view: CanonicalStep) -> Hashable:
            return b"".join(view.history)

        def turns(view: CanonicalStep) -> Hashable:
            return len(view.history)

        home = self._home
        for parts in (
            (home, prompt, history),
            (prompt, history),
            (home, history),
            (home, prompt, turns),
            (prompt, turns),
            (home, prompt),
            (prompt,),
            (home, turns),
            (home,),
            (),
        ):
            self.matcher.by_similarity(keyed(*parts), self._are_one_model_step)

    def _are_one_model_step(self, old: CanonicalStep, new: CanonicalStep) -> bool:
        prompts = old.facets.get("prompt"), new.facets.get("prompt")
        owners = old.step.owner, new.step.owner
        if owners[0] != owners[1] and None not in owners and old.step.dialect == new.step.dialect:
            # Renamed, or another branch of the graph? Only the prompt can tell.
            is_renamed = not self._shared_owners.issuperset(owners)
            return (
                is_renamed
                and prompts[0] == prompts[1]
                and (prompts[0] is not None or old.history == new.history)
            )
        if prompts[0] == prompts[1] or self.matcher.distance(old, new) < 1:
            return True
        return old.history == new.history or ratio(*(to_text(p or "")[:2000] for p in prompts)) >= _ALIKE

    def _may_have_moved(self, old: CanonicalStep, new: CanonicalStep) -> bool:
        """One tool in two nodes that both sides have is two steps."""
        owners = {old.step.owner, new.step.owner}
        return (
            len(owners) == 1
            or None in owners
            or not owners <= self._shared_owners
            or self.matcher.distance(old, new) < 1
        )

    def _asker(self, view: CanonicalStep) -> Hashable:
        """The model step that asked for it, named by its baseline side."""
        asker = view.requester
        return (
            asker if asker is None or asker in self._is_baseline else self.matcher.partner.get(asker, asker)
        )

    def _home(self, view: CanonicalStep) -> Hashable:
        """Its node, and the agent or tool around it, since sub-agents reuse node names."""
        chain = []
        above = view.parent
        while above is not None and above not in self._homes and above.step.kind == "workflow":
            chain.append(above)
            above = above.parent
        around = self._homes.get(above, above.step.name) if above else None
        self._homes.update(dict.fromkeys(chain, around))
        return view.step.owner, around


def _named(view: CanonicalStep, context: Hashable) -> Hashable:
    if view.step.kind == "llm" or context is None:
        return None
    return view.step.kind, None if view.step.kind == "embedding" else view.step.name, context


def _attempts(calls: list[CanonicalStep]) -> dict[CanonicalStep, int]:
    """How often the same request had just failed: a first try pairs with a first try."""
    failures: Counter[bytes] = Counter()
    attempts = {}
    for view in calls:
        attempts[view] = failures[view.request]
        failures[view.request] = failures[view.request] + 1 if "error" in view.facets else 0
    return attempts


def _match_containers(
    matcher: StepMatcher,
    baseline: list[CanonicalStep],
    candidate: list[CanonicalStep],
    calls: dict[CanonicalStep, CanonicalStep],
) -> None:
    held: dict[
        CanonicalStep, tuple[int, int, int]
    ] = {}  # the first, the last and the number of its matched calls
    partly: set[CanonicalStep | None] = set()  # it also holds calls that the other side lacks
    for side in (baseline, candidate):
        for view in reversed(side):
            if view in partly or not (view.step.is_container or view in calls):
                partly.add(view.parent)
            parts = [held[child] for child in view.children if child in held]
            if view in calls:
                at = view.index if side is baseline else calls[view].index
                parts.append((at, at, 1))
            if parts:
                held[view] = min(p[0] for p in parts), max(p[1] for p in parts), sum(p[2] for p in parts)
    is_baseline = set(baseline)

    def parent(view: CanonicalStep) -> Hashable:
        above = view.parent
        return (
            above
            if above is None or above in is_baseline
            else calls.get(above) or matcher.partner.get(above, above)
        )

    def content(view: CanonicalStep) -> Hashable:
        return (view.request, view.response) if "output" in view.facets else None

    matcher.unique(lambda view: view.step.name)
    matcher.by_position(
        lambda view: (view.step.name, content(view), held.get(view)) if content(view) else None
    )
    matcher.by_position(lambda view: (view.step.name, held[view]) if view in held else None)
    matcher.by_position(lambda view: (view.step.name, held[view][0]) if view in held else None)
    matcher.by_position(lambda view: (content(view), held.get(view)) if content(view) else None)  # renamed
    matcher.unique(lambda view: (held[view], parent(view)) if view in held and view not in partly else None)
    matcher.by_similarity(lambda view: (view.step.name, parent(view)))
    matcher.by_position(lambda view: (view.step.name, content(view)) if content(view) else None)
    matcher.by_position(lambda view: view.step.name if view in held or view.parent is None else None)
    matcher.by_position(lambda view: (view.step.name, view.request))  # nested, with no call and no output
    matcher.unique(lambda view: "outermost" if view.parent is None and view.step.kind == "agent" else None)
