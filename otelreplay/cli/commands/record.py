"""`otelreplay record` runs a command and records its spans."""

import sys
from argparse import REMAINDER, Namespace
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from otelreplay.cli.arguments import Parser, positive
from otelreplay.cli.options import store_of
from otelreplay.cli.output import EXIT_CODES, emit, say
from otelreplay.model.errors import OtelreplayError

if TYPE_CHECKING:
    from otelreplay.store.root import Run

_NOT_LOADED = "Is otelreplay installed in the command's own Python? Try `otelreplay doctor`."
_NO_PROXY_CALL = "Does the command's SDK take its base URL from the environment? See docs/proxy.md."


def add(root: Parser) -> None:
    root.command("record", _run, "run a command and record its GenAI spans as a run", add_flags=_add_flags)


def _add_flags(parser: Parser) -> None:
    parser.add_argument(
        "--run", required=True, metavar="NAME", help="the run to write; an existing one is replaced"
    )
    parser.add_argument("--trials", type=positive, default=1, metavar="N", help="run the command N times")
    parser.add_argument("--append", action="store_true", help="add to the run instead of replacing it")
    parser.add_argument(
        "--proxy", action="store_true", help="record a command in any language through a loopback proxy"
    )
    parser.add_argument(
        "command",
        nargs=REMAINDER,
        metavar="-- COMMAND",
        help="the command to record, such as: -- python app.py",
    )


def _run(arguments: Namespace) -> int:
    from otelreplay.cli.rendering.runs import run_summary, summary_text
    from otelreplay.runner.recording import describe_status

    if not arguments.command:
        raise OtelreplayError("record needs a command, as in: otelreplay record --run main -- python app.py")
    run = store_of(arguments).run(arguments.run)
    summary: dict[str, Any] = {}
    warnings: list[str] = []

    def read(recorded: "Run") -> None:
        summary.update(run_summary(recorded), run=run.name)
        if summary["trials"]:
            warnings.extend(_unreplayable(recorded, arguments.proxy))

    statuses = _record(run, arguments, read)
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
        say(f"No GenAI step was recorded. {_NO_PROXY_CALL if arguments.proxy else _NOT_LOADED}")
    if any(statuses):
        return EXIT_CODES["fail"]
    return EXIT_CODES["inconclusive" if summary["losses"] or not summary["trials"] else "pass"]


def _record(run: "Run", arguments: Namespace, read: Callable[["Run"], None]) -> list[int]:
    from otelreplay.runner.recording import check_command, record_command
    from otelreplay.runner.replays.languages import notice
    from otelreplay.settings import load_settings

    command, trials, append = arguments.command, arguments.trials, arguments.append
    stdout = sys.stderr.fileno() if arguments.format == "json" else None  # stdout must hold only the JSON
    if arguments.proxy:
        from otelreplay.proxy.running import record_through_proxy

        return record_through_proxy(
            run, command, load_settings(), trials=trials, append=append, stdout=stdout, read=read
        )
    check_command(command)
    if text := notice(command):
        say(text)
    return record_command(run, command, trials=trials, append=append, stdout=stdout, read=read)


def _unreplayable(run: "Run", is_proxied: bool) -> list[str]:
    """Returns a line for each tool or model of a recording that a replay could not answer."""
    from otelreplay.runner.replays.replay_stats import escaped_steps, unreplayable_tools
    from otelreplay.runner.sessions import SessionResult
    from otelreplay.runner.sources import Source
    from otelreplay.store.spans.snapshot import Snapshot

    recorded = SessionResult.of(Source(run.name, Snapshot.of(run)))
    if not is_proxied:
        return unreplayable_tools(recorded.trials, recorded.calls)
    from otelreplay.proxy.holds import HOW_TO_HOLD

    escaped = (step for _, step in escaped_steps(recorded.trials, recorded.calls) if step.kind != "tool")
    return unreplayable_tools(recorded.trials, recorded.calls, HOW_TO_HOLD) + [
        f"The calls to {model} went around the proxy, so a replay cannot hold them back. {_NO_PROXY_CALL}"
        for model in sorted({step.model or step.name for step in escaped})
    ]
