"""Writes a case from a trial: its input, its tools' answers, and checks to start from."""

import io
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from otelreplay.baselines.folders import find_baseline
from otelreplay.cases.check_proposals import proposed_checks, usual_checks
from otelreplay.cases.names import free_name
from otelreplay.cases.schema import FORMAT
from otelreplay.checks.base import BadArgument, has_steps, run_check
from otelreplay.checks.code import check_reference
from otelreplay.checks.evidence import Evidence, Unknown, cut, described, known
from otelreplay.checks.judge import Judge
from otelreplay.checks.registry import build_check, split_spec
from otelreplay.content.redaction.redactor import REDACTED, Redactor
from otelreplay.content.values import digest, parse, to_json
from otelreplay.model.errors import OtelreplayError, suggestion
from otelreplay.model.globs import matches
from otelreplay.model.step import Step, Trial, TrialInfo
from otelreplay.reports.terminal import safe
from otelreplay.runner.sources import open_source
from otelreplay.settings import Settings
from otelreplay.store.cache.derived import Derived
from otelreplay.store.opening import open_store
from otelreplay.store.spans.snapshot import Snapshot

_ID = re.compile(r"[0-9a-fA-F]{6,32}")
_PLACEHOLDER_AGENT = "my_agent:answer"


@dataclass
class Draft:
    name: str
    file_name: str  # short, and valid on every file system
    text: str
    warnings: list[str] = field(default_factory=list)


def trial_to_draft(given: str, glob: str | None, settings: Settings) -> Trial:
    """Returns the newest trial of the case that `given` selects: a source, a trace id or a step id."""
    runs = open_store(settings.store).runs()
    if _ID.fullmatch(given) and not any(run.name == given for run in runs) and not os.path.exists(given):
        sources = [Derived(Snapshot.of(run)) for run in runs]
        found = [(info, source) for source in sources for info in _trials_with_id(source, given.lower())]
        if len({info.trace_id for info, _ in found}) > 1:
            raise OtelreplayError(
                f"'{given}' is the start of ids in several traces", fix="give more of the id"
            )
        if found:
            return _newest(found, given, glob)
        if find_baseline(given) is None:
            raise OtelreplayError(
                f"no stored trace or step '{given}'", fix="`otelreplay show RUN` gives the ids"
            )
    with open_source(given, settings) as opened:
        source = Derived(opened.snapshot)
        return _newest([(info, source) for info in source.infos], given, glob)


def _trials_with_id(source: Derived, start: str) -> list[TrialInfo]:
    rows = zip(*map(source.column, ("trial", "trace_id", "span_id")), strict=True)
    trials = {trial for trial, trace, span in rows if trace.startswith(start) or span.startswith(start)}
    return [info for info in source.infos if info.id in trials]


def _newest(found: list[tuple[TrialInfo, Derived]], given: str, glob: str | None) -> Trial:
    if not found:
        raise OtelreplayError(
            f"'{given}' has no steps", fix="run `otelreplay doctor` to check the recording setup"
        )
    chosen = [(info, it) for info, it in found if matches(info.case_name, glob)]
    if len(names := sorted({info.case_name for info, _ in chosen or found})) > 1 or not chosen:
        fix = suggestion(glob or "", names) or f"choose one with --case, such as '{cut(names[0], 60)}'"
        found_cases = f"{len(names)} cases" if chosen else "no such case"
        raise OtelreplayError(f"'{given}' has {found_cases}", fix=fix)
    info, source = max(chosen, key=lambda pair: pair[0].start_ns)
    return next(source.load([info.id]))


