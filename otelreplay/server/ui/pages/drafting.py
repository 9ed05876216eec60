"""Opens a case drafted from a trace in the editor. Nothing is written until it is saved."""

from starlette.responses import Response

from otelreplay.cases.drafts import draft_case
from otelreplay.cases.names import names_in_use
from otelreplay.server.ui.case_files import free_file
from otelreplay.server.ui.catalog import Catalog
from otelreplay.server.ui.editor import Edit, editor
from otelreplay.server.ui.pages.traces import chosen_trial
from otelreplay.server.ui.site import PageError, Visit


def draft(visit: Visit) -> Response:
    """No model is asked for checks, because opening a page must not send a trace anywhere."""
    trial = chosen_trial(visit, Catalog(visit.run(visit["run"])).trace(visit["id"]))
    if trial is None:
        raise PageError(400, "this trace has no model or tool call to draft a case from")
    made = draft_case(trial, visit.settings, taken=names_in_use())
    edit = Edit(free_file(made.file_name), made.text, "")
    return editor(visit, edit, warnings=["name your agent under `agent`", *made.warnings])
