"""Renders a trial as a tree, or one step in full, for the terminal."""

import json
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from otelreplay.content.canonical import is_messages
from otelreplay.content.values import to_json
from otelreplay.model.step import Step, Trial
from otelreplay.reports.figures import counted, dollars, duration, tokens_in
from otelreplay.reports.terminal import fit, line

_DEEPEST = 12  # Deeper steps are not indented further.


def in_tree_order(steps: list[Step]) -> Iterator[tuple[Step, int]]:
    """Yields each step with its depth, with children after their parent."""
    children: dict[str | None, list[Step]] = defaultdict(list)
    for step in steps:
        children[step.parent_key].append(step)
    stack = [(step, 0) for step in reversed(children[None])]
    while stack:
        step, depth = stack.pop()
        yield step, depth
        stack += [(child, depth + 1) for child in reversed(children.get(step.key, ()))]


def path_to(step: Step, trial: Trial) -> list[Step]:
    by_key = {other.key: other for other in trial.steps}
    path = [step]
    while parent := by_key.get(path[-1].parent_key or ""):
        path.append(parent)
    return path[::-1]


def _count(tokens: int | None) -> str:
    return "?" if tokens is None else f"{tokens:,}"


def tree_text(trial: Trial, width: int) -> list[Text]:
    info, totals = trial.info, trial.info.totals
    facts = [
        counted(totals.steps, "call"),
        "tokens unknown"
        if tokens_in(totals) == "?"
        else f"{'≥ ' if totals.uncounted else ''}{counted(totals.tokens, 'token')}",
        dollars(totals.cost_usd, "cost unknown"),
    ]
    facts += [duration(totals.duration_ns), *([f"outcome {info.outcome}"] if info.outcome else [])]
    facts += [
        f"{name} {fit(value, 24)}"
        for name in ("user", "session")
        if (value := getattr(trial.steps[0], f"{name}_id"))
    ]
    lines = [
        line(("Case ", "dim"), (fit(info.case_name, width - 5), "bold")),
        line((fit(", ".join(facts), width), "dim")),
    ]
    rows = [(step, "  " * min(depth, _DEEPEST), _title(step)) for step, depth in in_tree_order(trial.steps)]
    size = min(max(cell_len(indent + title) for _, indent, title in rows), width - 40)
    for step, indent, title in rows:
        name = fit(indent + title, size)
        tokens = (
            f"{_count(step.input_tokens)}+{_count(step.output_tokens)}"
            if step.input_tokens or step.output_tokens
            else ""
        )
        cost = dollars(step.cost_usd) if tokens else ""
        time = "open" if step.end_ns is None else duration(step.end_ns - step.start_ns)
        figures = f"{' ' * (size - cell_len(name))} {tokens:>10} {cost:>10} {time:>7}"
        lines.append(
            line((step.span_id[:8], "dim"), "  ", (name, "dim" if step.is_container else ""), figures)
        )
        if step.error:
            lines.append(line(" " * 10, (fit(f"{indent}  error: {step.error}", width - 10), "red")))
    return lines + [line(("Incomplete: ", "yellow"), loss) for loss in info.losses]


def _title(step: Step) -> str:
    model = f" ({step.model})" if step.model and step.model != step.name else ""
    return f"{step.kind} {step.name}{model}"


def step_text(step: Step, trial: Trial) -> list[Text]:
    tokens = (
        None if step.input_tokens is None else f"{step.input_tokens:,} in, {_count(step.output_tokens)} out"
    )
    facts = {
        "Case": trial.info.case_name,
        "Path": " > ".join(f"{part.kind} {part.name}" for part in path_to(step, trial)),
        "Span": f"{step.span_id} in trace {step.trace_id}",
        "Model": step.model,
        "Settings": to_json(step.parameters) if step.parameters else None,
        "Tools": ", ".join(str(tool.get("name")) for tool in step.tools if isinstance(tool, dict)),
        "Tokens": tokens,
        "Cost": dollars(step.cost_usd, "unknown") if tokens else None,
        "Time": "it never ended" if step.end_ns is None else duration(step.end_ns - step.start_ns),
        "User": step.user_id,
        "Session": step.session_id,
        "Error": step.error,
    }
    lines = [line((_title(step), "bold"))]
    lines += [line((name.ljust(9), "dim"), value) for name, value in facts.items() if value]
    for facet in ("input", "output"):
        lines += [Text(), line((facet.capitalize(), "bold"))]
        if facet in step.gaps:
            lines.append(line(("  unknown: " + step.gaps[facet], "yellow")))
        lines += _content(getattr(step, facet), "  ")
    return lines


def _content(value: Any, indent: str) -> Iterator[Text]:
    if value is None:
        return
    if not is_messages(value):
        text = value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
        yield from (line(indent, row) for row in text.split("\n"))
        return
    for message in value:
        yield line(indent, (f"{message['role']}:", "cyan"))
        for part in message["parts"]:
            if part["type"] == "tool_call":
                yield line(indent, f"  {part['name']}({to_json(part['arguments'])})")
            else:
                yield from _content(part.get("response", part.get("content", part)), indent + "  ")
