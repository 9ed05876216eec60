"""Marks each divergence as a root cause or as part of a root cause's cascade.

Every changed output is indexed first. Each divergence is then explained, if possible, by a changed value
that reached it (`data_flow`), by a changed decision (`control_flow`), by a changed write (`tool_state`), by a
changed step inside it, or as a repeat of an earlier change. A divergence with a change that none of these
explain is a root cause. Finally the links are followed, so that each step knows the root causes behind it.
"""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, field

from otelreplay.comparison.actions import asked_calls
from otelreplay.comparison.alignment.pairs import BASELINE, CANDIDATE, REQUEST, RESPONSE, Alignment, Pair
from otelreplay.comparison.attribution.change_kinds import edit_of, identity
from otelreplay.comparison.attribution.control_flow import Control
from otelreplay.comparison.attribution.conversations import Conversations
from otelreplay.comparison.attribution.data_flow import Flow, Traced
from otelreplay.comparison.attribution.tool_state import ToolState
from otelreplay.comparison.attribution.upstream import Upstream, by_end
from otelreplay.comparison.attribution.variations import variations_among
from otelreplay.comparison.diff.deltas import ABSENT, Delta
from otelreplay.content.values import digest
from otelreplay.model.comparison import LinkKind, Nature

_MOST_CAUSES = 100  # in one step's `caused_by`


@dataclass(slots=True, eq=False)
class Blame:
    """Explains one divergence.

    `sources` are the steps that it follows from directly, and `causes` are the root causes behind those.
    """

    link: LinkKind | None = None  # None for a root cause
    sources: list[Pair] = field(default_factory=list)
    causes: list[Pair] = field(default_factory=list)
    own: list[Hashable] = field(default_factory=list)  # its changes that no earlier step explains
    # changes that are only assumed to follow from an earlier one
    guessed: list[Hashable] = field(default_factory=list)
    # the changed steps inside it, on which its output depends
    inner: list[Pair] = field(default_factory=list)
    nature: Nature | None = None  # None for a cascade


def attribute(alignment: Alignment, known_prompts: set[bytes]) -> dict[Pair, Blame]:
    """Explains each divergence, in the alignment's order.

    Containers that only pass changed state on are left out.
    """
    blames = _Attribution(alignment, known_prompts).run()
    roots = [pair for pair, blame in blames.items() if blame.link is None]
    varied = variations_among(roots, {pair: blame.causes for pair, blame in blames.items() if blame.link})
    for root in roots:
        blames[root].nature = "variation" if root in varied else "change"
    return blames


