"""Groups the root causes of all cases, and ranks them by the harm that they do."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from otelreplay.model.comparison import Cause, Divergence

# Divergences that may refer to each other, each with the key that groups equal root causes.
Keyed = tuple[Sequence[Divergence], Sequence[Hashable]]


@dataclass
class _Group:
    example: Divergence
    example_fails: bool = False
    roots: list[Divergence] = field(default_factory=list)
    cases: set[str] = field(default_factory=set)
    failed_cases: set[str] = field(default_factory=set)
    harm: int = 0


def rank_causes(results: Iterable[Keyed], shifted: list[Cause]) -> list[Cause]:
    """Returns the causes, most harmful first, and sets each root cause's `cause` to its index.

    Statistical shifts come first, and variations last. Otherwise they are ordered by the number of cases that
    they fail, and then by the errors and changed tool calls in their cascades.
    """
    groups: dict[Hashable, _Group] = {}
    for divergences, keys in results:
        followers: dict[str, list[Divergence]] = {}
        for divergence in divergences:
            for span_id in divergence.caused_by:
                followers.setdefault(span_id, []).append(divergence)
        for root, key in zip(divergences, keys, strict=True):
            if root.role != "root_cause":
                continue
            if (root.kind, root.change) == ("llm", "output"):
                root.nature = "variation"
            group = groups.setdefault((key, root.nature), _Group(root))
            touched = [root, *followers.get(root.span_id, ())]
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


def _harm(divergence: Divergence) -> int:
    if divergence.link == "parent":
        return 0
    if any(field.path == "error" and field.candidate for field in divergence.fields):
        return 10
    return 3 if divergence.kind == "tool" and divergence.change != "output" else 1
