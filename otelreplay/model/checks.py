"""The results of checks, as plain values. Reports render these values and never change a verdict.

Results are stored as JSON, and read again by `test --since`: a new field needs a default.
"""

from msgspec import Struct

from otelreplay.model.comparison import Comparison, Verdict

FORMAT = 1


class CheckResult(Struct, kw_only=True):
    check: str  # its name, such as `arg_lte`
    label: str  # the name with its arguments
    verdict: Verdict
    reason: str = ""  # may have several lines
    score: float | None = None
    span_id: str | None = None  # of the offending step
    step: str | None = None  # that step, in words
    calls: list[str] = []  # the tool calls that were made, when it did not pass
    controls: list[str] = []  # the compliance controls that it gives evidence for
    line: int | None = None  # in the case file
    trials: int = 1
    passes: int = 0
    faults: list[str] = []  # every violation; under `--since`, a new or larger one fails the run
    known: bool = False  # it failed in the earlier run too, so it does not fail this one


class CaseRun(Struct, kw_only=True):
    case_name: str
    file: str
    line: int
    verdict: Verdict
    checks: list[CheckResult]
    answer: str | None = None  # of the last trial
    seconds: float = 0.0
    warnings: list[str] = []
    comparison: Comparison | None = None  # the reported trial compared with the baseline
    recorded: bool = False  # whether its baseline was written


class SuiteRun(Struct, kw_only=True):
    format: int
    verdict: Verdict
    cases: list[CaseRun]
    run: str = ""
    since: str | None = None
