"""A part holds the facts of a few thousand trials, in three groups of columns that are read separately."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from otelreplay.comparison.judge_cases import JUDGE
from otelreplay.content.masking.masks import Masks
from otelreplay.model.step import Trial
from otelreplay.runtime.gc import rare_collections
from otelreplay.store.cache import cache_files
from otelreplay.unpaired.facts.extraction import Extractor
from otelreplay.unpaired.facts.features import Feature

Array = NDArray[Any]

# Of a field with more values than this, such as a name, the rare ones are dropped. That bounds the counts.
_MOST_VALUES, _RARE = 200, 0.005
_OPEN_ASPECTS = (
    "value",
    "case",
    "setting",
    "date",
    "today",
    "parameter",
    "definition",
    "error kind",
    "usual",
    "label",
)
_LAST_MOMENT = 2**16 - 1


class Counts(Struct):
    """For each feature, the trials that have it. The arrays are kept as bytes."""

    features: list[Feature]
    ends: bytes  # where each feature's stretch of `rows` and `moments` ends
    rows: bytes
    moments: bytes
    amounts: dict[int, bytes]  # by feature, one for each of its rows
    starts: bytes  # This and the next two have one item for each trial.
    draws: bytes  # a hash of the trial's id, by which trials are sampled
    clusters: bytes  # a hash of its case or user


class Texts(Struct):
    distinct: list[str]
    numbers: dict[int, bytes]  # by feature, an index into `distinct` for each of its rows


class Ids(Struct):
    """Each list has one item for each trial."""

    cases: list[str]
    trials: list[str]  # its id, and then those of its turns, one a line
    steps: list[str]  # the trace id and span id of each step, one step a line
    ends: list[int]


Columns = tuple[Counts, Texts, Ids]
_SHAPES = {"counts": Counts, "texts": Texts, "ids": Ids}


class Part(Protocol):
    def read(self, group: str) -> Any:
        """Returns the `Counts`, the `Texts` or the `Ids`, by that name in lower case."""


class HeldPart:
    def __init__(self, columns: Columns) -> None:
        self._groups = dict(zip(_SHAPES, columns, strict=True))

    def read(self, group: str) -> Any:
        return self._groups[group]


class StoredPart:
    """A part in files. If one is missing or damaged, `make` writes them again and returns their stem."""

    def __init__(self, stem: Path, make: Callable[[], Path]) -> None:
        self._stem, self._make = stem, make

    def read(self, group: str) -> Any:
        with suppress(OSError, ValueError):
            return cache_files.read(Path(f"{self._stem}.{group}"), _SHAPES[group])
        self._stem = self._make()
        return cache_files.read(Path(f"{self._stem}.{group}"), _SHAPES[group])


def is_stored(stem: Path) -> bool:
    return all(Path(f"{stem}.{group}").exists() for group in _SHAPES)


def write(stem: Path, columns: Columns) -> Path:
    for group, value in zip(_SHAPES, columns, strict=True):
        cache_files.write(Path(f"{stem}.{group}"), value)
    return stem


@rare_collections()
def columns_of(trials: Iterable[Trial], masks: Masks) -> Columns:
    extractor, ids = Extractor(masks), Ids([], [], [], [])
    rows: dict[Feature, list[tuple[int, int]]] = defaultdict(list)
    amounts: dict[Feature, list[float]] = defaultdict(list)
    numbers: dict[Feature, list[int]] = defaultdict(list)
    distinct: dict[str, int] = {}
    starts, draws, clusters = [], [], []
    for row, trial in enumerate(trial for trial in trials if trial.steps[0].name != JUDGE):
        facts, info = extractor.facts_of(trial), trial.info
        for feature, moment in facts.moments.items():
            rows[feature].append((row, min(moment, _LAST_MOMENT)))
        for feature, amount in facts.amounts.items():
            amounts[feature].append(amount)
        for feature, texts in facts.texts.items():
            numbers[feature].append(distinct.setdefault("\n".join(texts), len(distinct)))
        starts.append(info.start_ns)
        draws.append(xxh3_64_intdigest(info.id.encode()))
        clusters.append(xxh3_64_intdigest(_cluster_of(trial).encode()))
        ids.cases.append(info.case_name)
        ids.trials.append("\n".join([info.id, *(turn.id for turn in info.turns)]))
        ids.steps.append("\n".join(f"{step.trace_id} {step.span_id}" for step in facts.steps))
        ids.ends.append(info.end_ns)
    features = _without_rare_values(rows)
    pairs = np.array([pair for feature in features for pair in rows[feature]], np.uint32).reshape(-1, 2)
    counts = Counts(
        features,
        np.cumsum([len(rows[feature]) for feature in features], dtype=np.int64).tobytes(),
        pairs[:, 0].tobytes(),
        pairs[:, 1].astype(np.uint16).tobytes(),
        {at: np.array(amounts[it], np.float32).tobytes() for at, it in enumerate(features) if it in amounts},
        np.array(starts, np.int64).tobytes(),
        np.array(draws, np.uint64).tobytes(),
        np.array(clusters, np.uint64).tobytes(),
    )
    by_feature = {
        at: np.array(numbers[it], np.uint32).tobytes() for at, it in enumerate(features) if it in numbers
    }
    return counts, Texts(list(distinct), by_feature), ids


def _cluster_of(trial: Trial) -> str:
    """Trials of one case, or of one user, resemble each other, so they are not independent evidence."""
    if trial.info.named:
        return trial.info.case_name
    users = (user for step in trial.steps if (user := step.user_id or step.session_id))
    # With no input recorded, the name is that of a span, which unrelated trials share.
    return next(users, trial.info.case_name if trial.info.case_input else trial.info.id)


def _without_rare_values(rows: dict[Feature, list[tuple[int, int]]]) -> list[Feature]:
    values: Counter[tuple[str, ...]] = Counter(feature[:4] for feature in rows)
    trials: dict[tuple[str, ...], set[int]] = defaultdict(set)
    for feature, own in rows.items():
        if feature.aspect in _OPEN_ASPECTS and values[feature[:4]] > _MOST_VALUES:
            trials[feature[:4]].update(row for row, _ in own)
    return sorted(it for it, own in rows.items() if len(own) >= _RARE * len(trials.get(it[:4], ())))


class OpenPart:
    """A part's columns as arrays. It is held only while that part is counted."""

    def __init__(self, part: Part) -> None:
        self._part = part
        self.counts: Counts = part.read("counts")
        self.features = self.counts.features
        self.ends = np.frombuffer(self.counts.ends, np.int64)
        self.rows = np.frombuffer(self.counts.rows, np.uint32)
        self.starts = np.frombuffer(self.counts.starts, np.int64)
        self.draws = np.frombuffer(self.counts.draws, np.uint64)
        self.clusters = np.frombuffer(self.counts.clusters, np.uint64)

    @cached_property
    def texts(self) -> Texts:
        texts: Texts = self._part.read("texts")
        return texts

    @cached_property
    def ids(self) -> Ids:
        ids: Ids = self._part.read("ids")
        return ids

    @cached_property
    def _numbers(self) -> dict[Feature, int]:
        return {feature: at for at, feature in enumerate(self.features)}

    def _stretch(self, feature: Feature) -> slice:
        if (at := self._numbers.get(feature)) is None:
            return slice(0, 0)
        return slice(self.ends[at - 1] if at else 0, self.ends[at])

    def rows_of(self, feature: Feature) -> Array:
        return self.rows[self._stretch(feature)]

    def moments_of(self, feature: Feature) -> Array:
        return np.frombuffer(self.counts.moments, np.uint16)[self._stretch(feature)]

    def amounts_of(self, feature: Feature) -> Array:
        packed = self.counts.amounts.get(self._numbers.get(feature, -1), b"")
        return np.frombuffer(packed, np.float32).astype(np.float64)

    def text_numbers_of(self, feature: Feature) -> Array:
        return np.frombuffer(self.texts.numbers.get(self._numbers.get(feature, -1), b""), np.uint32)
