"""Collects one trial's facts while its steps are read."""

import re
from collections import Counter
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

from otelreplay.content.masking.masks import Masker, Masks, Place
from otelreplay.content.masking.volatile import Clock
from otelreplay.content.values import to_text
from otelreplay.model.step import Step, Trial
from otelreplay.unpaired.facts import shapes
from otelreplay.unpaired.facts.features import Feature

SLOT = "…"  # stands for an id, a time or the user's input
COUNTS = frozenset({2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 100})
_LABEL = re.compile(r"<id[0-9a-f]{10}x\d+>")


@dataclass
class Facts:
    """A feature's moment is twice the index of the first step that shows it, plus one for a step's end."""

    steps: list[Step]
    moments: dict[Feature, int] = field(default_factory=dict)
    amounts: dict[Feature, float] = field(default_factory=dict)
    texts: dict[Feature, list[str]] = field(default_factory=dict)


class Notes:
    def __init__(self, trial: Trial, masks: Masks) -> None:
        self.trial, self.masks, self.facts = trial, masks, Facts(trial.steps)
        self.has = self.facts.moments.setdefault
        self._masker = Masker(masks, Clock(trial.info.stretches, trial.info.utc_offsets), {})
        self._counts: Counter[Hashable] = Counter()
        self._read: set[tuple[Feature, str]] = set()

    def count(
        self, own: Feature, aspect: str, moment: int, of: Hashable = None, noted: Collection[int] = COUNTS
    ) -> None:
        """Notes that something has happened so many times. Each value of `of` is counted apart."""
        self._counts[key := (own, aspect, of)] += 1
        if (count := self._counts[key]) in noted:
            self.has(own.sibling(aspect, "", str(count)), moment)

    def masked(self, value: Any, step: Step, *path: str) -> Any:
        return self._masker.value(value, Place(step.name, b"", is_output=False), path)

    def plain(self, value: Any, step: Step, *path: str) -> str:
        return as_text(self.masked(value, step, *path))

    def is_new(self, feature: Feature, text: str, moment: int) -> bool:
        """Whether the trial has not had this text yet. Every call of a model repeats its prompt."""
        self.has(feature, moment)
        self.facts.texts.setdefault(feature, [])
        is_new = (feature, text) not in self._read
        self._read.add((feature, text))
        return is_new

    def error(self, error: str, step: Step, own: Feature, moment: int) -> None:
        self.has(own.sibling("error"), moment)
        self.has(own.sibling("error kind", "", shapes.error_kind(self.plain(error, step, "error"))), moment)
        self.count(own, "errors", moment)


def as_text(masked: Any) -> str:
    """A masked value as text, in which every masked id is alike."""
    return _LABEL.sub(SLOT, to_text(_as_builtin(masked)))


def _as_builtin(value: Any) -> Any:
    """Turns masked text back into `str`, which the JSON encoder needs."""
    if isinstance(value, dict):
        return {str(key): _as_builtin(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_as_builtin, value))
    return str(value) if isinstance(value, str) else value
