"""Renders the results of YAML cases as JUnit XML and as Markdown."""

from collections.abc import Iterator

from otelreplay.model.checks import CaseRun, CheckResult, SuiteRun
from otelreplay.reports.checks import NO_CLAIM, by_control, details, failure_text, status, summary, tally
from otelreplay.reports.junit import JUnitCase, junit_xml
from otelreplay.reports.markdown import MARKS, code, collapsible, fenced, fitted, prose, table
from otelreplay.reports.terminal import fit


def suite_junit(suite: SuiteRun) -> str:
    """Writes one test for each check, grouped by case."""
    tests = [_test(case, result) for case in suite.cases for result in case.checks]
    return junit_xml("otelreplay", tests, {"run": suite.run, "verdict": suite.verdict})


def _test(case: CaseRun, result: CheckResult) -> JUnitCase:
    rows = [f"{case.file}:{result.line or case.line}: {status(result)}{tally(result)}", *details(result)]
    if result.controls:
        rows.append(f"evidence for: {', '.join(result.controls)}")
    return JUnitCase(
        name=fit(result.label, 200),
        verdict="pass" if result.known else result.verdict,
        message=result.reason.partition("\n")[0],
        details="\n".join(rows),
        group=case.case_name,
        seconds=case.seconds / len(case.checks),
    )


def suite_markdown(suite: SuiteRun, controls: bool = False) -> str:
    return fitted(_blocks(suite, controls), "`otelreplay test` shows them all.")


def _blocks(suite: SuiteRun, controls: bool) -> Iterator[str]:
    yield f"## {MARKS[suite.verdict]} {suite.verdict.upper()}: {summary(suite)}"
    for case in suite.cases:
        if case.verdict != "pass":
            failures = failure_text([result for result in case.checks if not result.known], case.file)
            yield f"### {MARKS[case.verdict]} {code(case.case_name)}\n\n{fenced(failures)}"
        yield from (f"**Warning:** {prose(warning)}" for warning in case.warnings)
    if controls:
        counts = [(control, prose(found)) for control, found in by_control(suite)]
        yield f"{table(('Control', 'Checks'), counts)}\n\n{NO_CLAIM}"
    rows = [
        (code(case.case_name, 80), code(result.label, 80), status(result) + tally(result))
        for case in suite.cases
        for result in case.checks
    ]
    yield collapsible("All checks", table(("Case", "Check", "Result"), rows))
