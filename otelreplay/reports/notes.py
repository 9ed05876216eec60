"""Yields the notes that a report shows besides the causes, each as (label, text, terminal style)."""

from collections import defaultdict
from collections.abc import Iterator

from otelreplay.comparison.verdicts.suggestions import joined
from otelreplay.model.comparison import CaseResult, Comparison, Divergence
from otelreplay.reports.figures import counted, dollars, duration, tokens_in
from otelreplay.reports.terminal import fit

_MOST_CASES = 5
_WIDEST_MASKS = 70  # the width left beside the label in a terminal of 80 columns


def notes(
    comparison: Comparison, by_case: dict[str, list[Divergence]], in_full: bool
) -> Iterator[tuple[str, str, str]]:
    for reason in comparison.reasons:
        yield "Why", reason, "bold yellow"
    for miss in comparison.replay.misses[: None if in_full else 3] if comparison.replay else ():
        yield from (
            ("" if at else "Missed", row.strip(), "bold red") for at, row in enumerate(miss.splitlines())
        )
    if comparison.smallest_set is not None:
        undone = ", ".join(f"{at + 1} ({comparison.causes[at].name})" for at in comparison.smallest_set)
        reruns = counted(comparison.reruns, "rerun")
        yield (
            "Undo",
            f"{undone or 'nothing'}: the smallest set of causes to undo for a pass, found in {reruns}",
            "bold",
        )
    yield from _case_notes(comparison.cases, in_full)
    matching = sum(case.matching_steps for case in comparison.cases)
    names = list(dict.fromkeys(name for case in comparison.cases for name in case.matching_names))
    whole = sum(
        case.verdict == "pass" and not case.reason and case.case_name not in by_case
        for case in comparison.cases
    )
    if matching:
        listed = (
            f" ({', '.join(fit(name, 30) for name in names[:5])}{', ...' if len(names) > 5 else ''})"
            if names and not whole
            else ""
        )
        also = f"; {counted(whole, 'case')} matched in full" if whole and by_case else ""
        yield "Same", counted(matching, "step") + listed + also, "dim"
    if comparison.baseline_totals.steps or comparison.candidate_totals.steps:
        yield "Usage", _usage(comparison), "dim"
    yield from _trial_notes(comparison)
    yield from _replay_notes(comparison)
    if comparison.masked or comparison.redacted:
        parts = []
        if comparison.masked:
            parts.append(f"{counted(comparison.masked, 'id or time', 'ids and times')} masked")
        if comparison.redacted:
            parts.append(f"{counted(comparison.redacted, 'secret')} redacted")
        yield "Hidden", ", ".join(parts), "dim"
    for warning in comparison.warnings:
        yield "Warning", warning, "yellow"
    if comparison.suggested_masks:
        yield "Hint", "if the changes are generated ids, mask them in [tool.otelreplay]:", "yellow"
        yield from (("", mask, "") for mask in joined(comparison.suggested_masks, _WIDEST_MASKS))
    if comparison.id and comparison.divergences and not in_full:
        yield "Details", f"otelreplay diff {comparison.id}", "dim"


def _case_notes(cases: list[CaseResult], in_full: bool) -> Iterator[tuple[str, str, str]]:
    groups: dict[tuple[str, str], list[str]] = defaultdict(list)
    noisy = 0
    for case in cases:
        if case.reason and case.verdict == "pass" and case.baseline_trials:
            noisy += 1
        elif case.reason:
            groups[case.verdict, case.reason].append(case.case_name)
    for (verdict, reason), names in list(groups.items())[: None if in_full else _MOST_CASES]:
        shown = names if in_full else names[:3]
        listed = ", ".join(f"'{fit(name, 50)}'" for name in shown) + (
            f" and {len(names) - len(shown):,} more" if len(names) > len(shown) else ""
        )
        label, style = {
            "fail": ("Failed", "bold red"),
            "inconclusive": ("Unknown", "bold yellow"),
            "pass": ("New", "dim"),
        }[verdict]
        yield label, listed if verdict == "pass" else f"{listed}: {reason}", style
    if not in_full and len(groups) > _MOST_CASES:
        yield "", f"and {counted(len(groups) - _MOST_CASES, 'more reason')}", "dim"
    if noisy:
        yield "Noise", f"the trials of {counted(noisy, 'case')} differ, but only within noise", "dim"
    paired = [case for case in cases if case.paired_with]
    for case in paired if in_full else paired[:2]:
        yield (
            "Paired",
            f"by similar input: '{fit(case.case_name, 50)}' with '{fit(case.paired_with or '', 50)}'",
            "dim",
        )
    if not in_full and len(paired) > 2:
        yield "", f"and {len(paired) - 2:,} more", "dim"


def _usage(comparison: Comparison) -> str:
    old, new = comparison.baseline_totals, comparison.candidate_totals
    parts = []
    for name, before, after in (
        ("tokens", tokens_in(old), tokens_in(new)),
        ("cost", dollars(old.cost_usd), dollars(new.cost_usd)),
        ("time", duration(old.duration_ns), duration(new.duration_ns)),
    ):
        parts.append(
            f"{name} {before} -> {after}"
            if before != after
            else f"{name} {'unknown' if before == '?' else f'{before} (same)'}"
        )
    return ", ".join(parts)


def _trial_notes(comparison: Comparison) -> Iterator[tuple[str, str, str]]:
    statistics = comparison.statistics
    if statistics is None:
        return
    old, new = (
        sum(getattr(case, side) for case in comparison.cases)
        for side in ("baseline_trials", "candidate_trials")
    )
    text = f"{old:,} baseline, {new:,} candidate"
    if statistics.detectable is not None and comparison.verdict == "pass":
        points = f"{statistics.detectable * 100:.0f} percentage points"
        text += f"; enough to detect a rate that changes by {points} over all cases"
    yield "Trials", text, "dim"
    rates = list(zip(statistics.baseline_pass_k, statistics.candidate_pass_k, strict=False))
    if rates:
        shown = sorted({1, min(2, len(rates)), len(rates)})
        yield (
            "Passes",
            ", ".join(f"pass^{k} {rates[k - 1][0]:.0%} -> {rates[k - 1][1]:.0%}" for k in shown),
            "dim",
        )


def _replay_notes(comparison: Comparison) -> Iterator[tuple[str, str, str]]:
    if replay := comparison.replay:
        calls = replay.hits + replay.live_calls + len(replay.misses)
        rate = f" ({replay.hits / calls:.0%})" if calls else ""
        parts = [
            f"{replay.mode}: {counted(replay.hits, 'hit')}{rate}",
            counted(replay.live_calls, "live call"),
        ]
        if replay.misses:
            parts.append(counted(len(replay.misses), "miss", "misses"))
        if replay.unused:
            parts.append(f"{counted(replay.unused, 'recording')} unused")
        if replay.cost_saved_usd:
            parts.append(f"{dollars(replay.cost_saved_usd)} saved")
        if replay.reconstructed:
            parts.append("reconstructed from a trace")
        yield "Replay", ", ".join(parts), "dim"
        if replay.hosts:
            yield "Reached", ", ".join(replay.hosts), "dim"
    if comparison.not_exercised:
        yield (
            "Skipped",
            f"{counted(comparison.not_exercised, 'step')} not exercised, because replayed tools do not run",
            "dim",
        )
