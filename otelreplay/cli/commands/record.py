"""`otelreplay record` runs a command and records its spans."""

import sys
from argparse import REMAINDER, Namespace
from collections import Counter
from typing import Any

from otelreplay.cli.arguments import Parser, positive
from otelreplay.cli.options import store_of
from otelreplay.cli.output import EXIT_CODES, emit, say
from otelreplay.model.errors import OtelreplayError


def add(root: Parser) -> None:
    root.command("record", _run, "run a command and record its GenAI spans as a run", add_flags=_add_flags)


def _add_flags(parser: Parser) -> None:
    parser.add_argument(
        "--run", required=True, metavar="NAME", help="the run to write; an existing one is replaced"
    )
    parser.add_argument("--trials", type=positive, default=1, metavar="N", help="run the command N times")
    parser.add_argument("--append", action="store_true", help="add to the run instead of replacing it")
    parser.add_argument(
        "command",
        nargs=REMAINDER,
        metavar="-- COMMAND",
        help="the command to record, such as: -- python app.py",
    )


def _run(arguments: Namespace) -> int:
    from otelreplay.cli.rendering.runs import run_summary, summary_text
    from otelreplay.runner.recording import describe_status, record_command
    from otelreplay.runner.replay_stats import unreplayable_tools
    from otelreplay.runner.sessions import SessionResult
    from otelreplay.runner.sources import Source
    from otelreplay.store.root import Run
    from otelreplay.store.spans.snapshot import Snapshot

    if not arguments.command:
        raise OtelreplayError("record needs a command, as in: otelreplay record --run main -- python app.py")
    run = store_of(arguments).run(arguments.run)
    stdout = sys.stderr.fileno() if arguments.format == "json" else None  # stdout must hold only the JSON
    summary: dict[str, Any] = {}
    warnings: list[str] = []

    def read(recorded: Run) -> None:
        summary.update(run_summary(recorded), run=run.name)
        if summary["trials"]:
            result = SessionResult.of(Source(run.name, Snapshot.of(recorded)))
            warnings.extend(unreplayable_tools(result.trials, result.calls))

    statuses = record_command(
        run, arguments.command, trials=arguments.trials, append=arguments.append, stdout=stdout, read=read
    )
    summary["exit_statuses"] = statuses
    if arguments.format == "json":
        emit("json", summary, lambda _: [])
    say(f"Recorded {summary_text(summary)}")
    for status, times in Counter(filter(None, statuses)).items():
        say(
            f"The command {describe_status(status)}"
            + (f" in {times} of {len(statuses)} trials." if len(statuses) > 1 else ".")
        )
    for line in warnings:
        say(line)
    for loss in summary["losses"]:
        say(f"The run is incomplete and cannot pass a comparison: {loss}.")
    if not summary["trials"]:
        say(
            "No GenAI step was recorded. Is otelreplay installed in the command's own Python? "
            "Try `otelreplay doctor`."
        )
    if any(statuses):
        return EXIT_CODES["fail"]
    return EXIT_CODES["inconclusive" if summary["losses"] or not summary["trials"] else "pass"]
