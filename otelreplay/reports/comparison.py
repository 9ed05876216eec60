"""Renders a comparison for the terminal: the verdict, each cause with its cascade, and then the notes."""

from collections import defaultdict
from collections.abc import Iterator

from rich.text import Text

from otelreplay.model.comparison import Cause, Comparison, Divergence, Field, Shift
from otelreplay.model.step import CONTAINERS
from otelreplay.reports.case_pairs import trial_pair_lines
from otelreplay.reports.fields import field_line, field_lines
from otelreplay.reports.figures import counted
from otelreplay.reports.notes import notes
from otelreplay.reports.terminal import VERDICT_STYLES, fit, line, wrapped
from otelreplay.reports.variations import advice, listed_causes, variations_line

_MOST_CAUSES, _MOST_CASCADE, _MOST_FIELDS = 8, 6, 3
_LABEL = 9
_CHANGES = {
    "added": "was added",
    "removed": "was removed",
    "order": "moved",
    "parameters": "changed its parameters",
    "tools": "changed its tool definitions",
}


def comparison_text(comparison: Comparison, width: int, in_full: bool = False) -> list[Text]:
    """Shows one example of each change. With `in_full`, it shows every cause, case, step and field."""
    by_case: dict[str, list[Divergence]] = defaultdict(list)
    for divergence in comparison.divergences:
        by_case[divergence.case_name].append(divergence)
    lines = list(_headline(comparison, width))
    listed = list(range(len(comparison.causes))) if in_full else listed_causes(comparison)
    shown = listed if in_full else listed[:_MOST_CAUSES]
    for number in shown:
        lines += [Text(), *_cause(comparison, number, by_case, width, in_full)]
    if hidden := len(listed) - len(shown):
        lines += [Text(), line((f"and {counted(hidden, 'more cause')}", "dim"))]
    if not in_full and (varied := variations_line(comparison)):
        lines += [Text(), *wrapped("Varied".ljust(_LABEL), varied, width, "yellow")]
        if not listed and comparison.causes[0].fails:
            lines += _example(comparison, by_case, width)
    lines.append(Text())
    if what_to_do := advice(comparison):
        lines += wrapped("Next".ljust(_LABEL), what_to_do, width, "bold yellow")
    for label, text, style in notes(comparison, by_case, in_full):
        lines += wrapped(label.ljust(_LABEL), text, width, style)
    if in_full:
        lines += trial_pair_lines(comparison, by_case, width)
    return lines


def _example(comparison: Comparison, by_case: dict[str, list[Divergence]], width: int) -> Iterator[Text]:
    """Shows the first variation, for a report that would otherwise fail without showing a difference."""
    cause = comparison.causes[0]
    rows = by_case.get(cause.example_case or "", [])
    for root in [row for row in rows if row.cause == 0 and row.span_id == cause.example_span_id][:1]:
        title = f"{cause.kind} {cause.name} {what_changed(cause, root)}"
        where = f", in case {root.case_name}" if len(comparison.cases) > 1 else ""
        yield line(("Example".ljust(_LABEL), "dim"), fit(title + where, width - _LABEL))
        yield from root_lines(root, rows, width, in_full=False)


def label_of(cause: Cause | Divergence) -> str:
    return "Variation" if cause.nature == "variation" else "Root cause"


