"""What a comparison of two populations adds to a `Comparison`.

Comparisons are stored as JSON, so a new field needs a default.
"""

from typing import Literal

from msgspec import Struct

SideName = Literal["baseline", "candidate"]
Unit = Literal["rate", "seconds", "tokens", "usd", "steps"]
SIDES: tuple[SideName, SideName] = "baseline", "candidate"


class Example(Struct, kw_only=True):
    """A trial, and the step of it that shows a cause."""

    side: SideName
    case_name: str
    trace_id: str
    span_id: str


class Measure(Struct, kw_only=True):
    """A rate or a mean that differs between the sides by more than chance."""

    what: str
    unit: Unit
    baseline: float
    candidate: float
    interval: tuple[float, float]  # 95%, for candidate minus baseline
    p_value: float  # corrected for the number of tests
    baseline_trials: int  # the trials in which it could be measured
    candidate_trials: int


class Period(Struct, kw_only=True):
    """The value of a cause's first measure in the trials that began in one stretch of time."""

    side: SideName
    start_ns: int
    end_ns: int
    trials: int
    value: float
    example: Example | None = None


class Evidence(Struct, kw_only=True):
    summary: str  # the words that follow the step's name in a headline, such as "fails more often"
    measures: list[Measure]
    removed: list[str] = []  # text that only the baseline has
    added: list[str] = []
    examples: list[Example] = []
    timeline: list[Period] = []


class Population(Struct, kw_only=True):
    source: str  # the name of the run, baseline or file, without the part that was chosen
    trials: int
    start_ns: int | None = None  # when the first and the last trial began
    end_ns: int | None = None


class Populations(Struct, kw_only=True):
    """The two sides, the tests that were run, and the smallest shifts that those could have seen."""

    baseline: Population
    candidate: Population
    alpha: float
    tests: int
    # Each rate would have been seen four times in five. It is None if there are too few trials.
    detectable_from_2_percent: float | None = None
    detectable_from_50_percent: float | None = None
