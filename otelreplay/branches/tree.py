"""Lists branches, switches to one, and abandons one."""

import os
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from otelreplay.branches import branch_records
from otelreplay.branches.branch_records import Point
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.comparison import Comparison, Verdict
from otelreplay.model.errors import OtelreplayError, suggestion
from otelreplay.model.step import Totals
from otelreplay.settings import Settings
from otelreplay.store.cache.derived import Derived
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run, StoreRoot
from otelreplay.store.spans.snapshot import Snapshot
from otelreplay.store.sql.history import all_comparisons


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
            change=branch.change,
            created=branch.created,
            stopped=branch.stopped,
            abandoned=branch.abandoned,
            is_default=run == default,
        )
        for run in store_root.local_runs()
        if (branch := branch_records.read_branch(run))
    ]
    return sorted(found, key=lambda info: info.created)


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
    totals: Totals | None = None  # `None` for a parent that is not a run, or was deleted
    verdict: Verdict | None = None


def tree(settings: Settings, with_abandoned: bool) -> list[Node]:
    """Lists each parent before its children. An abandoned branch is shown if it has a visible descendant."""
    store_root = branch_records.local_store(settings.store, "branches")
    infos = {info.name: info for info in list_branches(store_root)}
    children: dict[tuple[str, bool], list[BranchInfo]] = defaultdict(list)
    for info in infos.values():
        # A parent that is newer than its child is another run, which reuses a deleted run's name.
        parent = infos.get(info.parent) if info.at.is_run else None
        children[info.parent, parent is not None and parent.created < info.created].append(info)
    default = branch_records.default_run(store_root)
    comparisons = all_comparisons(store_root) if infos else []
    own = {
        branch.comparison for name in infos if (branch := branch_records.read_branch(store_root.run(name)))
    }
    judged = [comparison for comparison in comparisons if comparison.id not in own]

    def beneath(key: tuple[str, bool], depth: int) -> Iterator[Node]:
        for info in children.get(key, ()):
            below = list(beneath((info.name, True), depth + 1))
            if below or with_abandoned or info.abandoned is None:
                node = Node(name=info.name, depth=depth, is_default=info.is_default, branch=info)
                yield from (_measured(node, store_root.run(info.name), judged), *below)

    nodes = []
    for (name, is_branch), its in children.items():
        if not is_branch and (below := list(beneath((name, False), 1))):
            root = Node(name=name, depth=0)
            if its[0].at.is_run and name not in infos and (run := store_root.run(name)).exists():
                root.is_default = run == default
                _measured(root, run, judged)
            nodes += [root, *below]
    return nodes


def _measured(node: Node, run: Run, comparisons: list[Comparison]) -> Node:
    """Fills in a node's totals and verdict.

    The verdict comes from the latest comparison since the run was recorded, or else from the outcomes of
    its trials.
    """
    infos, node.totals = Derived(Snapshot.of(run)).infos, Totals()
    for info in infos:
        node.totals = node.totals.plus(info.totals)
    ended = max((info.end_ns for info in infos), default=0) / 1e9
    latest = next((it for it in comparisons if it.candidate == node.name), None)
    outcomes = {info.outcome for info in infos}
    if (node.branch and node.branch.stopped) or "fail" in outcomes:
        node.verdict = "fail"
    elif latest and datetime.fromisoformat(latest.created).timestamp() >= ended:
        node.verdict = latest.verdict
    elif outcomes == {"pass"}:
        node.verdict = "pass"
    return node
