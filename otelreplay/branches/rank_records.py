"""Keeps what `rank` found for a run, for the tree of branches. No later `compare` changes it."""

from contextlib import suppress

from msgspec import Struct

from otelreplay.branches.branch_records import read_record, write_record
from otelreplay.model.checks import CheckResult
from otelreplay.model.comparison import Divergence, Level, Verdict
from otelreplay.model.step import Totals
from otelreplay.store.root import Run

FORMAT = 1
_FILE = "ranked.json"


class Ranked(Struct, kw_only=True):
    rank: int = 0  # the rank within its case; tied trials share a rank
    source: str
    trial: str
    case_name: str
    verdict: Verdict = "pass"
    closeness: float | None = None  # the share of calls that do not fail against the baseline
    checks_passed: int | None = None
    checks: int | None = None
    totals: Totals
    reason: str | None = None  # why the trial stopped, or could not be judged
    failed_check: CheckResult | None = None  # the first check that failed
    failed_step: Divergence | None = None  # the first step that failed
    root_cause: Divergence | None = None  # the root cause of `failed_step`
    comparison: str | None = None  # the comparison's id, if it was stored


class Ranking(Struct, kw_only=True):
    """A run's result in one `rank` command, and what it was measured against."""

    format: int
    created: str  # the same for all the runs that were ranked together
    baseline: str | None
    level: Level
    checks: list[str]  # the YAML files, as they were given
    trials: int  # how many trials of the case were ranked
    row: Ranked

    @property
    def measure(self) -> str:
        parts = [] if self.baseline is None else [f"against {self.baseline} at level {self.level}"]
        if self.checks:
            parts.append(f"by the checks of {', '.join(self.checks)}")
        return " and ".join(parts)

    @property
    def score(self) -> str:
        row = self.row
        parts = [] if row.closeness is None else [f"{percent(row.closeness)} close"]
        if row.checks:
            parts.append(f"{row.checks_passed} of {row.checks} checks")
        return ", ".join(parts)


def percent(share: float) -> str:
    """Rounds down, so that only a trial in which nothing fails shows 100%."""
    return f"{int(share * 100 + 1e-6)}%"


def read_ranking(run: Run) -> Ranking | None:
    return read_record(run.path / _FILE, Ranking, FORMAT)


def write_ranking(run: Run, ranking: Ranking) -> None:
    with suppress(OSError):  # A store that is read-only can still be ranked.
        write_record(run.path / _FILE, ranking)
