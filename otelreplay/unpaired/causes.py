"""Groups shifts into ranked causes, each with its effects, its examples and its course over time."""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence

from otelreplay.comparison.diff.words import differing_part
from otelreplay.comparison.rules import Rules
from otelreplay.model import comparison
from otelreplay.model.comparison import Cause
from otelreplay.model.unpaired import SIDES, Evidence, Example, Measure, Period
from otelreplay.unpaired import statistics
from otelreplay.unpaired.details import Details, Spot
from otelreplay.unpaired.facts.features import ASPECTS, EVERY, SOURCE_END, Stage
from otelreplay.unpaired.links import group_of, root_of
from otelreplay.unpaired.shifts import Shift
from otelreplay.unpaired.tally import Portion

_MOST_MEASURES, _LONGEST_VALUE = 6, 80
_QUOTED = ("word", "case", "error kind", "label")
_ORDER = {name: at for at, name in enumerate(ASPECTS)}


class CauseWriter:
    def __init__(self, details: Details, tests: int, rules: Rules, over_budget: Collection[str]) -> None:
        self._details, self._tests, self._rules, self._over_budget = details, tests, rules, over_budget
        self._wanted: dict[int, list[tuple[Spot, Example]]] = defaultdict(list)

    def ranked(self, shifts: list[Shift], portions: Sequence[Portion]) -> list[Cause]:
        """Failing causes come first, and then those of an earlier stage, and then the stronger."""
        roots: dict[tuple[str, ...], list[Shift]] = defaultdict(list)
        effects: dict[tuple[str, ...], dict[tuple[str, ...], list[Shift]]] = defaultdict(dict)
        ordered = sorted(shifts, key=lambda shift: (shift.aspect.stage, -shift.strength))
        for shift in ordered:
            if shift.parent is None:
                roots[group_of(shift)].append(shift)
        for shift in (shift for shift in ordered if shift.parent):
            root, own = group_of(root_of(shift)), group_of(shift)
            # A weaker measure of what is a cause anyway is no effect of something else.
            if own in roots and root_of(shift).aspect.stage != Stage.INPUT:
                roots[own].append(shift)
            elif root in roots:
                effects[root].setdefault(own, []).append(shift)
        causes = []
        for key, group in roots.items():
            cause = self._cause(group)
            cause.effects = [self._cause(own) for own in effects[key].values()]
            for effect in cause.effects:
                if group[0].aspect.stage == Stage.INPUT and effect.change not in self._over_budget:
                    effect.fails = False
                cause.fails |= effect.fails and not _is_improvement(group)
                effect.fails &= cause.fails
            causes.append(cause)
        self._name_examples(portions)
        for cause in [it for root in causes for it in (root, *root.effects)]:
            if cause.evidence and cause.evidence.examples:
                first = cause.evidence.examples[0]
                cause.example_case, cause.example_span_id = first.case_name, first.span_id
        return sorted(causes, key=lambda cause: not cause.fails)

    def _cause(self, group: list[Shift]) -> Cause:
        group = _distinct(group, self._fails)
        lead, at = group[0], self._details.shifts.index(group[0])
        measures = [self._measure(shift) for shift in group[:_MOST_MEASURES]]
        side = 1 if lead.is_rise else 0
        removed, added = _wording(group)
        evidence = Evidence(
            summary=lead.aspect.rise if lead.is_rise else lead.aspect.fall or lead.aspect.rise,
            measures=measures,
            removed=removed,
            added=added,
            examples=[self._example(side, spot) for spot in self._details.examples.get((at, side), ())],
            timeline=self._timeline(at),
        )
        first = measures[0]
        kind, name, change = group_of(lead)
        sample = self._details.samples(at)[side]
        return Cause(
            kind=kind,
            name=name,
            change=change,
            cases=round(sample.total if lead.is_rate else sample.count),
            fails=any(map(self._fails, group)),
            shift=comparison.Shift(
                measure=first.what,
                baseline=first.baseline,
                candidate=first.candidate,
                interval=first.interval,
                p_value=first.p_value,
            ),
            evidence=evidence,
        )

    def _fails(self, shift: Shift) -> bool:
        aspect, feature, level = shift.aspect, shift.feature, self._rules.level
        if aspect.stage == Stage.INPUT or (aspect.is_harm and not shift.is_rise):
            return False
        if aspect.stage == Stage.USAGE:
            return feature.aspect in self._over_budget
        if level == "effects":
            is_effect = feature.kind == "tool" and self._rules.is_effect(feature.name)
            return is_effect or feature.aspect in ("failed", "crash")
        return level != "actions" or aspect.stage != Stage.SETUP

    def _measure(self, shift: Shift) -> Measure:
        feature = shift.feature
        value = feature.value if len(feature.value) <= _LONGEST_VALUE else f"{feature.value[:77]}..."
        what = shift.aspect.what.format(
            age="new" if shift.is_rise else "old",
            path=feature.path.rpartition(SOURCE_END)[2],
            value=f'"{value}"' if feature.aspect in _QUOTED else value,
        )
        old, new = self._details.samples(self._details.shifts.index(shift))
        return Measure(
            what=what.replace("a call", "a trial") if feature[:2] == EVERY[:2] else what,
            unit=shift.aspect.unit,
            baseline=shift.old.mean,
            candidate=shift.new.mean,
            interval=statistics.interval(shift.old, shift.new, shift.is_rate),
            p_value=shift.p_value(self._tests),
            baseline_trials=round(old.count),
            candidate_trials=round(new.count),
        )

    def _timeline(self, at: int) -> list[Period]:
        periods = []
        for side, edges in enumerate(self._details.edges):
            for number in range(len(edges) - 1):
                count, total, _ = self._details.over_time[side, number, at].tolist()
                spot = self._details.period_examples.get((at, side, number))
                if count:
                    period = Period(
                        side=SIDES[side],
                        start_ns=int(edges[number]),
                        end_ns=int(edges[number + 1]),
                        trials=round(count),
                        value=total / count,
                        example=self._example(side, spot) if spot else None,
                    )
                    periods.append(period)
        return periods

    def _example(self, side: int, spot: Spot) -> Example:
        """Returns an example whose ids `_name_examples` fills in, so that each part is read once."""
        self._wanted[spot.portion].append(
            (spot, example := Example(side=SIDES[side], case_name="", trace_id="", span_id=""))
        )
        return example

    def _name_examples(self, portions: Sequence[Portion]) -> None:
        for number, wanted in self._wanted.items():
            ids = portions[number].part.read("ids")
            for spot, example in wanted:
                example.case_name = ids.cases[spot.row]
                step = ids.steps[spot.row].split("\n")[spot.moment // 2]
                example.trace_id, _, example.span_id = step.partition(" ")


def _is_improvement(group: list[Shift]) -> bool:
    return all(shift.aspect.is_harm and not shift.is_rise for shift in group)


def _distinct(group: list[Shift], fails: Callable[[Shift], bool]) -> list[Shift]:
    """Keeps the strongest rise and fall of each field. The one that says most about the cause comes first."""
    best: dict[tuple[str, str, bool], Shift] = {}
    exact = {shift.feature.path for shift in group if shift.feature.aspect == "parameter"}
    group = [it for it in group if it.feature.aspect != "parameter size" or it.feature.path not in exact]
    if any(shift.feature.aspect == "definition" for shift in group):
        group = [shift for shift in group if shift.feature.aspect != "tool phrase"]
    for shift in sorted(group, key=lambda shift: -shift.strength):
        is_word = shift.aspect.stage == Stage.INPUT
        key = shift.feature.aspect, shift.feature.value if is_word else shift.feature.path, shift.is_rise
        best.setdefault(key, shift)
    strongest = max(shift.strength for shift in group)

    def rank(shift: Shift) -> tuple[bool, bool, int, float, bool]:
        is_weak = shift.strength < 0.8 * strongest
        return not fails(shift), is_weak, _ORDER[shift.feature.aspect], -shift.strength, not shift.is_rise

    # Measures of the very same trials say one thing, unless one of them names an error or a value.
    different: dict[object, Shift] = {}
    for shift in sorted(best.values(), key=rank):
        names_something = shift.feature.aspect in ("error kind", "parameter", "definition", "field", "value")
        different.setdefault(shift if names_something else (shift.old, shift.new), shift)
    return list(different.values())


def _wording(group: list[Shift]) -> tuple[list[str], list[str]]:
    """The text that went from a prompt, a tool's definition or a long parameter, and the text that came."""
    definitions: dict[str, list[str]] = defaultdict(lambda: ["", ""])
    for shift in group[:_MOST_MEASURES]:
        is_long = (
            shift.feature.aspect in ("parameter", "setting") and len(shift.feature.value) > _LONGEST_VALUE
        )
        if shift.feature.aspect == "definition" or is_long:
            definitions[shift.feature.path][shift.is_rise] = shift.feature.value
    quoted = [] if definitions else group
    removed, added = [it for s in quoted for it in s.removed], [it for s in quoted for it in s.added]
    for old, new in definitions.values():
        for own, text in zip((removed, added), differing_part(old, new, 30)[:2], strict=True):
            own.extend([text[:400]] if text else [])
    return removed, added
