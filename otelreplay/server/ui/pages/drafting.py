"""Opens a case drafted from a trace in the editor. Nothing is written until it is saved."""

from itertools import chain, count

from starlette.responses import Response

from otelreplay.cases.drafts import draft_case
from otelreplay.server.ui.catalog import Catalog
from otelreplay.server.ui.pages.cases import case_path, editor
from otelreplay.server.ui.pages.traces import chosen_trial
from otelreplay.server.ui.site import PageError, Visit


def draft(visit: Visit) -> Response:
    """No model is asked for checks, because opening a page must not send a trace anywhere."""
    trial = chosen_trial(visit, Catalog(visit.run(visit["run"])).trace(visit["id"]))
    if trial is None:
        raise PageError(400, "this trace has no model or tool call to draft a case from")
    made = draft_case(trial, visit.settings)
    stem = made.file_name.removesuffix(".yaml")
    names = chain([made.file_name], (f"{stem}-{number}.yaml" for number in count(2)))
    name = next(name for name in names if not case_path(name).exists())
    return editor(visit, name, made.text, "", warnings=["name your agent under `agent`", *made.warnings])