def _headline(comparison: Comparison, width: int) -> Iterator[Text]:
    verdict = comparison.verdict
    names = f"{comparison.baseline} -> {comparison.candidate}"
    if len(names) + len(verdict) + 18 > width:
        room = max(8, (width - len(verdict) - 24) // 2)
        names = " -> ".join(
            n if len(n) <= room else "..." + n[3 - room :]
            for n in (comparison.baseline, comparison.candidate)
        )
    yield line(
        (verdict.upper(), VERDICT_STYLES[verdict]),
        "  ",
        (names, "bold"),
        (f"  level {comparison.level}", "dim"),
    )
    yield line(summary_of(comparison))


def summary_of(comparison: Comparison) -> str:
    """Returns a line such as "2 of 3 cases failed, 1 root cause, 4 cascade steps"."""
    verdict, cases = comparison.verdict, comparison.cases
    failed, open_ = (sum(case.verdict == wanted for case in cases) for wanted in ("fail", "inconclusive"))
    total = counted(len(cases), "case")
    parts = [
        f"{failed:,} of {total} failed"
        if failed
        else f"{open_:,} of {total} undecided"
        if open_
        else f"{total} compared"
    ]
    parts += [f"{open_:,} undecided"] if failed and open_ else []
    cascades = sum(d.link not in (None, "parent") for d in comparison.divergences)
    if comparison.causes:
        varied = sum(cause.nature == "variation" for cause in comparison.causes)
        counts = {
            "root cause": len(comparison.causes) - varied,
            "variation": varied,
            "cascade step": cascades,
        }
        parts += [counted(count, noun) for noun, count in counts.items() if count]
    elif verdict == "pass":
        parts.append(
            "no shift beyond noise"
            if comparison.statistics and comparison.statistics.tests
            else "no divergence"
        )
    return ", ".join(parts)


def _cause(
    comparison: Comparison, number: int, by_case: dict[str, list[Divergence]], width: int, in_full: bool
) -> Iterator[Text]:
    cause = comparison.causes[number]
    label = f"{label_of(cause)}{f' {number + 1}' if len(comparison.causes) > 1 else ''}: "
    roots = [
        d
        for rows in (by_case.values() if in_full else [by_case.get(cause.example_case or "", [])])
        for d in rows
        if d.cause == number
    ]
    roots = roots if in_full else [d for d in roots if d.span_id == cause.example_span_id][:1]
    what = _change_in_words(cause, roots[0] if roots else None)
    extras = [f"in {counted(cause.cases, 'case')}"] if len(comparison.cases) > 1 else []
    extras += [] if cause.fails else [f"passes at {comparison.level}"]
    tail = f" ({', '.join(extras)})" if extras else ""
    subject = (
        ""
        if cause.kind == "outcome"
        else f"{cause.kind} {fit(cause.name, max(12, width - len(label + what + tail + cause.kind) - 2))} "
    )
    yield line((label, "bold red" if cause.fails else "bold yellow"), (subject, "bold"), what, (tail, "dim"))
    if cause.prompt:
        yield line(("  with the prompt ", "dim"), fit(f'"{cause.prompt}"', width - 18))
    if cause.proof:
        style = {"confirmed": "bold green", "refuted": "bold yellow", "undecided": "yellow"}[cause.proof]
        yield from wrapped(f"  {cause.proof}: ", cause.proof_reason or "by a rerun", width, style)
    if cause.shift:
        yield from wrapped("  ", shift_text(cause.shift), width)
        if cause.shift.case_name and not roots:
            yield line(("  case ", "dim"), fit(cause.shift.case_name, width - 7))
    for root in roots:
        if len(comparison.cases) > 1:
            yield line(("  case ", "dim"), fit(root.case_name, width - 7))
        yield from root_lines(root, by_case[root.case_name], width, in_full)


def what_changed(cause: Cause, example: Divergence | None) -> str:
    """Returns the words that follow a step's name in a headline, such as "changed its output"."""
    words = _change_in_words(cause, example)
    return f'{words}, with the prompt "{cause.prompt}"' if cause.prompt else words


def _change_in_words(cause: Cause, example: Divergence | None) -> str:
    if cause.kind == "outcome":
        return "more trials fail"
    if cause.shift and example is None:
        return {
            "added": "is called more often",
            "removed": "is called less often",
            "error": "fails more often",
        }.get(
            cause.change,
            "gets different arguments"
            if (cause.kind, cause.change) == ("tool", "input")
            else f"changed its {cause.change}",
        )
    if cause.change == "error" and example:
        absent = next((field.absent for field in example.fields if field.path == "error"), None)
        return {"baseline": "failed", "candidate": "stopped failing", None: "failed differently"}[absent]
    return _CHANGES.get(cause.change, f"changed its {cause.change}")


def shift_text(shift: Shift) -> str:
    is_count = shift.measure == "calls a trial"
    measure, form = ("calls per trial", "{:.2f}") if is_count else (shift.measure, "{:.0%}")
    old, new = form.format(shift.baseline), form.format(shift.candidate)
    low, high = (form.replace(":", ":+").format(end) for end in shift.interval)
    return f"{measure}: {old} -> {new} (95% interval {low} to {high}, p={shift.p_value:.2g})"


def own_fields(root: Divergence) -> list[Field]:
    """Returns the fields that make a step a root cause, without those that changed as a result."""
    return [field for field in root.fields if field.path.startswith(root.change)] or root.fields


def root_lines(root: Divergence, rows: list[Divergence], width: int, in_full: bool) -> Iterator[Text]:
    """Yields the changed fields of a root cause, and then its cascade."""
    own = own_fields(root)
    shown = root.fields if in_full else own[:_MOST_FIELDS]
    for field in shown:
        for text in field_lines(field, root, width - 2, most=40 if in_full else 3 if len(own) == 1 else 1):
            yield Text("  ") + text
    if len(own) > len(shown):
        yield line((f"  and {counted(len(own) - len(shown), 'more field')}", "dim"))
    names = {row.span_id: row.name for row in rows if row.role == "root_cause"}
    if root.caused_by:
        yield line(
            (
                "  it also follows from "
                + fit(", ".join(names.get(c, c) for c in root.caused_by), width - 24),
                "dim",
            )
        )
    if in_full:
        yield line((f"  spans {root.baseline_span_id or '-'} -> {root.candidate_span_id or '-'}", "dim"))
    cascade = [row for row in rows if root.span_id in row.caused_by and row.link != "parent"]
    yield from _cascade(cascade, width, in_full)


def _cascade(cascade: list[Divergence], width: int, in_full: bool) -> Iterator[Text]:
    hidden = 0 if in_full or len(cascade) <= _MOST_CASCADE else len(cascade) - _MOST_CASCADE + 1
    calls = [row for row in cascade[_MOST_CASCADE - 2 :] if row.kind not in CONTAINERS]
    shown = cascade[: _MOST_CASCADE - 2] + (calls or cascade)[-1:] if hidden else cascade
    size = min(max((len(f"{row.kind} {row.name}") for row in shown), default=0), width // 3)
    link_size = max((len(row.link or "cause") for row in shown), default=0)
    for row in shown:
        if hidden and row is shown[-1]:
            yield line((f"    ... {counted(hidden, 'more step')}", "dim"))
        start = line(
            ("    -> ", "dim"),
            fit(f"{row.kind} {row.name}", size).ljust(size),
            (f"  {(row.link or 'cause').ljust(link_size)}  ", "dim"),
        )
        room = width - start.cell_len
        yield start + gist(row, room)
        for field in (
            row.fields if in_full and (len(row.fields) > 1 or "..." in gist(row, room).plain) else ()
        ):
            yield from (Text(" " * 9) + text for text in field_lines(field, row, width - 9, most=20))


def gist(row: Divergence, room: int) -> Text:
    """Says in one line what changed in a step. Removed text is styled red, and added text green."""
    proof = line((f"({row.proof}) ", "dim")) if row.proof and row.role == "cascade" else Text()
    return proof + _change(row, room - proof.cell_len)


def _change(row: Divergence, room: int) -> Text:
    if row.change in ("added", "removed", "order"):
        word = "moved" if row.change == "order" else row.change
        detail = field_line(row.fields[0], row, room - len(word) - 2) if row.fields else None
        return line(word) if detail is None else line(word, ", ") + detail
    if row.dies_out:
        return line((fit("same output; the change stops here", room), "dim"))
    wanted = (
        ("error", "output")
        if row.kind == "llm" and row.link != "repeat" and row.role == "cascade"
        else ("error", row.change)
    )
    field = next(
        (field for start in wanted for field in row.fields if field.path.startswith(start)),
        next(iter(row.fields), None),
    )
    return field_line(field, row, room) if field else line((fit("changed input, same output", room), "dim"))
