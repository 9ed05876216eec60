"""Groups the root causes of all cases, and ranks them by the harm that they do."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from otelreplay.comparison.attribution.beyond_chance import is_steady, leaning_one_way
from otelreplay.comparison.diff.words import as_text, differing_part
from otelreplay.comparison.rules import Rules
from otelreplay.comparison.verdicts.findings import CaseFindings
from otelreplay.content.canonical import TrialView, view_trial
from otelreplay.content.masking.masks import unmasked
from otelreplay.model.comparison import Cause, Divergence
from otelreplay.model.step import Side, TrialDigest

# Divergences that may refer to each other, each with the key that groups equal root causes.
Keyed = tuple[Sequence[Divergence], Sequence[Hashable]]
_SHARED = ("model", "parameters", "tools")  # These are usually set once, for all the prompts of an agent.
_EXCERPT = 32
_MOST_TOLD_APART = 500  # Each may need a trial to be read again.


@dataclass
class _Group:
    example: Divergence
    example_fails: bool = False
    roots: list[Divergence] = field(default_factory=list)
    cases: set[str] = field(default_factory=set)
    failed_cases: set[str] = field(default_factory=set)
    harm: int = 0


def causes_of(
    findings: Sequence[CaseFindings], shifted: list[Cause], baseline: Side, candidate: Side, rules: Rules
) -> list[Cause]:
    """Settles the nature of each root cause by what all trials show, and returns the ranked causes."""
    for finding in findings:
        _weigh_trials(finding, baseline, rules)
    results = [result for finding in findings for result in finding.results]
    causes = rank_causes(((result.divergences, result.cause_keys) for result in results), shifted)
    _tell_apart(causes, findings, (baseline, candidate), rules)
    return causes


def _weigh_trials(finding: CaseFindings, baseline: Side, rules: Rules) -> None:
    """Turns a variation into a change if the baseline never varies there, or if a shift follows from it."""
    live = [digest for digest in finding.case.baseline if not digest.info.replayed]
    varied = [row for result in finding.results for row in result.divergences if row.nature == "variation"]
    if len(live) < 2 or not varied:
        return
    trials = _viewed(baseline, live, rules)
    for root in varied:
        if is_steady(root, trials):
            root.nature = "change"
    for result in finding.results if finding.is_shifted else ():
        roots = {row.span_id: row for row in result.divergences if row.role == "root_cause"}
        changes = {span_id for span_id, root in roots.items() if root.nature == "change"}
        for row in result.divergences:
            behind = roots.keys() & {row.span_id, *row.caused_by}
            if row.fails and changes.isdisjoint(behind):
                for span_id in behind:
                    roots[span_id].nature = "change"


def _viewed(side: Side, digests: Sequence[TrialDigest], rules: Rules) -> list[TrialView]:
    return [view_trial(trial, rules.masks) for trial in side.load([digest.info.id for digest in digests])]


def rank_causes(results: Iterable[Keyed], shifted: list[Cause]) -> list[Cause]:
    """Returns the causes, most harmful first, and sets each root cause's `cause` to its index.

    Statistical shifts come first, and variations last. Otherwise they are ordered by the number of cases that
    they fail, and then by the errors and changed tool calls in their cascades.
    """
    roots = list(_roots(results))
    varied: dict[Hashable, list[Divergence]] = defaultdict(list)
    for root, key, _ in roots:
        if root.nature == "variation":
            varied[key].append(root)
    for answers in varied.values():
        for root in leaning_one_way(answers):
            root.nature = "change"
    groups: dict[Hashable, _Group] = {}
    for root, key, touched in roots:
        group = groups.setdefault((key, root.nature), _Group(root))
        group.roots.append(root)
        group.cases.add(root.case_name)
        group.harm += sum(_harm(divergence) for divergence in touched)
        if any(divergence.fails for divergence in touched):
            group.failed_cases.add(root.case_name)
            if not group.example_fails:
                group.example, group.example_fails = root, True
    ranked = sorted(
        groups.values(),
        key=lambda g: (-len(g.failed_cases), -g.harm, -len(g.cases), g.example.name, g.example.change),
    )
    ranked.sort(key=lambda group: group.example.nature == "variation")
    causes = list(shifted)
    unclaimed = {(cause.kind, cause.name, cause.change): place for place, cause in enumerate(shifted)}
    for group in ranked:
        example = group.example
        place = unclaimed.pop((example.kind, example.name, example.change), len(causes))
        if place == len(causes):
            fails = bool(group.failed_cases)
            causes.append(
                Cause(kind=example.kind, name=example.name, change=example.change, cases=0, fails=fails)
            )
            causes[place].nature = example.nature or "change"
        cause = causes[place]
        cause.cases = max(cause.cases, len(group.cases))
        cause.example_case, cause.example_span_id = example.case_name, example.span_id
        for root in group.roots:
            root.cause, root.nature = place, cause.nature
    return causes


def _roots(results: Iterable[Keyed]) -> Iterator[tuple[Divergence, Hashable, list[Divergence]]]:
    """Yields each root cause with the key of its group, and with itself and its cascade."""
    for divergences, keys in results:
        followers: dict[str, list[Divergence]] = {}
        for divergence in divergences:
            for span_id in divergence.caused_by:
                followers.setdefault(span_id, []).append(divergence)
        for root, key in zip(divergences, keys, strict=True):
            if root.role == "root_cause":
                group = (root.kind, root.name, root.change) if root.change in _SHARED else key
                yield root, group, [root, *followers.get(root.span_id, ())]


def _harm(divergence: Divergence) -> int:
    if divergence.link == "parent":
        return 0
    if any(field.path == "error" and field.candidate for field in divergence.fields):
        return 10
    return 3 if divergence.kind == "tool" and divergence.change != "output" else 1


def _tell_apart(
    causes: list[Cause], findings: Sequence[CaseFindings], sides: tuple[Side, Side], rules: Rules
) -> None:
    """Gives causes that would read the same an excerpt of the system prompt, which is what parts them."""
    alike: dict[Hashable, list[Cause]] = defaultdict(list)
    for cause in causes[:_MOST_TOLD_APART]:
        if cause.kind == "llm" and cause.example_span_id:
            alike[cause.name, cause.change, cause.nature].append(cause)
    by_case = {finding.case.name: finding for finding in findings}
    for group in (group for group in alike.values() if len(group) > 1):
        prompts = [_prompt_of(cause, by_case.get(cause.example_case or ""), sides, rules) for cause in group]
        for cause, prompt in zip(group, prompts, strict=True):
            # The excerpt starts a little before the place where the most similar prompt departs from it.
            others = (other for other in prompts if other != prompt)
            cut = max((differing_part(prompt, other, _EXCERPT // 2)[2] for other in others), default=0)
            start = prompt.rfind(" ", 0, cut) + 1 if " " in prompt[max(0, cut - 8) : cut] else cut
            end = start + _EXCERPT
            cause.prompt = (
                f"{'...' if start else ''}{prompt[start:end].strip()}{'...' if prompt[end:] else ''}" or None
            )


def _prompt_of(cause: Cause, finding: CaseFindings | None, sides: tuple[Side, Side], rules: Rules) -> str:
    if finding is None:
        return ""
    rows = (row for result in finding.results for row in result.divergences)
    root = next(row for row in rows if row.span_id == cause.example_span_id)
    if root.baseline_span_id:
        span_id, trials = root.baseline_span_id, _viewed(sides[0], finding.case.baseline, rules)
    else:
        span_id, trials = root.span_id, _viewed(sides[1], finding.case.candidate, rules)
    prompts = (v.facets.get("prompt") for trial in trials for v in trial.views if v.step.span_id == span_id)
    return " ".join(as_text(unmasked(next(prompts, None) or "")).split())
