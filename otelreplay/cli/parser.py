"""Builds the parser for the whole command line."""

import argparse

from otelreplay import __version__
from otelreplay.cli.arguments import Parser
from otelreplay.cli.commands import COMMANDS


def build_parser() -> Parser:
    root = Parser(
        prog="otelreplay",
        description="Find what broke an AI agent, and where it started, from its OpenTelemetry traces.",
        epilog="Exit codes: 0 pass, 1 fail, 2 usage error or unreadable input, 3 inconclusive.",
    )
    root.add_argument("--version", action="version", version=f"otelreplay {__version__}")
    root.add_argument("--store", metavar="DIR", help=argparse.SUPPRESS)
    root.commands = root.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for add_command in COMMANDS:
        add_command(root)
    return root
