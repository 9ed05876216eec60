"""Renders the results of checks for a terminal and for a failed assertion."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from rich.text import Text

from otelreplay.model.checks import CaseRun, CheckResult, SuiteRun
from otelreplay.reports.figures import counted
from otelreplay.reports.terminal import VERDICT_STYLES, fit, line, safe

NO_CLAIM = "This is evidence for the controls, and no claim of compliance."


def status(result: CheckResult) -> str:
    return "known" if result.known else result.verdict


def tally(result: CheckResult) -> str:
    return f" ({result.passes} of {result.trials} trials pass)" if result.trials > 1 else ""


def details(result: CheckResult, with_calls: bool = True) -> list[str]:
    """Returns lines with the check's reason, the step that it concerns and the calls that were made."""
    rows = result.reason.splitlines()
    if result.step:
        rows.append(f"at: {result.step}, span {result.span_id}")
    if result.calls and with_calls:
        rows += ["calls made:", *(f"  {at}. {call}" for at, call in enumerate(result.calls, 1))]
    return [safe(row) for row in rows]


def failure_text(results: list[CheckResult], file: str | None = None) -> str:
    """Describes the checks that did not pass. The calls are listed only once."""
    rows = []
    bad = [result for result in results if result.verdict != "pass"]
    for result in bad:
        place = f"{file}:{result.line}: " if file and result.line else ""
        rows.append(safe(f"{place}{result.verdict}: {fit(result.label, 200)}{tally(result)}"))
        rows += [f"  {row}" for row in details(result, result is _last_with_calls(bad))]
    return "\n".join(rows)


def case_failure_text(case: CaseRun) -> str:
    return failure_text(case.checks, case.file)


def _last_with_calls(results: list[CheckResult]) -> CheckResult | None:
    return next((result for result in reversed(results) if result.calls and not result.known), None)


def case_text(case: CaseRun, width: int) -> Iterator[Text]:
    yield line((case.case_name, "bold"), (f"  {case.file}:{case.line}", "dim"))
    last = _last_with_calls(case.checks)
    for result in case.checks:
        word, note = status(result), tally(result)
        if result.verdict == "pass" and result.score is not None:
            note += f" (scored {result.score:.2g})"
        label = fit(result.label, max(20, width - len(note) - len(word) - 4))
        yield line("  ", (word, VERDICT_STYLES.get(word, "yellow")), "  ", label, (note, "dim"))
        if result.verdict != "pass" and not result.known:
            yield from (line(f"        {row}") for row in details(result, result is last))
    yield from (line(("  warning  ", "yellow"), warning) for warning in case.warnings)
    yield line()


def ending_text(suite: SuiteRun, controls: bool = False) -> Iterator[Text]:
    if controls:
        yield from (line(f"{control}: {found}") for control, found in by_control(suite))
        yield from (line((NO_CLAIM, "dim")), line())
    yield line((suite.verdict.upper(), VERDICT_STYLES[suite.verdict]), f"  {summary(suite)}")


def _counts(results: list[CheckResult]) -> str:
    counts = Counter(map(status, results))
    words = {"pass": "passed", "fail": "failed", "inconclusive": "inconclusive", "known": "failed before too"}
    return ", ".join(f"{counts[key]} {word}" for key, word in words.items() if counts[key])


def summary(suite: SuiteRun) -> str:
    results = [result for case in suite.cases for result in case.checks]
    return f"{counted(len(suite.cases), 'case')}, {counted(len(results), 'check')}: {_counts(results)}"


def by_control(suite: SuiteRun) -> list[tuple[str, str]]:
    found = defaultdict(list)
    for result in (result for case in suite.cases for result in case.checks):
        for control in result.controls:
            found[control].append(result)
    return [
        (control, f"{_counts(results)} ({', '.join(sorted({result.check for result in results}))})")
        for control, results in sorted(found.items())
    ]
