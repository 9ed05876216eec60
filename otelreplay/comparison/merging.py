"""Merges the comparisons of separate cases into one, which lists each shared cause once."""

from collections.abc import Sequence

from msgspec.structs import replace

from otelreplay.comparison.causes import rank_causes
from otelreplay.comparison.verdicts.suggestions import joined
from otelreplay.model.comparison import LEVELS, Cause, Comparison, Divergence, ReplayStats, worst


def merged(parts: Sequence[Comparison]) -> Comparison:
    """Each part keeps the verdict of its own level. The merged comparison shows the loosest level."""
    levels = sorted({part.level for part in parts}, key=LEVELS.index)
    # These are copies, because ranking writes the position of its cause into each root cause.
    divergences = [[replace(row) for row in part.divergences] for part in parts]
    whole = Comparison(
        baseline=", ".join(sorted({part.baseline for part in parts})),
        candidate=parts[0].candidate,
        verdict=worst([part.verdict for part in parts]),
        level=levels[-1],
        reasons=list(dict.fromkeys(_reason(part, text, parts) for part in parts for text in part.reasons)),
        warnings=sorted({warning for part in parts for warning in part.warnings}),
        causes=rank_causes(((rows, list(map(_key, rows))) for rows in divergences), _shifts(parts)),
        divergences=[row for rows in divergences for row in rows],
        cases=[case for part in parts for case in part.cases],
        masked=sum(part.masked for part in parts),
        redacted=sum(part.redacted for part in parts),
        suggested_masks=joined(mask for part in parts for mask in part.suggested_masks),
        not_exercised=sum(part.not_exercised for part in parts),
        replay=_replay([part.replay for part in parts if part.replay]),
    )
    if len(levels) > 1:
        whole.warnings.append(f"each case was judged at its own level: {', '.join(levels)}")
    for part in parts:
        whole.baseline_totals = whole.baseline_totals.plus(part.baseline_totals)
        whole.candidate_totals = whole.candidate_totals.plus(part.candidate_totals)
    return whole


def _reason(part: Comparison, text: str, parts: Sequence[Comparison]) -> str:
    return f"{part.cases[0].case_name}: {text}" if len(parts) > 1 and len(part.cases) == 1 else text


def _key(cause: Cause | Divergence) -> tuple[str, str, str]:
    """A stored comparison has no hash of a step's system prompt, so a step is known by kind and name."""
    return cause.kind, cause.name, cause.change


def _shifts(parts: Sequence[Comparison]) -> list[Cause]:
    """Returns each statistical shift once, counting the cases of every part that has the same cause."""
    shifts = {}
    for cause in (cause for part in parts for cause in part.causes if cause.shift):
        if (key := _key(cause)) not in shifts:
            counts = (max((it.cases for it in part.causes if _key(it) == key), default=0) for part in parts)
            shifts[key] = replace(cause, cases=sum(counts))
    return list(shifts.values())


def _replay(parts: list[ReplayStats]) -> ReplayStats | None:
    if not parts:
        return None
    saved = [part.cost_saved_usd for part in parts]
    return ReplayStats(
        mode=" and ".join(sorted({part.mode for part in parts})),
        hits=sum(part.hits for part in parts),
        live_calls=sum(part.live_calls for part in parts),
        unused=sum(part.unused for part in parts),
        cost_saved_usd=None if None in saved else sum(cost or 0.0 for cost in saved),
        reconstructed=any(part.reconstructed for part in parts),
        misses=[miss for part in parts for miss in part.misses],
        hosts=sorted({host for part in parts for host in part.hosts}),
    )
