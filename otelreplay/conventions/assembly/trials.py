"""Groups spans into trials, and derives each trial's steps."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from otelreplay.content.redaction.redactor import SECRETS_ONLY
from otelreplay.conventions import message_cache, names
from otelreplay.conventions.assembly.case_names import case_input, case_name
from otelreplay.conventions.assembly.conversations import conversations
from otelreplay.conventions.assembly.duplicates import merge_duplicates, without_copies
from otelreplay.conventions.assembly.exact_calls import settle_background
from otelreplay.conventions.assembly.prices import cost_of
from otelreplay.conventions.assembly.steps import read_step
from otelreplay.conventions.assembly.tool_links import link_tool_calls
from otelreplay.conventions.assembly.trace_links import links_of
from otelreplay.conventions.attributes import text
from otelreplay.conventions.content_flags import not_recorded
from otelreplay.conventions.dialects.registry import with_calls_joined
from otelreplay.conventions.endings import read_finish
from otelreplay.conventions.stand_ins import longest_value
from otelreplay.model.call import Call
from otelreplay.model.span import FLAG_REMOTE, Span
from otelreplay.model.step import Outcome, Step, Totals, Trial, TrialInfo, Turn

CallOf = Callable[[str], Call | None]  # returns the exact call that a span reports, given the span's key

_UNFINISHED = "it never finished; let the agent end, and record again"
_OUTCOMES: dict[str, Outcome] = {"pass": "pass", "passed": "pass", "fail": "fail", "failed": "fail"}


def derive_trials(bundles: Iterable[list[Span]], call_of: CallOf = lambda _: None) -> Iterator[Trial]:
    """Derives trials from spans that fit in memory. A bundle holds whole traces and whole `case()` blocks."""
    turns = [turn for bundle in bundles for turn in derive_turns(bundle, call_of)]
    for group in conversations([links_of(turn) for turn in turns]):
        yield joined([turns[at] for at in group])


def derive_turns(bundle: list[Span], call_of: CallOf) -> list[Trial]:
    """Derives a bundle's turns. Each is a trial, unless `conversations` groups it with others."""
    spans = without_copies(with_calls_joined(parents_first(bundle)), call_of)
    longest = longest_value(spans)
    with message_cache.sharing():
        steps = {span.key: step for span in spans if (step := read_step(span, call_of(span.key), longest))}
    turns = (_trial(trial_id, members, steps) for trial_id, members in split_trials(spans, steps).items())
    return [turn for turn in turns if turn]


def joined(turns: list[Trial]) -> Trial:
    """Joins a conversation's turns, which must be in time order, into one trial."""
    if len(turns) == 1:
        return turns[0]
    steps = _in_start_order([step for turn in turns for step in turn.steps])
    steps = _in_start_order(merge_duplicates(steps, nested=False))
    link_tool_calls(steps)
    settle_background(steps)
    kept = {step.key for step in steps}
    # This skips the turns that held only duplicates.
    own = [turn.info for turn in turns if any(step.key in kept for step in turn.steps)]
    infos = [turn.info for turn in turns]
    first = next((info for info in own if info.case_input), own[0])
    named = next((info for info in infos if info.named), first)
    outcomes = {info.outcome for info in infos}
    return Trial(
        replace(
            own[0],
            case_name=named.case_name,
            named=named.named,
            case_input=first.case_input,
            turns=[Turn(info.id, info.trace_id, info.start_ns, info.end_ns) for info in infos],
            outcome="fail" if "fail" in outcomes else "pass" if "pass" in outcomes else None,
            end_ns=max(info.end_ns for info in infos),
            clocks=sorted({clock for info in infos for clock in info.clocks}),
            utc_offsets=sorted({offset for info in infos for offset in info.utc_offsets}),
            secrets_only=any(info.secrets_only for info in infos),
            replayed=any(info.replayed for info in infos),
            totals=_totals(steps, sum(info.end_ns - info.start_ns for info in own)),
            commits=sorted({commit for info in infos for commit in info.commits}),
            losses=sorted({loss for info in infos for loss in info.losses}),
        ),
        steps,
    )


def parents_first(bundle: list[Span]) -> list[Span]:
    """Returns each span once, with parents before children. A parent cycle is broken at its earliest span."""
    by_key: dict[str, Span] = {}
    for span in bundle:
        if (key := span.key) not in by_key or by_key[key].end_ns is None:
            by_key[key] = span
    ordered = [
        key for *_, key in sorted((s.start_ns, -(s.end_ns or 2**63), key) for key, s in by_key.items())
    ]
    children: dict[str | None, list[str]] = defaultdict(list)
    for key in ordered:
        parent = by_key[key].parent_key
        children[parent if parent in by_key else None].append(key)
    result: dict[str, Span] = {}
    stack = [*children[None], *ordered][::-1]
    while stack:
        if (key := stack.pop()) not in result:
            result[key] = by_key[key]
            stack += children.get(key, [])[::-1]
    return list(result.values())


