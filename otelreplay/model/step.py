"""Steps and trials, which give spans one shape whatever produced them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from msgspec import Struct

Kind = Literal["llm", "tool", "retrieval", "embedding", "agent", "workflow"]
Outcome = Literal["pass", "fail"]
CONTAINERS = ("agent", "workflow")
# The values of a source that a step's own fields do not hold, by facet and then by dotted path.
Extras = dict[str, dict[str, Any]]


class Step(Struct, kw_only=True):
    """One logical action.

    A model step's input and output are lists of `{"role", "parts"}` messages, the system prompt
    first. A part is `{"type": "text", "content"}`, `{"type": "tool_call", "id", "name", "arguments"}`,
    `{"type": "tool_call_response", "id", "response"}` or, unchanged, any other type. A tool that the
    provider runs has `server_tool_call` and `server_tool_call_response` parts.
    Other steps hold parsed JSON or text. `None` always means "not recorded".
    """

    trace_id: str
    span_id: str
    parent_span_id: str | None = None  # the span of the nearest ancestor that is a step
    kind: Kind
    name: str
    start_ns: int
    end_ns: int | None
    owner: str | None = None  # the graph node or agent that the step ran in
    model: str | None = None
    response_model: str | None = None
    provider: str | None = None
    parameters: dict[str, Any] = {}
    tools: list[Any] = []
    input: Any = None
    output: Any = None
    error: str | None = None
    finish: str | None = None  # why an answer ended, unless that is an ordinary reason
    paused: bool = False  # The step stopped to wait, for example for a person's approval.
    continues: str | None = None  # the id of the earlier response that a request builds on
    call_id: str | None = None  # a tool call's id, or a model response's
    requested_by: str | None = None  # key of the model step that asked for this tool call
    batch: str | None = None  # The order of siblings in one batch does not matter.
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    cache_write_1h_tokens: int | None = None  # the part of those that is kept for an hour, and costs more
    cost_usd: float | None = None
    user_id: str | None = None
    session_id: str | None = None
    thread_id: str | None = None  # the id of the step's conversation
    origin: str = "live"
    is_new_kind: bool = False  # The first release did not intercept its exact call.
    producer: str = ""  # the instrumentation scope
    dialect: str = ""  # the name of the dialect that read the span
    gaps: dict[str, str] = {}  # "input" or "output" -> why it is unknown, and the fix
    partial: list[str] = []  # the keys of `gaps` for which only a part is unknown
    extras: dict[str, Extras] = {}  # by source; a source is compared only if both sides have it
    exact: "Step | None" = None  # a model call as it was sent and answered, where `record` saw it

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
    def failure(self) -> str | None:
        """Why the step did not complete: its error, or a pause."""
        return "it was paused" if self.paused else self.error

    @property
    def until_ns(self) -> int:
        """The end time, or the start time of a step that never ended."""
        end = self.end_ns or 0
        return end if end > self.start_ns else self.start_ns


class Totals(Struct):
    """The resources that trials used. The cost is `None` if any model's price is unknown."""

    steps: float = 0
    tokens: float = 0
    cost_usd: float | None = 0.0
    duration_ns: float = 0
    uncounted: float = 0  # the model calls that lack a token count, which makes `tokens` a lower bound

    def plus(self, other: "Totals", weight: float = 1) -> "Totals":
        cost = None
        if self.cost_usd is not None and other.cost_usd is not None:
            cost = self.cost_usd + other.cost_usd * weight
        return Totals(
            self.steps + other.steps * weight,
            self.tokens + other.tokens * weight,
            cost,
            self.duration_ns + other.duration_ns * weight,
            self.uncounted + other.uncounted * weight,
        )


class Turn(Struct, array_like=True):
    """One of the traces, or local roots, that were joined into a trial."""

    id: str
    trace_id: str
    start_ns: int
    end_ns: int


class TrialInfo(Struct, kw_only=True):
    """A trial's metadata, without its steps."""

    id: str
    trace_id: str
    case_name: str
    named: bool  # The user named the case; otherwise its name comes from the input.
    is_whole: bool = False  # It is a `case()` block or a test, so no other trace continues it.
    process: str = ""  # the process in which the trial began, if known
    turns: list[Turn] = []  # empty for a trial of one trace
    case_input: str = ""
    outcome: Outcome | None = None
    start_ns: int
    end_ns: int
    clocks: list[tuple[int, int]] = []  # more periods that count as "now", such as a replay's recording
    utc_offsets: list[int] = []  # in seconds, of the machines that recorded it, where they are known
    secrets_only: bool = False  # A span says that redaction replaced only secrets.
    replayed: bool = False
    totals: Totals
    commits: list[str] = []
    losses: list[str] = []  # why whole steps may be missing, and the fix

    @property
    def stretches(self) -> list[tuple[int, int]]:
        """The periods that count as "now". They exclude the wait between two turns."""
        own = [(turn.start_ns, turn.end_ns) for turn in self.turns] or [(self.start_ns, self.end_ns)]
        return [*own, *self.clocks]


class Trial(Struct):
    """One attempt at a case. Steps are in start order, and a parent comes before its children."""

    info: TrialInfo
    steps: list[Step]


class TrialDigest(Struct):
    """A trial's masked content as hashes, so that equal trials are compared without reading them."""

    info: TrialInfo
    fingerprint: bytes
    ids: bytes  # for each masked id, a hash of the id and of the label that replaced it
    complete: bool
    masked: int
    redacted: int
    tools: list[str]  # the names of the tools that were called or defined
    prompts: list[bytes]
    opening: bytes = b""  # a hash of how the trial began; empty if that does not identify its task
    script: bytes = b""  # a hash of what the user said in all turns
    is_bare_call: bool = False  # The trial is one tool call that belongs to no case.


@dataclass
class Side:
    """One side of a comparison. `load` returns the trials with the given ids, in any order."""

    name: str
    digests: Sequence[TrialDigest]
    load: Callable[[Sequence[str]], Iterable[Trial]]
    losses: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)  # how the recorded command failed
    commits: list[str] = field(default_factory=list)
