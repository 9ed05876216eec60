"""A checkpoint names a step, and saves the conversation so far, the caller's state and chosen files."""

import logging
import math
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Any

from opentelemetry import trace

from otelreplay.branches import branch_records, checkpoint_records
from otelreplay.branches.branch_records import Point
from otelreplay.branches.checkpoint_records import Checkpoint, all_checkpoints
from otelreplay.branches.file_commits import File, commit_files, files_in
from otelreplay.branches.step_lookup import chosen_trials, find_call, is_run, point_at
from otelreplay.branches.workspaces import Workspace
from otelreplay.capture import carriers, open_spans, recorder
from otelreplay.content.paths import spell
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.content.redaction.suspects import suspects
from otelreplay.content.values import MAX_DEPTH, plain, valid_text
from otelreplay.conventions import names
from otelreplay.model.errors import OtelreplayError, suggestion
from otelreplay.model.step import Step, Trial
from otelreplay.runner.sources import open_source, trials_of
from otelreplay.settings import Settings, load_settings
from otelreplay.store.cache.derived import Derived
from otelreplay.store.root import StoreRoot
from otelreplay.store.spans.snapshot import Snapshot

_log = logging.getLogger("otelreplay")
_Place = str | os.PathLike[str]
_Found = tuple[Point, Step, Trial]
_SCRATCH = re.compile(r"~[0-9a-f]{8}$")  # a run's name has this suffix while it is being recorded
_LONGEST_NAME = 200
_MOST_SUSPECTS = 20  # in one file


def create_checkpoint(
    name: str,
    *,
    state: Any = None,
    files: _Place | Sequence[_Place] = (),
    source: _Place | None = None,
    at: str | None = None,
    case: str | None = None,
    workspace: _Place | None = None,
    store: _Place | None = None,
) -> Checkpoint:
    """Name a step, and keep the conversation up to there, any JSON `state`, and the chosen `files`.

    With no `source`, the step is the running agent's latest call, and an earlier checkpoint of this
    name in the same run is replaced. With a `source` it is `at`, or else the last call.
    """
    settings = load_settings(store=store)
    store_root = branch_records.local_store(settings.store, "checkpoints")
    if not isinstance(name, str) or not name.strip() or not name.isprintable() or len(name) > _LONGEST_NAME:
        raise OtelreplayError(f"{name!r:.40} cannot name a checkpoint", fix="use a short name such as 'paid'")
    if source is None and (at, case) != (None, None):
        raise OtelreplayError("`at` and `case` choose a step of a source", fix="give `source` too")
    _check_json(state, ("state",))
    found = _running(store_root) if source is None else _recorded(source, at, case, store_root, settings)
    point, same_name = found[0] if found else None, all_checkpoints(store_root, name)
    if source is None and found and found[1].origin != "live" and same_name:
        # Tools do not run in a replay, so the checkpoint of the live run has the real state.
        return same_name[-1]
    if source is not None and point and any(it.source == point.source for it in same_name):
        raise OtelreplayError(
            f"'{point.source}' already has a checkpoint '{name}'", fix="choose another name"
        )
    checkpoint = Checkpoint(
        format=checkpoint_records.FORMAT, name=name, created=branch_records.now(), at=point
    )
    redactor = Redactor(settings.redact)
    checkpoint.conversation = redactor.content(_conversation(*found[1:])) if found else []
    checkpoint.state = redactor.value(state)
    if checkpoint.state != plain(state):
        _log.warning("otelreplay: a secret was removed from the state of the checkpoint '%s'", name)
    if patterns := [files] if isinstance(files, str | os.PathLike) else files:
        folder = Workspace(workspace, store_root.path)
        key = checkpoint_records.key_of(name, checkpoint.source)
        paths = folder.chosen(patterns)
        checkpoint.files = [valid_text(path) for path in paths]
        read = _with_warnings(map(folder.read, paths), name, redactor)
        checkpoint.commit = commit_files(store_root, key, name, read)
    checkpoint_records.save_checkpoint(store_root, checkpoint)
    return checkpoint


def list_checkpoints(*, store: _Place | None = None) -> list[Checkpoint]:
    """Return the store's checkpoints, oldest first."""
    return all_checkpoints(branch_records.local_store(load_settings(store=store).store, "checkpoints"))


def restore_checkpoint(
    name: str,
    *,
    source: _Place | None = None,
    force: bool = False,
    workspace: _Place | None = None,
    store: _Place | None = None,
) -> Checkpoint:
    """Write a checkpoint's files back, and return the checkpoint with its `state` and `conversation`.

    If a file has changed since the checkpoint, nothing is written unless `force` is set. Give `source` when
    several sources have a checkpoint of this name.
    """
    store_root = branch_records.local_store(load_settings(store=store).store, "checkpoints")
    checkpoint = _named(store_root, name, None if source is None else os.fspath(source))
    if checkpoint.commit:
        Workspace(workspace, store_root.path).restore(list(files_in(store_root, checkpoint.commit)), force)
    return checkpoint


def unrestored(checkpoint: Checkpoint, store_root: StoreRoot) -> list[str]:
    """Lists the checkpoint's files that are changed or missing in the working folder."""
    files = list(files_in(store_root, checkpoint.commit)) if checkpoint.commit else []
    return [file.path for file in Workspace(None, store_root.path).differing(files)]


