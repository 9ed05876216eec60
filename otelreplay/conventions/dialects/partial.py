"""Marks content of which a producer recorded only a part. Such content can fail, but never pass."""

from otelreplay.model.step import Step


def note_partial(step: Step, facet: str, why: str) -> None:
    if facet not in step.gaps:
        step.gaps[facet] = why
        step.partial.append(facet)


def note_attachments(step: Step, reference: str, asked: object, answered: object) -> None:
    """A tracer that stores a file apart leaves a reference with a random id, which says nothing of it."""
    for facet, value in (("input", asked), ("output", answered)):
        if value is not None and reference in str(value):
            note_partial(step, facet, "the tracer stored a file in it apart; use `otelreplay record`")
