"""Chooses the reruns: a control, each change, each variation, and then sets of causes, within a limit."""

from collections.abc import Callable, Sequence
from itertools import combinations, count

from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.rules import Rules
from otelreplay.confirmation.pairs import Recordings
from otelreplay.confirmation.proofs import link_proof, proof_of, step_proof
from otelreplay.confirmation.reruns import Rerun, Rerunner
from otelreplay.model.comparison import Comparison, Proof
from otelreplay.model.errors import OtelreplayError
from otelreplay.playback.plan import Policy
from otelreplay.runner.comparing import side_of
from otelreplay.runner.recording import check_command
from otelreplay.runner.replays.launching import Launcher
from otelreplay.runner.replays.replay_stats import refuse_unguarded
from otelreplay.runner.sources import open_source, trials_of
from otelreplay.settings import Settings
from otelreplay.store.calls import read_calls
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run
from otelreplay.store.sql.history import save_comparison

_MOST_SETS = 10_000  # how many sets of causes the search for a smaller one looks at


def confirm(
    baseline: str,
    candidate: str,
    command: Sequence[str],
    policy: Policy,
    settings: Settings,
    *,
    case: str | None = None,
    max_reruns: int = 20,
    timeout: float = 300,
    keep: bool = False,
    progress: Callable[[str], None] = lambda _: None,
    launcher: Launcher | None = None,
) -> Comparison:
    check_command(command)
    launcher = launcher or Launcher()
    rules, store_root, numbers = Rules(settings, case_glob=case), open_store(settings.store), count(1)
    with open_source(baseline, settings) as old, open_source(candidate, settings) as new:
        comparison = compare_sides(side_of(old, rules), side_of(new, rules), rules)
        sides = [(trials_of(source), read_calls(source.run)) for source in (old, new)]
        failures = [source.run.notes("failure") for source in (old, new)]

    def keep_as() -> Run | None:
        free = (run for number in numbers if not (run := store_root.run(f"rerun-{number}")).exists())
        return next(free) if keep else None

    if comparison.verdict != "fail" or not comparison.causes:
        comparison.warnings.append("no cause makes the comparison fail, so nothing was run again")
    else:
        for trials, calls in sides:
            refuse_unguarded(trials, calls, policy, launcher.how_to_hold)
        launcher.check(command, *sides[1])
        recordings = Recordings(comparison, sides, policy, settings)
        runner = Rerunner(recordings, rules, command, timeout, failures, keep_as, launcher)
        _Search(comparison, runner, max_reruns, progress).run()
    save_comparison(store_root, comparison)
    return comparison


