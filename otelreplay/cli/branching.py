"""`fork`, `branch` and `rank`."""

import json
import shlex
from argparse import Namespace
from collections.abc import Iterator
from itertools import groupby
from typing import TYPE_CHECKING, Any

import msgspec
from rich.text import Text

from otelreplay.branches import tree
from otelreplay.cli.options import judging_settings, named_or_default
from otelreplay.cli.output import emit, say
from otelreplay.model.comparison import Comparison, Divergence, ReplayStats
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.step import Totals
from otelreplay.reports.figures import counted, dollars, duration
from otelreplay.reports.outline import gist
from otelreplay.reports.terminal import fit, line, table, wrapped
from otelreplay.settings import load_settings

if TYPE_CHECKING:
    from otelreplay.branches.forking import Forked
    from otelreplay.branches.ranking import Ranked

_STDERR = 2
_MOST_STEPS = 12
_FIGURES = ("steps", "tokens", "cost", "time")


def fork(arguments: Namespace) -> int:
    """A branch is meant to differ, so it exits 1 only if it did not run to its end."""
    from otelreplay.branches.fork_plans import NOTHING, Argument, ForkChange
    from otelreplay.branches.forking import fork_command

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
        stdout=None if arguments.format == "table" else _STDERR,  # keep the data alone on stdout
        starting=_warn_of_files,
    )
    comparison = forked.comparison
    assert comparison is not None
    info = next(info for info in tree.list_branches(forked.run.store_root) if info.name == forked.run.name)
    data = msgspec.structs.asdict(info) | {"comparison": comparison}
    emit(arguments.format, data, lambda width: _fork_text(info, comparison, width))
    return int(info.stopped is not None)


def _parameter(text: str) -> tuple[str, Any]:
    name, sign, value = text.partition("=")
    if not name or not sign:
        raise OtelreplayError(f"--parameter {text}: write NAME=VALUE, as in temperature=0")
    try:
        return name, json.loads(value)
    except (ValueError, RecursionError):
        return name, value


def _warn_of_files(forked: "Forked") -> None:
    from otelreplay.branches.checkpoints import unrestored
    from otelreplay.branches.workspaces import listed

    if forked.checkpoint and (paths := unrestored(forked.checkpoint, forked.run.store_root)):
        mend = f"`otelreplay checkpoint restore {shlex.quote(forked.checkpoint.name)}` brings that back"
        say(f"Warning: the workspace is not as at the checkpoint ({listed(paths)}); {mend}.")


def _fork_text(info: tree.BranchInfo, comparison: Comparison, width: int) -> Iterator[Text]:
    at, stats = info.at, comparison.replay or ReplayStats(mode="")
    title = f"'{info.name}' of '{info.parent}', at {at.kind} {at.name} ({at.span_id[:8]}): {info.change}"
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


def show(arguments: Namespace) -> int:
    nodes = tree.tree(load_settings(store=arguments.store), arguments.all)
    if not nodes and arguments.format != "json":
        hidden = "." if arguments.all else ", and --all shows the abandoned ones."
        say(f"No branches; `otelreplay fork` makes one{hidden}")
        return 0
    rows = [
        (msgspec.structs.asdict(node.branch) if node.branch else {"name": node.name, "parent": None})
        | {"is_default": node.is_default, "depth": node.depth, "totals": node.totals, "verdict": node.verdict}
        for node in nodes
    ]
    emit(arguments.format, rows, lambda width: _tree_text(nodes, width))
    return 0


def _tree_text(nodes: list[tree.Node], width: int) -> Iterator[Text]:
    def goes_on(at: int, depth: int) -> bool:
        return next((node.depth for node in nodes[at + 1 :] if node.depth <= depth), 0) == depth

    stems = [
        "".join("│  " if goes_on(at, depth) else "   " for depth in range(1, node.depth + 1))
        for at, node in enumerate(nodes)
    ]
    rows = [
        (
            (stem and stem[:-3] + ("└─ " if stem.endswith("   ") else "├─ "))
            + node.name
            + " *" * node.is_default,
            *_figures(node.totals),
            node.verdict or "",
        )
        for node, stem in zip(nodes, stems, strict=True)
    ]
    head, *lines = table(("branch", *_FIGURES, "verdict"), rows, width)
    yield head
    for at, (node, stem, text) in enumerate(zip(nodes, stems, lines, strict=True)):
        yield text
        if info := node.branch:
            notes = [f"at {info.at.name} ({info.at.span_id[:8]}): {info.change}"]
            notes += [f"stopped: {info.stopped}"] * bool(info.stopped)
            notes += [f"abandoned: {info.abandoned}"] * bool(info.abandoned)
            indent = stem + ("│ " if goes_on(at, node.depth + 1) else "  ")
            yield from (line(indent, (fit(note, width - len(indent)), "dim")) for note in notes)


def _figures(totals: Totals | None) -> tuple[str, ...]:
    if totals is None:
        return ("",) * len(_FIGURES)
    return (
        f"{totals.steps:,.0f}",
        f"{totals.tokens:,.0f}",
        dollars(totals.cost_usd),
        duration(totals.duration_ns),
    )


def switch(arguments: Namespace) -> int:
    name = arguments.name
    tree.switch(name, load_settings(store=arguments.store))
    said = f"'{name}' is now the default where no run is named, unless CI is set."
    emit(
        arguments.format,
        {"default": name},
        lambda _: [line(said if name else "No branch is the default now.")],
    )
    return 0


def abandon(arguments: Namespace) -> int:
    runs = tree.abandon(arguments.names, arguments.reason, load_settings(store=arguments.store))
    lines = [line(f"Abandoned '{run.name}'; `otelreplay branch list --all` still shows it.") for run in runs]
    emit(arguments.format, {"abandoned": [run.name for run in runs]}, lambda _: lines)
    return 0


def rank(arguments: Namespace) -> int:
    """It only shows, so it exits 0 whatever the verdicts are."""
    from otelreplay.branches import ranking

    settings = judging_settings(arguments)
    rows = ranking.rank(arguments.sources, arguments.baseline, arguments.checks, settings, arguments.case)
    emit(arguments.format, rows, lambda width: _rank_text(rows, width))
    return 0


def _rank_text(ranked: "list[Ranked]", width: int) -> Iterator[Text]:
    for number, (case, group) in enumerate(groupby(ranked, key=lambda row: row.case_name)):
        rows = list(group)
        sources = [row.source for row in rows]
        columns: dict[str, list[Any]] = {
            "#": [row.rank for row in rows],
            "source": sources,
            "trial": [row.trial[-8:] if sources.count(row.source) > 1 else "" for row in rows],
            "verdict": [row.verdict for row in rows],
            "close": ["" if row.closeness is None else f"{int(row.closeness * 100 + 1e-6)}%" for row in rows],
            "checks": [f"{row.checks_passed}/{row.checks}" if row.checks else "" for row in rows],
        }
        columns |= zip(
            _FIGURES, map(list, zip(*(_figures(row.totals) for row in rows), strict=True)), strict=True
        )
        columns = {header: cells for header, cells in columns.items() if any(cells)}
        head, *lines = table(list(columns), zip(*columns.values(), strict=True), width)
        yield from [Text()] * bool(number) + [line(("Case ", "dim"), (fit(case, width - 5), "bold")), head]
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
