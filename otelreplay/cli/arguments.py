"""An argument parser whose errors are one line, and the flags that several commands share."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any, Literal, NoReturn

from otelreplay.model.errors import OtelreplayError, did_you_mean

Handler = Callable[[argparse.Namespace], int]  # returns the exit code
AddFlags = Callable[["Parser"], None]

SOURCE = "a run, a baseline, a trace file or a folder of them"
REPORT_FORMATS = ("table", "json", "markdown", "junit", "html")


class Parser(argparse.ArgumentParser):
    commands: Any
    # When this is set, the words after `--` become `arguments.command`. argparse cannot do that for a
    # command with optional positional arguments, because it would take those words for them.
    trailing_command: Literal["optional", "required"] | None = None
    _add_flags: AddFlags | None = None

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)  # an abbreviation would break when a flag is added

    def error(self, message: str) -> NoReturn:
        raise OtelreplayError(message, fix=f"see `{self.prog} --help`")

    def parse(self, words: list[str]) -> argparse.Namespace:
        if words and not words[0].startswith("-") and words[0] not in self.commands.choices:
            hint = did_you_mean(words[0], self.commands.choices) or "; see `otelreplay --help`"
            raise OtelreplayError(f"no command '{words[0]}'{hint}")
        arguments = self.parse_args(words or ["--help"])
        if getattr(arguments, "command", None) and arguments.command[0] == "--":
            del arguments.command[0]
        return arguments

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        self.declare_flags()
        if self.trailing_command is None:
            return super().parse_known_args(args, namespace)
        dashes = [*args, "--"].index("--")
        arguments, unknown = super().parse_known_args(args[:dashes], namespace)
        arguments.command = list(args[dashes + 1 :])
        if self.trailing_command == "required" and not arguments.command:
            self.error("the command is missing; add it at the end, as in: -- python app.py")
        return arguments, unknown

    def declare_flags(self) -> None:
        """Adds a command's flags when it is first parsed. Adding every command's would slow startup."""
        add_flags, self._add_flags = self._add_flags, None
        if add_flags is not None:
            add_flags(self)

    def command(
        self,
        name: str,
        handler: Handler,
        summary: str,
        formats: Sequence[str] = ("table", "json"),
        add_flags: AddFlags | None = None,
    ) -> "Parser":
        """Adds a command that takes `--store` and, unless `formats` is empty, `--format`."""
        parser = self._add_subparser(name, summary, add_flags)
        parser.set_defaults(handler=handler)
        if formats:
            parser.add_argument("--format", choices=formats, default=formats[0], help="default: %(default)s")
        return parser

    def group(self, name: str, summary: str, add_actions: AddFlags) -> None:
        """Adds a command that only holds other commands, as `baseline` holds `baseline set`."""
        parser = self._add_subparser(name, summary, add_actions)
        parser.commands = parser.add_subparsers(title="actions", metavar="ACTION", required=True)

    def _add_subparser(self, name: str, summary: str, add_flags: AddFlags | None) -> "Parser":
        description = f"{summary[0].upper()}{summary[1:]}."
        parser: Parser = self.commands.add_parser(name, help=summary, description=description)
        parser.add_argument(
            "--store",
            metavar="DIR",
            default=argparse.SUPPRESS,
            help="default: OTELREPLAY_STORE, else .otelreplay",
        )
        parser._add_flags = add_flags
        return parser


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"'{text}' is not a whole number from 1 up")
    return int(text)


def add_defaulted_source(parser: Parser, name: str) -> None:
    """Adds a source that may be left out, in which case `options.named_or_default` supplies it."""
    summary = f"{SOURCE}; default: the branch set by `branch switch`"
    # With nargs="?", argparse would not accept the source after a flag.
    parser.add_argument(name, metavar=f"[{name.upper()}]", help=summary).required = False
    parser.set_defaults(prog=parser.prog)


def add_case_flag(parser: Parser, summary: str = "use only the cases whose names match GLOB") -> None:
    parser.add_argument("--case", metavar="GLOB", help=summary)


def add_live_flag(parser: Parser, summary: str) -> None:
    summary += ": model, tools or tool:NAME; repeatable"
    parser.add_argument("--live", action="append", default=[], metavar="WHAT", help=summary)


def add_judging_flags(parser: Parser) -> None:
    """Adds `--case`, and the flags that `options.judging_settings` reads."""
    flag = parser.add_argument
    flag(
        "--level",
        choices=("exact", "meaning", "actions", "effects"),
        help="which divergences fail; default: exact",
    )
    add_case_flag(parser)
    flag("--effect", action="append", metavar="GLOB", help="a tool that has side effects; repeatable")
    flag("--threshold", type=float, help="how alike answers must be at level meaning, from 0 to 1")
    flag(
        "--scorer",
        choices=("lexical", "semantic"),
        help="how answers are scored at level meaning; default: lexical",
    )
    flag(
        "--budget",
        action="append",
        metavar="WHAT=RISE",
        help="fail on a rise in tokens, cost, time or steps, as in cost=10%%; repeatable",
    )
