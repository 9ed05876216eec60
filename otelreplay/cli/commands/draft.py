"""`otelreplay draft` writes a YAML case from a trace."""

import os
from argparse import Namespace

from otelreplay.cli.arguments import SOURCE, Parser, add_case_flag
from otelreplay.cli.output import emit, emit_document, say
from otelreplay.model.errors import OtelreplayError


def add(root: Parser) -> None:
    root.command("draft", _run, "write a case from a trace", add_flags=_add_flags)


def _add_flags(parser: Parser) -> None:
    parser.add_argument(
        "trace", metavar="TRACE", help=f"a prefix of a stored trace's or step's id; or {SOURCE}"
    )
    add_case_flag(parser, "the case to draft, if the source has several")
    parser.add_argument(
        "--agent", metavar="MODULE:FUNCTION", help="the function that the case calls with its input"
    )
    parser.add_argument(
        "--model", help="a model that reads the trace and proposes checks; default: OTELREPLAY_JUDGE_MODEL"
    )
    parser.add_argument("--output", metavar="FILE", help="default: cases/NAME.yaml; - for stdout")


def _run(arguments: Namespace) -> int:
    import shlex
    from pathlib import Path

    from otelreplay.cases.drafts import draft_case, trial_to_draft
    from otelreplay.cases.names import names_in_use
    from otelreplay.checks.endpoints import MODEL
    from otelreplay.reports.terminal import line
    from otelreplay.settings import load_settings

    settings = load_settings(store=arguments.store)
    trial = trial_to_draft(arguments.trace, arguments.case, settings)
    model = arguments.model or os.environ.get(MODEL)
    made = draft_case(trial, settings, agent=arguments.agent, model=model, taken=names_in_use())
    path = None if arguments.output == "-" else Path(arguments.output or Path("cases", made.file_name))
    if path is not None:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with path.open("x", encoding="utf-8") as file:
                file.write(made.text)
        except FileExistsError:
            raise OtelreplayError(
                "it exists already", place=path, fix="remove it, or give another --output"
            ) from None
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
