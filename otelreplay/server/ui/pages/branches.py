"""The tree of branches that `otelreplay branch list` also shows, and what one branch changed."""

from starlette.responses import Response

from otelreplay.branches.branch_records import read_branch
from otelreplay.branches.tree import Node, list_branches, tree
from otelreplay.server.ui.site import PageError, Visit
from otelreplay.store.sql.history import comparison_ids, find_comparison

_LINES_PER_PAGE = _STEPS_PER_PAGE = 50


def listed(visit: Visit) -> Response:
    known = list_branches(visit.store_root)
    with_abandoned = bool(visit["all"] or visit["name"])
    nodes = tree(visit.settings, with_abandoned, best_first=True) if known else []
    stored = set(comparison_ids(visit.store_root))
    if visit["name"]:
        return _changes(visit, nodes, stored)
    paging = visit.paging(len(nodes), _LINES_PER_PAGE)
    hidden = len(known) - sum(node.branch is not None for node in nodes)
    return visit.show("branches.html", nodes=nodes[paging.part], paging=paging, hidden=hidden, stored=stored)


def _changes(visit: Visit, nodes: list[Node], stored: set[str]) -> Response:
    """Shows the comparison that `fork` made with the forked trial, which outlives the parent.

    Its verdict is left out, because a branch is meant to differ from its parent.
    """
    node = next((node for node in nodes if node.branch and node.name == visit["name"]), None)
    branch = node and read_branch(visit.store_root.run(node.name))
    if not branch:
        raise PageError(404, f"no branch '{visit['name'][:80]}'; the Branches page lists them")
    steps = None
    if branch.comparison and branch.comparison in stored:
        divergences = find_comparison(visit.store_root, branch.comparison).divergences
        steps = [divergence for divergence in divergences if divergence.link != "parent"]
    paging = visit.paging(len(steps or ()), _STEPS_PER_PAGE)
    return visit.show("branch.html", node=node, steps=steps, paging=paging, stored=stored)
