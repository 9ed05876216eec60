"""`compact`."""

import time
from argparse import Namespace

from rich.text import Text

from otelreplay.cli.options import store_of
from otelreplay.cli.output import emit, say
from otelreplay.model.errors import OtelreplayError
from otelreplay.reports.terminal import safe
from otelreplay.store.spans import compaction


def compact(arguments: Namespace) -> int:
    store_root = store_of(arguments)
    # All are found first, so that one wrong name drops nothing.
    runs = [
        store_root.existing_run(name.removeprefix("run:")) for name in arguments.runs
    ] or store_root.runs()
    before_ns = arguments.older_than and time.time_ns() - arguments.older_than * 10**9
    done, faults = [], []
    for run in dict.fromkeys(runs):
        try:
            done.append(compaction.compact(run, before_ns))
        except OtelreplayError as error:  # one damaged run must not hold up the others
            faults.append(error)
    if done or not faults:
        lines = [_describe(result) for result in done] or ["No runs."]
        emit(arguments.format, done, lambda _: [Text(safe(line)) for line in lines])
    for fault in faults:
        say(f"otelreplay: {fault}")
    return 2 if faults else 0


def _describe(result: compaction.Compacted) -> str:
    files = f"{result.files_before:,} file{'s' * (result.files_before != 1)}"
    dropped = f"; dropped {result.dropped_spans:,} span{'s' * (result.dropped_spans != 1)}"
    return f"{result.run}: {files}, now {result.files_after:,}{dropped * bool(result.dropped_spans)}"
