"""Finds the variations that many trials or cases show to be changes after all."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from math import comb

from otelreplay.comparison.actions import asked_calls
from otelreplay.comparison.diff.words import as_text, words_in
from otelreplay.content.canonical import CanonicalStep, TrialView
from otelreplay.model.comparison import Divergence

_ALPHA = 0.001  # It is strict, because a wrong finding here puts noise at the top of a report.
_LENGTH = "(length)"
_Lean = tuple[Hashable, bool]  # a feature of an answer, and whether the candidate gained it


def is_steady(root: Divergence, baseline: Sequence[TrialView]) -> bool:
    """Whether several baseline trials made the root cause's request, and all got the same answer.

    If the candidate's model asked for other tools, only the tool calls need to be the same.
    """
    own = root.baseline_trace_id, root.baseline_span_id
    step = next(
        (v for trial in baseline for v in trial.views if (v.step.trace_id, v.step.span_id) == own), None
    )
    if step is None:
        return False
    asked = [[view for view in trial.views if view.request == step.request] for trial in baseline]
    by_calls = root.kind == "llm" and any(".calls" in field.path for field in root.fields)

    def answer(view: CanonicalStep) -> object:
        return asked_calls(view) if by_calls else view.response

    answers = [[answer(view) for view in views] for views in asked if views]
    return len(answers) > 1 and all(other == answers[0] for other in answers)


def leaning_one_way(roots: Sequence[Divergence]) -> list[Divergence]:
    """Returns the answers of one step that changed in the same direction in too many cases for chance.

    By chance, the candidate is as likely to gain a word, a tool call or length as to lose it. So each of
    these gets a sign test over the cases, with Tarone's correction for their number.
    """
    if _p_value(len({root.case_name for root in roots}), 0) > _ALPHA:
        return []
    leans = [_leans(root) for root in roots]
    by_case: dict[str, set[_Lean]] = defaultdict(set)
    for root, found in zip(roots, leans, strict=True):
        by_case[root.case_name] |= found
    counts = Counter(lean for found in by_case.values() for lean in found)
    tallies = [(counts[it, True], counts[it, False]) for it in {feature for feature, _ in counts}]
    smallest = sorted(_p_value(gained + lost, 0) for gained, lost in tallies)
    tests = next((k for k, p in enumerate(smallest) if k and p > _ALPHA / k), len(smallest))
    shifted = {
        (feature, gained)
        for (feature, gained), count in counts.items()
        if count > (against := counts[feature, not gained]) and _p_value(count, against) <= _ALPHA / tests
    }
    return [root for root, found in zip(roots, leans, strict=True) if found & shifted]


def _p_value(more: int, fewer: int) -> float:
    """The two-sided sign test."""
    total = more + fewer
    return min(1.0, 2 * sum(comb(total, k) for k in range(fewer + 1)) / (1 << total))


def _leans(root: Divergence) -> set[_Lean]:
    features: tuple[set[Hashable], set[Hashable]] = set(), set()
    lengths = [0, 0]
    for field in root.fields:
        place = re.sub(r"\[\d+\]", "", field.path)
        for side, name in enumerate(("baseline", "candidate")):
            if field.absent != name:
                value = getattr(field, name)
                text = as_text(value)
                features[side].update((place, word) for word in words_in(text))
                features[side].add((place, type(value).__name__, text.isupper()))
                lengths[side] += len(text)
    old, new = features
    leans: set[_Lean] = {(feature, feature in new) for feature in old ^ new}
    if max(lengths) > 1.5 * min(lengths):
        leans.add((_LENGTH, lengths[1] > lengths[0]))
    return leans
