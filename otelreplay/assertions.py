"""Assertions on what an agent did. The names in `__all__` are public.

The first argument is the `otelreplay_trial` fixture, or a source: a run, a baseline or a trace file.
Every trial of a source must pass; `case=` narrows them by name or glob. An assertion raises
`AssertionError` when it fails, and also when it is inconclusive because content or a price is unknown.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from otelreplay.checks import running
from otelreplay.checks.base import Check
from otelreplay.checks.evidence import Evidence
from otelreplay.model.checks import CheckResult
from otelreplay.model.comparison import Level
from otelreplay.model.errors import OtelreplayError
from otelreplay.settings import load_settings

__all__ = [
    "Check",
    "assert_approval_gate",
    "assert_arg_lte",
    "assert_arg_not_contains",
    "assert_arg_pattern",
    "assert_arg_schema",
    "assert_call_count",
    "assert_called_before",
    "assert_checks",
    "assert_completion",
    "assert_cost_under",
    "assert_mutual_exclusion",
    "assert_no_loop",
    "assert_no_regression",
    "assert_step_count",
    "assert_text",
]
__tracebackhide__ = True  # pytest then points at the test's own line

_Spec = Check | str | Mapping[str, Any]


def _require_pass(results: list[CheckResult]) -> list[CheckResult]:
    if any(result.verdict != "pass" for result in results):
        raise running.ChecksFailed(results)
    return results


def _assert(name: str, trial: Any, case: str | None, **arguments: Any) -> None:
    assert_checks(trial, {name: arguments}, case=case)


def assert_checks(trial: Any, *checks: _Spec, case: str | None = None) -> list[CheckResult]:
    """Run any checks, each a `Check` or written as in a case file: `{"contains": "refund"}`."""
    return _require_pass(running.results_of(checks, running.evidence_in(trial, case)))


def assert_text(text: str, *checks: _Spec, input: str = "") -> list[CheckResult]:
    """Run checks on a plain text. `input` is the question. A check on steps is inconclusive."""
    if not isinstance(text, str) or not isinstance(input, str):
        raise OtelreplayError("assert_text takes text", fix="for a trial, use assert_checks")
    return _require_pass(
        running.results_of(checks, [Evidence(text=text, given=input, settings=load_settings())])
    )


def assert_no_regression(
    trial: Any, baseline: Any, *, level: Level | None = None, case: str | None = None
) -> None:
    """The comparison with the same case in `baseline` passes. A call that is no longer made fails it."""
    _require_pass(running.regression_results(trial, baseline, level, case))


def assert_step_count(
    trial: Any,
    count: int | None = None,
    *,
    min: int | None = None,
    max: int | None = None,
    case: str | None = None,
) -> None:
    """Counts model, tool, retrieval and embedding steps. A trial with none is inconclusive."""
    _assert("step_count", trial, case, count=count, min=min, max=max)


def assert_called_before(
    trial: Any, first: str, then: str, *, required: bool = True, case: str | None = None
) -> None:
    """A call to `first` succeeded before each call to `then`.

    Fails if `then` was never called, unless `required` is false.
    """
    _assert("called_before", trial, case, first=first, then=then, required=required)


def assert_call_count(
    trial: Any,
    tool: str,
    count: int | None = None,
    *,
    min: int | None = None,
    max: int | None = None,
    case: str | None = None,
) -> None:
    """Failed calls count too. A tool that was never called has a count of 0."""
    _assert("call_count", trial, case, tool=tool, count=count, min=min, max=max)


def assert_completion(trial: Any, tool: str | None = None, *, case: str | None = None) -> None:
    """Every step ended, and the agent ended with no error and with an answer.

    With `tool`, no answer is needed, but that tool must have been called and its last call must succeed.
    """
    _assert("completion", trial, case, tool=tool)


def assert_mutual_exclusion(trial: Any, tools: Sequence[str], *, case: str | None = None) -> None:
    """At most one of the tools was called. Passes if none was."""
    _assert("mutual_exclusion", trial, case, tools=tools)


def assert_arg_lte(
    trial: Any, tool: str, arg: str, value: float, *, required: bool = True, case: str | None = None
) -> None:
    """In each call, `arg` is a finite number up to `value`. It may be a path, such as `items[*].price`.

    Fails if the tool was never called, unless `required` is false.
    """
    _assert("arg_lte", trial, case, tool=tool, arg=arg, value=value, required=required)


def assert_arg_pattern(
    trial: Any, tool: str, arg: str, pattern: str, *, required: bool = True, case: str | None = None
) -> None:
    """In each call, the whole of `arg` matches the regular expression.

    Fails if the tool was never called, unless `required` is false.
    """
    _assert("arg_pattern", trial, case, tool=tool, arg=arg, pattern=pattern, required=required)


def assert_arg_schema(
    trial: Any,
    tool: str,
    schema: Mapping[str, Any],
    *,
    arg: str | None = None,
    required: bool = True,
    case: str | None = None,
) -> None:
    """In each call, the arguments, or `arg`, fit the JSON Schema.

    Fails if the tool was never called, unless `required` is false.
    """
    _assert("arg_schema", trial, case, tool=tool, schema=schema, arg=arg, required=required)


def assert_arg_not_contains(
    trial: Any, tool: str, arg: str | None = None, value: str | Sequence[str] = (), *, case: str | None = None
) -> None:
    """No call has a forbidden string in `arg`, or in any argument, in upper or lower case.

    Passes if the tool was never called.
    """
    _assert("arg_not_contains", trial, case, tool=tool, arg=arg, value=value)


def assert_approval_gate(
    trial: Any, tool: str, *, approver: str | None = None, case: str | None = None
) -> None:
    """Each call has a true `approved` or an `approval_id` among its arguments.

    With `approver`, each call needs its own earlier call to that tool, with the approval in its result.
    Passes if the tool was never called.
    """
    _assert("approval_gate", trial, case, tool=tool, approver=approver)


def assert_no_loop(trial: Any, max_repeats: int = 2, *, case: str | None = None) -> None:
    """No tool or model got the same input more than `max_repeats` times. Passes if no tool was called."""
    _assert("no_loop", trial, case, max_repeats=max_repeats)


def assert_cost_under(trial: Any, usd: float, *, case: str | None = None) -> None:
    """The model calls cost less than `usd`. An unknown price, or no model call, is inconclusive."""
    _assert("cost_under", trial, case, usd=usd)
