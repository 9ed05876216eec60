"""Matches the steps of two trials.

Calls (model, tool and similar steps) are matched first, by their content. Each pass uses a looser key than
the last and sees only the steps that are still unmatched. Containers (agents and workflows) are then
matched by the calls inside them.

Tree edit distance was rejected because it trusts parent links and sibling order, and real traces get both
wrong.
"""

from collections import Counter
from collections.abc import Hashable
from functools import cached_property

from rapidfuzz.fuzz import ratio

from otelreplay.comparison.actions import asked_calls
from otelreplay.comparison.alignment.matching import Key, StepMatcher
from otelreplay.comparison.alignment.schedule import Schedule
from otelreplay.content.canonical import CanonicalStep
from otelreplay.content.values import digest, to_text

# Out of 100. Model calls with less similar prompts match only if their position or history is the same.
_MIN_PROMPT_SIMILARITY = 60


def align(
    baseline: list[CanonicalStep], candidate: list[CanonicalStep], schedules: tuple[Schedule, Schedule]
) -> tuple[dict[CanonicalStep, CanonicalStep], bool]:
    """Returns each matched step's partner, in both directions, and whether the work budget ran out."""
    old_calls, new_calls = (
        [view for view in side if not view.step.is_container] for side in (baseline, candidate)
    )
    calls = _CallMatcher(old_calls, new_calls, schedules)
    calls.match()
    old_containers, new_containers = (
        [view for view in side if view.step.is_container] for side in (baseline, candidate)
    )
    containers = StepMatcher(old_containers, new_containers, schedules)
    _match_containers(containers, baseline, candidate, calls.matcher.partner)
    return calls.matcher.partner | containers.partner, calls.matcher.fell_back or containers.fell_back


class _CallMatcher:
    def __init__(
        self,
        baseline: list[CanonicalStep],
        candidate: list[CanonicalStep],
        schedules: tuple[Schedule, Schedule],
    ) -> None:
        self.matcher = StepMatcher(baseline, candidate, schedules)
        self._is_baseline = set(baseline)
        self._attempt = _attempts(baseline) | _attempts(candidate)
        self._scopes: dict[CanonicalStep, str | None] = {}
        self._depths: dict[CanonicalStep, int] = {}
        self._is_answer: dict[bytes, bool] = {}  # by the hash of a message
        owners = [{view.step.owner for view in side} for side in (baseline, candidate)]
        self._shared_owners = owners[0] & owners[1]

    def match(self) -> None:
        matcher = self.matcher
        matcher.unique(lambda view: view.request)
        self._by_request(lambda view: view.step.kind == "llm")
        self._changed_model_calls()
        self._by_request(lambda view: view.step.kind != "llm")
        for key in (self._requester, self._scope):
            matcher.by_similarity(lambda view, key=key: _named(view, key(view)))  # type: ignore[misc]
        matcher.by_similarity(lambda view: _named(view, ""), self._may_have_moved)

    def _by_request(self, chosen: Key) -> None:
        """Matches calls with an identical request, requiring less of their context in each pass."""

        def keyed(*parts: Key) -> Key:
            return lambda view: (view.request, *(part(view) for part in parts)) if chosen(view) else None

        attempt, answer = self._attempt.get, lambda view: view.response
        for context in ((self._requester, self._scope), (self._requester,), ()):
            if not self.matcher.can_match(keyed()):
                return
            self.matcher.in_sequence(keyed(*context))
            self.matcher.by_position(keyed(*context, attempt, answer))
            self.matcher.by_similarity(keyed(*context, attempt))
        self.matcher.by_position(keyed())

    def _changed_model_calls(self) -> None:
        """Matches model calls whose request changed, by the parts of the request that are still equal."""

        def keyed(*parts: Key) -> Key:
            return lambda view: tuple([part(view) for part in parts]) if view.step.kind == "llm" else None

        def prompt(view: CanonicalStep) -> Hashable:
            return to_text(view.facets.get("prompt"))

        def history(view: CanonicalStep) -> Hashable:
            return b"".join(view.history)

        def turns(view: CanonicalStep) -> Hashable:
            return len(view.history)

        def stage(view: CanonicalStep) -> Hashable:
            """If the same calls are spread over more or fewer turns, the final answers still pair up."""
            return self._depth(view), self._asks_for_same_tools and bool(asked_calls(view))

        scope, depth = self._scope, self._depth
        for parts in (
            (scope, prompt, history),
            (prompt, history),
            (scope, history),
            (scope, prompt, depth, turns),
            (prompt, depth, turns),
            (scope, prompt, stage),
            (scope, prompt, turns),
            (prompt, turns),
            (scope, prompt),
            (prompt,),
            (scope, depth, turns),
            (scope, stage),
            (scope, turns),
            (scope,),
            (),
        ):
            if not self.matcher.can_match(lambda view: view.step.kind == "llm" or None):
                return
            self.matcher.by_similarity(keyed(*parts), self._are_same_model_step)

    def _depth(self, view: CanonicalStep) -> int:
        """Counts the model's own earlier answers in a request, which messages that code adds do not shift."""
        if view not in self._depths:
            messages = view.facets["input"] if view.history else ()
            for key, message in zip(view.history, messages, strict=False):
                if key not in self._is_answer:
                    said = {name: value for name, value in message.items() if name != "role"}
                    self._is_answer[key] = message["role"] == "assistant" and digest(said) in self._answers
            self._depths[view] = sum(map(self._is_answer.__getitem__, view.history))
        return self._depths[view]

    @cached_property
    def _asks_for_same_tools(self) -> bool:
        asked: tuple[Counter[str], Counter[str]] = Counter(), Counter()
        for view in self._attempt:
            asked[view in self._is_baseline].update(str(call["name"]) for call in asked_calls(view))
        return asked[0] == asked[1]

    @cached_property
    def _answers(self) -> set[bytes]:
        return {digest(view.facets.get("output")) for view in self._attempt if view.step.kind == "llm"}

    def _are_same_model_step(self, old: CanonicalStep, new: CanonicalStep) -> bool:
        prompts = old.facets.get("prompt"), new.facets.get("prompt")
        owners = old.step.owner, new.step.owner
        if owners[0] != owners[1] and None not in owners and old.step.dialect == new.step.dialect:
            # Only the prompt can tell a renamed node from another branch of the graph.
            is_renamed = not self._shared_owners.issuperset(owners)
            return (
                is_renamed
                and prompts[0] == prompts[1]
                and (prompts[0] is not None or old.history == new.history)
            )
        if prompts[0] == prompts[1] or self.matcher.distance(old, new) < 1:
            return True
        return (
            old.history == new.history
            or ratio(*(to_text(p or "")[:2000] for p in prompts)) >= _MIN_PROMPT_SIMILARITY
        )

    def _may_have_moved(self, old: CanonicalStep, new: CanonicalStep) -> bool:
        """A tool in two different nodes that both sides have is two steps, not one step that moved."""
        owners = {old.step.owner, new.step.owner}
        return (
            len(owners) == 1
            or None in owners
            or not owners <= self._shared_owners
            or self.matcher.distance(old, new) < 1
        )

    def _requester(self, view: CanonicalStep) -> Hashable:
        """Returns the model step that asked for a call, as its baseline partner so that both sides agree."""
        requester = view.requester
        return (
            requester
            if requester is None or requester in self._is_baseline
            else self.matcher.partner.get(requester, requester)
        )

    def _scope(self, view: CanonicalStep) -> Hashable:
        """Returns a step's node and the agent or tool around it, because sub-agents reuse node names."""
        chain = []
        above = view.parent
        while above is not None and above not in self._scopes and above.step.kind == "workflow":
            chain.append(above)
            above = above.parent
        around = self._scopes.get(above, above.step.name) if above else None
        self._scopes.update(dict.fromkeys(chain, around))
        return view.step.owner, around


