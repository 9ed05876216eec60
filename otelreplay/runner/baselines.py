"""Saves a source as a baseline, touching only the cassettes whose masked content has changed."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from otelreplay.baselines.cassettes import Cassette
from otelreplay.baselines.folders import Baseline
from otelreplay.baselines.secret_warnings import secret_warnings
from otelreplay.comparison.digests import are_equal, digest_trial
from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.rules import Rules
from otelreplay.content.masking.masks import Masks
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.content.values import digest
from otelreplay.conventions.assembly.steps import read_step
from otelreplay.conventions.assembly.trials import parents_first, split_trials
from otelreplay.model.call import Call
from otelreplay.model.comparison import Comparison
from otelreplay.model.errors import NewerFormat, OtelreplayError, did_you_mean
from otelreplay.model.globs import matches
from otelreplay.model.span import Span
from otelreplay.model.step import Trial, TrialDigest
from otelreplay.playback.matching.shapes import answer_shape, call_shape, is_id
from otelreplay.playback.recordings import calls_by_trial
from otelreplay.playback.secrets import redacted_call
from otelreplay.runner.baseline_reasons import reasons_for
from otelreplay.runner.comparing import side_of_trials
from otelreplay.runner.sources import Source, open_cassettes, trials_of
from otelreplay.settings import Settings
from otelreplay.store.cache.derived import Derived
from otelreplay.store.calls import read_calls

_log = logging.getLogger("otelreplay")
_EXPOSED = "its saved cassette holds a value that is now redacted; if that was committed, replace the secret"


def _log_warning(warning: str) -> None:
    _log.warning("otelreplay: %s", warning)


class FlawedRecording(OtelreplayError):
    """The source failed or is incomplete, so it becomes a baseline only by force."""


@dataclass
class CassetteChange:
    """The changes that saving would make to a baseline. Nothing is written before `apply`."""

    baseline: Baseline
    new: list[Cassette] = field(default_factory=list)
    changed: list[Cassette] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    difference: Comparison | None = None  # compares the old and the new recording of the changed cases
    # For each changed case, these say what differs that `difference` does not show.
    reasons: dict[str, list[str]] = field(default_factory=dict)

    def apply(self, warn: Callable[[str], None] = _log_warning) -> None:
        """Writes the cassettes, and warns about what looks like a secret in them or in the unchanged ones."""
        written = [*self.new, *self.changed]
        self.baseline.update(written, self.unchanged, self.removed)
        cases = sorted([*(cassette.case for cassette in written), *self.unchanged])
        for warning in secret_warnings(map(self.baseline.file_for, cases)):
            warn(warning)


def plan_change(
    baseline: Baseline, source: Source, settings: Settings, glob: str | None = None, force: bool = False
) -> CassetteChange:
    """With a `glob`, other cases are left alone. Without one, cases that the source lacks are removed."""
    trials = [trial for trial in trials_of(source) if matches(trial.info.case_name, glob)]
    redactor = Redactor(settings.redact)
    fresh = {cassette.case: cassette for cassette in _cassettes(source, trials, redactor)}
    exposed = set()  # the cases whose saved cassette holds what is redacted today
    olds = {c.case: c for c in _readable(baseline, set(fresh)) if matches(c.case, glob)}
    known = {*olds, *(case for case in baseline.missing() if matches(case, glob))}
    if not trials and not (glob and known):
        cases = [info.case_name for info in Derived(source.snapshot).infos]
        hint = did_you_mean(glob or "", cases) or f"; `otelreplay show {source.name}` lists them"
        empty = f"'{source.name}' has no steps; `otelreplay doctor` says what spoils a recording"
        raise OtelreplayError(f"no case of '{source.name}' matches '{glob}'{hint}" if cases else empty)
    if not force and (flaw := next(_flaws(source, trials), None)):
        raise flaw
    if glob:
        _refuse_split_conversations(baseline, set(fresh), glob, settings)
    change = CassetteChange(baseline, removed=sorted(known - fresh.keys()))
    rules = Rules(settings)
    with open_cassettes(baseline.name, [c for c in olds.values() if c.case in fresh], settings) as old:
        before, after = _by_case(trials_of(old)), _by_case(trials)
    for case, cassette in sorted(fresh.items()):
        if case not in olds and baseline.file_for(case).exists():
            change.changed.append(cassette)
            change.reasons[case] = ["its saved cassette is damaged, so the two cannot be compared"]
        elif case not in olds:
            change.new.append(cassette)
        elif _holds_secret(olds[case], redactor):
            change.changed.append(cassette)
            exposed.add(case)
        elif _is_same(olds[case], before[case], cassette, after[case], rules.masks):
            change.unchanged.append(case)
        else:
            change.changed.append(cassette)
    if cases := [cassette.case for cassette in change.changed if cassette.case in olds]:
        old_side = side_of_trials(baseline.name, [trial for case in cases for trial in before[case]], rules)
        new_side = side_of_trials(source.name, [trial for case in cases for trial in after[case]], rules)
        change.difference = compare_sides(old_side, new_side, rules)
        shown = {
            result.case_name for result in change.difference.cases if result.verdict == "fail" and result.rows
        }
        if change.difference.verdict == "pass":
            shown.clear()
        for case in cases:
            if case in exposed:
                change.reasons[case] = [_EXPOSED]
                continue
            change.reasons[case] = reasons_for(
                olds[case], before[case], fresh[case], after[case], rules.masks, case in shown
            )
    return change


def _refuse_split_conversations(baseline: Baseline, cases: set[str], glob: str, settings: Settings) -> None:
    """The first release saved each turn of a conversation as a case. A glob must not replace only some."""
    cassettes = list(_readable(baseline, cases))
    homes = {span.trace_id: cassette.case for cassette in cassettes for span in cassette.spans}
    with open_cassettes(baseline.name, cassettes, settings) as old:
        for info in Derived(old.snapshot).infos:
            held = {homes[turn.trace_id] for turn in info.turns}
            if len({matches(case, glob) for case in held}) > 1:
                raise OtelreplayError(
                    f"'{baseline.name}' holds the turns of case '{info.case_name}' as separate cases; "
                    "set it once without --case, which joins them"
                )


def _readable(baseline: Baseline, replaced: set[str]) -> Iterator[Cassette]:
    """Yields the cassettes, and skips a damaged one only if it is about to be replaced."""
    files = {baseline.file_for(case) for case in replaced}
    for path in baseline.files():
        try:
            yield baseline.read(path)
        except OtelreplayError as error:
            if path not in files or isinstance(error, NewerFormat):
                raise


def _flaws(source: Source, trials: list[Trial]) -> Iterator[FlawedRecording]:
    def flaw(what: str, fix: str = "record it again, or keep it as it is with --force") -> FlawedRecording:
        return FlawedRecording(f"'{source.name}' {what}", fix=fix)

    yield from (flaw(f"is incomplete: {loss}") for loss in source.run.notes("loss"))
    yield from (flaw(f"is a failed recording: the code {how}") for how in source.run.notes("failure"))
    for trial in trials:
        case = f"case '{trial.info.case_name}'"
        for loss in trial.info.losses:  # a trial's loss already ends with its own fix
            yield flaw(f"is incomplete in {case}: {loss}", fix="or keep it as it is with --force")
        if trial.info.outcome == "fail":
            yield flaw(f"failed in {case}")
        for step in trial.steps:
            yield from (flaw(f"is incomplete in {case}, at {step.name}: {gap}") for gap in step.gaps.values())


def _by_case(trials: list[Trial]) -> dict[str, list[Trial]]:
    cases = defaultdict(list)
    for trial in sorted(trials, key=lambda trial: trial.info.start_ns):
        cases[trial.info.case_name].append(trial)
    return cases


def _cassettes(source: Source, trials: list[Trial], redactor: Redactor) -> Iterator[Cassette]:
    calls = calls_by_trial(trials, read_calls(source.run))
    spans = _spans_by_case(source, trials)
    notes = {kind: found for kind in ("loss", "failure") if (found := source.run.notes(kind))}
    for case, own in _by_case(trials).items():
        yield Cassette(
            case,
            # The redaction patterns may be newer than the run.
            [redactor.span(span, marks=False)[0] for span in spans[case]],
            [redacted_call(call, redactor) for trial in own for call in calls.get(trial.info.id, ())],
            notes,
            len(own),
        )


def _spans_by_case(source: Source, trials: list[Trial]) -> dict[str, list[Span]]:
    """Returns each case's spans with their ancestors, which several cases may share."""
    spans = {span.key: span for span in parents_first(list(source.snapshot.spans()))}
    steps = {key: step for key, span in spans.items() if (step := read_step(span))}
    members = split_trials(list(spans.values()), steps)
    cases: dict[str, dict[str, Span]] = defaultdict(dict)
    for trial in trials:
        own = cases[trial.info.case_name]
        turns = [turn.id for turn in trial.info.turns] or [trial.info.id]
        spans_of_turns = [span for turn in turns for span in members[turn]]
        own |= {span.key: span for span in spans_of_turns}
        for span in spans_of_turns:
            while (key := span.parent_key or "") in spans and key not in own and key not in steps:
                own[key] = span = spans[key]
    return {case: list(own.values()) for case, own in cases.items()}


