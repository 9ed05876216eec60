"""Tells a message that the agent's code put into a conversation from one that a longer path brought."""

from itertools import pairwise
from typing import Any

from otelreplay.comparison.alignment.pairs import Alignment, Pair
from otelreplay.comparison.diff.deltas import ABSENT, Delta

_Kind = tuple[str, bool]  # a message's role, and whether it asks for tools


class Conversations:
    def __init__(self, alignment: Alignment) -> None:
        self._alignment = alignment
        self._followers: dict[int, dict[_Kind, set[str]]] = {}

    def is_out_of_turn(self, pair: Pair, delta: Delta) -> bool:
        """Whether an added or removed message stands where the other side never has one of its role.

        An example is a user's message after a tool's result, if the other side lets the model answer there.
        """
        side = int(delta.old is ABSENT)
        view, at = pair.sides[side], delta.path[-1]
        if view is None or not view.history or len(delta.path) != 2 or not isinstance(at, int) or at == 0:
            return False
        before, message = view.facets["input"][at - 1 : at + 1]
        followers = self._followers_on(1 - side).get(_kind(before))
        return followers is not None and message["role"] not in followers

    def _followers_on(self, side: int) -> dict[_Kind, set[str]]:
        """Maps each kind of message to the roles that come after it in any request of a side."""
        if side not in self._followers:
            found = self._followers[side] = {}
            for view in self._alignment.trials[side].views:
                if view.history and view.step.kind == "llm":
                    for before, message in pairwise([*view.facets["input"], {"role": "assistant"}]):
                        found.setdefault(_kind(before), set()).add(message["role"])
        return self._followers[side]


def _kind(message: dict[str, Any]) -> _Kind:
    return message["role"], "calls" in message