def _named(view: CanonicalStep, context: Hashable) -> Hashable:
    if view.step.kind == "llm" or context is None:
        return None
    return view.step.kind, None if view.step.kind == "embedding" else view.step.name, context


def _attempts(calls: list[CanonicalStep]) -> dict[CanonicalStep, int]:
    """Counts the failures of the same request just before each call, so that retries match in order."""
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
    """Matches containers by their name, their content and the matched calls inside them."""
    matcher.unique(lambda view: view.step.name)
    if not matcher.can_match(lambda view: True):
        return
    # For each container: the first and last baseline index of its matched calls, and their number.
    held: dict[CanonicalStep, tuple[int, int, int]] = {}
    partly: set[CanonicalStep | None] = set()  # containers with a call that the other side lacks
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

    matcher.by_position(
        lambda view: (view.step.name, content(view), held.get(view)) if content(view) else None
    )
    matcher.by_position(lambda view: (view.step.name, held[view]) if view in held else None)
    matcher.by_position(lambda view: (view.step.name, held[view][0]) if view in held else None)
    # This pass ignores the name, to find renamed containers.
    matcher.by_position(lambda view: (content(view), held.get(view)) if content(view) else None)
    matcher.unique(lambda view: (held[view], parent(view)) if view in held and view not in partly else None)
    matcher.by_similarity(lambda view: (view.step.name, parent(view)))
    matcher.by_position(lambda view: (view.step.name, content(view)) if content(view) else None)
    matcher.by_position(lambda view: view.step.name if view in held or view.parent is None else None)
    # This pass finds nested containers that have no calls and no output.
    matcher.by_position(lambda view: (view.step.name, view.request))
    matcher.unique(lambda view: "outermost" if view.parent is None and view.step.kind == "agent" else None)
