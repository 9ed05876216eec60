"""Reads the GenAI conventions' memory operations. A search is a retrieval, and a write is a tool call."""

from otelreplay.conventions.attributes import recorded, structure, under
from otelreplay.model.span import Attributes
from otelreplay.model.step import Step

_RECORDS = "gen_ai.memory.records"


def is_operation(operation: str | None) -> bool:
    return operation is not None and operation.endswith(("_memory", "_memory_store"))


def read(step: Step, attributes: Attributes, operation: str) -> None:
    step.name = operation
    given = {key: structure(value) for key, value in under(attributes, "gen_ai.memory.").items()}
    if step.kind == "retrieval":
        step.input = {key: value for key, value in given.items() if not key.startswith("record")}
        step.output = [] if given.get("record.count") == 0 else recorded(attributes, _RECORDS)
        return
    needs_records = operation.endswith("_memory") and not operation.startswith("delete")
    step.input = None if needs_records and _RECORDS not in attributes else given
    step.output = ""  # The conventions record no result for a write.
