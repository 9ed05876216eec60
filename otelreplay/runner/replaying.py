"""Replays a source: around a block of code, or around a command."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.rules import Rules
from otelreplay.intercept.player import Player
from otelreplay.model.comparison import Comparison, Level, ReplayStats, Verdict
from otelreplay.model.errors import OtelreplayError
from otelreplay.playback.errors import Stuck, TrajectoryDivergenceError
from otelreplay.playback.plan import Mode, Plan, Policy, checked_policy, save_plan
from otelreplay.playback.recordings import recordings_of
from otelreplay.runner.comparing import side_of
from otelreplay.runner.process.autostart import PLAN
from otelreplay.runner.recording import check_command, recording, run_command, staged
from otelreplay.runner.replay_failures import failure_text
from otelreplay.runner.replay_stats import add_tally
from otelreplay.runner.results import Result
from otelreplay.runner.sources import Source, open_source, trials_of
from otelreplay.settings import Settings, load_settings
from otelreplay.store.calls import read_calls
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run
from otelreplay.store.spans.parquet import flush_finished
from otelreplay.store.spans.snapshot import Snapshot
from otelreplay.store.sql.history import save_comparison


@dataclass
class Replay:
    """A replay that is set up. Its code runs with `variables` set, and is recorded into `target`."""

    source: Source
    plan: Plan
    folder: str
    rules: Rules
    run: Run
    target: Run

    @property
    def variables(self) -> dict[str, str | None]:
        return {PLAN: self.folder}

    def judge(self) -> Comparison:
        flush_finished(self.target)
        candidate = Source(self.run.name, Snapshot.of(self.target))
        comparison = compare_sides(
            side_of(self.source, self.rules), side_of(candidate, self.rules), self.rules
        )
        add_tally(comparison, self.plan, trials_of(candidate), read_calls(self.target), self.rules.case_glob)
        save_comparison(self.run.store_root, comparison)
        return comparison


@contextmanager
def set_up(
    source: Source,
    policy: Policy,
    settings: Settings,
    run: str | None = None,
    case: str | None = None,
    append: bool = False,
) -> Iterator[Replay]:
    rules = Rules(settings, case_glob=case)
    named = open_store(settings.store).run(run if run is not None else f"{_stem(source)}-replay")
    if named == source.run:
        raise OtelreplayError(
            f"the replay would overwrite its own source, '{named.name}'; give another --run"
        )
    plan = Plan(policy, settings, recordings_of(trials_of(source), read_calls(source.run)))
    with tempfile.TemporaryDirectory(prefix="otelreplay-", ignore_cleanup_errors=True) as folder:
        save_plan(plan, folder)
        with staged(named, append) as target:
            yield Replay(source, plan, folder, rules, named, target)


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
) -> Comparison:
    check_command(command)
    with open_source(source, settings) as opened, set_up(opened, policy, settings, run, case, append) as it:
        run_command(it.run, it.target, command, variables=(variables or {}) | it.variables, stdout=stdout)
        return it.judge()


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
) -> Iterator[Playback]:
    """Answer the block's model and tool calls from a run, a baseline or a trace file.

    The block is recorded as a run and compared with the source. A call with no recording raises
    `TrajectoryDivergenceError`, and does so again when the block ends if the agent swallowed it.
    So does any other verdict than a pass, unless `check` is false.
    """
    policy, settings = checked_policy(mode, live, strict_order), load_settings(store=store, level=level)
    playback = Playback()
    with open_source(source, settings) as opened, set_up(opened, policy, settings, run, case) as it:
        try:
            with recording(it.run, it.target, settings, [Player(it.plan, it.folder)], it.variables):
                yield playback
        except (Exception, Stuck) as error:
            comparison = playback._comparison = it.judge()
            if playback.misses and not isinstance(error, TrajectoryDivergenceError):
                raise TrajectoryDivergenceError(failure_text(comparison)) from error
            if playback.misses:  # its traceback shows where the agent made the call
                error.args = (failure_text(comparison),)
            elif check and playback.verdict != "pass":
                error.add_note(f"\n{failure_text(comparison)}")
            raise
        playback._comparison = it.judge()
    if playback.misses or (check and playback.verdict != "pass"):
        raise TrajectoryDivergenceError(failure_text(playback._comparison))
