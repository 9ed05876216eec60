"""Words the failure of a `replay` block. Its user sees only the exception, so that holds the whole report."""

import copy

from otelreplay.baselines.folders import find_baseline
from otelreplay.comparison.engine import failure_reason
from otelreplay.model.call import Miss
from otelreplay.model.comparison import Comparison
from otelreplay.playback.errors import TrajectoryDivergenceError
from otelreplay.reports.comparison import comparison_text
from otelreplay.reports.terminal import plain_text
from otelreplay.runner.recording import describe_error

_WIDTH = 120


def failure_text(comparison: Comparison, misses: list[Miss]) -> str:
    shown, source = copy.copy(comparison), comparison.baseline
    headline = misses[0].problem if misses else f"the replay of '{source}' did not pass"
    if comparison.replay:
        shown.replay = copy.copy(comparison.replay)
        shown.replay.misses = [miss.text(_as_argument) for miss in misses]
    if misses:  # the block raised because of the miss, so saying that it raised adds nothing
        own_error = failure_reason(comparison.candidate, describe_error(TrajectoryDivergenceError))
        shown.reasons = [why for why in comparison.reasons if why != own_error]
    lines = [headline, "", plain_text(comparison_text(shown, _WIDTH)), ""]
    if comparison.verdict == "fail":
        if not comparison.divergences and any(not case.candidate_trials for case in comparison.cases):
            lines.append("If the block runs only some of the cases, name them with case=.")
        saving = f", and run `otelreplay baseline set {source} RUN`" if find_baseline(source) else ""
        lines.append(f"If the change is intended, record the agent again{saving}.")
    return "\n".join(lines).rstrip()


def _as_argument(name: str, value: str) -> str:
    """Spells a replay option as `otelreplay.replay` takes it."""
    return f'{name}="{value}"' if value else name
