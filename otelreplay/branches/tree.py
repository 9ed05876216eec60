"""Lists branches, switches to one, and abandons one."""

import os
from collections import defaultdict

from msgspec import Struct
from msgspec.structs import replace

from otelreplay.branches import branch_records
from otelreplay.branches.branch_records import Branch, Point
from otelreplay.branches.parents import Gone, Sources
from otelreplay.branches.rank_records import Ranking, read_ranking
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.comparison import Verdict
from otelreplay.model.errors import OtelreplayError, suggestion
from otelreplay.model.step import Totals
from otelreplay.settings import Settings
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run, StoreRoot


class BranchInfo(Struct, kw_only=True):
    name: str  # the name of the branch's run
    parent: str  # the name of a run, another branch, a baseline or a path
    at: Point  # the fork point, a step of the parent
    change: str
    created: str
    stopped: str | None  # why the branch did not run to its end
    abandoned: str | None  # why the branch was abandoned
    is_default: bool


def list_branches(store_root: StoreRoot) -> list[BranchInfo]:
    """Lists all branches, oldest first, without reading spans. A store in a bucket has no branches."""
    default = branch_records.default_run(store_root)
    found = [
        BranchInfo(
            name=run.name,
            parent=branch.at.source,
            at=branch.at,
            change=_change_of(branch),
            created=branch.created,
            stopped=branch.stopped,
            abandoned=branch.abandoned,
            is_default=run == default,
        )
        for run in store_root.local_runs()
        if (branch := branch_records.read_branch(run))
    ]
    return sorted(found, key=lambda info: info.created)


def _change_of(branch: Branch) -> str:
    """The first release cut a change at 200 characters, and left no mark."""
    is_cut = branch.at.trial is None and len(branch.change) == 200
    return branch.change + "…" if is_cut else branch.change


def switch(name: str | None, settings: Settings) -> None:
    """Makes a run the default, or clears the default if `name` is `None`.

    Any run is allowed, because the root of a tree is not a branch. An abandoned branch is reopened.
    """
    store_root = branch_records.local_store(settings.store, "a default branch")
    run = None if name is None else store_root.existing_run(name.removeprefix("run:"))
    if run and (branch := branch_records.read_branch(run)) and branch.abandoned is not None:
        branch_records.write_branch(run, replace(branch, abandoned=None))
    branch_records.set_default(store_root, run)


def abandon(names: list[str], reason: str, settings: Settings) -> list[Run]:
    """Looks up every branch before it changes any, so one wrong name changes nothing."""
    store_root = branch_records.local_store(settings.store, "branches")
    if not reason.strip():
        raise OtelreplayError("--reason is empty", fix="say why, as in --reason 'refunds too much'")
    found = {}
    for name in (name.removeprefix("run:") for name in names):
        if (branch := branch_records.read_branch(run := store_root.run(name))) is None:
            hint = suggestion(name, [info.name for info in list_branches(store_root)])
            problem = f"the run '{name}' is not a branch" if run.exists() else f"no branch '{name}'"
            raise OtelreplayError(problem, fix=hint or "`otelreplay branch list` shows them")
        found[run] = replace(branch, abandoned=Redactor(settings.redact).value(reason))
    for run, branch in found.items():
        branch_records.write_branch(run, branch)
    if branch_records.default_run(store_root) in found:
        branch_records.set_default(store_root, None)
    return list(found)


def default_branch(settings: Settings) -> str | None:
    """Returns the run for a command that was given none.

    CI ignores it, so a gate never depends on a switch.
    """
    run = None if os.environ.get("CI") else branch_records.default_run(open_store(settings.store))
    return run.name if run else None


class Node(Struct, kw_only=True):
    """One row of the branch tree. A root is a source that was forked, and has no `branch`."""

    name: str
    depth: int
    is_default: bool = False
    branch: BranchInfo | None = None
    gone: Gone | None = None  # what became of a root that no longer holds the trial that was forked
    parent_gone: Gone | None = None
    totals: Totals | None = None  # `None` for a parent that is not a run, or is gone
    trace_id: str | None = None  # of a branch's trial of the forked case, if it has just one
    verdict: Verdict | None = None
    measure: str | None = None  # what the verdict rests on
    ranking: Ranking | None = None


def tree(settings: Settings, with_abandoned: bool, best_first: bool = False) -> list[Node]:
    """Lists each parent before its children. An abandoned branch is shown if it has a visible descendant.

    Siblings are oldest first, or with `best_first` in the order of their latest ranking.
    """
    store_root = branch_records.local_store(settings.store, "branches")
    infos = {info.name: info for info in list_branches(store_root)}
    sources, default = Sources(store_root, settings), branch_records.default_run(store_root)
    children: dict[tuple[str, bool, Gone | None], list[BranchInfo]] = defaultdict(list)
    for info in infos.values():
        children[info.parent, info.at.is_run, sources.gone(info.at)].append(info)

    def beneath(key: tuple[str, bool, Gone | None], depth: int) -> list[Node]:
        families = []
        for info in children.get(key, ()):
            below = beneath((info.name, True, None), depth + 1)
            if below or with_abandoned or info.abandoned is None:
                node = Node(name=info.name, depth=depth, is_default=info.is_default, branch=info)
                node.parent_gone = key[2]
                families.append([_measured(node, store_root.run(info.name), sources), *below])
        if best_first:
            families.sort(key=lambda family: family[0].ranking.row.rank if family[0].ranking else 0)
            families.sort(key=lambda it: it[0].ranking.created if it[0].ranking else "", reverse=True)
        return [node for family in families for node in family]

    nodes = []
    for key in children:
        name, is_run, gone = key
        is_branch = is_run and not gone and name in infos
        if not is_branch and (below := beneath(key, 1)):
            root = Node(name=name, depth=0, gone=gone)
            root.is_default = is_run and gone != "recorded again" and store_root.run(name) == default
            if is_run and not gone:
                _measured(root, store_root.run(name), sources)
            nodes += [root, *below]
    return nodes


def _measured(node: Node, run: Run, sources: Sources) -> Node:
    """Fills in a node's totals and its verdict, which is from its latest ranking or else its outcomes."""
    infos, node.totals = sources.trials(run.name), Totals()
    for info in infos:
        node.totals = node.totals.plus(info.totals)
    forked = [info for info in infos if node.branch and info.case_name == node.branch.at.case_name]
    node.trace_id = forked[0].trace_id if len(forked) == 1 else None
    ranking = read_ranking(run)
    if ranking and any(info.id == ranking.row.trial for info in infos):
        node.ranking = ranking
    outcomes = {info.outcome for info in forked or infos}
    if node.branch and node.branch.stopped:
        node.verdict, node.measure = "fail", "because it stopped"
    elif "fail" in outcomes:
        node.verdict, node.measure = "fail", "by its test's outcome"
    elif node.ranking:
        node.verdict, node.measure = node.ranking.row.verdict, node.ranking.measure
    elif outcomes == {"pass"}:
        node.verdict, node.measure = "pass", "by its test's outcome"
    return node
