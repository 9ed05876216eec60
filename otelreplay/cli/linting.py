"""`lint`."""

from argparse import Namespace

from otelreplay.cli.output import EXIT_CODES, emit, emit_document, say
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.lint.mcp_listing import server_tools
from otelreplay.lint.scoring import ignored_rules, lint
from otelreplay.lint.sources import tool_lists
from otelreplay.model.errors import OtelreplayError
from otelreplay.reports.lint import lint_junit, lint_markdown, lint_text
from otelreplay.settings import load_settings


def run(arguments: Namespace) -> int:
    if not arguments.sources and not arguments.command:
        raise OtelreplayError("nothing to lint; give a tool list, a run, or -- and an MCP server's command")
    settings = load_settings(store=arguments.store, lint_ignore=arguments.ignore)
    ignored = ignored_rules(settings.lint_ignore)
    lists = [listed for name in arguments.sources for listed in tool_lists(name, settings, say)]
    if arguments.command:
        lists.append(server_tools(arguments.command, arguments.timeout, Redactor(settings.redact)))
    result = lint(lists, ignored, arguments.fail_under)
    if arguments.format == "markdown":
        emit_document(lint_markdown(result))
    elif arguments.format == "junit":
        emit_document(lint_junit(result))
    elif arguments.format == "html":
        from otelreplay.reports.html import lint_page  # only this format needs Jinja

        emit_document(lint_page(result))
    else:
        emit(arguments.format, result, lambda width: lint_text(result, width))
    return EXIT_CODES[result.verdict]
