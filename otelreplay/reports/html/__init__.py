"""Renders HTML from `reports/templates/`, as a self-contained page or as a fragment for a notebook.

The page works without its script and has no inline styles, so it can have a strict Content Security Policy.
"""

import hashlib
import re
from base64 import b64encode
from functools import cache
from importlib.resources import files
from typing import Any

from jinja2 import BaseLoader, ChoiceLoader, Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from otelreplay.content.canonical import is_messages
from otelreplay.content.values import to_json
from otelreplay.model.comparison import Comparison
from otelreplay.model.lint import Lint
from otelreplay.model.step import Trial
from otelreplay.reports.comparison import own_fields
from otelreplay.reports.fields import short_path
from otelreplay.reports.figures import counted, dollars, duration, tokens_in
from otelreplay.reports.html.aligned import aligned
from otelreplay.reports.html.cross_index import CrossIndex, TraceUrl
from otelreplay.reports.html.marks import is_error, marked, marked_gist, pretty
from otelreplay.reports.html.usage import step_tokens, trial_tokens
from otelreplay.reports.lint import gate_note, list_notes, list_summary, tool_summary
from otelreplay.reports.outline import Outline
from otelreplay.reports.trial import in_tree_order, path_to

# These limit the characters of drawn cases: in total, and built when the page loads. A notebook runs no
# script, so it gets only the smaller amount.
_ROOM, _ROOM_AT_ONCE = 20_000_000, 300_000
_HIDDEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_HELPERS = (
    *(aligned, counted, dollars, duration, tokens_in, marked_gist, in_tree_order, is_messages),
    *(marked, own_fields, path_to, pretty, short_path, to_json),
    *(is_error, step_tokens, trial_tokens),
)


@cache
def asset(name: str) -> str:
    """Returns the text of `report.css` or `report.js`."""
    return (files("otelreplay.reports") / "templates" / name).read_text(encoding="utf-8")


def environment(*loaders: BaseLoader) -> Environment:
    """Returns a Jinja environment that searches `loaders` and then the report's templates.

    Every value is escaped.
    """
    made = Environment(
        loader=ChoiceLoader([*loaders, PackageLoader("otelreplay.reports")]),
        autoescape=True,
        finalize=_visible,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    made.globals.update({helper.__name__: helper for helper in _HELPERS})
    made.globals.update(asset=lambda name: Markup(asset(name)), policy=_policy)
    return made


def _visible(value: Any) -> Any:
    """Escapes control characters, which a browser would hide or obey."""
    if type(value) is str:
        return _HIDDEN.sub(lambda found: ascii(found[0])[1:-1], value)
    return value


def _policy() -> str:
    """Backs up the escaping with a policy under which the page runs only its script and loads nothing."""
    style, script = (
        b64encode(hashlib.sha256(asset(name).encode()).digest()).decode()
        for name in ("report.css", "report.js")
    )
    return (
        f"default-src 'none'; style-src 'sha256-{style}'; script-src 'sha256-{script}'; "
        "img-src data:; base-uri 'none'; form-action 'none'"
    )


@cache
def _macros(template: str) -> Any:
    return _own().get_template(template).module


@cache
def _own() -> Environment:
    return environment()


def comparison_page(comparison: Comparison) -> str:
    body = comparison_body(comparison)
    return _own().get_template("report.html").render(comparison=comparison, body=body)


def lint_page(lint: Lint) -> str:
    helpers = {helper.__name__: helper for helper in (gate_note, list_notes, list_summary, tool_summary)}
    return _own().get_template("lint.html").render(helpers, lint=lint)


def comparison_fragment(comparison: Comparison) -> str:
    return _fragment(comparison_body(comparison, _ROOM_AT_ONCE))


def trial_fragment(trial: Trial) -> str:
    return _fragment(_macros("trial.html").trial_tree(trial))


def _fragment(body: Markup) -> str:
    return _own().get_template("fragment.html").render(body=body)


def comparison_body(comparison: Comparison, room: int = _ROOM, trace_url: TraceUrl | None = None) -> Markup:
    """Renders the report.

    Cases are drawn until `room` characters are used, starting with each cause's example. With
    `trace_url`, each case links to its traces and each step to its span.
    """
    outline, macros = Outline(comparison), _macros("comparison.html")
    cases = outline.notable_cases()
    index = CrossIndex(outline, cases, trace_url)
    examples = {cause.example_case for cause in comparison.causes}
    drawn: dict[str, Markup] = {}
    used = 0
    for case in sorted(cases, key=lambda case: case.case_name not in examples):
        if used < room and case.case_name in outline.by_case:
            trees = _macros("case.html").aligned_case(outline, case, index)
            # A browser with scripts treats <noscript> as cheap text, and report.js builds it when the case
            # is opened.
            drawn[case.case_name] = (
                trees if used < _ROOM_AT_ONCE else Markup("<noscript>%s</noscript>") % trees
            )
            used += len(trees)
    return Markup(macros.report(outline, cases, drawn, index))
