"""`ingest`."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from otelreplay.cli.output import emit, say
from otelreplay.cli.summaries import in_words, run_summary
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.formats.files import Reading
from otelreplay.formats.streams import STDIN
from otelreplay.model.errors import OtelreplayError
from otelreplay.reports.figures import counted
from otelreplay.reports.terminal import wrapped
from otelreplay.settings import load_settings
from otelreplay.store.opening import open_store
from otelreplay.store.spans.ingest import add_spans

_LOSS = "broken records were skipped; mend the file, and ingest it as a new run"
_LISTED = 20


def ingest(arguments: Namespace) -> int:
    settings = load_settings(store=arguments.store)
    run = open_store(settings.store).run(arguments.run)
    reading = Reading([Path(name) for name in arguments.files], arguments.skip_bad)
    if STDIN in reading.paths and (sys.stdin is None or sys.stdin.isatty()):
        raise OtelreplayError("-: nothing is piped in; pipe a trace file, or give its name")
    with _progress(reading):
        stored, repeated = add_spans(run, reading, Redactor(settings.redact))
    is_empty_page = bool(reading.pages) and not reading.skipped and bool(run.notes("awaited"))
    if not (stored or repeated or reading.log_records or is_empty_page):
        empty = f"{', '.join(arguments.files[:3])}: no spans in it; export the traces again"
        raise OtelreplayError(reading.skipped[0] if reading.skipped else empty)
    if reading.skipped:
        run.note("loss", _LOSS)
    counts = {"stored": stored, "repeated": repeated, "skipped": len(reading.skipped)}
    summary = run_summary(run) | counts
    logs = f" and {counted(reading.log_records, 'log record')}" if reading.log_records else ""
    again = f" ({repeated:,} were there already)" if repeated else ""
    sentence = f"Stored {counted(stored, 'span')}{again}{logs}. Now in {in_words(summary)}"
    emit(arguments.format, summary, lambda width: wrapped("", sentence, width))
    for remark in _remarks(reading, summary):
        say(remark)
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


def _remarks(reading: Reading, summary: dict[str, Any]) -> Iterator[str]:
    yield from (f"Skipped {fault}" for fault in reading.skipped[:_LISTED])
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
