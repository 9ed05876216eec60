"""Pairs the two sides' trials by case name, and leftover unnamed cases by similar input."""

from collections.abc import Sequence
from dataclasses import dataclass

from rapidfuzz import fuzz, process

from otelreplay.content.redaction.first_release import former_names
from otelreplay.model.globs import matches
from otelreplay.model.step import TrialDigest

# Out of 100. Unnamed cases with less similar inputs count as one removed case and one new case.
_MIN_INPUT_SIMILARITY = 70
_SAMPLE = 1000


@dataclass
class PairedCase:
    name: str
    baseline: list[TrialDigest]
    candidate: list[TrialDigest]
    paired_with: str | None = None


def pair_cases(
    baseline: Sequence[TrialDigest], candidate: Sequence[TrialDigest], glob: str | None
) -> list[PairedCase]:
    cases: dict[str, PairedCase] = {}
    former = former_names((d.info for d in baseline), (d.info for d in candidate))
    for side, digests in enumerate((baseline, candidate)):
        for digest in sorted(digests, key=lambda digest: (digest.info.start_ns, digest.info.id)):
            name = former.get(digest.info.case_name, digest.info.case_name)
            if matches(name, glob):
                case = cases.setdefault(name, PairedCase(name, [], []))
                (case.candidate if side else case.baseline).append(digest)
    lost = [
        case for _, case in sorted(cases.items()) if not case.candidate and not case.baseline[0].info.named
    ]
    new = [
        case for _, case in sorted(cases.items()) if not case.baseline and not case.candidate[0].info.named
    ]
    for old, fresh in _by_input(lost, new):
        old.candidate, old.paired_with = fresh.candidate, fresh.name
        del cases[fresh.name]
    return [case for _, case in sorted(cases.items())]


def _by_input(lost: list[PairedCase], new: list[PairedCase]) -> list[tuple[PairedCase, PairedCase]]:
    if len(lost) == len(new) == 1:
        return [(lost[0], new[0])]
    inputs = [case.candidate[0].info.case_input[:_SAMPLE] for case in new]
    scored = [
        (-score, i, j)
        for i, case in enumerate(lost)
        for _, score, j in process.extract(
            case.baseline[0].info.case_input[:_SAMPLE],
            inputs,
            scorer=fuzz.ratio,
            score_cutoff=_MIN_INPUT_SIMILARITY,
            limit=20,
        )
    ]
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for _, i, j in sorted(scored):
        if i not in pairs and j not in taken:
            pairs[i] = j
            taken.add(j)
    return [(lost[i], new[j]) for i, j in pairs.items()]
