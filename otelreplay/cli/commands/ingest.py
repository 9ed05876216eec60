"""`otelreplay ingest` adds trace files to a run."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from otelreplay.cli.arguments import Parser
from otelreplay.cli.output import emit, say
from otelreplay.model.errors import OtelreplayError

if TYPE_CHECKING:
    from otelreplay.formats.files import Reading

# This text is stored with the run and compared later, so it must not change.
_LOSS = "broken records were skipped; fix the file, and ingest it as a new run"
_MOST_SKIPS_LISTED = 20


def add(root: Parser) -> None:
    root.command("ingest", _run, "add trace files to a run", add_flags=_add_flags)


def _add_flags(parser: Parser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        metavar="FILE",
        help="OTLP, or an export of a tool such as Jaeger, Tempo, Phoenix, LangSmith, Langfuse, MLflow or a "
        "console exporter; a folder or a zip file of them; or - for stdin",
    )
    parser.add_argument("--run", required=True, metavar="NAME", help="the run to add the spans to")
    parser.add_argument(
        "--skip-bad",
        action="store_true",
        help="store what can be read, and list the broken records; the run is then marked incomplete",
    )


def _run(arguments: Namespace) -> int:
    from pathlib import Path

    from otelreplay.cli.rendering.runs import run_summary, summary_text
    from otelreplay.content.redaction.redactor import Redactor
    from otelreplay.formats.files import Reading
    from otelreplay.formats.streams import STDIN
    from otelreplay.reports.figures import counted
    from otelreplay.reports.terminal import wrapped
    from otelreplay.runner.unread_spans import why_no_steps
    from otelreplay.settings import load_settings
    from otelreplay.store.opening import open_store
    from otelreplay.store.spans.ingest import add_spans
    from otelreplay.store.spans.snapshot import Snapshot

    settings = load_settings(store=arguments.store)
    run = open_store(settings.store).run(arguments.run)
    reading = Reading([Path(name) for name in arguments.files], arguments.skip_bad)
    if STDIN in reading.paths and (sys.stdin is None or sys.stdin.isatty()):
        raise OtelreplayError("nothing is piped in", place="-", fix="pipe a trace file, or give its name")
    with _progress(reading):
        stored, repeated = add_spans(run, reading, Redactor(settings.redact))
    is_empty_page = bool(reading.pages) and not reading.skipped and bool(run.notes("awaited"))
    if not (stored or repeated or reading.log_records or is_empty_page):
        if reading.skipped:
            raise OtelreplayError(reading.skipped[0])
        raise OtelreplayError(
            "no spans in it", place=", ".join(arguments.files[:3]), fix="export the traces again"
        )
    if reading.skipped:
        run.note("loss", _LOSS)
    counts = {"stored": stored, "repeated": repeated, "skipped": len(reading.skipped)}
    summary = run_summary(run) | counts
    logs = f" and {counted(reading.log_records, 'log record')}" if reading.log_records else ""
    again = f" ({repeated:,} were there already)" if repeated else ""
    sentence = f"Stored {counted(stored, 'span')}{again}{logs}. Now in {summary_text(summary)}"
    emit(arguments.format, summary, lambda width: wrapped("", sentence, width))
    for warning in _warnings(reading, summary):
        say(warning)
    if not summary["model_calls"] and not summary["tool_calls"] and (why := why_no_steps(Snapshot.of(run))):
        say(why)
    for loss in run.notes("loss"):
        if loss != _LOSS:
            say(f"Warning: the run is incomplete, so a comparison with it cannot pass: {loss}.")
    return 0


@contextmanager
def _progress(reading: Reading) -> Iterator[None]:
    if not sys.stderr.isatty():
        yield
        return
    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = BarColumn(), DownloadColumn(), TimeRemainingColumn()
    with Progress("Reading", *columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("", total=reading.size())
        reading.advance = lambda size: bar.advance(task, size)
        yield


def _warnings(reading: Reading, summary: dict[str, Any]) -> Iterator[str]:
    from otelreplay.reports.figures import counted

    yield from (f"Skipped {fault}" for fault in reading.skipped[:_MOST_SKIPS_LISTED])
    if reading.skipped:
        skipped = counted(len(reading.skipped), "broken record")
        yield f"Warning: skipped {skipped}, so a comparison with this run can fail but never pass."
    if reading.other_lines:
        yield f"Passed over {counted(reading.other_lines, 'line')} with no span, such as log output."
    if others := reading.other_files:
        yield f"Passed over {counted(len(others), 'file')} with no traces, such as {others[0]}."
    if not summary["trials"]:
        yield "Warning: none of these spans is a GenAI step, so there is nothing to compare."
    elif not summary["model_calls"] and not summary["tool_calls"]:
        yield "Warning: none of these spans is a model or tool call; check that the export is complete."
