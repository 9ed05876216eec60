"""`export`."""

from argparse import Namespace
from collections.abc import Iterable

from otelreplay.cli.output import emit, say
from otelreplay.formats.otlp.sending import has_endpoint
from otelreplay.model.errors import OtelreplayError
from otelreplay.reports.figures import counted
from otelreplay.runner import exporting
from otelreplay.runner.sources import open_source
from otelreplay.settings import load_settings
from otelreplay.store.opening import open_store
from otelreplay.store.sql.history import find_comparison, names_comparison


def export(arguments: Namespace) -> int:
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
