"""`init` and `draft`."""

import os
import shlex
from argparse import Namespace
from pathlib import Path

from otelreplay.cases.drafts import draft_case, trial_to_draft
from otelreplay.cases.scaffold import scaffold
from otelreplay.checks.endpoints import MODEL
from otelreplay.cli.output import emit, emit_document, say
from otelreplay.model.errors import OtelreplayError
from otelreplay.reports.terminal import line
from otelreplay.settings import load_settings


def init(arguments: Namespace) -> int:
    files = scaffold()
    lines = [line((f"{what:<8}", "dim"), path) for path, what in files.items()]
    emit(arguments.format, files, lambda _: [*lines, line(), line("Next: ", ("otelreplay test", "bold"))])
    return 0


def draft(arguments: Namespace) -> int:
    settings = load_settings(store=arguments.store)
    trial = trial_to_draft(arguments.trace, arguments.case, settings)
    made = draft_case(trial, settings, agent=arguments.agent, model=arguments.model or os.environ.get(MODEL))
    path = None if arguments.output == "-" else Path(arguments.output or Path("cases", made.file_name))
    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(made.text)
        except FileExistsError:
            raise OtelreplayError(f"{path}: it exists already; remove it, or give another --output") from None
    for warning in made.warnings:
        say(f"warning: {warning}")
    if path is None and arguments.format == "table":
        emit_document(made.text)
        return 0
    data = {"case_name": made.name, "file": path, "text": made.text, "warnings": made.warnings}
    first = "Read it" if arguments.agent else "Name your agent in it"
    done = f"Wrote {path}. {first}, then run: otelreplay test {shlex.quote(str(path))}"
    emit(arguments.format, data, lambda _: [line(done)])
    return 0
