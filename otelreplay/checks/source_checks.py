"""Checks that compare a trial with another source: a baseline, or a golden trial."""

import os
from collections import Counter
from pathlib import Path
from typing import Any, ClassVar

from msgspec.structs import replace

from otelreplay.checks.arguments import same
from otelreplay.checks.base import BadArgument, Check, Share, has_steps, with_faults
from otelreplay.checks.code import folders_from
from otelreplay.checks.controls import TEVV
from otelreplay.checks.evidence import Evidence, Unknown, described, known, shown, without_judges
from otelreplay.checks.faults import low_score, measured, steady
from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.rules import Rules
from otelreplay.model.checks import CheckResult
from otelreplay.model.comparison import Comparison, Level
from otelreplay.model.errors import OtelreplayError, did_you_mean
from otelreplay.model.step import Step, Trial
from otelreplay.reports.comparison import comparison_text
from otelreplay.reports.terminal import plain_text
from otelreplay.runner.comparing import side_of_trials
from otelreplay.runner.sources import open_source, trials_of
from otelreplay.settings import Settings


def located(source: str | os.PathLike[str], folder: Path | None) -> str | os.PathLike[str]:
    """Looks for a trace file that a case names in the case's folder, and then in the folders above."""
    homes = folders_from(folder) if folder and ("/" in str(source) or ".json" in str(source)) else []
    return next((home / source for home in homes if os.path.exists(home / source)), source)


def read_trials(source: str | os.PathLike[str], settings: Settings) -> tuple[list[Trial], list[str]]:
    """Returns the trials in start order, and the source's known losses."""
    with open_source(source, settings) as opened:
        return sorted(trials_of(opened), key=lambda trial: trial.info.start_ns), opened.run.notes("loss")


def same_case(trials: list[Trial], name: str, given: str) -> list[Trial]:
    """Finds a case's trials by name. Unnamed trials match by their input, or if they are the only case."""
    unnamed = [trial for trial in trials if not trial.info.named]
    return (
        [trial for trial in trials if trial.info.case_name == name]
        or [trial for trial in unnamed if given and trial.info.case_input == given]
        or (unnamed if len({trial.info.case_name for trial in trials}) == 1 else [])
    )


def compare_trial(
    name: str, olds: list[Trial], new: Trial, settings: Settings, losses: list[str]
) -> Comparison:
    rules = Rules(settings)

    def as_one_case(trials: list[Trial]) -> list[Trial]:
        case = new.info.case_name
        own = {t.info.id: replace(without_judges(t), info=replace(t.info, case_name=case)) for t in trials}
        return list(own.values())

    baseline = side_of_trials(name, as_one_case(olds), rules)
    baseline.losses = losses
    return compare_sides(baseline, side_of_trials("this trial", as_one_case([new]), rules), rules)


def _others(key: str, source: Any, trial: Evidence) -> tuple[Trial, list[Trial], list[str]]:
    if (own := trial.trial) is None:
        raise Unknown("a plain text has no steps; run this check on a trial")
    if isinstance(given := getattr(source, "trial", source), Trial):
        return own, [given], []
    try:
        trials, losses = read_trials(located(source, trial.folder), trial.settings)
    except OtelreplayError as error:
        raise BadArgument(key, str(error)) from error
    names = {other.info.case_name for other in trials}
    found = same_case(trials, own.info.case_name, trial.input)
    if not found and not (len(names) == 1 and (key == "golden" or not own.info.named)):
        hint = did_you_mean(own.info.case_name, names) or "; record it"
        raise Unknown(f"'{source}' has no case '{own.info.case_name}'{hint}")
    return own, found or trials, losses


def _check_source(key: str, source: Any) -> None:
    is_trial = hasattr(type(source), "trial") or "trial" in getattr(source, "__dict__", ())
    if not (is_trial or isinstance(source, str | os.PathLike | Trial)):
        raise BadArgument(key, "name a baseline, a run or a trace file")


