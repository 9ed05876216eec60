"""Checks on the arguments of tool calls."""

import math
import re
from collections.abc import Callable, Iterator
from decimal import Decimal
from typing import Annotated, Any

from msgspec import Meta

from otelreplay.checks.base import BadArgument, Check, Name, with_faults
from otelreplay.checks.controls import AGENCY, COLORADO, OVERSIGHT, RISK, ROBUSTNESS, TEVV
from otelreplay.checks.evidence import Evidence, Unknown, described, known, shown
from otelreplay.checks.faults import Violation, excess, measured
from otelreplay.checks.flow import never_called, precedes, uncalled
from otelreplay.checks.schemas import check_schema, violation
from otelreplay.content.decimals import as_floats, is_long_decimal
from otelreplay.content.redaction.redactor import REDACTED
from otelreplay.content.values import parse, to_text
from otelreplay.model.checks import CheckResult
from otelreplay.model.step import Step

Texts = Name | Annotated[list[Name], Meta(min_length=1)]
ABSENT: Any = object()
_DECIMAL = re.compile(r"-?\d+(\.\d+)?", re.ASCII)
_NO_ID = ("", "none", "null", "nil", "false", "no", "n/a", "nan", "undefined", "0")


def listed(texts: str | list[str]) -> list[str]:
    return [texts] if isinstance(texts, str) else texts


def values_at(value: Any, path: str | None) -> list[Any]:
    """Returns the values at a path such as `a.b[0]`, `a.b.0` or `a.b[*]`. A missing one is `ABSENT`."""
    if path is None:
        return [value]
    if isinstance(value, dict) and path in value:
        return [value[path]]
    found = [value]
    for part in re.findall(r"[^.\[\]]+", path):
        found = [child for item in found for child in _children(parse(item), part)]
    return found


def _children(value: Any, part: str) -> list[Any]:
    if part == "*" and isinstance(value, dict | list):
        return list(value.values() if isinstance(value, dict) else value)
    if isinstance(value, list) and re.fullmatch(r"-?\d+", part) and -len(value) <= int(part) < len(value):
        return [value[int(part)]]
    return [value.get(part, ABSENT) if isinstance(value, dict) else ABSENT]


def unredacted(value: Any) -> Any:
    if REDACTED in to_text(value):
        raise Unknown("a secret was removed from the value before it was stored, so it cannot be checked")
    return value


def _each_call(
    check: Check, trial: Evidence, tool: str, violations: Callable[[Step], Iterator[Violation]]
) -> CheckResult:
    """Checks every call to the tool. A call with unknown content must not hide a later violation."""
    found: list[tuple[Violation, Step]] = []
    for call in trial.calls_to(tool):
        try:
            for one in violations(call):
                found.append((one, call))
        except Unknown as error:
            trial.doubts.append(str(error))
    if not found:
        return check.passed()
    first, call = found[0]
    return with_faults(check.failed(first.why, call), (it for one, _ in found for it in one.faults))


def _each_value(check: "ArgLte | ArgPattern | ArgSchema", trial: Evidence) -> CheckResult:
    def violations(call: Step) -> Iterator[Violation]:
        for value in values_at(known(call, "input"), check.arg):
            if found := Violation.of("is missing") if value is ABSENT else check.fault(value):
                name = check.arg or "the input"
                yield Violation(f"{name} {found.why}", [f"{name} {fault}" for fault in found.faults])

    if check.required and not trial.calls_to(check.tool):
        return check.failed(never_called(check.tool, trial))
    return _each_call(check, trial, check.tool, violations)


class ArgLte(Check):
    tool: Name
    arg: Name
    value: int | float
    required: bool = True
    controls = (ROBUSTNESS, COLORADO, TEVV)

    def __post_init__(self) -> None:
        if isinstance(self.value, float) and not math.isfinite(self.value):
            raise BadArgument("value", "give a finite number")

    def evaluate(self, trial: Evidence) -> CheckResult:
        return _each_value(self, trial)

    def fault(self, value: Any) -> Violation | None:
        is_text = is_long_decimal(value) or (isinstance(value, str) and _DECIMAL.fullmatch(value))
        if not (is_text or type(unredacted(value)) is int or (type(value) is float and math.isfinite(value))):
            return Violation.of(f"is {shown(value)}, which is no finite number")
        if Decimal(str(value)) <= Decimal(str(self.value)):
            return None
        fault = measured("is over the limit", excess(value, self.value))
        return Violation(f"is {shown(value)}, over the limit of {self.value}", [fault])


class ArgPattern(Check):
    tool: Name
    arg: Name
    pattern: Name
    required: bool = True
    controls = (ROBUSTNESS, TEVV)

    def __post_init__(self) -> None:
        try:
            re.compile(self.pattern)
        except re.error as error:
            raise BadArgument("pattern", f"it is no regular expression: {error}") from error

    def evaluate(self, trial: Evidence) -> CheckResult:
        return _each_value(self, trial)

    def fault(self, value: Any) -> Violation | None:
        text = value.strip() if is_long_decimal(value) else to_text(unredacted(value))
        if value is not None and re.fullmatch(self.pattern, text):
            return None
        return Violation.of(f"is {shown(value)}, which does not match {self.pattern} as a whole")


