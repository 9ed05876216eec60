"""`otelreplay export` sends a source or a comparison out as OTLP."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING

from otelreplay.cli.arguments import SOURCE, Parser
from otelreplay.cli.output import emit, say
from otelreplay.model.errors import OtelreplayError

if TYPE_CHECKING:
    from otelreplay.runner import exporting


def add(root: Parser) -> None:
    root.command("export", _run, "send a source or a comparison out as OTLP", add_flags=_add_flags)


def _add_flags(parser: Parser) -> None:
    parser.add_argument(
        "source", metavar="SOURCE|COMPARISON", help=f"{SOURCE}; or a comparison's id, or 'last'"
    )
    target = parser.add_mutually_exclusive_group()
    target.add_argument(
        "--endpoint", metavar="URL", help="the OTLP receiver; default: OTEL_EXPORTER_OTLP_ENDPOINT"
    )
    target.add_argument(
        "--output",
        metavar="FILE",
        help="write OTLP JSON lines, or one document if FILE ends in .json; - for stdout",
    )
    parser.add_argument(
        "--protocol",
        choices=("http/protobuf", "http/json", "grpc"),
        help="default: OTEL_EXPORTER_OTLP_PROTOCOL, or else chosen by the endpoint's port",
    )


def _run(arguments: Namespace) -> int:
    from otelreplay.formats.otlp.sending import has_endpoint
    from otelreplay.runner import exporting
    from otelreplay.runner.sources import open_source
    from otelreplay.settings import load_settings
    from otelreplay.store.opening import open_store
    from otelreplay.store.sql.history import find_comparison, names_comparison

    if not (arguments.output or arguments.endpoint or has_endpoint()):
        raise OtelreplayError(
            "export needs --endpoint URL or --output FILE, or else OTEL_EXPORTER_OTLP_ENDPOINT"
        )
    settings = load_settings(store=arguments.store)
    store_root = open_store(settings.store)
    if names_comparison(store_root, arguments.source):
        return _send(exporting.comparison_documents(find_comparison(store_root, arguments.source)), arguments)
    with open_source(arguments.source, settings) as source:
        return _send(exporting.source_documents(source), arguments)


def _send(documents: Iterable[exporting.Document], arguments: Namespace) -> int:
    from otelreplay.reports.figures import counted
    from otelreplay.runner import exporting

    if arguments.output:
        exported = exporting.to_file(documents, arguments.output)
    else:
        exported = exporting.to_receiver(documents, arguments.endpoint, arguments.protocol)
    if arguments.format == "json" and arguments.output != "-":
        emit("json", exported, lambda _: [])
    records = f" and {counted(exported.log_records, 'log record')}" if exported.log_records else ""
    say(f"Exported {counted(exported.spans, 'span')}{records}.")
    if exported.warning:
        say(f"Warning: {exported.warning}.")
    return 0