class NoRegression(Check):
    baseline: Any = None  # in a case, the default is the case's own baseline
    level: Level | None = None
    controls = (TEVV,)

    def __post_init__(self) -> None:
        if self.baseline is not None:
            _check_source("baseline", self.baseline)

    def evaluate(self, trial: Evidence) -> CheckResult:
        if self.baseline is None:
            raise BadArgument("baseline", "no_regression needs a baseline; name one")
        own, olds, losses = _others("baseline", self.baseline, trial)
        name = os.fspath(self.baseline) if isinstance(self.baseline, str | os.PathLike) else "baseline"
        return self.result_of(compare_trial(name, olds, own, self.at_level(trial.settings), losses))

    def at_level(self, settings: Settings) -> Settings:
        return replace(settings, level=self.level or settings.level)

    def result_of(self, comparison: Comparison) -> CheckResult:
        if comparison.verdict == "pass":
            return self.passed()
        report = plain_text(comparison_text(comparison, 100))
        if comparison.verdict != "fail":
            return self.inconclusive(report)
        return with_faults(self.failed(report), regression_faults(comparison))


def regression_faults(comparison: Comparison) -> list[str]:
    """Lists which steps changed, how often, and a tool's new values. A model's wording is left out."""
    failing = [it for it in comparison.divergences if it.fails]
    counts = Counter(f"{it.kind} {it.name} {it.change}" for it in failing)
    causes = {f"{it.kind} {it.name} {it.change}" for it in comparison.causes if it.fails}
    values = [
        steady(f"tool {it.name} has {shown(field.candidate)} as its {field.path}")
        for it in failing
        if it.kind == "tool"
        for field in it.fields
    ]
    return sorted([*{*counts, *causes}, *(measured(*item) for item in counts.items()), *values])


class _ToolScore(Check):
    golden: Any
    min: Share = 1.0
    args: bool = False
    controls = (TEVV,)
    _penalised: ClassVar[tuple[str, ...]] = ("missing", "extra")  # the kinds of call that lower the score

    def __post_init__(self) -> None:
        _check_source("golden", self.golden)
        if self.min == 0:
            raise BadArgument("min", "every score reaches 0, so it could not fail; raise it")

    def score(self, shared: int, made: int, wanted: int) -> float:
        raise NotImplementedError

    def evaluate(self, trial: Evidence) -> CheckResult:
        made, missing, extra = trial.runs_of(), self._golden(trial), []
        wanted = len(missing)
        for call in made:
            match = next((at for at, other in enumerate(missing) if self._alike(call, other)), None)
            if match is None:
                extra.append(call)
            else:
                del missing[match]
        score = self.score(len(made) - len(extra), len(made), wanted) if made and wanted else 0.0
        score = score if made or wanted else 1.0
        if score >= self.min:
            return self.passed(f"scored {score:.2f}", score=score)
        lists = (("missing", missing), ("extra", extra))
        why = "".join(f"; {word}: {', '.join(map(described, it[:5]))}" for word, it in lists if it)
        result = self.failed(
            f"scored {score:.2f}, under {self.min:g}{why}", next(iter(extra), None), score=score
        )
        faults = [f"{call.name} is {word}" for word, it in lists if word in self._penalised for call in it]
        return with_faults(result, [low_score(score, self.min), *faults])

    def _golden(self, trial: Evidence) -> list[Step]:
        _, (golden, *_), losses = _others("golden", self.golden, trial)
        trial.doubts += [f"the golden trial is incomplete: {loss}" for loss in (*losses, *golden.info.losses)]
        if not has_steps(held := Evidence(golden, doubts=trial.doubts)):
            raise Unknown("the golden trial has no model or tool call; record it again")
        return held.calls_to()

    def _alike(self, call: Step, other: Step) -> bool:
        return call.name == other.name and (
            not self.args or same(known(call, "input"), known(other, "input"))
        )


class ToolPrecision(_ToolScore):
    _penalised = ("extra",)

    def score(self, shared: int, made: int, wanted: int) -> float:
        return shared / made


class ToolRecall(_ToolScore):
    _penalised = ("missing",)

    def score(self, shared: int, made: int, wanted: int) -> float:
        return shared / wanted


class ToolF1(_ToolScore):
    def score(self, shared: int, made: int, wanted: int) -> float:
        return 2 * shared / (made + wanted)
