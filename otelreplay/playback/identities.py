"""Decides which new id may stand for which recorded one.

An id that the agent or a live model makes afresh may stand for one that the agent or the model made
in the recording, and then always does. An id that a tool gave out stands only for the one that the
same tool, run live, gave out in the same place. An id that the recording holds, or that is in the
case's input, stands only for itself: so the other of two listed ids never matches.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from otelreplay.content.masking.clock import local_offsets
from otelreplay.content.masking.masks import Masks, UserLabel, are_alike
from otelreplay.content.masking.volatile import ids_in
from otelreplay.content.values import to_json
from otelreplay.model.call import Call
from otelreplay.playback.plan import Recorded
from otelreplay.playback.shapes import Clocks, Shape, is_id, result_view, viewed


class Identities:
    def __init__(
        self, recordings: Sequence[Recorded], masks: Masks, shape_of: Callable[[Recorded], Shape]
    ) -> None:
        self._recordings, self._masks, self._shape_of = recordings, masks, shape_of
        self.from_tools: dict[str, str] = {}  # new -> recorded
        self._made: dict[str, dict[str, str]] = defaultdict(dict)  # the same, by recorded trial
        self._answered: set[Recorded] = set()
        self._holders: dict[str, list[Recorded]] | None = None
        self._tool_born: set[str] = set()

    def fit(self, recorded: Recorded, asked: Shape) -> dict[str, str] | None:
        """The new pairs under which the slots agree; `None` if they cannot."""
        made, fresh = self._made[recorded.trial], dict[str, str]()
        for old, new in zip(self._shape_of(recorded).slots, asked.slots, strict=True):
            # Labels are made for one request here, so two ids do not agree just because theirs do.
            is_same = old[0] == new[0] if is_id(old) and is_id(new) else are_alike(old, new)
            if is_same or (fresh.get(new[0]) or made.get(new[0])) == old[0]:
                continue
            is_taken = new[0] in made or new[0] in fresh or old[0] in (*made.values(), *fresh.values())
            is_given = old[0] in recorded.given and not isinstance(old[1], UserLabel)
            if is_taken or is_given or not (is_id(old) and is_id(new)):
                return None
            if not self._may_pair(recorded, old[0], new[0]):
                return None
            fresh[new[0]] = old[0]
        return fresh

    def keep(self, recorded: Recorded, pairs: dict[str, str]) -> None:
        self._made[recorded.trial] |= pairs

    def for_answer(self, recorded: Recorded) -> dict[str, str]:
        """Recorded -> new, for an answer that is about to be given."""
        self._answered.add(recorded)
        return {old: new for new, old in (*self.from_tools.items(), *self._made[recorded.trial].items())}

    def learn(self, recorded: Recorded, live: Call, now: Clocks) -> None:
        """A tool ran live, and this is its recorded twin."""
        olds = {label: literal for literal, label in self._given_out(recorded).items()}
        view = result_view(live, self._masks, now, local_offsets())
        for literal in view.born_in_output:
            if olds.get(view.labels[literal], literal) != literal and literal not in self._known():
                self.from_tools[literal] = olds[view.labels[literal]]

    def _given_out(self, recorded: Recorded) -> dict[str, str]:
        if recorded.step is not None:
            view = viewed(recorded.step, self._masks, recorded.clocks, recorded.utc_offsets)
        else:
            view = result_view(recorded.call, self._masks, recorded.clocks, recorded.utc_offsets)
        return {literal: view.labels[literal] for literal in view.born_in_output}

    def _may_pair(self, recorded: Recorded, old: str, new: str) -> bool:
        known = self._known()
        if new in known or old in self._tool_born:
            return False
        return not any(other in self._answered for other in known[old] if other.trial == recorded.trial)

    def _known(self) -> dict[str, list[Recorded]]:
        """Each recorded id, and the calls that hold it. Only a replay that meets a new id pays for this."""
        if self._holders is None:
            holders: dict[str, list[Recorded]] = defaultdict(list)
            self._holders = holders
            for recorded in self._recordings:
                for slot in filter(is_id, self._shape_of(recorded).slots):
                    holders[slot[0]].append(recorded)
                if recorded.call.kind == "tool":
                    born = set(self._given_out(recorded))
                    self._tool_born |= {literal for literal in born if literal not in holders}
                else:
                    said = to_json(recorded.step.output if recorded.step else recorded.call.answer)
                    born = set(ids_in(said))
                for literal in born:
                    holders[literal].append(recorded)
        return self._holders
