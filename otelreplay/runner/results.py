"""`otelreplay.compare()`, and what it returns."""

import os
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Literal

from otelreplay.model.comparison import Comparison, Level, Verdict
from otelreplay.model.errors import OtelreplayError
from otelreplay.reports.comparison import comparison_text
from otelreplay.reports.terminal import plain_text
from otelreplay.runner.comparing import compare_sources
from otelreplay.runner.selection import selections
from otelreplay.runner.showing import ShownTrial, compared_trial, example_trial
from otelreplay.settings import Settings, load_settings
from otelreplay.store.sql import tables
from otelreplay.unpaired.reports.text import unpaired_text

if TYPE_CHECKING:
    import polars as pl

_Source = str | os.PathLike[str]


class Result:
    """A stored comparison. Printing it gives the terminal's report, and a notebook shows the HTML one."""

    def __init__(
        self,
        comparison: Comparison,
        settings: Settings | None = None,
        sources: tuple[_Source, _Source] | None = None,
    ) -> None:
        self._comparison, self._settings = comparison, settings
        self._sources = sources or (comparison.baseline, comparison.candidate)

    @property
    def id(self) -> str:
        return self._comparison.id

    @property
    def verdict(self) -> Verdict:
        return self._comparison.verdict

    @property
    def causes(self) -> "pl.DataFrame":
        """One row a cause, the most harmful first."""
        import polars as pl

        if self._comparison.populations:
            from otelreplay.unpaired.reports.table import causes_table

            return pl.DataFrame(causes_table(self._comparison))
        return pl.DataFrame(tables.causes_table(self._comparison))

    @property
    def divergences(self) -> "pl.DataFrame":
        """One row a diverged step, with the columns of the `divergences` view."""
        import polars as pl

        return pl.DataFrame(tables.divergences_table([self._comparison]))

    def trial(self, case: str, *, side: Literal["baseline", "candidate"] = "candidate") -> ShownTrial:
        """Return a case's trial, to print or to display in a notebook. It is read from its source again."""
        if side not in ("baseline", "candidate"):
            raise OtelreplayError(f"{side!r} is not a side; give 'baseline' or 'candidate'")
        source = self._sources[side == "candidate"]
        if self._comparison.populations:
            return example_trial(self._comparison, case, side, source, self._settings or load_settings())
        return compared_trial(self._comparison, case, side, source, self._settings or load_settings())

    def __bool__(self) -> bool:
        """True only for a pass, so that `assert otelreplay.compare(...)` cannot pass wrongly."""
        return self.verdict == "pass"

    def __repr__(self) -> str:
        text = unpaired_text if self._comparison.populations else comparison_text
        return plain_text(text(self._comparison, width=100))

    def _repr_html_(self) -> str:
        from otelreplay.reports.html import comparison_fragment
        from otelreplay.unpaired.reports.html import unpaired_fragment

        return (unpaired_fragment if self._comparison.populations else comparison_fragment)(self._comparison)


def compare(
    baseline: str | os.PathLike[str],
    candidate: str | os.PathLike[str],
    *,
    store: str | os.PathLike[str] | None = None,
    level: Level | None = None,
    case: str | None = None,
    effects: Sequence[str] | None = None,
    threshold: float | None = None,
    unpaired: bool = False,
    baseline_where: str | None = None,
    candidate_where: str | None = None,
    split_at: str | datetime | None = None,
) -> Result:
    """Compare two runs, trace files or folders. An argument that is not given comes from the settings.

    With `unpaired`, the sides are two populations with no case in common. The last three arguments take a
    side from a part of its source, and then both sides may name the same source.
    """
    chosen = selections(baseline_where, candidate_where, split_at)
    patterns = None if effects is None else [effects] if isinstance(effects, str) else list(effects)
    settings = load_settings(store=store, level=level, effects=patterns, threshold=threshold)
    if unpaired:
        from otelreplay.runner.populations import compare_unpaired

        comparison = compare_unpaired(baseline, candidate, settings, case, chosen)
    else:
        comparison = compare_sources(baseline, candidate, settings, case, chosen)
    return Result(comparison, settings, (baseline, candidate))
