"""The result of comparing a baseline with a candidate. Reports render it, and decide nothing themselves.

Comparisons are stored as JSON, so a new field needs a default.
"""

from typing import Any, Literal, get_args

from msgspec import Struct, field

from otelreplay.model.step import Kind, Totals
from otelreplay.model.unpaired import Evidence, Populations

Verdict = Literal["pass", "fail", "inconclusive"]
Level = Literal["exact", "meaning", "actions", "effects"]
Role = Literal["root_cause", "cascade"]
# A variation is another answer to the same request, with nothing to show that it is more than chance.
Nature = Literal["change", "variation"]
LinkKind = Literal["data", "control", "repeat", "parent", "inferred"]
Change = Literal[
    "added", "removed", "prompt", "model", "parameters", "tools", "input", "error", "output", "order"
]
Proof = Literal["confirmed", "refuted", "undecided"]
LEVELS: tuple[Level, ...] = get_args(Level)
CHANGES: tuple[Change, ...] = get_args(Change)


class Field(Struct, omit_defaults=True):
    """One changed value. `absent` names the side that lacks the field, as opposed to holding null."""

    path: str
    baseline: Any
    candidate: Any
    absent: Literal["baseline", "candidate"] | None = None


class Divergence(Struct, kw_only=True):
    """One step that differs between a baseline trial and a candidate trial."""

    case_name: str
    baseline_trace_id: str | None
    candidate_trace_id: str | None
    baseline_span_id: str | None
    candidate_span_id: str | None
    kind: Kind
    name: str
    change: Change
    role: Role
    link: LinkKind | None = None
    caused_by: list[str] = []
    fails: bool = True
    similarity: float = 0.0
    fields: list[Field] = []
    dies_out: bool = False  # Its input changed, its output did not, and no later step was affected.
    cause: int | None = None  # a root cause's index in `Comparison.causes`
    proof: Proof | None = None  # what `confirm` found for a root cause or an inferred link
    nature: Nature | None = None  # None for a cascade

    def __post_init__(self) -> None:
        if self.role == "root_cause" and self.nature is None:
            self.nature = "change"  # until something shows that it may be chance

    @property
    def span_id(self) -> str:
        """The id by which `caused_by` refers to this step."""
        return self.candidate_span_id or self.baseline_span_id or ""


class Shift(Struct, kw_only=True):
    """A difference between many trials that chance does not explain."""

    measure: str
    baseline: float
    candidate: float
    interval: tuple[float, float]  # 95%, for candidate minus baseline
    p_value: float  # corrected for the number of tests
    case_name: str | None = None  # None when pooled over all cases


class Cause(Struct, kw_only=True):
    """A root cause, grouped over all the cases in which it occurs."""

    kind: str
    name: str
    change: str
    cases: int
    fails: bool = True
    example_case: str | None = None
    example_span_id: str | None = None
    shift: Shift | None = None
    proof: Proof | None = None
    proof_reason: str | None = None  # what the rerun showed, or the call that left it undecided
    nature: Nature = "change"
    prompt: str | None = None  # an excerpt of the system prompt, if another cause would read the same
    evidence: Evidence | None = None  # only in a comparison of populations, where `cases` counts trials
    effects: "list[Cause]" = []  # the shifts of a population that follow from this one


class RowStep(Struct, kw_only=True, omit_defaults=True):
    span_id: str
    kind: Kind
    name: str
    depth: int
    start_ns: int  # since its trial began
    duration_ns: int | None
    failed: bool = False


class Row(Struct):
    """Two aligned steps, or a step on one side only."""

    baseline: RowStep | None
    candidate: RowStep | None


class CaseResult(Struct, kw_only=True):
    case_name: str
    verdict: Verdict
    reason: str | None = None
    baseline_trials: int = 0
    candidate_trials: int = 0
    matching_steps: int = 0
    matching_names: list[str] = []  # the first few matching steps' names, if the case diverged
    paired_with: str | None = None  # the candidate's name, when paired by similar input
    rows: list[Row] = []  # the aligned steps of a diverged case, from the pair of trials that shows it best


class Statistics(Struct, kw_only=True):
    """Describes the statistical tests that were run, and the smallest change that they could detect."""

    alpha: float
    tests: int
    permutations: int
    detectable: float | None  # the smallest pooled change in a rate that would have failed
    baseline_pass_k: list[float] = []  # pass^1, pass^2, ...
    candidate_pass_k: list[float] = []


class ReplayStats(Struct, kw_only=True):
    """How the candidate's calls were answered, when it is a replay of the baseline."""

    mode: str
    hits: int = 0
    live_calls: int = 0
    unused: int = 0
    cost_saved_usd: float | None = None
    reconstructed: bool = False
    misses: list[str] = []  # each may have several lines
    hosts: list[str] = []  # each HOST:PORT that the replay reached


class Comparison(Struct, kw_only=True):
    id: str = ""
    created: str = ""
    baseline: str
    candidate: str
    verdict: Verdict
    level: Level
    reasons: list[str] = []  # reasons for the verdict that belong to no single case
    warnings: list[str] = []
    causes: list[Cause] = []
    cases: list[CaseResult] = []
    divergences: list[Divergence] = []
    baseline_totals: Totals = field(default_factory=Totals)
    candidate_totals: Totals = field(default_factory=Totals)
    masked: int = 0
    redacted: int = 0
    suggested_masks: list[str] = []
    statistics: Statistics | None = None
    not_exercised: int = 0  # baseline steps beneath a replayed tool
    replay: ReplayStats | None = None
    smallest_set: list[int] | None = None  # indexes in `causes`; undoing these makes the cases pass
    reruns: int = 0
    populations: Populations | None = None  # only if the sides were compared unpaired


def worst(verdicts: list[Verdict]) -> Verdict:
    return "fail" if "fail" in verdicts else "inconclusive" if "inconclusive" in verdicts else "pass"
