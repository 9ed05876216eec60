"""Forks a source: replays it up to a step, changes one thing, and goes on, into a branch."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import replace

from otelreplay.branches import branch_records
from otelreplay.branches.branch_records import Branch
from otelreplay.branches.checkpoint_records import Checkpoint, all_checkpoints
from otelreplay.branches.fork_plans import NOTHING, Fork, ForkChange
from otelreplay.branches.step_lookup import chosen_trials, find_call, is_run, point_at
from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.rules import Rules
from otelreplay.content.redaction.redactor import REDACTED, Redactor
from otelreplay.content.values import to_json
from otelreplay.model.call import Call, Miss
from otelreplay.model.comparison import Comparison
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.rewrite import Rewrite
from otelreplay.model.step import Side, Step, Trial
from otelreplay.playback.errors import Stuck, TrajectoryDivergenceError
from otelreplay.playback.plan import Plan, checked_policy
from otelreplay.playback.recordings import calls_by_trial, recordings_of
from otelreplay.runner.comparing import side_of_trials
from otelreplay.runner.recording import check_command
from otelreplay.runner.replays.replay_stats import add_replay_stats, refuse_unguarded
from otelreplay.runner.replays.replaying import Playback
from otelreplay.runner.sessions import Session, session
from otelreplay.runner.sources import Source, open_source, trials_of
from otelreplay.settings import Settings, load_settings
from otelreplay.store.calls import read_calls
from otelreplay.store.root import Run, StoreRoot
from otelreplay.store.sql.history import save_comparison

_LONGEST_CHANGE = 20_000


@dataclass
class Forked:
    """A fork that is ready to run. When it ends, `comparison` compares it with the parent's trial."""

    session: Session
    branch: Branch
    checkpoint: Checkpoint | None
    comparison: Comparison | None = None
    miss: Miss | None = None

    @property
    def run(self) -> Run:
        return self.session.run


@contextmanager
def _branch(
    source: str | os.PathLike[str],
    at: str,
    name: str,
    change: ForkChange,
    live: str | Sequence[str],
    settings: Settings,
    case: str | None,
) -> Iterator[Forked]:
    store_root, policy = (
        branch_records.local_store(settings.store, "branches"),
        checked_policy("selective", live, False),
    )
    run, rules, redactor = store_root.run(name), Rules(settings), Redactor(settings.redact)
    with open_source(source, settings) as parent:
        trials, calls = trials_of(parent), read_calls(parent.run)
        step, trial, checkpoint = _point(parent, chosen_trials(trials, case, parent.name), at, store_root)
        refuse_unguarded(trials, calls, policy)
        fork = Fork(step, trial, change, checkpoint is not None, _inherited(parent, step))
        plan = fork.plan(recordings_of(trials, calls), policy, settings)
        point = point_at(step, trial, parent.name, is_run(parent, store_root))
        old = side_of_trials(parent.name, [trial], rules, parent.run)
    words = redactor.value(change.in_words()) or ("go on" if checkpoint else "run again")
    if len(words) > _LONGEST_CHANGE:
        words = words[:_LONGEST_CHANGE] + "…"
    branch = Branch(format=branch_records.FORMAT, created=branch_records.now(), at=point, change=words)
    _reserve(run, replace(branch, stopped="it has not ended"))
    with ExitStack() as stack:
        try:
            forked = Forked(stack.enter_context(session(plan, run, append=True)), branch, checkpoint)
        except BaseException:
            run.delete()  # nothing has run, so the name is free again
            raise
        try:
            yield forked
        except BaseException as error:
            # With no miss, the agent's own error says more.
            if _finish(forked, old, rules) or forked.miss is None:
                raise
            raise _unreached(forked) from error
        if not _finish(forked, old, rules):
            raise _unreached(forked)


def _point(
    parent: Source, trials: list[Trial], at: str, store_root: StoreRoot
) -> tuple[Step, Trial, Checkpoint | None]:
    """A checkpoint is found by its step's id, so it also works in a baseline that was made from its run."""
    named = {it.at.trace_id + it.at.span_id: it for it in all_checkpoints(store_root, at) if it.at}
    for trial in trials:
        for step in trial.steps:
            if step.key in named:
                return step, trial, named[step.key]
    try:
        return *find_call(trials, at, parent.name), None
    except OtelreplayError:
        if not all_checkpoints(store_root, at):
            raise
    sources = sorted({it.at.source for it in named.values() if it.at} - {parent.name})
    fix = f"fork '{sources[0]}' instead" if sources else "make it again while the run is recorded"
    raise OtelreplayError(f"the checkpoint '{at}' names no step of '{parent.name}'; {fix}")


def _inherited(parent: Source, step: Step) -> list[Rewrite]:
    branch = branch_records.read_branch(parent.run)
    found = [it for it in (branch.rewrites if branch else ()) if it.since_ns <= step.until_ns]
    if any(REDACTED in to_json([it.system, it.parameters]) for it in found):
        raise OtelreplayError(
            f"a secret was removed from the change that made '{parent.name}', so it cannot be sent again; "
            "fork its parent instead"
        )
    return found


