"""`otelreplay lint` finds and scores problems in tool definitions."""

from argparse import ArgumentTypeError, Namespace
from collections.abc import Callable
from contextlib import suppress

from otelreplay.cli.arguments import REPORT_FORMATS, Parser
from otelreplay.cli.output import EXIT_CODES, emit, emit_document, say
from otelreplay.model.errors import OtelreplayError


def add(root: Parser) -> None:
    root.command(
        "lint",
        _run,
        "score tool definitions, and find anything that would mislead a model",
        REPORT_FORMATS,
        add_flags=_add_flags,
    )


def _add_flags(parser: Parser) -> None:
    parser.usage = "%(prog)s [options] [SOURCE ...] [-- COMMAND ...]"
    parser.epilog = "To lint an MCP server that uses stdio, give its command after --."
    parser.trailing_command = "optional"
    flag = parser.add_argument
    flag(
        "sources",
        nargs="*",
        metavar="SOURCE",
        help="a tool list in JSON (- for stdin), a folder of them, a run, a baseline or a trace file",
    )
    flag("--fail-under", type=_between(0, 100), metavar="SCORE", help="exit with 1 if the score is lower")
    flag(
        "--ignore",
        action="append",
        metavar="RULE[:GLOB]",
        help="switch a rule off, for all tools or for those whose names match GLOB; repeatable",
    )
    flag(
        "--timeout",
        type=_between(0.1, 3600),
        default=30,
        metavar="SECONDS",
        help="how long a server has to list its tools; default: 30",
    )


def _between(least: float, most: float) -> Callable[[str], float]:
    def number(text: str) -> float:
        with suppress(ValueError):
            if least <= float(text) <= most:
                return float(text)
        raise ArgumentTypeError(f"'{text}' is not a number from {least:g} to {most:g}")

    return number


def _run(arguments: Namespace) -> int:
    from otelreplay.content.redaction.redactor import Redactor
    from otelreplay.lint.mcp_listing import server_tools
    from otelreplay.lint.scoring import ignored_rules, lint
    from otelreplay.lint.sources import tool_lists
    from otelreplay.reports.lint import lint_junit, lint_markdown, lint_text
    from otelreplay.settings import load_settings

    if not arguments.sources and not arguments.command:
        raise OtelreplayError(
            "nothing to lint", fix="give a tool list, a run, or -- and an MCP server's command"
        )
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
