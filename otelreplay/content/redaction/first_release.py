"""Lets a baseline from the first release pass, although that release redacted by other rules.

It kept secrets that are redacted today, so today's rules are applied to both sides. It also redacted some
ordinary data. Those values are lost, so the other side is redacted in the same way. Neither applies to newer
recordings, which are recognised by their time zone or by a marker on each span that was redacted.
"""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice, pairwise
from typing import Any

from msgspec.structs import asdict, replace

from otelreplay.content.redaction.first_release_rules import FirstReleaseRedactor, MatchingRedactor
from otelreplay.content.redaction.memory import values_in
from otelreplay.content.redaction.redactor import REDACTED, Redactor
from otelreplay.content.redaction.rules.ordinary_data import is_password, is_password_with_symbols
from otelreplay.content.redaction.rules.scanner import find_secrets
from otelreplay.content.values import to_text
from otelreplay.model.step import Step, Trial, TrialInfo

_Trials = dict[str, Trial]
_CONTEXT = 10  # characters on each side of a placeholder, by which its place in the baseline is found
_MOST_PLACES = 100


def may_hide_data(trial: Trial, requests: Sequence[Any] = ()) -> bool:
    """Whether the trial has `[REDACTED]`, and the first release's rules find nothing more in it."""
    if _is_newer(trial.info):
        return False
    text = to_text([*trial.steps, *requests])
    return REDACTED in text and FirstReleaseRedactor().text(text) == text


def redacted_alike(baseline: _Trials, candidate: _Trials) -> tuple[_Trials, _Trials]:
    """Redacts both sides of a case by the same rules, if the first release may have recorded one."""
    olds, news = baseline.values(), candidate.values()
    if all(_is_newer(trial.info) for trial in (*olds, *news)):
        return baseline, candidate
    old, new = _text_of(olds), _text_of(news)
    names = {trial.info.case_name for trial in news}
    # Received traces have no time zone either. Without a placeholder they already compare alike.
    is_recorded = any(step.exact for trial in (*olds, *news) for step in trial.steps)
    if not is_recorded and not any(REDACTED in text for text in (old, new, *names)):
        return baseline, candidate
    redactors: list[Redactor] = []
    is_old = not any(_is_newer(trial.info) for trial in olds)
    if is_old and REDACTED in old and any(map(may_hide_data, olds)):
        redactors.append(MatchingRedactor())
    current = Redactor(known=list(_kept_passwords(old, new)) if is_old else ())
    if current.may_change(old.encode()) or current.may_change(new.encode()):
        redactors.append(current)
    for redactor in redactors:
        baseline, candidate = (
            {key: _redacted(trial, redactor) for key, trial in side.items()} for side in (baseline, candidate)
        )
    return {key: _renamed(trial, names, current) for key, trial in baseline.items()}, candidate


def former_names(baseline: Iterable[TrialInfo], candidate: Iterable[TrialInfo]) -> dict[str, str]:
    """Maps a case's name on one side to its name on the other, where the two were redacted differently."""
    olds = {info.case_name for info in baseline if not _is_newer(info)}
    news = {info.case_name for info in candidate} if olds else set()
    if not (lost := olds - news):
        return {}
    older, newer = MatchingRedactor().text, Redactor().text
    renamed = {name: shown for name in lost if (shown := newer(name)) != name}
    hidden = {renamed.get(name, name) for name in olds if REDACTED in name}
    former = {name: shown for name in news if hidden and (shown := newer(older(name))) in hidden}
    return {name: shown for name, shown in renamed.items() if shown in news or shown in hidden} | former


def _is_newer(info: TrialInfo) -> bool:
    return bool(info.utc_offsets) or info.secrets_only


def _text_of(trials: Iterable[Trial]) -> str:
    """The steps as JSON. Prompts repeat their messages, so each of those is written once."""
    messages: dict[int, Any] = {}

    def brief(step: Step) -> Step:
        if not _has_history(step):
            return step
        messages.update(zip(map(id, step.input), step.input, strict=True))
        return replace(step, input=None, exact=step.exact and brief(step.exact))

    steps = [brief(step) for trial in trials for step in trial.steps]
    return to_text([steps, list(messages.values())])


def _kept_passwords(baseline: str, candidate: str) -> Iterator[str]:
    """Yields the passwords that the baseline holds where the candidate has a placeholder.

    The first release did not redact the agent's own password if it had punctuation. The process that
    compares may lack the agent's variables, and then this is the only way to know that password.

    It also kept a secret that the agent passed on without its name. The baseline names that secret or has a
    placeholder for it, and the candidate has it nowhere.
    """
    named = {baseline[it.start : it.end] for it in find_secrets(baseline)} if REDACTED in candidate else ()
    yield from (value for text in named for value in values_in(text) if value not in candidate)
    pieces = pairwise(candidate.split(REDACTED))
    places = dict.fromkeys((before[-_CONTEXT:], after[:_CONTEXT]) for before, after in pieces)
    for before, after in islice(places, _MOST_PLACES):
        for found in re.finditer(rf"{re.escape(before)}(\S{{8,200}}?){re.escape(after)}", baseline):
            with suppress(ValueError):
                value = json.loads(f'"{found[1]}"')
                is_passed_on = is_password(value) and REDACTED in baseline and found[1] not in candidate
                if is_passed_on or is_password_with_symbols(value):
                    yield value


def _renamed(trial: Trial, names: set[str], redactor: Redactor) -> Trial:
    """Gives the trial the candidate's name for its case, if that is its own name without a secret."""
    if trial.info.case_name in names or (name := redactor.text(trial.info.case_name)) not in names:
        return trial
    return replace(trial, info=replace(trial.info, case_name=name))


def _redacted(trial: Trial, redactor: Redactor) -> Trial:
    messages: dict[int, Any] = {}  # Prompts share their messages, so each is redacted once.

    def message(own: Any) -> Any:
        if id(own) not in messages:
            messages[id(own)] = redactor.content(own)
        return messages[id(own)]

    def redacted(step: Step) -> Step:
        content: dict[str, Any] = {k: v for k, v in asdict(step).items() if type(v) in (str, list, dict)}
        history = {"input": list(map(message, content.pop("input")))} if _has_history(step) else {}
        rest = {field: redactor.content(value) for field, value in content.items()}
        return replace(step, exact=step.exact and redacted(step.exact), **rest, **history)

    return replace(trial, steps=list(map(redacted, trial.steps)))


def _has_history(step: Step) -> bool:
    return step.kind == "llm" and type(step.input) is list
