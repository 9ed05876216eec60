"""Compares a failure with a stored result that has no `faults`, which is how version 0.1 wrote them.

Such a result holds only the calls that were made and a `reason` that names the first violation. The
patterns here parse that stored format, so the wording of those reasons must not change.
"""

import re
from collections import Counter

from otelreplay.checks.answers import NO_JSON
from otelreplay.checks.faults import UNKNOWN, are_within, excess, measured, steady
from otelreplay.model.checks import CheckResult

_NUMBER = r"-?[0-9]+(?:\.[0-9]+)?(?:e[-+]?[0-9]{1,3})?"
_TEXT = r'"(?:[^"\\]|\\.)*(?:"|\.\.\.)'
_LIMITS = {
    "arg_lte": rf'.* is "?({_NUMBER})"?, over the limit of ({_NUMBER})',
    "step_count": r"the count of steps is (\d+), expected \D*(\d+)",
    "call_count": r"the count of calls to .* is (\d+), expected \D*(\d+)",
    "cost_under": rf"it cost \$({_NUMBER}), which is not under \$({_NUMBER})",
}
_SCORED = ("judge", "tool_precision", "tool_recall", "tool_f1")
# The reason of these checks names only one call, although other calls may break the rule too.
_BY_CALL = re.compile(r"arg_\w+|approval_gate|called_before|mutual_exclusion|no_loop|tool_order")


def is_no_worse(now: CheckResult, before: CheckResult) -> bool:
    if now.check in _SCORED and now.score is not None and before.score is not None:
        return now.score >= before.score
    is_one = len([fault for fault in now.faults if fault != UNKNOWN]) == 1
    if _BY_CALL.fullmatch(now.check) and not is_one and not _calls(now) <= _calls(before):
        return False
    return now.score == before.score and are_within(_faults(now), _faults(before))


def _calls(result: CheckResult) -> Counter[str]:
    return Counter(map(steady, result.calls))


def _faults(result: CheckResult) -> list[str]:
    reason = result.reason
    if result.check in _LIMITS and (found := re.fullmatch(_LIMITS[result.check], reason)):
        value, limit = found.groups()
        return [measured("over" if float(value) >= float(limit) else "under", excess(value, limit))]
    if found := re.match(rf"the answer lacks ({_TEXT}(?:, {_TEXT})*): ", reason):
        return re.findall(_TEXT, found[1])
    if found := re.match(r'neither the input nor a tool result holds (.*?): "', reason):
        return [re.sub(r"^\D*(\d.*\d|\d)\D*$", r"\1", number) for number in found[1].split(", ")]
    return [NO_JSON if reason.startswith(NO_JSON) else steady(reason)]