class _Attribution:
    def __init__(self, alignment: Alignment, known_prompts: set[bytes]) -> None:
        self._alignment, self._known_prompts = alignment, known_prompts
        self._diverged = [pair for pair in alignment.pairs if pair.diverges]
        self._order = {pair: at for at, pair in enumerate(alignment.pairs)}
        self._blames = {pair: Blame() for pair in self._diverged}
        self._upstream = Upstream(alignment)
        self._state, self._conversations = ToolState(alignment, self._upstream), Conversations(alignment)
        # `_given` indexes the changed inputs of enclosing steps.
        self._outputs, self._given = Flow(self._order), Flow(self._order)
        self._new_outputs: dict[Pair, list[Delta]] = {}
        self._made_from: dict[Pair, list[Pair]] = {}  # the inner steps that a container's output is made from

    def run(self) -> dict[Pair, Blame]:
        self._find_inner()
        self._index_outputs()
        self._changed = [
            by_end([v for pair in self._new_outputs if (v := pair.sides[side])]) for side in (0, 1)
        ]
        self._control = Control(
            self._alignment, self._upstream, self._new_outputs, lambda p: self._blames[p].link == "control"
        )
        for pair in self._diverged:
            if pair.only_side is None:
                self._explain_matched(pair)
            else:
                self._explain_one_sided(pair, pair.only_side)
        self._find_repeats()
        self._resolve()
        return {
            pair: blame for pair, blame in self._blames.items() if not self._only_passes_state_on(pair, blame)
        }

    def _find_inner(self) -> None:
        for trial in self._alignment.trials:
            around: dict[object, Pair | None] = {}
            for view in trial.views:
                pair, outer = self._alignment.of[view], around.get(view.parent)
                if pair.diverges and outer is not None and outer is not pair:
                    self._blames[outer].inner.append(pair)
                around[view] = pair if pair.diverges and pair.only_side is None else outer
        for blame in self._blames.values():
            blame.inner = list(dict.fromkeys(blame.inner))

    def _index_outputs(self) -> None:
        """Indexes changed outputs.

        A container's counts only as far as the steps inside it do not explain it.
        """
        calls = [pair for pair in self._diverged if not pair.view.step.is_container]
        containers = [pair for pair in self._diverged if pair.view.step.is_container]
        for pair in calls + sorted(containers, key=lambda pair: (pair.view.step.until_ns, -pair.view.index)):
            deltas = pair.changed(*RESPONSE) if pair.only_side is None else _whole(pair, RESPONSE)
            if pair.view.step.is_container and pair.view.children:
                deltas = self._own_output(pair, deltas)
            if deltas or pair.only_side is not None:
                self._new_outputs[pair] = deltas
                self._outputs.add(pair, deltas)

    def _own_output(self, container: Pair, deltas: list[Delta]) -> list[Delta]:
        def reach(source: Pair) -> bool:
            return self._alignment.holds(container, source) or self._upstream.feeds(source, container)

        traces = [(delta, self._outputs.trace(container, delta, reach)) for delta in deltas]
        partly = [traced.sources for _, traced in traces if not traced.is_whole]
        if partly and all(partly) and self._blames[container].inner:
            self._made_from[container] = [source for sources in partly for source in sources]
        return [delta for delta, traced in traces if not traced.is_whole]

    def _explain_matched(self, pair: Pair) -> None:
        blame = self._blames[pair]
        asked = pair.changed(*REQUEST)
        if asked and (requesters := self._requesters(pair)):
            # If the model only copied a value, blame the step that it was copied from.
            for delta in asked:
                origin = self._outputs.origin(
                    pair, delta, lambda s: s not in requesters and self._upstream.feeds(s, requesters[-1])
                )
                blame.sources += (
                    [origin] if origin and origin in self._blames[requesters[-1]].sources else requesters
                )
            asked = []
        unexplained = [delta for delta in asked if not self._explain_delta(pair, delta, blame)]
        if unexplained and pair.view.children:
            self._given.add(pair, unexplained)
        if not pair.changed(*REQUEST):
            self._explain_answer(pair, blame)
        if pair.moved and not pair.deltas:
            requester = pair.view.requester and self._alignment.of[pair.view.requester]
            if requester and requester.diverges:
                blame.link, blame.sources = "control", [requester]
            else:
                blame.own.append("moved")
        if blame.own:
            blame.link = None
        elif pair.view.step.is_container and blame.inner:
            blame.link = "parent"
        else:
            blame.link = blame.link or ("inferred" if blame.guessed else "data")

    def _requesters(self, pair: Pair) -> list[Pair]:
        """Returns the changed model steps that asked for this tool call with exactly its arguments."""
        requesters = []
        for view in pair.sides:
            if not view or not view.requester:
                return []
            if {"name": view.step.name, "arguments": view.facets.get("input")} not in asked_calls(
                view.requester
            ):
                return []
            requesters.append(self._alignment.of[view.requester])
        return [requester for requester in dict.fromkeys(requesters) if requester in self._new_outputs]

    def _explain_delta(self, pair: Pair, delta: Delta, blame: Blame) -> bool:
        """Records where one change of a request came from, and returns whether it was fully traced."""
        if delta.facet in ("parameters", "tools"):
            blame.own.append(edit_of(delta))
            return False
        traced = self._outputs.trace(pair, delta, lambda source: self._upstream.feeds(source, pair))
        if not traced.is_whole:
            given = self._given.trace(pair, delta, lambda outer: self._alignment.holds(outer, pair))
            traced = given if given.is_whole or (given.sources and not traced.sources) else traced
        blame.sources += traced.sources
        delta.carried = traced.is_quote
        if traced.is_whole and not (_is_new_field(delta) and traced.left is not None):
            return True
        edit = edit_of(delta, traced.left if traced.sources else None)
        if not self._is_own(pair, delta, traced) and (nearest := self._nearest_changes(pair)):
            blame.guessed.append(edit)
            blame.sources += [] if traced.sources else nearest
        elif (
            delta.facet == "prompt"
            and digest(delta.new) in self._known_prompts
            and (chose := self._control.decision_for(pair))
        ):
            blame.link = "control"  # In a flat trace, another branch of a graph looks like another prompt.
            blame.sources.append(chose)
        else:
            blame.own.append(edit)
        return False

    def _is_own(self, pair: Pair, delta: Delta, traced: Traced) -> bool:
        """Whether a change originates in this step, even if an earlier step changed too."""
        if delta.facet != "input":
            return delta.facet == "model" or traced.has_words_left
        if delta.message and any(message is ABSENT for message in delta.message):
            said = delta.new if delta.old is ABSENT else delta.old
            if said["role"] in ("assistant", "tool"):
                return False
            return self._conversations.is_out_of_turn(pair, delta) or not (
                traced.sources or self._history_changed(pair)
            )
        return traced.is_edit or _is_new_field(delta)

    def _history_changed(self, pair: Pair) -> bool:
        """Whether an earlier step was added or removed, which can also add or drop a user's message."""
        return any(
            self._alignment.of[v].only_side is not None
            for side in (0, 1)
            for v in self._upstream.on_path(pair, side, self._changed[side])
        )

    def _explain_answer(self, pair: Pair, blame: Blame) -> None:
        """Explains a step whose request is the same and whose response differs."""
        answered = pair.changed(*RESPONSE)
        if not answered:
            return
        if "input" in pair.unknown and (nearest := self._nearest_changes(pair)):
            blame.link, blame.sources = "inferred", nearest
        elif not blame.inner and (writes := self._state.changed_by(pair)):
            blame.link, blame.sources = "inferred", writes
        elif not pair.view.children or not any(self._answers_differently(inner) for inner in blame.inner):
            own = self._new_outputs.get(pair, [])
            blame.own += [edit_of(delta) for delta in pair.changed("error") or own]
            if not own:  # It passes on an earlier value that its recorded input does not show.
                for delta in answered:
                    blame.sources += self._outputs.trace(
                        pair, delta, lambda s: self._upstream.feeds(s, pair)
                    ).sources

    def _answers_differently(self, pair: Pair) -> bool:
        return (
            pair.only_side is not None
            or pair.moved
            or bool(pair.changed(*RESPONSE) or self._blames[pair].inner)
        )

    def _explain_one_sided(self, pair: Pair, side: int) -> None:
        blame = self._blames[pair]
        if decision := self._control.decision_behind(pair, side):
            blame.sources.append(decision)
        if pair.view.requester is None:
            for delta in _whole(pair, ("prompt", "input")):
                blame.sources += self._outputs.trace(
                    pair, delta, lambda s: self._upstream.feeds(s, pair)
                ).sources
        if blame.sources:
            blame.link = "control"
        else:
            blame.own.append((side, pair.view.request if pair.view.step.kind == "tool" else None))

    def _nearest_changes(self, pair: Pair) -> list[Pair]:
        """Returns the latest changed step in this step's branch, and those that ran concurrently with it."""
        found: list[Pair] = []
        for side in (CANDIDATE, BASELINE):
            schedule, nearest = self._alignment.schedules[side], None
            for view in self._upstream.on_path(pair, side, self._changed[side]):
                other = self._alignment.of[view]
                if nearest is None:
                    nearest = view
                elif schedule.in_branch(view, nearest) or schedule.holds(nearest, view):
                    if schedule.before(view, nearest):
                        break
                    continue
                if side == CANDIDATE or other.only_side is not None:
                    found.append(other)
        above = pair.view.parent
        while not found and above is not None:
            outer = self._alignment.of[above]
            if outer.changed("input"):
                found.append(outer)
            above = None if "input" in above.facets else above.parent
        return found

    def _find_repeats(self) -> None:
        firsts: dict[Hashable, Pair] = {}
        for pair, blame in self._blames.items():
            who = identity(pair.sides[BASELINE] or pair.view)
            edits = [(who, edit) for edit in blame.own or blame.guessed]
            if edits and all(edit in firsts for edit in edits) and blame.link != "parent":
                earlier = [firsts[edit] for edit in edits]
                if not any(self._alignment.holds(first, pair) for first in earlier):
                    blame.link = "repeat"
                    blame.sources = (blame.sources if blame.own else []) + earlier
            elif blame.own:
                for edit in edits:
                    firsts.setdefault(edit, pair)

    def _resolve(self) -> None:
        """Follows the sources to the root causes. A step that leads to no root cause becomes one."""
        roots: dict[Pair, set[Pair]] = defaultdict(set)  # the root causes of each step's request
        answers: dict[Pair, set[Pair]] = defaultdict(set)  # and of its response, including inner steps
        order = self._order.__getitem__
        for pair, blame in self._blames.items():
            sources = (made for source in blame.sources for made in self._actual_sources(source, pair))
            blame.sources = [source for source in dict.fromkeys(sources) if source in self._blames]
        for _ in range(len(self._blames) + 1):
            while self._propagate(roots, answers):
                pass
            orphans = [pair for pair, blame in self._blames.items() if not answers[pair]]
            if not orphans:
                break
            loose = [
                pair for pair in orphans if not self._blames[pair].sources and not self._blames[pair].inner
            ]
            for pair in loose or orphans[:1]:
                self._blames[pair].link = None
        for pair, blame in self._blames.items():
            found = roots[pair] if blame.link is None else answers[pair]
            blame.causes = sorted(found - {pair}, key=order)[:_MOST_CAUSES]

    def _actual_sources(self, source: Pair, reader: Pair) -> list[Pair]:
        is_reworked = source in self._made_from and self._blames[source].link == "parent"
        return (
            self._made_from[source] if is_reworked and not self._alignment.holds(source, reader) else [source]
        )

    def _propagate(self, roots: dict[Pair, set[Pair]], answers: dict[Pair, set[Pair]]) -> bool:
        grew = False
        for pair in [*self._blames, *(pair for pair, blame in reversed(self._blames.items()) if blame.inner)]:
            blame = self._blames[pair]
            size = len(roots[pair]) + len(answers[pair])
            if blame.link is None:
                roots[pair].add(pair)
            for source in blame.sources:
                if len(roots[pair]) <= _MOST_CAUSES:
                    roots[pair] |= roots[source] if self._alignment.holds(source, pair) else answers[source]
            answers[pair] |= roots[pair]
            for inner in blame.inner if blame.link == "parent" or pair.changed(*RESPONSE) else ():
                if len(answers[pair]) <= _MOST_CAUSES and (
                    blame.link == "parent" or self._answers_differently(inner)
                ):
                    answers[pair] |= answers[inner]
            grew |= len(roots[pair]) + len(answers[pair]) > size
        return grew

    def _only_passes_state_on(self, pair: Pair, blame: Blame) -> bool:
        is_passive = pair.view.step.is_container and pair.only_side is None and not pair.changed(*RESPONSE)
        return is_passive and blame.link in ("data", "inferred")


def _is_new_field(delta: Delta) -> bool:
    return (
        delta.is_one_sided
        and isinstance(delta.path[-1], str)
        and not (delta.message and delta.key in ("content", "calls"))
    )


def _whole(pair: Pair, facets: tuple[str, ...]) -> list[Delta]:
    """Describes the content of an added or removed step as a list of changes."""
    deltas = []
    for facet in facets:
        if facet in pair.view.facets:
            value = pair.view.facets[facet]
            is_conversation = facet == "input" and bool(pair.view.history)
            for item in value if is_conversation else [value]:
                sides = (ABSENT, item) if pair.only_side == CANDIDATE else (item, ABSENT)
                deltas.append(Delta((facet,), *sides, sides if is_conversation else None))
    return deltas
