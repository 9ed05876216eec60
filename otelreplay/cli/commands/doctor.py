"""`otelreplay doctor` finds problems that would spoil a recording."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterator
from typing import TYPE_CHECKING

from otelreplay.cli.arguments import Parser
from otelreplay.cli.output import emit

if TYPE_CHECKING:
    from rich.text import Text

    from otelreplay.capture.doctor import Diagnosis

_STATUS_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def add(root: Parser) -> None:
    root.command("doctor", _run, "find problems that would spoil a recording, and say how to fix them")


def _run(arguments: Namespace) -> int:
    from otelreplay.capture.doctor import examine

    findings = examine(arguments.store)
    emit(arguments.format, findings, lambda width: _findings(findings, width))
    return int(any(finding.status == "problem" for finding in findings))


def _findings(findings: list[Diagnosis], width: int) -> Iterator[Text]:
    from otelreplay.reports.figures import counted
    from otelreplay.reports.terminal import line, wrapped

    for finding in findings:
        yield from wrapped(
            finding.status.ljust(9),
            f"{finding.subject}: {finding.detail}",
            width,
            _STATUS_STYLES[finding.status],
        )
        if finding.mend:
            yield from wrapped(" " * 9 + "fix: ", finding.mend, width)
    problems = sum(finding.status == "problem" for finding in findings)
    yield line(f"{counted(problems, 'problem')} would spoil a recording." if problems else "Ready to record.")
