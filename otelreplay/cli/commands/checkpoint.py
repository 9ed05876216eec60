"""`otelreplay checkpoint` creates, lists and restores checkpoints."""

from argparse import Namespace
from typing import Any

from otelreplay.cli.arguments import Parser, add_case_flag, add_defaulted_source
from otelreplay.cli.options import named_or_default
from otelreplay.cli.output import emit, say
from otelreplay.model.errors import OtelreplayError, first_line


def add(root: Parser) -> None:
    root.group("checkpoint", "save state and files at a step: create, list, restore", _add_actions)


def _add_actions(group: Parser) -> None:
    create = group.command("create", _create, "name a step, and save state and files with it")
    create.add_argument("name", metavar="NAME")
    add_defaulted_source(create, "source")
    create.add_argument("--at", metavar="STEP", help="a step's name or id; default: the last call")
    add_case_flag(create)
    create.add_argument("--state", metavar="JSON", help="any JSON, or @FILE to read it from a file")
    create.add_argument(
        "--file",
        action="append",
        default=[],
        metavar="PATH",
        help="a file, folder or glob in the workspace; repeatable",
    )
    group.command("list", _list, "list the checkpoints")
    restore = group.command(
        "restore", _restore, "write a checkpoint's files back, and print its state and conversation"
    )
    restore.add_argument("name", metavar="NAME")
    restore.add_argument(
        "--source", help="the checkpoint's source, if several have a checkpoint of this name"
    )
    restore.add_argument("--force", action="store_true", help="overwrite files that have changed")
    for parser in (create, restore):
        parser.add_argument("--workspace", metavar="DIR", help="default: the working folder")


def _create(arguments: Namespace) -> int:
    from otelreplay.branches import checkpoints
    from otelreplay.cli.rendering.checkpoints import checkpoint_data, summary_line

    made = checkpoints.create_checkpoint(
        arguments.name,
        state=_read_state(arguments.state),
        files=arguments.file,
        source=named_or_default(arguments, "source"),
        at=arguments.at,
        case=arguments.case,
        workspace=arguments.workspace,
        store=arguments.store,
    )
    emit(arguments.format, checkpoint_data(made), lambda _: [summary_line("Made", made)])
    return 0


def _read_state(given: str | None) -> Any:
    import json
    from pathlib import Path

    if given is None:
        return None
    place = given[1:] if given.startswith("@") else "--state"
    try:
        return json.loads(Path(place).read_bytes() if given.startswith("@") else given)
    except (ValueError, RecursionError) as error:
        fix = """write JSON, as in --state '{"turn": 3}'"""
        raise OtelreplayError(f"not JSON ({first_line(error)})", place=place, fix=fix) from error


def _list(arguments: Namespace) -> int:
    from datetime import datetime

    from otelreplay.branches import checkpoints
    from otelreplay.cli.rendering.checkpoints import checkpoint_data, step_label
    from otelreplay.reports.terminal import table

    found = checkpoints.list_checkpoints(store=arguments.store)
    if not found and arguments.format != "json":
        say("No checkpoints yet; `otelreplay checkpoint create` makes one.")
        return 0
    rows = [
        (
            it.name,
            f"{datetime.fromisoformat(it.created).astimezone():%m-%d %H:%M}",
            it.source,
            step_label(it),
            len(it.conversation),
            len(it.files),
        )
        for it in found
    ]
    headers = ("checkpoint", "when", "source", "step", "messages", "files")
    emit(
        arguments.format,
        [checkpoint_data(it, False) for it in found],
        lambda width: table(headers, rows, width),
    )
    return 0


def _restore(arguments: Namespace) -> int:
    from otelreplay.branches import checkpoints
    from otelreplay.cli.rendering.checkpoints import checkpoint_data, restored_text

    checkpoint = checkpoints.restore_checkpoint(
        arguments.name,
        source=arguments.source,
        force=arguments.force,
        workspace=arguments.workspace,
        store=arguments.store,
    )
    emit(arguments.format, checkpoint_data(checkpoint), lambda _: restored_text(checkpoint))
    return 0