def _reserve(run: Run, branch: Branch) -> None:
    """Claims the name by creating its folder, which is atomic even between two concurrent forks."""
    run.store_root.create()
    try:
        run.path.mkdir(parents=True)
    except FileExistsError:
        raise OtelreplayError(
            f"the name '{run.name}' is in use; choose another, or run `otelreplay delete {run.name}`"
        ) from None
    run.folder("spans")
    branch_records.write_branch(run, branch)


def _finish(forked: Forked, old: Side, rules: Rules) -> bool:
    """Compares and saves the branch.

    If the agent did not reach the fork point, deletes it and returns false.
    """
    run, branch, plan = forked.run, forked.branch, forked.session.plan
    assert plan.overrides is not None
    result = forked.session.read()
    trials, calls, forked.miss = result.trials, result.calls, result.first_miss
    failure = next((f"the agent {failure}" for failure in run.notes("failure")), None)
    branch.stopped = forked.miss.problem if forked.miss else failure
    own = calls_by_trial(trials, calls)
    if not any(call.source == plan.overrides.at for call in calls):
        run.delete()
        return False
    reached = [t for t in trials if any(call.source == plan.overrides.at for call in own.get(t.info.id, ()))]
    forked.comparison = comparison = compare_sides(old, side_of_trials(run.name, reached, rules, run), rules)
    add_replay_stats(comparison, plan, trials, calls, branch.at.case_name)
    if plan.overrides.rewrites and not any(call.kind == "llm" and call.origin == "live" for call in calls):
        comparison.warnings.append("no model call went live after the fork point, so no request was changed")
    save_comparison(run.store_root, comparison)
    redactor = Redactor(rules.settings.redact)
    branch.comparison = comparison.id
    branch.rewrites = [_stored_rewrite(rewrite, plan, calls, redactor) for rewrite in plan.overrides.rewrites]
    branch_records.write_branch(run, branch)
    return True


def _stored_rewrite(rewrite: Rewrite, plan: Plan, calls: list[Call], redactor: Redactor) -> Rewrite:
    """Returns the rewrite to store: redacted, and with its start time on the branch's own clock."""
    assert plan.overrides is not None
    trial = next(r.trial for r in plan.recordings if r.call.id == plan.overrides.at)
    since = {r.call.id for r in plan.recordings if r.trial == trial and r.call.start_ns >= rewrite.since_ns}
    start = min(call.start_ns for call in calls if call.source in since or call.source == plan.overrides.at)
    return replace(msgspec.convert(redactor.value(msgspec.to_builtins(rewrite)), Rewrite), since_ns=start)


def _unreached(forked: Forked) -> OtelreplayError:
    at, why = forked.branch.at, forked.branch.stopped
    return OtelreplayError(
        f"the agent did not get to {at.name} in case '{at.case_name}'{f' ({why})' if why else ''}, "
        f"so no branch was made; run the code that '{at.source}' was recorded with"
    )


def fork_command(
    source: str,
    at: str,
    name: str,
    change: ForkChange,
    command: Sequence[str],
    settings: Settings,
    *,
    live: Sequence[str] = (),
    case: str | None = None,
    stdout: int | None = None,
    starting: Callable[[Forked], None] = lambda _: None,
) -> Forked:
    check_command(command)
    with _branch(source, at, name, change, live, settings, case) as forked:
        starting(forked)
        forked.session.run_command(command, stdout=stdout)
    return forked


@contextmanager
def fork(
    source: str | os.PathLike[str],
    *,
    at: str,
    name: str,
    answer: Any = NOTHING,
    model: str | None = None,
    system: str | None = None,
    parameters: Mapping[str, Any] | None = None,
    live: str | Sequence[str] = (),
    case: str | None = None,
    store: str | os.PathLike[str] | None = None,
) -> Iterator[Playback]:
    """Replay the block up to the step or checkpoint `at`, change one thing, and go on as the branch `name`.

    From there on, a model call that no recording answers goes live. A tool runs only if `live` allows
    it; otherwise `TrajectoryDivergenceError` is raised, and the branch is kept as far as it got.
    """
    settings, playback = load_settings(store=store), Playback()
    change, forked = ForkChange(answer, model, system, dict(parameters or {})), None
    try:
        with _branch(source, at, name, change, live, settings, case) as forked, forked.session.in_process():
            yield playback
    except (Exception, Stuck) as error:
        if forked and forked.comparison and forked.miss and not isinstance(error, TrajectoryDivergenceError):
            raise TrajectoryDivergenceError(forked.miss.text()) from error
        raise
    finally:
        playback._comparison = forked.comparison if forked else None
    if forked.miss:
        raise TrajectoryDivergenceError(forked.miss.text())
