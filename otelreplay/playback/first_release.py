"""Keeps a recording of the first release working, although it has no answers for newer kinds of call."""

from collections.abc import Sequence

from otelreplay.model.call import Call
from otelreplay.playback.plan import Recorded


class FirstRelease:
    """Knows which cases of a replay were recorded by the first release."""

    def __init__(self, recordings: Sequence[Recorded]) -> None:
        newer = {recorded.case for recorded in recordings if not recorded.is_first_release}
        self._is_old = {recorded.case: recorded.case not in newer for recorded in recordings}
        self._is_all_old = bool(recordings) and not newer
        self._tools = {(r.case, r.call.name) for r in recordings if r.call.kind == "tool"}
        self._tool_names = {name for _, name in self._tools}

    def lacks(self, call: Call, case: str | None, is_wrapper: bool) -> bool:
        """Tells whether the call's case was recorded before calls of its kind were intercepted.

        A tool that has answers there had the decorator. Only a framework's wrapper around such a tool is
        let through, because the function inside it is then answered.
        """
        is_known = case in self._is_old
        if not call.is_new_kind or not (self._is_old[case or ""] if is_known else self._is_all_old):
            return False
        has_answers = (case, call.name) in self._tools if is_known else call.name in self._tool_names
        return call.kind != "tool" or is_wrapper or not has_answers
