"""Judges the cases in chunks, which can be handed to other processes or machines."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest

import msgspec
import zstandard

from otelreplay.comparison.digests import are_equal
from otelreplay.comparison.pairing import PairedCase
from otelreplay.comparison.rules import Rules
from otelreplay.comparison.statistics.noise import NoisyCases
from otelreplay.comparison.tasks import tasks_of
from otelreplay.comparison.verdicts.findings import CaseFindings
from otelreplay.comparison.verdicts.trials import Attributed, TrialResult, attribute_trials
from otelreplay.content.redaction.first_release import redacted_alike
from otelreplay.model.step import Side, Trial, TrialDigest
from otelreplay.runtime.gc import rare_collections
from otelreplay.runtime.progress import progress

_CHUNK_STEPS = 1000  # Only about this many steps are loaded into memory at once.

Load = Callable[[Sequence[str]], Iterable[Trial]]
# A cache of attributed pairs of trials, by their ids. It is valid for one `Rules.attribution_key`.
Memo = dict[str, bytes]
_encode = msgspec.json.Encoder(enc_hook=str).encode
_decode = msgspec.json.Decoder(Attributed).decode


@dataclass
class Chunk:
    """Cases whose hashes differ.

    A chunk can be pickled if both `Load` functions can, as those of stored runs can.
    """

    cases: list[PairedCase]
    baseline: Load
    candidate: Load
    rules: Rules


@dataclass
class Judged:
    findings: list[CaseFindings]
    noisy: NoisyCases
    memo: Memo = field(default_factory=dict)


# This works like the built-in `map`: it gives one result for each chunk, in order.
Judge = Callable[[Callable[[Chunk], Judged], Sequence[Chunk]], Iterable[Judged]]


def judge_cases(
    cases: list[PairedCase], baseline: Side, candidate: Side, rules: Rules, judge: Judge, memo: Memo
) -> Judged:
    """Judges every case, and adds to `memo`.

    The result does not depend on `judge` or on what `memo` holds.
    """
    stored = {digest.info.id: at for at, digest in enumerate(baseline.digests)}
    rounds = list(_rounds(sorted(cases, key=lambda case: stored[case.baseline[0].info.id]), memo))
    chunks = [Chunk(differing, baseline.load, candidate.load, rules) for _, differing in rounds if differing]
    parts = progress(judge(judge_chunk, chunks) if chunks else (), "comparing, in chunks", len(chunks))
    whole = Judged([], NoisyCases(rules), memo)
    for (settled, _), part in zip_longest(rounds, parts):
        for case in settled:
            whole.findings.append(finding := CaseFindings(case))
            _judge_case(finding, {}, {}, rules, whole)
        if part:
            whole.findings += part.findings
            whole.noisy.extend(part.noisy)
            memo |= part.memo
    if sorted(finding.case.name for finding in whole.findings) != sorted(case.name for case in cases):
        raise RuntimeError("the judge lost or repeated a chunk")  # A case that was not judged must not pass.
    return whole


@rare_collections()
def judge_chunk(chunk: Chunk) -> Judged:
    cases = chunk.cases
    olds = {t.info.id: t for t in chunk.baseline([d.info.id for case in cases for d in case.baseline])}
    news = {t.info.id: t for t in chunk.candidate([d.info.id for case in cases for d in case.candidate])}
    judged = Judged([CaseFindings(case) for case in cases], NoisyCases(chunk.rules))
    for finding in judged.findings:
        old = {d.info.id: olds[d.info.id] for d in finding.case.baseline}
        new = {d.info.id: news[d.info.id] for d in finding.case.candidate}
        _judge_case(finding, *redacted_alike(old, new), chunk.rules, judged)
    return judged


def _rounds(cases: list[PairedCase], memo: Memo) -> Iterator[tuple[list[PairedCase], list[PairedCase]]]:
    """Yields batches of cases that need no content, each with a chunk of cases that do.

    Only the last chunk may be empty.
    """
    settled: list[PairedCase] = []
    differing: list[PairedCase] = []
    size = 0.0
    for case in cases:
        if not any(_needs_content(task, memo) for task in tasks_of(case)):
            settled.append(case)
            continue
        differing.append(case)
        size += sum(digest.info.totals.steps + 1 for digest in (*case.baseline, *case.candidate))
        if size >= _CHUNK_STEPS:
            yield settled, differing
            settled, differing, size = [], [], 0
    yield settled, differing


def _needs_content(case: PairedCase, memo: Memo) -> bool:
    if _is_sampled(case):
        return not all(are_equal(case.baseline[0], other) for other in (*case.baseline[1:], *case.candidate))
    return any(_key(old, new) not in memo for new in _to_attribute(case) for old in case.baseline)


def _to_attribute(case: PairedCase) -> list[TrialDigest]:
    """Returns the candidate trials that equal no other trial and that no statistical test will judge."""
    is_sampled = _is_sampled(case)
    chosen: list[TrialDigest] = []
    for digest in case.candidate:
        is_tested = is_sampled and not digest.info.replayed
        if not is_tested and not any(are_equal(digest, other) for other in (*case.baseline, *chosen)):
            chosen.append(digest)
    return chosen


def _judge_case(
    finding: CaseFindings, olds: dict[str, Trial], news: dict[str, Trial], rules: Rules, judged: Judged
) -> None:
    """Judges one case. `olds` and `news` are empty if the hashes and the memo are enough."""
    case = finding.case
    finding.doubts += sorted(
        {loss for digest in (*case.baseline, *case.candidate) for loss in digest.info.losses}
    )
    for task in tasks_of(case):
        if task.candidate:
            _judge_task(finding, task, olds, news, rules, judged)
        else:
            finding.faults.append("the candidate lacks one of the different tasks that begin with this input")


def _judge_task(
    finding: CaseFindings,
    case: PairedCase,
    olds: dict[str, Trial],
    news: dict[str, Trial],
    rules: Rules,
    judged: Judged,
) -> None:
    if _is_sampled(case):
        sides = (olds, case.baseline), (news, case.candidate)
        judged.noisy.add(
            finding, case, *([by_id[d.info.id] for d in _live(own) if olds] for by_id, own in sides)
        )
    elif {d.info.outcome for d in case.baseline} == {"pass"} and any(
        d.info.outcome == "fail" for d in case.candidate
    ):
        finding.faults.append("its outcome went from pass to fail")

    def compared(old: TrialDigest, new: TrialDigest) -> TrialResult:
        if not olds:
            return _decode(zstandard.decompress(judged.memo[_key(old, new)])).judged(rules)
        attributed = attribute_trials(olds[old.info.id], news[new.info.id], rules)
        judged.memo[_key(old, new)] = zstandard.compress(_encode(attributed), 1)
        return attributed.judged(rules)

    # A replay follows one recorded trial, so each trial is compared with the closest baseline trial.
    for new in _to_attribute(case):
        results = (compared(old, new) for old in case.baseline)
        finding.add(min(results, key=lambda result: (result.fails, len(result.divergences))))


def _key(old: TrialDigest, new: TrialDigest) -> str:
    return f"{len(old.info.id)} {old.info.id}{new.info.id}"


def _is_sampled(case: PairedCase) -> bool:
    """Whether the case has enough live trials to be judged statistically."""
    return len(case.baseline) > 1 and len(_live(case.baseline)) > 1 and bool(_live(case.candidate))


def _live(digests: list[TrialDigest]) -> list[TrialDigest]:
    return [digest for digest in digests if not digest.info.replayed]
