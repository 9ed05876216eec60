"""Lets a baseline from the first release pass, although that release also redacted some ordinary data.

The original values are lost, so the other side is redacted in the same way. This never applies to newer
recordings, which are recognised by their time zone or by a marker on each span that was redacted.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from otelreplay.content.redaction.redactor import REDACTED, FirstReleaseRedactor
from otelreplay.content.values import to_text
from otelreplay.model.step import Step, Trial, TrialInfo

_Trials = dict[str, Trial]


def may_hide_data(trial: Trial, requests: Sequence[Any] = ()) -> bool:
    """Whether the trial has `[REDACTED]`, and the first release's rules find nothing more in it."""
    if _is_newer(trial.info):
        return False
    text = to_text([*trial.steps, *requests])
    return REDACTED in text and FirstReleaseRedactor().text(text) == text


def redacted_alike(baseline: _Trials, candidate: _Trials) -> tuple[_Trials, _Trials]:
    """Applies the old rules to both sides of a case, if its baseline was redacted by them."""
    olds = baseline.values()
    if any(_is_newer(trial.info) for trial in olds) or not any(map(may_hide_data, olds)):
        return baseline, candidate
    redactor = FirstReleaseRedactor()
    old, new = (
        {
            key: replace(trial, steps=[_redacted(s, redactor) for s in trial.steps])
            for key, trial in side.items()
        }
        for side in (baseline, candidate)
    )
    return old, new


def former_names(baseline: Iterable[TrialInfo], candidate: Iterable[TrialInfo]) -> dict[str, str]:
    """Maps a candidate's case name to the baseline's, where the first release redacted part of it."""
    olds = {info.case_name for info in baseline if REDACTED in info.case_name and not _is_newer(info)}
    if not olds:
        return {}
    redact = FirstReleaseRedactor().text
    return {info.case_name: name for info in candidate if (name := redact(info.case_name)) in olds}


def _is_newer(info: TrialInfo) -> bool:
    return bool(info.utc_offsets) or info.secrets_only


def _redacted(step: Step, redactor: FirstReleaseRedactor) -> Step:
    content: dict[str, Any] = {k: v for k, v in asdict(step).items() if type(v) in (str, list, dict)}
    exact = step.exact and _redacted(step.exact, redactor)
    return replace(step, exact=exact, **{field: redactor.value(value) for field, value in content.items()})