def split_trials(spans: list[Span], steps: dict[str, Step]) -> dict[str, list[Span]]:
    """Groups spans by trial: a `case()` block, a test, a local root under a CI job, or else a trace."""
    keys = {span.key for span in spans}
    tops: dict[str, list[Span]] = defaultdict(list)
    for span in spans:
        if span.parent_key not in keys:
            tops[span.trace_id].append(span)
    shared = {trace_id for trace_id, roots in tops.items() if _are_separate(roots, steps)}
    jobs = {
        span.key
        for span in spans
        if "cicd.pipeline.task.name" in span.attributes or "cicd.pipeline.name" in span.attributes
    }
    trials: dict[str, list[Span]] = defaultdict(list)
    # This maps a span's key to its trial and that trial's case
    trial_of: dict[str | None, tuple[str, str | None]] = {}
    in_step: set[str | None] = set()
    for span in spans:
        case, inside = _case_of(span), span.parent_key in in_step
        trial, open_case = trial_of.get(span.parent_key, (None, None))
        if given := text(span.attributes, names.TRIAL):
            trial, open_case = given, case
        elif trial is None:
            alone = span.flags & FLAG_REMOTE or span.trace_id in shared
            trial, open_case = span.key if alone else span.trace_id, case
        elif span.parent_key in jobs or (case and case != open_case and (open_case or not inside)):
            trial, open_case = span.key, case
        trial_of[span.key] = trial, open_case
        if inside or span.key in steps:
            in_step.add(span.key)
        trials[trial].append(span)
    return trials


def _are_separate(tops: list[Span], steps: dict[str, Step]) -> bool:
    """Returns whether a trace's topmost spans are separate runs under one outside parent, and not orphans."""
    if len({_case_of(span) for span in tops} - {None}) > 1:
        return True
    one_parent = len({span.parent_span_id for span in tops}) == 1 and tops[0].parent_span_id is not None
    whole = all(
        span.key not in steps or steps[span.key].kind == "agent" or _is_graph(steps[span.key])
        for span in tops
    )
    return len(tops) > 1 and one_parent and whole


def _is_graph(step: Step) -> bool:
    return step.kind == "workflow" and step.owner is None


def _case_of(span: Span) -> str | None:
    return text(span.attributes, names.CASE, names.TEST_CASE)


def _trial(trial_id: str, spans: list[Span], all_steps: dict[str, Step]) -> Trial | None:
    steps = _linked_steps(spans, all_steps)
    if not steps:
        return None
    ordered = _in_start_order(steps)
    steps = merge_duplicates(ordered)
    if len(steps) < len(ordered):
        steps = _in_start_order(steps)
    link_tool_calls(steps)
    settle_background(steps)
    _note_remote_agents(steps)
    _set_names_and_costs(steps)
    given = next(
        (
            name
            for key in (names.CASE, names.TEST_CASE)
            for span in spans
            if (name := text(span.attributes, key))
        ),
        text(spans[0].resource.attributes, names.CASE, names.TEST_CASE),
    )
    said = case_input(steps, named=given is not None)
    start, end = min(span.start_ns for span in spans), max(span.end_ns or span.start_ns for span in spans)
    clocks = [span.attributes.get(names.CLOCK) for span in spans]
    info = TrialInfo(
        id=trial_id,
        trace_id=steps[0].trace_id,
        case_name=given or case_name(said, steps[0].name),
        named=given is not None,
        is_whole=any(names.TRIAL in span.attributes or names.TEST_CASE in span.attributes for span in spans),
        process=text(spans[0].resource.attributes, "service.instance.id", "process.pid") or "",
        case_input="\n".join(said),
        outcome=_outcome(spans),
        start_ns=start,
        end_ns=end,
        clocks=sorted(
            {(c[0], c[1]) for c in clocks if isinstance(c, list) and [type(n) for n in c] == [int, int]}
        ),
        utc_offsets=sorted(
            {zone for span in spans if type(zone := span.resource.attributes.get(names.UTC_OFFSET)) is int}
        ),
        secrets_only=any(SECRETS_ONLY in span.attributes for span in spans),
        replayed=any(step.origin != "live" for step in steps),
        totals=_totals(steps, end - start),
        commits=sorted(
            {commit for span in spans if (commit := text(span.resource.attributes, names.COMMIT))}
        ),
        losses=_losses(spans),
    )
    return Trial(info, steps)


