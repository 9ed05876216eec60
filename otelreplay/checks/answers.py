"""Checks on the agent's answer. They also work on a plain text."""

import json
import re
from typing import Any, NoReturn

from otelreplay.checks.arguments import Texts, listed
from otelreplay.checks.base import Check, with_faults
from otelreplay.checks.controls import RISK, TEVV
from otelreplay.checks.evidence import Evidence, Unknown, known, shown
from otelreplay.checks.numbers.extraction import unsourced
from otelreplay.checks.schemas import check_schema, violation
from otelreplay.model.checks import CheckResult

NO_JSON = "the answer is no JSON"
_FENCED = re.compile(r"\s*```(?:json)?\s*(.*?)```\s*", re.DOTALL | re.IGNORECASE)


class Contains(Check):
    text: Texts
    ignore_case: bool = False
    controls = (TEVV,)

    def evaluate(self, trial: Evidence) -> CheckResult:
        normalise = str.casefold if self.ignore_case else str
        if missing := [text for text in listed(self.text) if normalise(text) not in normalise(trial.answer)]:
            result = self.failed(f"the answer lacks {', '.join(map(shown, missing))}: {shown(trial.answer)}")
            return with_faults(result, (f"the answer lacks {shown(text)}" for text in missing))
        return self.passed()


def _refuse(constant: str) -> NoReturn:
    """Python's JSON parser accepts NaN and Infinity, which are not valid JSON."""
    raise ValueError(constant)


class JsonSchema(Check):
    schema: dict[str, Any]
    controls = (RISK, TEVV)

    def __post_init__(self) -> None:
        check_schema(self.schema)

    def evaluate(self, trial: Evidence) -> CheckResult:
        fenced = _FENCED.fullmatch(trial.answer)
        try:
            value = json.loads(fenced[1] if fenced else trial.answer, parse_constant=_refuse)
        except ValueError:
            return with_faults(self.failed(f"{NO_JSON}: {shown(trial.answer)}"), [NO_JSON])
        if found := violation(self.schema, value):
            return with_faults(self.failed(f"the answer breaks the schema: {found.why}"), found.faults)
        return self.passed()


class NoFabricatedNumbers(Check):
    allow: list[int | float | str] | None = None
    controls = (TEVV,)

    def evaluate(self, trial: Evidence) -> CheckResult:
        sources: list[Any] = [trial.input]
        gaps = []
        if trial.trial is not None:
            if not trial.input:
                gaps.append("the input was not recorded; use `otelreplay record`")
            for step in [*trial.calls, *(step for step in trial.steps if step.kind == "retrieval")]:
                try:
                    sources.append(step.error if step.error is not None else known(step, "output"))
                except Unknown as error:
                    gaps.append(str(error))
        if not (missing := unsourced(trial.answer, sources, self.allow or ())):
            return self.passed()
        if gaps:
            return self.inconclusive(f"{missing[0]} has no known source, and {gaps[0]}")
        numbers = ", ".join(missing[:10])
        result = self.failed(f"neither the input nor a tool result holds {numbers}: {shown(trial.answer)}")
        return with_faults(result, (f"{number} has no source" for number in missing))