def _holds_secret(cassette: Cassette, redactor: Redactor) -> bool:
    return any(redactor.span(span, marks=False)[0] != span for span in cassette.spans) or any(
        redacted_call(call, redactor) != call for call in cassette.calls
    )


def _is_same(old: Cassette, olds: list[Trial], new: Cassette, news: list[Trial], masks: Masks) -> bool:
    """The order of trials is ignored. Calls are compared too, since a request holds more than its span."""
    if old.notes != new.notes or len(olds) != len(news):
        return False
    waiting = _summaries(old, olds, masks)
    for summary, calls in _summaries(new, news, masks):
        match = next((at for at, (s, c) in enumerate(waiting) if c == calls and are_equal(s, summary)), None)
        if match is None:
            return False
        del waiting[match]
    return True


def _summaries(cassette: Cassette, trials: list[Trial], masks: Masks) -> list[tuple[TrialDigest, Any]]:
    calls = calls_by_trial(trials, cassette.calls)
    summaries = []
    for trial in trials:
        clocks = [(trial.info.start_ns, trial.info.end_ns), *trial.info.clocks]
        summary = digest_trial(trial, masks)
        summary.complete = True  # content that is unknown on both sides is no reason to write again
        hashes = sorted(
            _call_hash(call, masks, clocks, trial.info.utc_offsets) for call in calls.get(trial.info.id, ())
        )
        summaries.append((summary, [trial.info.outcome, hashes]))
    return summaries


def _call_hash(call: Call, masks: Masks, clocks: list[tuple[int, int]], offsets: list[int]) -> bytes:
    """Only the status of a model's answer is hashed: its step has the content, and the rest is volatile."""
    shapes = [call_shape(call, masks, clocks, offsets)]
    if call.answer is not None and call.kind == "tool":
        shapes.append(answer_shape(call, masks, clocks, offsets))
    masked = [[shape.key, ["<id>" if is_id(slot) else slot[1] for slot in shape.slots]] for shape in shapes]
    return digest([masked, call.answer and [call.answer.status, call.answer.left]])