def draft_case(
    trial: Trial,
    settings: Settings,
    *,
    agent: str | None = None,
    model: str | None = None,
    taken: Collection[str] = (),
) -> Draft:
    """Builds the text of a case without writing it. A `model` is sent the trial and proposes more checks.

    The case gets a name that is not among those `taken`.
    """
    if agent is not None:
        check_reference("agent", agent)
    evidence, redactor = Evidence(trial, settings=settings), Redactor(settings.redact)
    if not has_steps(evidence):
        fix = "run `otelreplay doctor` to check the recording setup"
        raise OtelreplayError("the trace has no model or tool call", fix=fix)
    recorded_name = redactor.text(trial.info.case_name).strip() or "case"
    name = free_name(recorded_name, taken)
    warnings = [f"the trace is incomplete: {loss}" for loss in trial.info.losses]
    if not evidence.input:
        warnings.append("the input was not recorded; add `input`")
    given = parsed if isinstance(parsed := parse(evidence.input), dict | list) else evidence.input
    answers = _answers(evidence, warnings)
    parts = [f"# Drafted from trace {trial.info.trace_id}.\n", _dumped({"otelreplay": FORMAT, "name": name})]
    note = "" if agent else "  # your module:function, which is called with the input"
    parts.append(f"agent: {agent or _PLACEHOLDER_AGENT}{note}\n")
    if evidence.input:
        parts.append(_dumped({"input": redactor.value(given)}))
    if answers:
        parts += ["\n# These answers stand in for the tools. The model runs live.\ntools:\n"]
        parts += [_dumped([redactor.value(answer)]) for answer in answers]
    specs = usual_checks(evidence)
    parts.append("\n# What the trace did. Where that was wrong, write what it should have done.\nchecks:\n")
    parts += _entries(specs, evidence, warnings) or ["  - completion\n"]
    proposals = [it for it in proposed_checks(evidence, model, warnings) if it not in specs] if model else []
    if entries := _entries(proposals, evidence, warnings):
        parts += [f"  # Proposed by {safe(model or '')}:\n", *entries]
    if REDACTED in (text := "".join(parts)):
        warnings.append(f"secrets were removed; see whether each {REDACTED} needs a made-up value")
    return Draft(name, _file_name(recorded_name), text, list(dict.fromkeys(warnings)))


def _file_name(name: str) -> str:
    words = "-".join(re.findall(r"[a-z0-9]+", name.lower()))
    is_whole = name.isascii() and 0 < len(words) <= 60
    return f"{words if is_whole else f'{words[:50]}-{digest(name).hex()[:8]}'.strip('-')}.yaml"


def _answers(evidence: Evidence, warnings: list[str]) -> list[dict[str, Any]]:
    """Lists the tools' answers.

    It omits nested tool calls, which cannot happen once the outer tool is mocked.
    """
    beneath: set[str | None] = set()
    for step in evidence.steps:
        if step.kind == "tool" or step.parent_key in beneath:
            beneath.add(step.key)
    answers = []
    try:
        calls = [call for call in evidence.calls if call.parent_key not in beneath]
    except Unknown as error:
        calls = []
        warnings.append(f"tool calls may be missing: {error}")
    if calls and not beneath:
        warnings.append("the tools have no spans; put @otelreplay.tool on them, or they will really run")
    for call in calls:
        try:
            answers.append(_answer(call))
        except Unknown as error:
            warnings.append(f"add the answer to {described(call)} under `tools`: {error}")
    return answers


def _answer(call: Step) -> dict[str, Any]:
    ending = {"returns": known(call, "output")} if not call.failure else {"raises": call.failure}
    return {"tool": call.name, "args": known(call, "input")} | ending


def _entries(specs: list[Any], evidence: Evidence, warnings: list[str]) -> list[str]:
    """A check that the trace fails is kept with a comment, because it may be the bug that the case is for."""
    entries = []
    for spec in map(Redactor(evidence.settings.redact).value, specs):
        try:
            check = build_check(*split_spec(spec))
        except BadArgument as error:
            warnings.append(f"left out {cut(to_json(spec), 80)}: {error}")
            continue
        result = None if isinstance(check, Judge) else run_check(check, evidence)
        if result is None or result.verdict == "pass":
            entries.append(_dumped([spec]))
        elif result.verdict == "fail":
            entries.append(f"  # The trace fails this: {safe(cut(result.reason, 160))}\n{_dumped([spec])}")
    return list(dict.fromkeys(entries))


class _Representer(SafeRepresenter):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def represent_str(self, data: str) -> Any:
        """Double-quotes all but simple strings, because ruamel's other styles change some text on reading."""
        is_simple = data[:1].isalnum() and data.isprintable() and ":" not in data
        return self.represent_scalar("tag:yaml.org,2002:str", data, style=None if is_simple else '"')


_Representer.add_representer(str, _Representer.represent_str)


def _dumped(value: Any) -> str:
    yaml, out = YAML(typ="safe", pure=True), io.StringIO()
    yaml.Representer = _Representer
    yaml.width = 1 << 30  # wrapping a line can change its text
    yaml.default_flow_style = None if isinstance(value, list) and not isinstance(value[0], str) else False
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.dump(value, out)
    return out.getvalue()
