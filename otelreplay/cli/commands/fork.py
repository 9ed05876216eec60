"""`otelreplay fork` replays up to a step, changes one thing, and continues as a branch."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING, Any

from otelreplay.cli.arguments import Parser, add_case_flag, add_defaulted_source, add_live_flag
from otelreplay.cli.options import named_or_default
from otelreplay.cli.output import STDERR, emit, say
from otelreplay.model.errors import OtelreplayError

if TYPE_CHECKING:
    from otelreplay.branches.forking import Forked


def add(root: Parser) -> None:
    root.command(
        "fork", _run, "replay up to a step, change one thing, and continue from there", add_flags=_add_flags
    )


def _add_flags(parser: Parser) -> None:
    parser.usage = "%(prog)s [SOURCE] --at STEP --name BRANCH [options] -- COMMAND..."
    parser.trailing_command = "required"
    add_defaulted_source(parser, "source")
    flag = parser.add_argument
    flag("--at", required=True, metavar="STEP", help="a checkpoint, or a step's name, id or id prefix")
    flag("--name", required=True, metavar="BRANCH", help="the run to write")
    flag("--answer", metavar="VALUE", help="the text or JSON that the step returns instead")
    flag("--model", help="the model to use from that step on")
    flag("--system", metavar="TEXT", help="the system prompt to use from that step on")
    flag(
        "--parameter",
        action="append",
        default=[],
        metavar="NAME=VALUE",
        help="set a model parameter, as in temperature=0; null removes it; repeatable",
    )
    add_live_flag(parser, "the calls that run live from that step on, even if they are recorded")
    add_case_flag(parser, "look for the step only in the cases whose names match GLOB")


def _run(arguments: Namespace) -> int:
    """A branch is meant to differ from its parent, so the exit code is 1 only if it stopped early."""
    import msgspec

    from otelreplay.branches import tree
    from otelreplay.branches.fork_plans import NOTHING, Argument, ForkChange
    from otelreplay.branches.forking import fork_command
    from otelreplay.cli.rendering.branches import fork_text
    from otelreplay.settings import load_settings

    answer = NOTHING if arguments.answer is None else Argument(arguments.answer)
    forked = fork_command(
        named_or_default(arguments, "source"),
        arguments.at,
        arguments.name,
        ForkChange(answer, arguments.model, arguments.system, dict(map(_parameter, arguments.parameter))),
        arguments.command,
        load_settings(store=arguments.store),
        live=arguments.live,
        case=arguments.case,
        stdout=None if arguments.format == "table" else STDERR,  # stdout must hold only the report
        starting=_warn_of_files,
    )
    comparison = forked.comparison
    assert comparison is not None
    info = next(info for info in tree.list_branches(forked.run.store_root) if info.name == forked.run.name)
    data = msgspec.structs.asdict(info) | {"comparison": comparison}
    emit(arguments.format, data, lambda width: fork_text(info, comparison, width))
    return int(info.stopped is not None)


def _parameter(text: str) -> tuple[str, Any]:
    import json

    name, sign, value = text.partition("=")
    if not name or not sign:
        raise OtelreplayError("write NAME=VALUE, as in temperature=0", place=f"--parameter {text}")
    try:
        return name, json.loads(value)
    except (ValueError, RecursionError):
        return name, value


def _warn_of_files(forked: Forked) -> None:
    import shlex

    from otelreplay.branches.checkpoints import unrestored
    from otelreplay.branches.workspaces import listed

    if forked.checkpoint and (paths := unrestored(forked.checkpoint, forked.run.store_root)):
        fix = f"`otelreplay checkpoint restore {shlex.quote(forked.checkpoint.name)}` restores it"
        say(f"Warning: the workspace differs from the checkpoint ({listed(paths)}); {fix}.")
