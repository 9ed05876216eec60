"""Summarises a trial in hashes, so that equal trials can be recognised without loading their content."""

from struct import Struct

from xxhash import xxh3_64_digest

from otelreplay.comparison.actions import calls_of
from otelreplay.comparison.alignment.schedule import Schedule
from otelreplay.comparison.preparing import prepared
from otelreplay.content.canonical import CanonicalStep, TrialView, view_trial
from otelreplay.content.masking.masks import Masks
from otelreplay.content.values import digest
from otelreplay.conventions.assembly.trace_links import is_resume
from otelreplay.model.step import Trial, TrialDigest

_ID = Struct("QQ")


def digest_trial(trial: Trial, masks: Masks) -> TrialDigest:
    viewed = view_trial(prepared(trial)[0], masks)
    steps = viewed.trial.steps
    tools = {step.name for step in steps if step.kind == "tool"}
    tools.update(name for view in viewed.views for name in view.facets.get("tools", ()))
    tools.update(name for view in viewed.views for name, _ in calls_of(view, by_requests=True))
    roots = [view for view in viewed.views if view.parent is None]
    return TrialDigest(
        info=trial.info,
        fingerprint=Schedule(viewed.views).fingerprint(),
        ids=b"".join(
            xxh3_64_digest(text.encode())
            for pair in viewed.labels.items()
            if pair[0] != pair[1]
            for text in pair
        ),
        complete=has_content(viewed) and not is_frozen(viewed) and not any(step.gaps for step in steps),
        masked=viewed.masked,
        redacted=viewed.redacted,
        tools=sorted(tools),
        opening=b"" if trial.info.named else _opening(trial, roots[0]),
        script=digest(list(dict.fromkeys(map(_user_input, roots)))) if trial.info.turns else b"",
        is_bare_call=not trial.info.named and trial.steps[0].kind == "tool" and len(trial.steps) == 1,
        prompts=sorted({digest(view.facets["prompt"]) for view in viewed.views if "prompt" in view.facets}),
    )


def _opening(trial: Trial, first: CanonicalStep) -> bytes:
    """Hashes how a trial begins, to tell tasks apart. The hash is empty if the trial begins no new task."""
    if not trial.info.case_input or is_resume(trial.info.case_input):
        return b""
    if first.step.is_container:
        return digest(first.step.name)
    asked = [first.facets.get(facet) for facet in ("model", "prompt", "tools")]
    return digest([first.step.kind, first.step.name, asked, b"".join(first.history)])


def _user_input(root: CanonicalStep) -> bytes:
    """Hashes the user's input to one turn."""
    given = root.facets.get("input")
    if root.step.kind == "llm" and root.history:
        given = next(
            (message for message in reversed(root.facets["input"]) if message["role"] == "user"), None
        )
    return digest(None if root.step.kind == "tool" else given)


def has_content(viewed: TrialView) -> bool:
    """Whether a trial shows what the agent did. Containers with no output do not."""
    return any(not view.step.is_container or "output" in view.facets for view in viewed.views)


def is_frozen(viewed: TrialView) -> bool:
    """Whether a frozen clock leaves the order of the trial's tool calls unknown."""
    info = viewed.trial.info
    if info.start_ns != info.end_ns:
        return False
    return len({view.request for view in viewed.views if view.step.kind == "tool" and not view.requester}) > 1


def are_equal(baseline: TrialDigest, candidate: TrialDigest) -> bool:
    """Whether two complete trials are equal.

    An id that both have is data, so it must be in the same place in both.
    """
    if baseline.fingerprint != candidate.fingerprint or not (baseline.complete and candidate.complete):
        return False
    old, new = dict(_ID.iter_unpack(baseline.ids)), dict(_ID.iter_unpack(candidate.ids))
    return all(old[literal] == new[literal] for literal in old.keys() & new.keys())
