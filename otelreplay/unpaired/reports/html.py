"""Renders a comparison of populations as a page, or as a fragment for a notebook."""

from collections.abc import Callable
from functools import cache

from jinja2 import Environment, PackageLoader
from markupsafe import Markup

from otelreplay.model.comparison import Comparison
from otelreplay.model.unpaired import Example
from otelreplay.reports.html import environment
from otelreplay.unpaired.reports import wording
from otelreplay.unpaired.reports.plot import plot_of

ExampleUrl = Callable[[Example], str | None]


@cache
def _templates() -> Environment:
    return environment(PackageLoader("otelreplay.unpaired.reports"))


def unpaired_body(comparison: Comparison, url_of: ExampleUrl = lambda _: None) -> Markup:
    """With `url_of`, each example and each point of a plot links to its trace."""
    template = _templates().get_template("unpaired.html")
    return Markup(template.render(comparison=comparison, url_of=url_of, wording=wording, plot_of=plot_of))


def unpaired_page(comparison: Comparison) -> str:
    body = unpaired_body(comparison)
    return _templates().get_template("report.html").render(comparison=comparison, body=body)


def unpaired_fragment(comparison: Comparison) -> str:
    return _templates().get_template("fragment.html").render(body=unpaired_body(comparison))
