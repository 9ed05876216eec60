"""`record` and `doctor`."""

import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator

from rich.text import Text

from otelreplay.capture.doctor import Diagnosis, examine
from otelreplay.cli.options import store_of
from otelreplay.cli.output import emit, say
from otelreplay.cli.summaries import in_words, run_summary
from otelreplay.model.errors import OtelreplayError
from otelreplay.reports.figures import counted
from otelreplay.reports.terminal import line, wrapped
from otelreplay.runner.recording import describe_status, record_command

_STATUS_STYLES = {"ok": "green", "warning": "yellow", "problem": "bold red"}


def record(arguments: Namespace) -> int:
    if not arguments.command:
        raise OtelreplayError("record needs a command, as in: otelreplay record --run main -- python app.py")
    run = store_of(arguments).run(arguments.run)
    stdout = sys.stderr.fileno() if arguments.format == "json" else None  # keep the JSON alone on stdout
    statuses = record_command(
        run, arguments.command, trials=arguments.trials, append=arguments.append, stdout=stdout
    )
    summary = run_summary(run) | {"exit_statuses": statuses}
    if arguments.format == "json":
        emit("json", summary, lambda _: [])
    say(f"Recorded {in_words(summary)}")
    for status, times in Counter(filter(None, statuses)).items():
        say(
            f"The command {describe_status(status)}"
            + (f" in {times} of {len(statuses)} trials." if len(statuses) > 1 else ".")
        )
    for loss in summary["losses"]:
        say(f"The run is incomplete and cannot pass a comparison: {loss}.")
    if not summary["trials"]:
        say(
            "No GenAI step was recorded. Is otelreplay installed in the command's own Python? "
            "Try `otelreplay doctor`."
        )
    return 1 if any(statuses) else 3 if summary["losses"] or not summary["trials"] else 0


def doctor(arguments: Namespace) -> int:
    findings = examine(arguments.store)
    emit(arguments.format, findings, lambda width: _findings(findings, width))
    return int(any(finding.status == "problem" for finding in findings))


def _findings(findings: list[Diagnosis], width: int) -> Iterator[Text]:
    for finding in findings:
        yield from wrapped(
            finding.status.ljust(9),
            f"{finding.subject}: {finding.detail}",
            width,
            _STATUS_STYLES[finding.status],
        )
        if finding.mend:
            yield from wrapped(" " * 9 + "mend: ", finding.mend, width)
    problems = sum(finding.status == "problem" for finding in findings)
    yield line(f"{counted(problems, 'problem')} would spoil a recording." if problems else "Ready to record.")
