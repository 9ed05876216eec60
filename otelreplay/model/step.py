"""Steps and trials: what spans mean, in one shape whatever produced them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

Kind = Literal["llm", "tool", "retrieval", "embedding", "agent", "workflow"]
Outcome = Literal["pass", "fail"]
CONTAINERS = ("agent", "workflow")


class Step(Struct, kw_only=True):
    """One logical action.

    A model step's input and output are lists of `{"role", "parts"}` messages, the system prompt
    first. A part is `{"type": "text", "content"}`, `{"type": "tool_call", "id", "name", "arguments"}`,
    `{"type": "tool_call_response", "id", "response"}` or, unchanged, any other type.
    Other steps hold parsed JSON or text. `None` always means "not recorded".
    """

    trace_id: str
    span_id: str
    parent_span_id: str | None = None  # of the nearest step above
    kind: Kind
    name: str
    start_ns: int
    end_ns: int | None
    owner: str | None = None  # the node or agent that it ran in
    model: str | None = None
    response_model: str | None = None
    provider: str | None = None
    parameters: dict[str, Any] = {}
    tools: list[Any] = []
    input: Any = None
    output: Any = None
    error: str | None = None
    call_id: str | None = None  # a tool call's id, or a model response's
    requested_by: str | None = None  # key of the model step that asked for this tool call
    batch: str | None = None  # siblings in one batch have no order among themselves
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cost_usd: float | None = None
    user_id: str | None = None
    session_id: str | None = None
    origin: str = "live"
    producer: str = ""  # the instrumentation scope
    dialect: str = ""  # the convention that it was read by
    gaps: dict[str, str] = {}  # "input" or "output" -> why it is unknown, and the mend

    @property
    def key(self) -> str:
        return self.trace_id + self.span_id

    @property
    def parent_key(self) -> str | None:
        return self.trace_id + self.parent_span_id if self.parent_span_id else None

    @property
    def is_container(self) -> bool:
        return self.kind in CONTAINERS

    @property
    def until_ns(self) -> int:
        """The end, or the start for a step that never ended."""
        end = self.end_ns or 0
        return end if end > self.start_ns else self.start_ns


class Totals(Struct):
    """What trials used. The cost is `None` when any model's price is unknown."""

    steps: float = 0
    tokens: float = 0
    cost_usd: float | None = 0.0
    duration_ns: float = 0

    def plus(self, other: "Totals", weight: float = 1) -> "Totals":
        cost = None
        if self.cost_usd is not None and other.cost_usd is not None:
            cost = self.cost_usd + other.cost_usd * weight
        return Totals(
            self.steps + other.steps * weight,
            self.tokens + other.tokens * weight,
            cost,
            self.duration_ns + other.duration_ns * weight,
        )


class TrialInfo(Struct, kw_only=True):
    """What is known of a trial without its steps."""

    id: str
    trace_id: str
    case_name: str
    named: bool  # by a person; otherwise the name was made from the input
    case_input: str = ""
    outcome: Outcome | None = None
    start_ns: int
    end_ns: int
    clocks: list[tuple[int, int]] = []  # other stretches that count as "now": a replay's recording
    utc_offsets: list[int] = []  # in seconds, of the machines that recorded it, where they are known
    replayed: bool = False
    totals: Totals
    commits: list[str] = []
    losses: list[str] = []  # why whole steps may be missing, and the mend


class Trial(Struct):
    """One attempt at a case. Steps are in start order, and a parent comes before its children."""

    info: TrialInfo
    steps: list[Step]


class Digest(Struct):
    """A trial's masked content as hashes, so that equal trials are compared without reading them."""

    info: TrialInfo
    fingerprint: bytes
    ids: bytes  # for each masked id, a hash of it and of the label that it hashed under
    complete: bool
    masked: int
    redacted: int
    tools: list[str]  # called or defined
    prompts: list[bytes]
    is_bare_call: bool = False  # one tool call that nothing ties to a case


@dataclass
class Side:
    """One side of a comparison. `load` gives the trials with the ids asked for, in any order."""

    name: str
    digests: Sequence[Digest]
    load: Callable[[Sequence[str]], Iterable[Trial]]
    losses: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # how the recorded command failed
    commits: list[str] = field(default_factory=list)
