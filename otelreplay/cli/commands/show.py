"""`otelreplay show` shows the trials of a source, or one step."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from otelreplay.cli.arguments import Parser, add_case_flag, add_defaulted_source, positive
from otelreplay.cli.options import named_or_default
from otelreplay.cli.output import emit, say
from otelreplay.model.errors import OtelreplayError, did_you_mean

if TYPE_CHECKING:
    from otelreplay.model.step import Step, Trial
    from otelreplay.store.cache.derived import Derived

_TRIALS_SHOWN = 20


def add(root: Parser) -> None:
    root.command("show", _run, "show trials as trees, or one step in full", add_flags=_add_flags)


def _add_flags(parser: Parser) -> None:
    add_defaulted_source(parser, "source")
    parser.add_argument(
        "--step",
        metavar="ID",
        help="show one step in full, with its ancestors; ID is a span id or a prefix of one",
    )
    add_case_flag(parser)
    parser.add_argument("--user", help="show only this user's trials")
    parser.add_argument("--session", help="show only this session's trials")
    parser.add_argument(
        "--limit",
        type=positive,
        metavar="N",
        help="how many trials to show; default: 20, or all with --format json",
    )


def _run(arguments: Namespace) -> int:
    from otelreplay.cli.rendering.trials import step_data, trial_data, trials_text
    from otelreplay.reports.figures import counted
    from otelreplay.reports.trial import path_to, step_text
    from otelreplay.runner.sources import open_source
    from otelreplay.settings import load_settings
    from otelreplay.store.cache.derived import Derived

    with open_source(named_or_default(arguments, "source"), load_settings(store=arguments.store)) as source:
        derived = Derived(source.snapshot)
        for loss in source.run.notes("loss"):
            say(f"Warning: '{source.name}' is incomplete: {loss}.")
        if arguments.step:
            step, trial = _find_step(derived, arguments.step.lower(), source.name)
            data = step_data(step, trial) | {
                "path": [step_data(part, trial, brief=True) for part in path_to(step, trial)]
            }
            emit(arguments.format, data, lambda _: step_text(step, trial))
            return 0
        ids = _chosen_trials(derived, arguments)
        limit = arguments.limit or (None if arguments.format == "json" else _TRIALS_SHOWN)
        trials = sorted(derived.load(ids[:limit]), key=lambda trial: (trial.info.start_ns, trial.info.id))
    emit(arguments.format, [trial_data(trial) for trial in trials], lambda width: trials_text(trials, width))
    if len(ids) > len(trials):
        say(f"{counted(len(ids) - len(trials), 'more trial')}; narrow with --case, or raise --limit.")
    elif not trials:
        say(
            f"No trial in '{source.name}' matches."
            if derived.infos
            else f"'{source.name}' has no GenAI steps."
        )
    return 0


def _chosen_trials(derived: Derived, arguments: Namespace) -> list[str]:
    from otelreplay.model.globs import matches

    infos = sorted(derived.infos, key=lambda info: (info.start_ns, info.id))
    if glob := arguments.case:
        infos = [info for info in infos if matches(info.case_name, glob)]
    for column, wanted in (("user_id", arguments.user), ("session_id", arguments.session)):
        if wanted is not None:
            having = {
                trial
                for trial, value in zip(derived.column("trial"), derived.column(column), strict=True)
                if value == wanted
            }
            infos = [info for info in infos if info.id in having]
    return [info.id for info in infos]


def _find_step(derived: Derived, start: str, source: str) -> tuple[Step, Trial]:
    ids = derived.column("span_id")
    found = [
        (span_id, trial)
        for span_id, trial in zip(ids, derived.column("trial"), strict=True)
        if span_id.startswith(start)
    ]
    if not found:
        hint = did_you_mean(start, [span_id[: len(start)] for span_id in ids[:5000]])
        raise OtelreplayError(
            f"no step '{start}' in '{source}'{hint or f'; `otelreplay show {source}` gives the ids'}"
        )
    if len(found) > 1:
        raise OtelreplayError(
            f"{len(found)} step ids in '{source}' begin with '{start}'", fix="give more of the id"
        )
    trial = next(derived.load([found[0][1]]))
    return next(step for step in trial.steps if step.span_id == found[0][0]), trial
