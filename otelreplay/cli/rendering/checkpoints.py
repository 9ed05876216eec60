"""Renders a checkpoint as JSON data or for the terminal."""

import json
from collections.abc import Iterator
from typing import Any

from rich.text import Text

from otelreplay.branches.checkpoint_records import Checkpoint
from otelreplay.reports.figures import counted
from otelreplay.reports.terminal import line
from otelreplay.reports.trial import _content


def checkpoint_data(checkpoint: Checkpoint, in_full: bool = True) -> dict[str, Any]:
    names = ["name", "created", "source", "at", "commit", "files"]
    if in_full:
        names += ["state", "conversation"]
    return {name: getattr(checkpoint, name) for name in names}


def step_label(checkpoint: Checkpoint) -> str:
    return f"{at.kind} {at.name} ({at.span_id[:8]})" if (at := checkpoint.at) else ""


def summary_line(verb: str, checkpoint: Checkpoint) -> Text:
    where = f", at {step_label(checkpoint)} of '{checkpoint.source}'" if checkpoint.at else ""
    holds = f"{counted(len(checkpoint.conversation), 'message')}, {counted(len(checkpoint.files), 'file')}"
    return line(f"{verb} checkpoint '{checkpoint.name}'{where}: {holds}.")


def restored_text(checkpoint: Checkpoint) -> Iterator[Text]:
    yield summary_line("Restored", checkpoint)
    if checkpoint.state is not None:
        yield from (Text(), line(("State", "bold")))
        yield from _content(json.dumps(checkpoint.state, indent=2, ensure_ascii=False), "  ")
    if checkpoint.conversation:
        yield from (Text(), line(("Conversation", "bold")), *_content(checkpoint.conversation, "  "))
