"""Decides what the reruns prove. Only two reruns that differ by one cause say anything about that cause."""

from collections.abc import Iterable, Mapping

from otelreplay.confirmation.reruns import Rerun
from otelreplay.confirmation.symptoms import Symptom
from otelreplay.model.comparison import Proof

Reruns = Mapping[frozenset[int], Rerun]
_MOST_NAMES = 4


def proof_of(cause: int, symptoms: list[Symptom], reruns: Reruns) -> tuple[Proof, str]:
    alone = reruns.get(frozenset({cause}))
    if alone is None:
        return "undecided", "it was not tried; raise --max-reruns"
    if alone.fault:
        return "undecided", f"with it undone, {alone.fault}"
    near = [symptom for symptom in symptoms if symptom.pair.occurrences(cause)]
    for without, with_it in _contrasts(cause, reruns):
        if found := _shown(cause, near, without, with_it):
            proof, reason = found
            others = ", ".join(str(other + 1) for other in sorted(without.undone))
            undone = f"it and cause {others}" if others else "it"
            return proof, f"with {undone} undone, {reason}"
    if not any(cause in symptom.causes for symptom in near) and (why := _why_irrelevant(cause, near, reruns)):
        return "refuted", why
    if alone.miss:
        return "undecided", "with it undone, " + "; ".join(line.strip() for line in alone.miss.lines())
    blamed = [symptom for symptom in near if cause in symptom.causes] or near
    if staying := [symptom for symptom in blamed if alone.state(symptom) == "stays"]:
        failing = _listed(staying, "still fails", "still fail")
        return "undecided", f"with it undone, {failing}, but the reruns do not rule this cause out"
    return "undecided", f"the rerun does not show what becomes of {_names(blamed)}"


def step_proof(steps: list[Symptom], above: frozenset[int], reruns: Reruns) -> tuple[Proof, str] | None:
    """Decides an added, removed or moved step from the reruns that put back the decisions `above` it.

    If the step goes back with them, it was their effect. If it stays, it is a change in the code.
    """
    assert steps[0].divergence is not None
    state = {"added": "added", "removed": "missing", "order": "out of order"}[steps[0].divergence.change]
    if any(reruns[frozenset()].steps.get(step) != "stays" for step in steps):
        return None
    for undone in sorted(reruns, key=len):
        if all(reruns[undone].steps.get(step) == "gone" for step in steps):
            return "refuted", (
                f"with {_causes(undone)} undone, the step is no longer {state}, "
                "so it is an effect and no cause of its own"
            )
    # With a later cause left in, another step of the same name could be taken for this one.
    most = max(reruns, key=len)
    if above <= most and any(reruns[most].steps.get(step) == "stays" for step in steps):
        still = f"with {_causes(most)} undone, the step is still {state}"
        if any(
            steps[0].causes & symptom.causes for symptom, now in reruns[most].states.items() if now == "stays"
        ):
            return "confirmed", f"{still} and the case still fails, so the change is in the code"
        if reruns[most].passes:
            return "refuted", f"{still}, but nothing fails"
    return None


def _causes(places: frozenset[int]) -> str:
    numbers = ", ".join(str(place + 1) for place in sorted(places))
    return f"cause {numbers}" if len(places) == 1 else f"causes {numbers}"


def link_proof(symptom: Symptom, reruns: Reruns) -> Proof:
    """An inferred link holds if undoing a cause that it names ends the step's failure."""
    for cause in symptom.causes:
        if any(_is_fixed(symptom, *contrast) for contrast in _contrasts(cause, reruns)):
            return "confirmed"
    tried = (rerun for undone, rerun in reruns.items() if symptom.causes <= undone)
    return "refuted" if any(rerun.state(symptom) == "stays" for rerun in tried) else "undecided"


def _contrasts(cause: int, reruns: Reruns) -> list[tuple[Rerun, Rerun]]:
    """Returns the pairs of reruns that differ only by this cause, with the fewest undone causes first."""
    sets = sorted((undone for undone in reruns if cause in undone and undone - {cause} in reruns), key=len)
    return [(reruns[undone - {cause}], reruns[undone]) for undone in sets]


def _is_fixed(symptom: Symptom, without: Rerun, with_it: Rerun) -> bool:
    return (without.state(symptom), with_it.state(symptom)) == ("stays", "gone")


def _shown(cause: int, near: list[Symptom], without: Rerun, with_it: Rerun) -> tuple[Proof, str] | None:
    fixed = [symptom for symptom in near if _is_fixed(symptom, without, with_it)]
    blamed = [s for s in near if cause in s.causes and not s.is_overall]
    own = [s for s in blamed if s.causes <= with_it.undone]  # every cause blamed for these is undone
    cascade = [s for s in own if s.divergence and cause not in s.pair.repeated(s.divergence)]
    left = [symptom for symptom in own if with_it.state(symptom) != "gone"]
    stays = [symptom for symptom in left if with_it.state(symptom) == "stays"]
    if cascade and all(symptom in stays for symptom in cascade):
        return "refuted", _listed(cascade, "still fails", "still fail")
    first = left[0].divergence if left else None
    if fixed and (first is None or (first.link == "inferred" and stays == left)):
        rest = f"; {_names(left)} must have another cause" if left else ""
        return "confirmed", _listed(fixed, "no longer fails", "no longer fail") + rest
    is_only_suspect = all(symptom.causes <= with_it.undone for symptom in blamed)
    if near and is_only_suspect and all(with_it.state(symptom) == "stays" for symptom in near):
        # An outcome may need several causes undone, so one alone does not clear this one.
        others = {other for symptom in near if symptom.is_overall for other in symptom.after}
        if not any(cause in s.after for s in near if s.is_overall) or others <= with_it.undone:
            return "refuted", _listed(near, "still fails", "still fail")
    return None


def _why_irrelevant(cause: int, near: list[Symptom], reruns: Reruns) -> str | None:
    if not near:
        return "nothing fails in the cases that have this change"
    if not any(cause in symptom.after for symptom in near):
        return "all that fails had happened before this step began"
    for undone, rerun in reruns.items():
        if cause not in undone and all(rerun.state(symptom) == "gone" for symptom in near):
            return "with the other causes undone, nothing fails although this change stays"
    return None


def _listed(symptoms: list[Symptom], one: str, many: str) -> str:
    shown = [symptom for symptom in symptoms if not symptom.is_overall] or symptoms
    return f"{_names(shown)} {one if len({symptom.name for symptom in shown}) == 1 else many}"


def _names(symptoms: Iterable[Symptom]) -> str:
    names = list(dict.fromkeys(symptom.name for symptom in symptoms))
    more = len(names) - _MOST_NAMES
    shown = ", ".join(names[:_MOST_NAMES])
    return f"{shown} and {more} more" if more > 0 else shown
