"""Renders lint findings for a terminal, a pull-request comment and a CI system."""

from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from otelreplay.model.lint import Lint, ListScore, ToolScore
from otelreplay.reports import markdown
from otelreplay.reports.figures import counted
from otelreplay.reports.junit import JUnitCase, junit_xml
from otelreplay.reports.terminal import VERDICT_STYLES, fit, line, safe, wrapped

_ROWS_A_BLOCK = 40  # Rows go in blocks, so that a comment's size limit drops only the end of a long list.


def list_summary(listed: ListScore) -> str:
    if listed.score is None:
        return "no score"
    findings = sum(len(tool.findings) for tool in listed.tools)
    return (
        f"score {listed.score} of 100, {counted(len(listed.tools), 'tool')}, "
        f"about {counted(listed.tokens, 'token')}, {counted(findings, 'finding')}"
    )


def list_notes(listed: ListScore) -> list[tuple[str, str]]:
    rules = Counter(finding.rule for tool in listed.tools for finding in tool.findings)
    notes = {
        "Reason": listed.reason,
        "By rule": ", ".join(f"{rule} ({count:,})" for rule, count in sorted(rules.items())),
        "Built in": listed.built_in and f"{', '.join(listed.built_in)} (not linted)",
    }
    return [(label, text) for label, text in notes.items() if text]


def gate_note(lint: Lint) -> str:
    gate = "No --fail-under was given, so no score fails."
    if lint.fail_under is not None:
        gate = f"A score under {lint.fail_under:g} fails."
    return gate + (f" Ignored: {', '.join(lint.ignored)}." if lint.ignored else "")


def tool_summary(tool: ToolScore) -> str:
    return f"score {tool.score}, about {counted(tool.tokens, 'token')}"


def lint_text(lint: Lint, width: int) -> Iterator[Text]:
    """Prints the scores last, so that they stay on screen after a long list of findings."""
    for listed in lint.lists:
        faulty = [tool for tool in listed.tools if tool.findings]
        if faulty and len(lint.lists) > 1:
            yield from (line((listed.source, "bold underline")), line())
        for tool in faulty:
            yield line((fit(tool.name, 200), "bold"), "  ", (tool_summary(tool), "dim"))
            for finding in tool.findings:
                yield from wrapped(f"  {finding.rule}  ", finding.message, width, "yellow")
                yield from wrapped("    fix  ", finding.fix, width)
            yield line()
    for listed in lint.lists:
        yield line((listed.verdict.upper(), VERDICT_STYLES[listed.verdict]), "  ", (listed.source, "bold"))
        yield from wrapped("", list_summary(listed), width)
        for label, text in list_notes(listed):
            yield from wrapped(f"{label:<9}", text, width)
        yield line()
    yield from wrapped("", gate_note(lint), width)


def lint_markdown(lint: Lint) -> str:
    return markdown.fitted(_blocks(lint), "`--format json` has every finding.")


def _blocks(lint: Lint) -> Iterator[str]:
    yield f"## {markdown.MARKS[lint.verdict]} {lint.verdict.upper()}: tool definitions"
    yield markdown.prose(gate_note(lint))
    for listed in lint.lists:
        notes = (f"\n  - {label}: {markdown.prose(text)}" for label, text in list_notes(listed))
        head = f"{markdown.MARKS[listed.verdict]} {markdown.code(listed.source)}"
        yield f"- {head}: {list_summary(listed)}{''.join(notes)}"
    for listed in lint.lists:
        rows = [
            (
                markdown.code(tool.name, 80),
                found.rule,
                markdown.prose(found.message),
                markdown.prose(found.fix),
            )
            for tool in listed.tools
            for found in tool.findings
        ]
        for at in range(0, len(rows), _ROWS_A_BLOCK):
            part = rows[at : at + _ROWS_A_BLOCK]
            body = markdown.table(("Tool", "Rule", "Finding", "Fix"), part)
            title = f"### {markdown.code(listed.source)}\n\n" if at == 0 else ""
            yield title + markdown.collapsible(
                f"Findings {at + 1:,} to {at + len(part):,} of {len(rows):,}", body
            )


def lint_junit(lint: Lint) -> str:
    """Writes one test for each list's score and one for each tool. A tool fails only if its list fails."""
    cases = []
    for listed in lint.lists:
        group = f"otelreplay.lint.{listed.source}"
        message = "; ".join(filter(None, (listed.reason, list_summary(listed))))
        cases.append(JUnitCase("the list as a whole", listed.verdict, safe(message), group=group))
        for tool in listed.tools:
            fails = listed.verdict == "fail" and tool.score < (lint.fail_under or 0)
            details = "\n".join(safe(f"{f.rule} {f.message}; fix: {f.fix}") for f in tool.findings)
            cases.append(
                JUnitCase(tool.name, "fail" if fails else "pass", tool_summary(tool), details, group)
            )
    return junit_xml("otelreplay lint", cases, {"verdict": lint.verdict, "ignored": ", ".join(lint.ignored)})