def _with_warnings(files: Iterable[File], name: str, redactor: Redactor) -> Iterator[File]:
    """A restored file must be exact, so its secrets are kept, and the user is told where they are."""
    for file in files:
        text = file.content.decode(errors="replace")
        starts = [*redactor.known_in(text), *(start for start, _ in islice(suspects(text), _MOST_SUSPECTS))]
        if lines := sorted({text.count("\n", 0, start) + 1 for start in starts}):
            others = f" (also on line {', '.join(map(str, lines[1:4]))})" if lines[1:] else ""
            _log.warning(
                "otelreplay: %s:%d looks like a secret%s, and the checkpoint '%s' keeps the file as it is; "
                "leave the file out, or do not share the store",
                *(file.path, lines[0], others, name),
            )
        yield file


def _named(store_root: StoreRoot, name: str, source: str | None) -> Checkpoint:
    source = source and source.removeprefix("run:").removeprefix("baseline:")
    found = [it for it in all_checkpoints(store_root, name) if source in (None, it.source or "")]
    if len(found) > 1:
        sources = ", ".join(f"'{it.source or ''}'" for it in found[:5])
        problem = f"several sources have a checkpoint '{name}' ({sources})"
        raise OtelreplayError(problem, fix="choose with --source")
    if not found:
        hint = suggestion(name, {it.name for it in all_checkpoints(store_root)} - {name})
        where = "" if source is None else f" in '{source}'"
        fix = hint or "`otelreplay checkpoint list` lists them"
        raise OtelreplayError(f"no checkpoint '{name}'{where}", fix=fix)
    return found[0]


def _check_json(value: Any, path: tuple[str | int, ...]) -> None:
    """Refuses all but plain JSON, because a tuple or a numeric key would be restored as another type."""
    fault = None
    if len(path) > MAX_DEPTH:
        path, fault = path[:3], "nested too deeply, or holds itself"
    elif isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str):
                raise OtelreplayError(f"{spell(path)} has the key {key!r:.40}", fix="JSON's keys are text")
            _check_json(item, (*path, key))
    elif isinstance(value, list):
        for at, item in enumerate(value):
            _check_json(item, (*path, at))
    elif isinstance(value, int | float):
        fits = math.isfinite(value) if isinstance(value, float) else -(2**63) <= value < 2**64
        fault = None if fits else "NaN or a number that is too large"
    elif value is not None and not isinstance(value, str):
        fault = f"a {type(value).__name__}"
    if fault:
        raise OtelreplayError(
            f"{spell(path)} is {fault}, which is not JSON", fix="give dicts, lists, text and numbers"
        )


def _recorded(
    source: _Place, at: str | None, case: str | None, store_root: StoreRoot, settings: Settings
) -> _Found:
    with open_source(source, settings) as opened:
        trials = chosen_trials(trials_of(opened), case, opened.name)
    if at is not None:
        step, trial = find_call(trials, at, opened.name)
    elif len(trials) > 1 or (last := _last_call(trials[0])) is None:
        raise OtelreplayError(f"'{opened.name}' has no single last call", fix="name a step with --at")
    else:
        step, trial = last, trials[0]
    return point_at(step, trial, opened.name, is_run(opened, store_root)), step, trial


def _running(store_root: StoreRoot) -> _Found | None:
    """Finds the calling agent's latest call. Spans are written as they end, so the run already holds it."""
    spans = [span.get_span_context() for span in (trace.get_current_span(), *open_spans.open_spans())]
    own = {f"{span.trace_id:032x}{span.span_id:016x}" for span in spans if span.is_valid}
    own |= {key[:32] for key in own}
    if label := (carriers.inherited_labels() | carriers.labels_in(None)).get(names.TRIAL):
        own = {label}
    for run in (run for run in recorder.active_runs() if run.store_root == store_root):
        derived, name = Derived(Snapshot.of(run)), _SCRATCH.sub("", run.name)
        # Outside any trial, `record` uses its latest trial. A service does not, because its latest trial may
        # belong to another request.
        infos = [
            info for info in derived.infos if info.id in own or (not own and recorder.STAGE in os.environ)
        ]
        for trial in derived.load([info.id for info in sorted(infos, key=lambda it: it.start_ns)[-1:]]):
            if step := _last_call(trial):
                return point_at(step, trial, name, is_run=True), step, trial
    return None


def _last_call(trial: Trial) -> Step | None:
    ended = [step for step in trial.steps if step.kind in ("llm", "tool") and step.end_ns is not None]
    return max(ended, key=lambda step: step.until_ns, default=None)


def _conversation(step: Step, trial: Trial) -> list[dict[str, Any]]:
    """Returns the messages of the latest model call, followed by the results of the tools it requested."""
    done = [other for other in trial.steps if other.end_ns is not None and other.end_ns <= step.until_ns]
    asked = [other for other in done if other.kind == "llm"]
    own = next((other for other in asked if other.key in (step.key, step.requested_by)), None)
    if (last := own or max(asked, key=lambda other: other.until_ns, default=None)) is None:
        return []
    if last.gaps:
        _log.warning(
            "otelreplay: the checkpoint's conversation is incomplete: %s", next(iter(last.gaps.values()))
        )
    answers = [
        {"type": "tool_call_response", "id": tool.call_id, "response": tool.error or tool.output}
        for tool in done
        if tool.kind == "tool" and tool.requested_by == last.key
    ]
    messages = [message for side in (last.input, last.output) if isinstance(side, list) for message in side]
    return messages + [{"role": "tool", "parts": [answer]} for answer in answers]
