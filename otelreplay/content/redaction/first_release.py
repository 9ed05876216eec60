"""Lets a baseline of the first release pass, although it holds `[REDACTED]` for some ordinary data.

What stood there is lost, so the other side is made to hide the same. Newer recordings are never
treated so: they hold the machine's time zone, or a mark on each span that lost a secret.
"""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec.structs import asdict, replace

from otelreplay.content.redaction.redactor import REDACTED, FirstReleaseRedactor
from otelreplay.content.values import to_text
from otelreplay.model.step import Step, Trial, TrialInfo

_Trials = dict[str, Trial]


def may_hide_data(trial: Trial, requests: Sequence[Any] = ()) -> bool:
    """Whether the first release redacted it, going by its marks and by what is left in it."""
    if _is_newer(trial.info):
        return False
    text = to_text([*trial.steps, *requests])
    return REDACTED in text and FirstReleaseRedactor().text(text) == text


def redacted_alike(baseline: _Trials, candidate: _Trials) -> tuple[_Trials, _Trials]:
    """One case's trials, by their ids, as they are to be compared."""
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
    """The baseline's name for each case whose name the first release redacted."""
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
