"""Why a `replay` block failed. The exception is all that its user sees, so it holds the whole report."""

import copy
import re

from otelreplay.baselines.folders import find_baseline
from otelreplay.model.comparison import Comparison
from otelreplay.playback.errors import TrajectoryDivergenceError
from otelreplay.reports.comparison import comparison_text
from otelreplay.reports.terminal import plain_text

_WIDTH = 120


def failure_text(comparison: Comparison) -> str:
    shown, source = copy.copy(comparison), comparison.baseline
    headline = f"the replay of '{source}' did not pass"
    if comparison.replay and (misses := comparison.replay.misses):
        shown.replay = copy.copy(comparison.replay)
        shown.replay.misses = [_in_python_words(miss) for miss in misses]
        shown.reasons = [why for why in comparison.reasons if TrajectoryDivergenceError.__name__ not in why]
        headline = misses[0].partition("\n")[0]
    lines = [headline, "", plain_text(comparison_text(shown, _WIDTH)), ""]
    if comparison.verdict == "fail":
        if not comparison.divergences and any(not case.candidate_trials for case in comparison.cases):
            lines.append("If the block runs only some of the cases, name them with case=.")
        saving = f", and run `otelreplay baseline set {source} RUN`" if find_baseline(source) else ""
        lines.append(f"If the change is intended, record the agent again{saving}.")
    return "\n".join(lines).rstrip()


def _in_python_words(miss: str) -> str:
    """Its last line advises flags of `otelreplay replay`."""
    rest, newline, advice = miss.rpartition("\n")
    advice = re.sub(r"--(mode|live) (.+)$", r'\1="\2"', advice).replace("--strict-order", "strict_order")
    return rest + newline + advice
