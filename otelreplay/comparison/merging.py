"""Joins the comparisons of separate cases into one, in which a cause that they share stands once."""

from collections.abc import Sequence

from msgspec.structs import replace

from otelreplay.comparison.verdicts.suggestions import joined
from otelreplay.model.comparison import LEVELS, Cause, Comparison, ReplayStats, worst


def merged(parts: Sequence[Comparison]) -> Comparison:
    """Each part keeps the verdict of its own level; the loosest of them is the one shown."""
    levels = sorted({part.level for part in parts}, key=LEVELS.index)
    whole = Comparison(
        baseline=", ".join(sorted({part.baseline for part in parts})),
        candidate=parts[0].candidate,
        verdict=worst([part.verdict for part in parts]),
        level=levels[-1],
        reasons=list(dict.fromkeys(_reason(part, text, parts) for part in parts for text in part.reasons)),
        warnings=sorted({warning for part in parts for warning in part.warnings}),
        causes=_causes(parts),
        cases=[case for part in parts for case in part.cases],
        masked=sum(part.masked for part in parts),
        redacted=sum(part.redacted for part in parts),
        suggested_masks=joined(mask for part in parts for mask in part.suggested_masks),
        not_exercised=sum(part.not_exercised for part in parts),
        replay=_replay([part.replay for part in parts if part.replay]),
    )
    if len(levels) > 1:
        whole.warnings.append(f"each case was judged at its own level: {', '.join(levels)}")
    places = {_key(cause): at for at, cause in enumerate(whole.causes)}
    for part in parts:
        whole.baseline_totals = whole.baseline_totals.plus(part.baseline_totals)
        whole.candidate_totals = whole.candidate_totals.plus(part.candidate_totals)
        whole.divergences += [
            row if row.cause is None else replace(row, cause=places[_key(part.causes[row.cause])])
            for row in part.divergences
        ]
    return whole


def _reason(part: Comparison, text: str, parts: Sequence[Comparison]) -> str:
    return f"{part.cases[0].case_name}: {text}" if len(parts) > 1 and len(part.cases) == 1 else text


def _key(cause: Cause) -> tuple[str, str, str]:
    return cause.kind, cause.name, cause.change


def _causes(parts: Sequence[Comparison]) -> list[Cause]:
    examples: dict[tuple[str, str, str], Cause] = {}
    for cause in sorted((cause for part in parts for cause in part.causes), key=lambda c: not c.fails):
        examples.setdefault(_key(cause), replace(cause, cases=0))
    for part in parts:
        for key, cases in {_key(cause): cause.cases for cause in reversed(part.causes)}.items():
            examples[key].cases += cases
    return sorted(examples.values(), key=lambda cause: (not cause.fails, -cause.cases))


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
    )
