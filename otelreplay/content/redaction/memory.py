"""Remembers the secrets that were found beside their names, since an agent may pass them on without one.

What is redacted must not differ between a recording, a rerun and a replay, or an unchanged agent would fail:

- A value that was already stored without its name is not remembered. A replay hides it in the answer that
  names it, and so could not recognise the agent's own copy.
- A value that the agent read is remembered for the process, since in a replay it has only the placeholder.
- A value that the agent wrote is remembered for its trial, since a case may also be run without the others.
"""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from itertools import islice

from otelreplay.content.randomness import random_length
from otelreplay.content.redaction import budget
from otelreplay.content.redaction.environment import is_distinctive
from otelreplay.content.redaction.literals import Literals, longest_first, spellings
from otelreplay.content.redaction.names import REDACTED
from otelreplay.content.redaction.rules import wide_text
from otelreplay.content.redaction.rules.ordinary_data import looks_secret

MOST_VALUES = 512
RECENT_BYTES = 512 << 10  # of each span or call
_RECENT = 32  # spans and calls
_SEARCHED_BYTES = 1 << 20
_MANY = 48
_MOST_PARTS = 12
_LONGEST_VALUE = 4096
_EVERY_TRIAL = "*"
_PART = re.compile(r"[\w.~+/%-]{12,}=*(?![\w=])")


class Memory:
    """`is_one_process` is false where traces come from anywhere, so that each stands for itself."""

    def __init__(self, is_one_process: bool = False) -> None:
        self.is_one_process = is_one_process
        self.recent: deque[bytes] = deque(maxlen=_RECENT)  # what was stored last, with its trial's id
        self.forget()

    def forget(self) -> None:
        self.recent.clear()
        self.literals = Literals()
        self._values: dict[str, str] = {}  # by spelling
        self._known: dict[tuple[str, str], bool] = {}  # whether a value is redacted in a trial
        self._trials: dict[str, int] = {}  # the number of trials in which a value is redacted

    def found_in(self, text: str, trial: str) -> list[str]:
        """Returns the spellings that may be in the text and are to be redacted, longest first."""
        found = self.literals.found_in(text.encode("utf-8", "replace"))
        return longest_first(it for it in found if self._is_hidden(self._values.get(it, ""), trial))

    def learn(self, found: Iterable[str], trial: str, is_output: bool) -> bool:
        """Takes the texts that were redacted, and returns whether any is new."""
        values = (value for text in islice(dict.fromkeys(found), MOST_VALUES) for value in values_in(text))
        new = [it for it in values if (it, trial) not in self._known and not self._is_hidden(it, trial)]
        if not new:
            return False
        budget.spend(len(new) / 4)
        spelled = {spelling: value for value in new for spelling in spellings(value)}
        stored = self._stored(trial)
        budget.spend(len(stored) * min(len(spelled), 32) / 100_000)
        bare = {spelled[it] for it in Literals(spelled).found_in(stored) if it.encode() in stored}
        hidden = {spelling: value for spelling, value in spelled.items() if value not in bare}
        self._values |= hidden
        self.literals.add(hidden.keys() - self.literals.starts.keys())
        wide = _EVERY_TRIAL if is_output and self.is_one_process else trial
        for value in dict.fromkeys(new):
            self._known[value, trial if value in bare else wide] = value not in bare
            self._trials[value] = self._trials.get(value, 0) + 1
        self._drop_oldest()
        if len(hidden) > _MANY:  # Otherwise the next plain span would pay for this one's secrets.
            self.literals.compile()
        return bool(hidden)

    def _is_hidden(self, value: str, trial: str) -> bool:
        return self._known.get((value, trial), (value, _EVERY_TRIAL) in self._known)

    def _stored(self, trial: str) -> bytes:
        parts, size, label = [], 0, trial.encode("utf-8", "replace")
        for data in reversed(self.recent.copy()):
            if size < _SEARCHED_BYTES and label in data:
                parts.append(data)
                size += len(data)
        return b"\0".join(parts)

    def _drop_oldest(self) -> None:
        for key in list(self._known)[:-MOST_VALUES]:
            value = key[0]
            if self._known.pop(key, None) is None:  # Another thread has dropped it.
                continue
            if (others := self._trials.pop(value, 1) - 1) > 0:
                self._trials[value] = others
                continue
            self.literals.discard(spelled := spellings(value))
            for spelling in spelled:
                self._values.pop(spelling, None)


# Spans, calls and a replay's requests share this one.
PROCESS = Memory(is_one_process=True)


@lru_cache(maxsize=2 * MOST_VALUES)
def values_in(text: str) -> tuple[str, ...]:
    return tuple(_distinctive(text)) if 8 <= len(text) <= _LONGEST_VALUE and REDACTED not in text else ()


def _distinctive(text: str) -> Iterator[str]:
    """A word is left out, since it is ordinary text too. Of cookies or `Bearer X`, the random parts count."""
    if text.startswith("-----BEGIN"):  # A private key is known by its shape.
        return
    text = wide_text.narrowed(text)
    for _ in range(3):
        with suppress(ValueError):
            text = json.loads(f'"{text}"') if "\\" in text else text
    if " " in text or "=" in text.rstrip("="):
        yield from (part for part in _PART.findall(text)[:_MOST_PARTS] if random_length(part) >= 12)
    if " " not in text and len(text) >= 8 and (looks_secret(text, 8) or is_distinctive(text)):
        yield text