class _Search:
    def __init__(
        self, comparison: Comparison, runner: Rerunner, limit: int, progress: Callable[[str], None]
    ) -> None:
        self._comparison, self._runner, self._limit, self._progress = comparison, runner, limit, progress
        self._reruns: dict[frozenset[int], Rerun] = {}
        self._obstacles = {at: runner.recordings.obstacle(at) for at in range(len(comparison.causes))}
        self._open = frozenset(at for at, obstacle in self._obstacles.items() if obstacle is None)
        self._changes = frozenset(at for at in self._open if comparison.causes[at].nature != "variation")

    def run(self) -> None:
        comparison, symptoms = self._comparison, self._runner.symptoms
        invalid = self._run_control() if self._open else None
        if self._open and invalid is None:
            for cause in sorted(self._changes):
                self._run(frozenset({cause}))
            if self._changes != self._open:  # Many variations could use up the limit before this is tried.
                self._run(self._changes)
            for cause in sorted(self._open - self._changes):
                self._run(frozenset({cause}))
            self._find_smallest()
            if any(
                step.after & self._open and not self._step_proof(*step.causes)
                for step in self._runner.one_sided
            ):
                self._run(self._open)
            for cause in sorted(self._open - self._having("confirmed", "refuted")):
                if self._run(self._open):
                    self._run(self._open - {cause})
        for at, found in enumerate(comparison.causes):
            if why := self._obstacles[at] or invalid:
                decided = None if invalid else self._step_proof(at)
                found.proof, found.proof_reason = decided or ("undecided", why)
            else:
                found.proof, found.proof_reason = proof_of(at, symptoms, self._reruns)
        links = {id(s.divergence): s for s in symptoms if s.divergence and s.divergence.link == "inferred"}
        for divergence in comparison.divergences:
            if divergence.cause is not None:
                divergence.proof = comparison.causes[divergence.cause].proof
            elif id(divergence) in links:
                divergence.proof = "undecided" if invalid else link_proof(links[id(divergence)], self._reruns)
        comparison.reruns = len(self._reruns)

    def _step_proof(self, cause: int) -> tuple[Proof, str] | None:
        """Decides a cause that no answer can undo, if it is a step below a decision that can be put back."""
        steps = [step for step in self._runner.one_sided if cause in step.causes]
        above = frozenset(other for step in steps for other in step.after)
        # Another added or removed step cannot be put back, but it is in the code or follows from the rest.
        above -= {other for step in self._runner.one_sided for other in step.causes}
        return step_proof(steps, above, self._reruns) if above & self._open else None

    def _run_control(self) -> str | None:
        """Runs the control, and returns why it is invalid, if it is.

        If the command does not fail as the candidate did, undoing anything would seem to fix it.
        """
        control = self._run(frozenset())
        if control is None:
            raise OtelreplayError("--max-reruns must be 1 or more")
        if why := control.fault or (control.miss and control.miss.problem):
            return f"with nothing undone, {why}"
        if other := next((s for s in self._runner.symptoms if control.state(s) != "stays"), None):
            return (
                f"with nothing undone, {other.name} does not fail in case '{other.pair.case}' as it did; "
                "the command must run the candidate's code, once for each case"
            )
        return None if self._runner.symptoms else "no single step fails, so a rerun has nothing to show"

    def _run(self, undone: frozenset[int]) -> Rerun | None:
        """Runs the agent once for each set of causes. Returns `None` once the limit is reached."""
        is_stopped = any(rerun.escaped for rerun in self._reruns.values())
        if undone not in self._reruns and len(self._reruns) < self._limit and not is_stopped:
            names = ", ".join(self._comparison.causes[at].name for at in sorted(undone)) or "nothing"
            self._progress(f"Rerun {len(self._reruns) + 1} of at most {self._limit}: undoing {names}")
            self._reruns[undone] = self._runner.rerun(undone)
        return self._reruns.get(undone)

    def _passes(self, undone: frozenset[int]) -> bool:
        return not self._must_fail(undone) and (rerun := self._run(undone)) is not None and rerun.passes

    def _must_fail(self, undone: frozenset[int]) -> bool:
        """True if a rerun that undid these causes, and perhaps more, still showed a symptom."""
        return any(
            undone <= more and "stays" in rerun.states.values() for more, rerun in self._reruns.items()
        )

    def _having(self, *proofs: str) -> frozenset[int]:
        return frozenset(
            at for at in self._open if proof_of(at, self._runner.symptoms, self._reruns)[0] in proofs
        )

    def _find_smallest(self) -> None:
        warnings = self._comparison.warnings
        known = [undone for undone, rerun in self._reruns.items() if rerun.passes]
        guesses = [*known, self._having("confirmed"), self._open - self._having("refuted"), self._open]
        best = next((undone for undone in guesses if undone and self._passes(undone)), None)
        if best is None:
            why = "raise --max-reruns" if len(self._reruns) == self._limit else "see each cause"
            warnings.append(f"no set of causes was found whose undoing makes the cases pass; {why}")
            return
        for cause in sorted(best, reverse=True):
            best = best - {cause} if len(best) > 1 and self._passes(best - {cause}) else best
        smaller = (
            frozenset(c) for size in range(1, len(best)) for c in combinations(sorted(self._open), size)
        )
        is_sure = True
        for number, undone in enumerate(smaller):
            if number == _MOST_SETS:
                is_sure = False
                break
            if self._passes(undone):
                best = undone
                break
            is_sure = is_sure and self._must_fail(undone)
        self._report(best, is_sure)

    def _report(self, best: frozenset[int], is_sure: bool) -> None:
        comparison = self._comparison
        if any(case.verdict == "fail" and not case.candidate_trials for case in comparison.cases):
            comparison.warnings.append("the candidate lacks a case, and undoing a cause cannot bring it back")
        comparison.smallest_set = sorted(best)
        if not is_sure:
            comparison.warnings.append(
                "a smaller set could not be ruled out; --live or a higher --max-reruns may run it"
            )
        for at in sorted(self._reruns[best].ignored_causes):
            comparison.warnings.append(
                f"no recording has the edit of cause {at + 1} ({comparison.causes[at].name}) with the others "
                "undone, so that call, which comes after all that failed, was answered as in the baseline"
            )