def _linked_steps(spans: list[Span], all_steps: dict[str, Step]) -> list[Step]:
    """Links each step to its nearest ancestor step, and passes the user and the session down."""
    above: dict[str | None, tuple[str | None, str | None, str | None]] = {}
    steps = []
    for span in spans:
        parent, user, session = above.get(span.parent_key, (None, None, None))
        user = text(span.attributes, names.USER) or user
        session = text(span.attributes, names.SESSION) or session
        if step := all_steps.get(span.key):
            step.parent_span_id, parent = parent, step.span_id
            user = step.user_id = user or step.user_id
            session = step.session_id = session or step.session_id
            steps.append(step)
        above[span.key] = parent, user, session
    return steps


def _in_start_order(steps: list[Step]) -> list[Step]:
    """Sorts by start time, but never puts a child before its parent, since machines' clocks may disagree."""
    by_key = {step.key: step for step in steps}
    places: dict[str | None, tuple[int, int]] = {}
    for step in steps:
        chain: dict[str, Step] = {}
        link: Step | None = step
        while link is not None and (key := link.key) not in places and key not in chain:
            chain[key] = link
            link = by_key.get(link.parent_key or "")
        for key, link in reversed(chain.items()):
            if (above := places.get(link.parent_key)) is None:
                link.parent_span_id, above = None, (0, 0)
            places[key] = max(above[0], link.start_ns), above[1] + 1
    return sorted(steps, key=lambda step: (places[step.key], step.until_ns, step.name, step.key))


def _note_remote_agents(steps: list[Step]) -> None:
    """An agent with a model and no child steps ran remotely, so its own span must hold its output."""
    parents = {step.parent_key for step in steps}
    for step in steps:
        if step.kind == "agent" and step.key not in parents:
            read_finish(step)
            if step.model and step.output is None and step.error is None:
                step.gaps.setdefault("output", not_recorded(step))


def _set_names_and_costs(steps: list[Step]) -> None:
    owners: dict[str | None, str | None] = {}
    for step in steps:
        step.owner = step.owner or owners.get(step.parent_key)
        is_node = step.kind == "workflow" and step.parent_key is not None and step.owner is None
        owns = (step.kind == "agent" and step.owner != step.name) or (
            is_node and not step.name.startswith("Runnable")
        )
        owners[step.key] = step.name if owns else step.owner
        if step.kind in ("llm", "embedding"):
            step.name = step.owner or step.model or step.name
    counted: set[str | None] = set()  # steps that have a descendant with token counts
    for step in reversed(steps):
        if step.key in counted and step.kind not in ("llm", "embedding"):
            step.input_tokens = step.output_tokens = step.cache_read_tokens = step.cache_write_tokens = None
        if step.key in counted or step.input_tokens is not None or step.output_tokens is not None:
            counted.add(step.parent_key)
        step.cost_usd = cost_of(step)
        if step.is_container and step.input_tokens is None:
            step.model = step.response_model = None


def _outcome(spans: list[Span]) -> Outcome | None:
    found = {_OUTCOMES.get((text(span.attributes, names.TEST_STATUS) or "").lower()) for span in spans}
    return "fail" if "fail" in found else "pass" if "pass" in found else None


def _totals(steps: list[Step], duration_ns: int) -> Totals:
    billed = [
        s
        for s in steps
        if s.input_tokens or s.output_tokens or (s.kind == "llm" and (s.finish or not s.error))
    ]
    costs = [step.cost_usd for step in billed]
    replayed = sum(s.until_ns - s.start_ns for s in steps if s.origin != "live" and not s.is_container)
    return Totals(
        steps=sum(not step.is_container for step in steps),
        tokens=sum((step.input_tokens or 0) + (step.output_tokens or 0) for step in billed),
        cost_usd=None if None in costs else sum(cost or 0.0 for cost in costs),
        duration_ns=max(0, duration_ns - replayed),
        uncounted=sum(s.kind == "llm" and None in (s.input_tokens, s.output_tokens) for s in billed),
    )


def _losses(spans: list[Span]) -> list[str]:
    losses = {loss for span in spans if (loss := text(span.resource.attributes, names.LOSS))}
    if any(span.end_ns is None for span in spans):
        losses.add(_UNFINISHED)
    return sorted(losses)
