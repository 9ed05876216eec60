"""The base class of built-in and custom checks, and the function that runs a check."""

import dataclasses
import json
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Annotated, Any, ClassVar, dataclass_transform

from msgspec import Meta
from msgspec.structs import replace

from otelreplay.checks.evidence import Evidence, Unknown, described
from otelreplay.checks.faults import UNKNOWN, steady, worst_of
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.checks import CheckResult
from otelreplay.model.comparison import Verdict, worst
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.model.step import Step

Name = Annotated[str, Meta(min_length=1)]
Count = Annotated[int, Meta(ge=0)]
Share = Annotated[float, Meta(ge=0, le=1)]
NO_STEPS = "the agent made no model or tool call that was recorded; `otelreplay doctor` says why"
_MOST_CALLS = 30


class BadArgument(OtelreplayError):
    """A check is set up wrongly. `key` names the argument, so that a case file can point at its line."""

    def __init__(self, key: str | None, problem: str, fix: str | None = None) -> None:
        super().__init__(problem, fix=fix)
        self.key = key


@dataclass_transform()
class Check:
    """Subclass it with annotated fields, which are its arguments, and one method, `evaluate`."""

    controls: ClassVar[Sequence[str]] = ()
    _handles_gaps: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # A user's check may read any content, and cannot be trusted to notice that some is missing.
        cls._handles_gaps = vars(cls).get("_handles_gaps", cls.__module__.startswith("otelreplay."))
        if "__init__" not in vars(cls):
            dataclasses.dataclass(cls)

    def evaluate(self, trial: Evidence) -> CheckResult:
        """Return `self.passed()`, `self.failed(why)` or `self.inconclusive(why)`."""
        raise NotImplementedError("it has no method evaluate(self, trial)")

    def passed(self, reason: str = "", *, score: float | None = None) -> CheckResult:
        return _result(self, "pass", reason, None, score)

    def failed(self, reason: str, step: Step | None = None, *, score: float | None = None) -> CheckResult:
        return _result(self, "fail", reason, step, score)

    def inconclusive(self, reason: str) -> CheckResult:
        return _result(self, "inconclusive", reason, None, None)


def name_of(kind: type) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", kind.__name__).lower()


def label_of(check: Any) -> str:
    """Returns the check's name and arguments. `--since` finds earlier results by this text."""
    fields = dataclasses.fields(check) if dataclasses.is_dataclass(check) else ()
    words = [
        ("" if at == 0 and f.default is dataclasses.MISSING else f"{f.name}=")
        + json.dumps(value, ensure_ascii=False, default=lambda it: getattr(it, "__name__", type(it).__name__))
        for at, f in enumerate(fields)
        if (value := getattr(check, f.name)) != f.default
    ]
    return " ".join([name_of(type(check)), *words])


def _result(check: Check, verdict: Verdict, reason: str, step: Step | None, score: Any) -> CheckResult:
    return CheckResult(
        check=name_of(type(check)),
        label=label_of(check),
        verdict=verdict,
        reason=str(reason),
        score=None if score is None else float(score),
        span_id=step.span_id if step else None,
        step=described(step) if step else None,
        controls=list(check.controls),
    )


def with_faults(result: CheckResult, faults: Iterable[str]) -> CheckResult:
    """Adds every violation to a failed result, whose reason names only the first."""
    return replace(result, faults=list(faults))


def has_steps(evidence: Evidence) -> bool:
    return evidence.trial is None or any(not step.is_container for step in evidence.steps)


def run_check(check: Check, evidence: Evidence) -> CheckResult:
    """Raises only if the check is set up wrongly. A check that crashes is inconclusive."""
    evidence.doubts = [f"the recording is incomplete: {loss}" for loss in _losses(evidence)]
    try:
        result = check.evaluate(evidence) if has_steps(evidence) else check.inconclusive(NO_STEPS)
    except Unknown as error:
        result = check.inconclusive(str(error))
    except OtelreplayError:
        raise
    except AssertionError as error:
        result = check.failed(first_line(error))
    except (Exception, SystemExit) as error:
        result = check.inconclusive(f"the check raised {type(error).__name__}: {first_line(error)}")
    if not isinstance(result, CheckResult):
        result = check.inconclusive(f"it returned {result!r:.40}; return self.passed() or self.failed(why)")
    if not check._handles_gaps:
        evidence.doubts += _gaps(evidence)
    if result.verdict == "pass" and evidence.doubts:
        result = check.inconclusive(evidence.doubts[0])
    if result.verdict != "pass":
        result.calls = _calls(evidence)
    redact = Redactor(evidence.settings.redact).text  # a forbidden string may well be a secret
    result.label, result.reason = redact(result.label), redact(result.reason)
    if result.verdict == "fail":
        faults = [*(result.faults or [result.reason or "it failed"]), *([UNKNOWN] if evidence.doubts else [])]
        result.faults = sorted(steady(redact(fault)) for fault in faults)
    result.passes = int(result.verdict == "pass")
    return result


def _losses(evidence: Evidence) -> list[str]:
    return [*evidence.losses, *(evidence.trial.info.losses if evidence.trial else ())]


def _gaps(evidence: Evidence) -> list[str]:
    return [
        f"the {facet} of {step.kind} {step.name} is unknown: {why}"
        for step in (evidence.trial.steps if evidence.trial else ())
        for facet, why in step.gaps.items()
    ]


def _calls(evidence: Evidence) -> list[str]:
    with suppress(Unknown):
        lines = [described(call) for call in evidence.calls[:_MOST_CALLS]]
        if len(evidence.calls) > _MOST_CALLS:
            lines.append(f"and {len(evidence.calls) - _MOST_CALLS} more")
        return lines
    return []


def over_trials(results: Sequence[CheckResult]) -> CheckResult:
    """Merges a check's results over trials into the first with the worst verdict, and counts the passes."""
    verdict = worst([result.verdict for result in results])
    first = next(result for result in results if result.verdict == verdict)
    passes = sum(result.verdict == "pass" for result in results)
    faults = worst_of(result.faults for result in results)
    return replace(first, trials=len(results), passes=passes, faults=faults)
