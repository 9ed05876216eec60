"""Replays a source: around a block of code, or around a command."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.rules import Rules
from otelreplay.intercept.connections import HOST_NOTE
from otelreplay.model.call import Miss
from otelreplay.model.comparison import Comparison, Level, ReplayStats, Verdict
from otelreplay.model.errors import OtelreplayError
from otelreplay.playback.errors import Stuck, TrajectoryDivergenceError
from otelreplay.playback.plan import Mode, Plan, Policy, checked_policy
from otelreplay.playback.recordings import recordings_of
from otelreplay.runner.comparing import side_of
from otelreplay.runner.process import loading
from otelreplay.runner.recording import check_command
from otelreplay.runner.replays.launching import Launcher
from otelreplay.runner.replays.replay_failures import failure_text
from otelreplay.runner.replays.replay_stats import add_replay_stats
from otelreplay.runner.results import Result
from otelreplay.runner.sessions import session
from otelreplay.runner.sources import Source, open_source, trials_of
from otelreplay.settings import Settings, load_settings
from otelreplay.store.calls import read_calls
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run, StoreRoot
from otelreplay.store.sql.history import save_comparison


def replay_plan(source: Source, policy: Policy, settings: Settings) -> Plan:
    return Plan(policy, settings, recordings_of(trials_of(source), read_calls(source.run)))


def judge_replay(
    source: Source,
    candidate: Source,
    plan: Plan,
    rules: Rules,
    store_root: StoreRoot,
    not_reached: str | None = None,
) -> tuple[Comparison, list[Miss]]:
    """Compares a replay with its source, and saves the comparison in the store.

    `not_reached` is given if the replay saw nothing of its command, and says why.
    """
    comparison = compare_sides(side_of(source, rules), side_of(candidate, rules), rules)
    trials, calls = trials_of(candidate), read_calls(candidate.run)
    misses = add_replay_stats(comparison, plan, trials, calls, rules.case_glob)
    if comparison.replay:
        comparison.replay.hosts = candidate.run.notes(HOST_NOTE)
    if not_reached and not misses:
        comparison.reasons.insert(0, not_reached)
        if comparison.verdict == "pass":
            comparison.verdict = "inconclusive"
    save_comparison(store_root, comparison)
    return comparison, misses


def _output_run(source: Source, name: str | None, settings: Settings) -> Run:
    run = open_store(settings.store).run(name if name is not None else f"{_stem(source)}-replay")
    if run == source.run:
        raise OtelreplayError(
            f"the replay would overwrite its own source, '{run.name}'", fix="give another --run"
        )
    return run


def _stem(source: Source) -> str:
    is_file = source.run.name != source.name and os.path.exists(source.name)
    return (Path(source.name).stem if is_file else source.name)[: 20 if not source.name.isascii() else 60]


def replay_command(
    source: str,
    command: Sequence[str],
    policy: Policy,
    settings: Settings,
    *,
    run: str | None = None,
    case: str | None = None,
    append: bool = False,
    variables: dict[str, str | None] | None = None,
    stdout: int | None = None,
    launcher: Launcher | None = None,
) -> Comparison:
    check_command(command)
    launcher = launcher or Launcher()
    with open_source(source, settings) as opened:
        rules, output = Rules(settings, case_glob=case), _output_run(opened, run, settings)
        trials, calls = trials_of(opened), read_calls(opened.run)
        launcher.check(command, trials, calls)
        with session(Plan(policy, settings, recordings_of(trials, calls)), output, append=append) as it:
            with launcher.around(it, command) as launched:
                it.run_command(launched, variables, stdout)
            not_reached = None if loading.has_loaded(it.folder) else launcher.not_reached
            return judge_replay(opened, it.source(), it.plan, rules, output.store_root, not_reached)[0]


class Playback:
    """What a `replay` block did. It is filled in when the block ends."""

    def __init__(self) -> None:
        self._comparison: Comparison | None = None

    def _ended(self) -> Comparison:
        if self._comparison is None:
            raise OtelreplayError("the replay has not ended; read its result after the `with` block")
        return self._comparison

    def _stats(self) -> ReplayStats:
        return self._ended().replay or ReplayStats(mode="")

    @property
    def result(self) -> Result:
        """The comparison with the source, as `otelreplay.compare` gives it."""
        return Result(self._ended())

    @property
    def verdict(self) -> Verdict:
        return self._ended().verdict

    @property
    def hits(self) -> int:
        return self._stats().hits

    @property
    def live_calls(self) -> int:
        return self._stats().live_calls

    @property
    def hit_rate(self) -> float:
        return self.hits / (self.hits + self.live_calls + len(self.misses) or 1)

    @property
    def unused(self) -> int:
        return self._stats().unused

    @property
    def cost_saved_usd(self) -> float | None:
        return self._stats().cost_saved_usd

    @property
    def reconstructed(self) -> bool:
        return self._stats().reconstructed

    @property
    def misses(self) -> list[str]:
        return list(self._stats().misses)


@contextmanager
def replay(
    source: str | os.PathLike[str],
    mode: Mode = "locked",
    *,
    live: str | Sequence[str] = (),
    strict_order: bool = False,
    case: str | None = None,
    level: Level | None = None,
    run: str | None = None,
    store: str | os.PathLike[str] | None = None,
    check: bool = True,
    offline: bool | None = None,
) -> Iterator[Playback]:
    """Answer the block's model and tool calls from a run, a baseline or a trace file.

    The block is recorded as a run and compared with the source. A call with no recording raises
    `TrajectoryDivergenceError`, and does so again when the block ends if the agent swallowed it.
    So does any other verdict than a pass, unless `check` is false. With `offline`, every other connection
    is refused too, except to the setting `allow_hosts`.
    """
    policy = checked_policy(mode, live, strict_order)
    settings = load_settings(store=store, level=level, offline=offline)
    playback = Playback()
    with open_source(source, settings) as opened:
        rules, output = Rules(settings, case_glob=case), _output_run(opened, run, settings)
        with session(replay_plan(opened, policy, settings), output) as it:

            def failure() -> str | None:
                comparison, misses = judge_replay(opened, it.source(), it.plan, rules, output.store_root)
                playback._comparison = comparison
                has_failed = misses or (check and comparison.verdict != "pass")
                return failure_text(comparison, misses) if has_failed else None

            try:
                with it.in_process():
                    yield playback
            except (Exception, Stuck) as error:
                report = failure()
                if playback.misses and not isinstance(error, TrajectoryDivergenceError):
                    raise TrajectoryDivergenceError(report) from error
                if playback.misses:  # the error is kept, because its traceback shows where the call was made
                    error.args = (report,)
                elif report:
                    error.add_note(f"\n{report}")
                raise
            report = failure()
    if report:
        raise TrajectoryDivergenceError(report)
