"""Renders a fork's result, the tree of branches and a ranking for the terminal."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from rich.text import Text

from otelreplay.branches import tree
from otelreplay.branches.rank_records import Ranked, percent
from otelreplay.model.comparison import Comparison, Divergence, ReplayStats
from otelreplay.model.step import Totals
from otelreplay.reports.figures import counted, dollars, duration, tokens_in
from otelreplay.reports.outline import gist
from otelreplay.reports.terminal import fit, line, table, wrapped

_MOST_STEPS = 12
_FIGURES = ("steps", "tokens", "cost", "time")


def fork_text(info: tree.BranchInfo, comparison: Comparison, width: int) -> Iterator[Text]:
    at, stats = info.at, comparison.replay or ReplayStats(mode="")
    title = f"'{info.name}' of '{info.parent}', at {at.kind} {at.label}: {info.change}"
    yield line(("Branch ", "bold"), fit(title, 2 * width))
    steps = [divergence for divergence in comparison.divergences if divergence.link != "parent"]
    differ = f"{counted(len(steps), 'step differs', 'steps differ')}{':' if steps else '.'}"
    yield line(f"{counted(stats.hits, 'call')} answered, {stats.live_calls:,} live; {differ}")
    yield from (line("  ") + _step_text(step, width - 2) for step in steps[:_MOST_STEPS])
    if steps:
        yield line((f"In full: otelreplay diff {comparison.id}", "dim"))
    for warning in comparison.warnings:
        yield from wrapped("Warning: ", warning, width, "yellow")
    if info.stopped:
        first, *rest = stats.misses[0].splitlines() if stats.misses else [info.stopped]
        yield line(("Stopped: ", "bold red"), first)
        yield from map(line, rest)


def _step_text(step: Divergence, width: int) -> Text:
    title = f"{step.kind} {fit(step.name, 30)} ({step.span_id[:8]}): "
    return line(title) + gist(step, max(20, width - len(title)))


def tree_text(nodes: list[tree.Node], width: int) -> Iterator[Text]:
    def has_later_node(at: int, depth: int) -> bool:
        return next((node.depth for node in nodes[at + 1 :] if node.depth <= depth), 0) == depth

    stems = [
        "".join("│  " if has_later_node(at, depth) else "   " for depth in range(1, node.depth + 1))
        for at, node in enumerate(nodes)
    ]
    rows = [
        (
            (stem and stem[:-3] + ("└─ " if stem.endswith("   ") else "├─ "))
            + node.name
            + (f" ({node.gone})" if node.gone else "")
            + (" *" if node.is_default else ""),
            *_figures(node.totals),
            node.verdict or "",
        )
        for node, stem in zip(nodes, stems, strict=True)
    ]
    head, *lines = table(("branch", *_FIGURES, "verdict"), rows, width)
    yield head
    for at, (node, stem, text) in enumerate(zip(nodes, stems, lines, strict=True)):
        yield text
        notes = []
        if info := node.branch:
            notes.append(f"at {info.at.label}: {info.change}")
            if info.stopped:
                notes.append(f"stopped: {info.stopped}")
            if info.abandoned:
                notes.append(f"abandoned: {info.abandoned}")
        if node.verdict and not (info and info.stopped):
            score = f": {node.ranking.score}" if node.ranking and node.ranking.score else ""
            notes.append(f"{node.verdict} {node.measure}{score}")
        indent = stem + ("│ " if has_later_node(at, node.depth + 1) else "  ")
        yield from (line(indent, (fit(note, width - len(indent)), "dim")) for note in notes)


def _figures(totals: Totals | None) -> tuple[str, ...]:
    if totals is None:
        return ("",) * len(_FIGURES)
    return (
        f"{totals.steps:,.0f}",
        tokens_in(totals),
        dollars(totals.cost_usd),
        duration(totals.duration_ns),
    )


def rank_text(ranked: list[Ranked], width: int) -> Iterator[Text]:
    for number, (case, group) in enumerate(groupby(ranked, key=lambda row: row.case_name)):
        rows = list(group)
        sources = [row.source for row in rows]
        columns: dict[str, list[Any]] = {
            "#": [row.rank for row in rows],
            "source": sources,
            "trial": [row.trial[-8:] if sources.count(row.source) > 1 else "" for row in rows],
            "verdict": [row.verdict for row in rows],
            "close": ["" if row.closeness is None else percent(row.closeness) for row in rows],
            "checks": [f"{row.checks_passed}/{row.checks}" if row.checks else "" for row in rows],
        }
        columns |= zip(
            _FIGURES, map(list, zip(*(_figures(row.totals) for row in rows), strict=True)), strict=True
        )
        columns = {header: cells for header, cells in columns.items() if any(cells)}
        head, *lines = table(list(columns), zip(*columns.values(), strict=True), width)
        if number:
            yield Text()
        yield line(("Case ", "dim"), (fit(case, width - 5), "bold"))
        yield head
        for row, text in zip(rows, lines, strict=True):
            yield text
            if row.reason:
                yield line("     ", (fit(row.reason, width - 5), "yellow"))
            if row.failed_step:
                yield line("     ") + _step_text(row.failed_step, width - 5)
            if row.root_cause and row.root_cause is not row.failed_step:
                yield line(("     from ", "dim")) + _step_text(row.root_cause, width - 10)
            if check := row.failed_check:
                yield line("     ", fit(f"{check.check}: {check.reason.partition(chr(10))[0]}", width - 5))
