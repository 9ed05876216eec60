"""`checkpoint`."""

import json
from argparse import Namespace
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from rich.text import Text

from otelreplay.branches import checkpoints
from otelreplay.branches.checkpoint_records import Checkpoint
from otelreplay.cli.options import named_or_default
from otelreplay.cli.output import emit, say
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.reports.figures import counted
from otelreplay.reports.terminal import line, table
from otelreplay.reports.trial import _content


def create(arguments: Namespace) -> int:
    made = checkpoints.create_checkpoint(
        arguments.name,
        state=_state(arguments.state),
        files=arguments.file,
        source=named_or_default(arguments, "source"),
        at=arguments.at,
        case=arguments.case,
        workspace=arguments.workspace,
        store=arguments.store,
    )
    emit(arguments.format, _data(made), lambda _: [_summary("Made", made)])
    return 0


def _state(given: str | None) -> Any:
    if given is None:
        return None
    place = given[1:] if given.startswith("@") else "--state"
    try:
        return json.loads(Path(place).read_bytes() if given.startswith("@") else given)
    except (ValueError, RecursionError) as error:
        mend = """write JSON, as in --state '{"turn": 3}'"""
        raise OtelreplayError(f"{place}: not JSON ({first_line(error)}); {mend}") from error


def _data(checkpoint: Checkpoint, in_full: bool = True) -> dict[str, Any]:
    names = ("name", "created", "source", "at", "commit", "files") + ("state", "conversation") * in_full
    return {name: getattr(checkpoint, name) for name in names}


def _step(checkpoint: Checkpoint) -> str:
    return f"{at.kind} {at.name} ({at.span_id[:8]})" if (at := checkpoint.at) else ""


def _summary(verb: str, checkpoint: Checkpoint) -> Text:
    where = f", at {_step(checkpoint)} of '{checkpoint.source}'" if checkpoint.at else ""
    holds = f"{counted(len(checkpoint.conversation), 'message')}, {counted(len(checkpoint.files), 'file')}"
    return line(f"{verb} checkpoint '{checkpoint.name}'{where}: {holds}.")


def show(arguments: Namespace) -> int:
    found = checkpoints.list_checkpoints(store=arguments.store)
    if not found and arguments.format != "json":
        say("No checkpoints yet; `otelreplay checkpoint create` makes one.")
        return 0
    rows = [
        (
            it.name,
            f"{datetime.fromisoformat(it.created).astimezone():%m-%d %H:%M}",
            it.source,
            _step(it),
            len(it.conversation),
            len(it.files),
        )
        for it in found
    ]
    headers = ("checkpoint", "when", "source", "step", "messages", "files")
    emit(arguments.format, [_data(it, False) for it in found], lambda width: table(headers, rows, width))
    return 0


def restore(arguments: Namespace) -> int:
    checkpoint = checkpoints.restore_checkpoint(
        arguments.name,
        source=arguments.source,
        force=arguments.force,
        workspace=arguments.workspace,
        store=arguments.store,
    )
    emit(arguments.format, _data(checkpoint), lambda _: _restored(checkpoint))
    return 0


def _restored(checkpoint: Checkpoint) -> Iterator[Text]:
    yield _summary("Restored", checkpoint)
    if checkpoint.state is not None:
        yield from (Text(), line(("State", "bold")))
        yield from _content(json.dumps(checkpoint.state, indent=2, ensure_ascii=False), "  ")
    if checkpoint.conversation:
        yield from (Text(), line(("Conversation", "bold")), *_content(checkpoint.conversation, "  "))
