"""Reduces a trial to a profile of traits, which can be counted over many trials without aligning them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator
from itertools import islice
from typing import Any, NamedTuple

from otelreplay.comparison.actions import calls_of, has_only_requests
from otelreplay.comparison.alignment.schedule import Schedule
from otelreplay.comparison.attribution.change_kinds import identity
from otelreplay.comparison.meaning.equivalence import answer_of, facts_in, is_answer
from otelreplay.comparison.rules import Rules
from otelreplay.content.canonical import CanonicalStep, TrialView
from otelreplay.content.paths import Path
from otelreplay.content.values import digest

_MOST_TOOLS = 40  # The order of each pair of tools is tracked for at most this many tools.
_MOST_FIELDS = 100  # A value with more fields than this is tracked only as a whole.
SHAPE = "(fields)"
EXTRAS = "(extras)"


class Trait(NamedTuple):
    """One measurable property of a step.

    `measure` is calls, errors, failures, order, answer or a facet's name.
    """

    kind: str
    name: str
    measure: str
    prompt: bytes = b""  # tells apart two model steps that have the same name
    part: str = ""  # one field, so that a noisy field does not hide a change in another


# Each trait maps to a count or to the set of values that a step had. A step that did not run has no values.
Profile = dict[Trait, int | frozenset[Hashable]]
COUNTS = ("calls", "errors", "failures")
OUTCOME = Trait("outcome", "outcome", "failures")
ORDER = Trait("tool", "tools", "order")


def trait_of(view: CanonicalStep, measure: str) -> Trait:
    kind, name, prompt = identity(view)
    return Trait(
        kind,
        name,
        measure,
        prompt if kind == "llm" and measure in ("calls", "input", "output", "answer") else b"",
    )


def profile(viewed: TrialView, rules: Rules, sources: Collection[str]) -> Profile:
    """`sources` names the sources of extras that both sides have. Other extras are ignored."""
    counts: Counter[Trait] = Counter()
    values: dict[Trait, set[Hashable]] = defaultdict(set)
    by_requests = has_only_requests(viewed.views)
    for view in viewed.views:
        facets, failed = view.facets, "error" in view.facets
        counts[trait_of(view, "errors")] += failed or view.step.finish is not None
        if view.step.kind != "tool":
            counts[trait_of(view, "calls")] += not view.step.is_container
        is_undone = view.step.kind == "tool" and (failed or view.step.paused)
        for name, arguments in () if is_undone and rules.level == "effects" else calls_of(view, by_requests):
            counts[Trait("tool", name, "calls")] += 1
            _add_fields(values, Trait("tool", name, "input"), arguments)
        for facet in ("prompt", "model", "parameters", "tools") if view.step.kind == "llm" else ():
            values[trait_of(view, facet)].add(digest(facets.get(facet)))
        if view.step.kind != "tool":
            values[trait_of(view, "input")].add(b"".join(view.history) or digest(facets.get("input")))
        if "output" in facets:
            _add_fields(values, trait_of(view, "output"), facets["output"])
        for source in {view.step.producer, *view.extras}.intersection(sources):
            _add_extras(values, view, view.extras.get(source, {}))
        if (
            rules.level in ("exact", "meaning")
            and is_answer(view)
            and (answer := answer_of(view)) is not None
        ):
            _add_answer(values, trait_of(view, "answer"), answer)
    values[ORDER] = _order(viewed)
    return {trait: count for trait, count in counts.items() if count} | {
        t: frozenset(v) for t, v in values.items()
    }


def _add_extras(values: dict[Trait, set[Hashable]], view: CanonicalStep, extras: dict[Path, Any]) -> None:
    """Puts a facet's extras in one trait, so that a new extra changes a trait that both sides have."""
    for facet in ("prompt", "model", "parameters", "tools", "input", "output"):
        own = [
            ([p for p in path if isinstance(p, str)], leaf)
            for path, leaf in extras.items()
            if path[0] == facet
        ]
        values[trait_of(view, facet)._replace(part=EXTRAS)].update(map(digest, own) if own else [b""])


def _add_fields(values: dict[Trait, set[Hashable]], trait: Trait, value: Any) -> None:
    values[trait].add(digest(value))
    fields = list(islice(fields_of(value, ""), _MOST_FIELDS + 1)) if isinstance(value, dict | list) else []
    if 1 < len(fields) <= _MOST_FIELDS:
        for part, leaf in fields:
            values[trait._replace(part=part)].add(digest(leaf))
            values[trait._replace(part=SHAPE)].add(part)


def fields_of(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    """Yields each scalar with its path. The items of a list share one path."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from fields_of(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from fields_of(item, path)
    else:
        yield path, value


def _add_answer(values: dict[Trait, set[Hashable]], trait: Trait, answer: Any) -> None:
    if not isinstance(answer, str):
        _add_fields(values, trait, answer)
        return
    facts, words = facts_in(answer)
    values[trait].update(words)
    values[trait._replace(part="facts")].update(facts)


def _order(viewed: TrialView) -> set[Hashable]:
    firsts: dict[str, CanonicalStep] = {}
    for view in viewed.views:
        if view.step.kind == "tool" and len(firsts) < _MOST_TOOLS:
            firsts.setdefault(view.step.name, view)
    schedule = Schedule(viewed.views)
    return {
        (a, b)
        for a, first in firsts.items()
        for b, second in firsts.items()
        if schedule.before(first, second)
    }


def is_judged(trait: Trait, rules: Rules) -> bool:
    if rules.level == "exact" or trait == OUTCOME:
        return True
    if rules.level == "effects":
        return trait.kind == "tool" and trait.measure in ("calls", "input") and rules.is_effect(trait.name)
    return trait.measure in ("errors", "answer") or (
        trait.kind == "tool" and trait.measure in ("calls", "input", "order")
    )


def shown(profiles: list[Profile], trait: Trait) -> list[int | frozenset[Hashable]]:
    """Returns a trait's value in each trial that has one."""
    if trait.measure in COUNTS and trait != OUTCOME:
        return [profile.get(trait, 0) for profile in profiles]
    return [profile[trait] for profile in profiles if trait in profile]
