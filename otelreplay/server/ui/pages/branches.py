"""The page with the tree of branches that `otelreplay branch list` also shows."""

from starlette.responses import Response

from otelreplay.baselines.folders import all_baselines
from otelreplay.branches.tree import list_branches, tree
from otelreplay.server.ui.site import Visit

_LINES_PER_PAGE = 50


def listed(visit: Visit) -> Response:
    known = list_branches(visit.store_root)
    nodes = tree(visit.settings, with_abandoned=bool(visit["all"])) if known else []
    paging = visit.paging(len(nodes), _LINES_PER_PAGE)
    hidden = len(known) - sum(node.branch is not None for node in nodes)
    baselines = [baseline.name for baseline in all_baselines()]
    return visit.show(
        "branches.html", nodes=nodes[paging.part], paging=paging, hidden=hidden, baselines=baselines
    )