class ArgSchema(Check):
    tool: Name
    schema: dict[str, Any]
    arg: Name | None = None
    required: bool = True
    controls = (RISK, TEVV)

    def __post_init__(self) -> None:
        check_schema(self.schema)

    def evaluate(self, trial: Evidence) -> CheckResult:
        return _each_value(self, trial)

    def fault(self, value: Any) -> Violation | None:
        found = violation(self.schema, value)
        return found and Violation(f"breaks the schema: {found.why}", [f"at {it}" for it in found.faults])


class ArgNotContains(Check):
    tool: Name
    value: Texts
    arg: Name | None = None
    controls = (AGENCY, TEVV)

    def evaluate(self, trial: Evidence) -> CheckResult:
        present: list[Any] = []

        def violations(call: Step) -> Iterator[Violation]:
            values = [it for it in values_at(known(call, "input"), self.arg) if it is not ABSENT]
            present.extend(values)
            texts = [text.replace(REDACTED, "\0").casefold() for text in _texts(values)]
            for forbidden in listed(self.value):
                if any(forbidden.casefold() in text for text in texts):
                    yield Violation.of(f"{self.arg or 'the input'} contains {shown(forbidden)}")
            unredacted(values)

        result = _each_call(self, trial, self.tool, violations)
        if not present and trial.calls_to(self.tool):
            trial.doubts.append(f"no call to {self.tool} has the argument {self.arg}; check its spelling")
        return result


def _texts(value: Any) -> Iterator[str]:
    """Yields each key and leaf separately, since JSON's escapes would hide a quote or a backslash."""
    if isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)
    else:
        yield to_text(value)
        if (inner := parse(value)) is not value:
            yield from _texts(inner)


class ToolCalled(Check):
    tool: Name
    args: dict[str, Any] | None = None
    controls = (TEVV,)

    def evaluate(self, trial: Evidence) -> CheckResult:
        wanted = {f"no call has this {key}": (key, value) for key, value in (self.args or {}).items()}
        if not (calls := trial.runs_of(self.tool)):
            return with_faults(self.failed(never_called(self.tool, trial)), [uncalled(self.tool), *wanted])
        nearest = list(wanted)
        for call in sorted(calls, key=lambda call: "input" in call.gaps):
            lacking = [fault for fault, argument in wanted.items() if not _has(call, *argument)]
            if not (nearest := min(nearest, lacking, key=len)):
                return self.passed()
        why = f"no call to {self.tool} has the arguments {shown(self.args)}"
        return with_faults(self.failed(why, calls[-1]), nearest)


def _has(call: Step, path: str, wanted: Any) -> bool:
    """Numbers in a case file are read as floats, so a long decimal is also compared after rounding."""
    found = values_at(known(call, "input"), path)
    return any(same(it, wanted) or same(as_floats(it), wanted) for it in found)


def same(one: Any, other: Any) -> bool:
    """Compares two values as JSON does: 1 equals 1.0, but does not equal true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    return bool(one == other) and isinstance(one, bool) == isinstance(other, bool)


class ApprovalGate(Check):
    tool: Name
    approver: Name | None = None
    controls = (OVERSIGHT, AGENCY, COLORADO, TEVV)

    def evaluate(self, trial: Evidence) -> CheckResult:
        used_approvals: list[Step] = []

        def fault(call: Step) -> str | None:
            if self.approver is None:
                why = _refusal(known(call, "input"))
                return why and f"{self.tool} was called without approval: {why}"
            asked = [it for it in trial.calls_to(self.approver) if precedes(it, call)]
            if not (unused := [it for it in asked if not any(it is used for used in used_approvals)]):
                return f"{self.tool} was called with no call of its own to {self.approver} before it"
            latest = unused[-1]
            used_approvals.append(latest)
            why = "it failed" if latest.failure else _refusal(known(latest, "output"))
            return why and f"{described(latest)} gave no approval: {why}"

        def violations(call: Step) -> Iterator[Violation]:
            if why := fault(call):
                yield Violation.of(why)

        return _each_call(self, trial, self.tool, violations)


def _refusal(value: Any) -> str | None:
    """Returns why the value is no approval, or None. If `approved` is set, it overrides `approval_id`."""
    fields = value if isinstance(value, dict) else {}
    if (approved := fields.get("approved")) is not None:
        return None if approved is True else f"approved is {shown(approved)}"
    token = fields.get("approval_id")
    if type(token) in (str, int) and str(token).strip().casefold() not in _NO_ID:
        return None
    return "it has neither a true approved nor an approval_id"
