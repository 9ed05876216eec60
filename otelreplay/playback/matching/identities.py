"""Decides which new id may match which recorded id.

- An id that the agent or a live model generates may match one that the agent or the model generated in
  the recording. Once paired, the two stay paired.
- An id that a recorded tool returned matches only the id that the same tool, run live, returned in the
  same place.
- An id that occurs in the recording or in the case's input matches only itself. So an agent that picks
  the other of two listed ids gets a miss.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence

from otelreplay.content.masking.clock import local_offsets
from otelreplay.content.masking.masks import Masks, UserLabel, are_alike
from otelreplay.content.masking.volatile import ids_in
from otelreplay.content.values import to_json
from otelreplay.model.call import Call
from otelreplay.playback.matching.shapes import Clocks, Shape, is_id, result_view, viewed
from otelreplay.playback.plan import Recorded


class Identities:
    def __init__(
        self, recordings: Sequence[Recorded], masks: Masks, shape_of: Callable[[Recorded], Shape]
    ) -> None:
        self._recordings, self._masks, self._shape_of = recordings, masks, shape_of
        self.from_tools: dict[str, str] = {}  # new -> recorded
        # New -> recorded, for generated ids, by recorded trial.
        self._made: dict[str, dict[str, str]] = defaultdict(dict)
        self._answered: set[Recorded] = set()
        self._holders: dict[str, list[Recorded]] | None = None
        self._tool_ids: set[str] = set()

    def fit(self, recorded: Recorded, asked: Shape) -> dict[str, str] | None:
        """Returns the new pairs of ids that make the slots agree, or `None` if they cannot agree."""
        made, fresh = self._made[recorded.trial], dict[str, str]()
        for old, new in zip(self._shape_of(recorded).slots, asked.slots, strict=True):
            # Labels are numbered within one request, so equal labels do not make two ids equal.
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
        """Maps recorded ids to new ones, for an answer that is about to be given."""
        self._answered.add(recorded)
        return {old: new for new, old in (*self.from_tools.items(), *self._made[recorded.trial].items())}

    def learn(self, recorded: Recorded, live: Call, now: Clocks) -> None:
        """Pairs the ids that a live tool returned with those that its recorded call returned."""
        olds = {label: literal for literal, label in self._returned_ids(recorded).items()}
        view = result_view(live, self._masks, now, local_offsets())
        for literal in view.born_in_output:
            if olds.get(view.labels[literal], literal) != literal and literal not in self._known():
                self.from_tools[literal] = olds[view.labels[literal]]

    def _returned_ids(self, recorded: Recorded) -> dict[str, str]:
        if recorded.step is not None:
            view = viewed(recorded.step, self._masks, recorded.clocks, recorded.utc_offsets)
        else:
            view = result_view(recorded.call, self._masks, recorded.clocks, recorded.utc_offsets)
        return {literal: view.labels[literal] for literal in view.born_in_output}

    def _may_pair(self, recorded: Recorded, old: str, new: str) -> bool:
        known = self._known()
        if new in known or old in self._tool_ids:
            return False
        return not any(other in self._answered for other in known[old] if other.trial == recorded.trial)

    def _known(self) -> dict[str, list[Recorded]]:
        """Maps each recorded id to the calls that hold it. This is built only when a new id is met."""
        if self._holders is None:
            holders: dict[str, list[Recorded]] = defaultdict(list)
            self._holders = holders
            for recorded in self._recordings:
                for slot in filter(is_id, self._shape_of(recorded).slots):
                    holders[slot[0]].append(recorded)
                if recorded.call.kind == "tool":
                    returned = set(self._returned_ids(recorded))
                    self._tool_ids |= {literal for literal in returned if literal not in holders}
                else:
                    said = to_json(recorded.step.output if recorded.step else recorded.call.answer)
                    returned = set(ids_in(said))
                for literal in returned:
                    holders[literal].append(recorded)
        return self._holders
