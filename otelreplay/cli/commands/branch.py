"""`otelreplay branch` lists, selects and abandons the branches that `fork` made."""

from argparse import Namespace

from otelreplay.cli.arguments import Parser
from otelreplay.cli.output import emit, say


def add(root: Parser) -> None:
    root.group("branch", "manage the branches that fork made: list, switch, abandon", _add_actions)


def _add_actions(group: Parser) -> None:
    listing = group.command("list", _list, "draw the tree of branches")
    listing.add_argument("--all", action="store_true", help="include the abandoned branches")
    switch = group.command("switch", _switch, "make a branch the default for commands that name no source")
    target = switch.add_mutually_exclusive_group(required=True)
    target.add_argument("name", nargs="?", metavar="BRANCH", help="a branch, or any other run")
    target.add_argument("--none", action="store_true", help="clear the default")
    abandon = group.command("abandon", _abandon, "hide branches without deleting them")
    abandon.add_argument("names", nargs="+", metavar="BRANCH")
    abandon.add_argument(
        "--reason", required=True, metavar="TEXT", help="the reason to store with the branch"
    )


def _list(arguments: Namespace) -> int:
    import msgspec

    from otelreplay.branches import tree
    from otelreplay.cli.rendering.branches import tree_text
    from otelreplay.settings import load_settings

    nodes = tree.tree(load_settings(store=arguments.store), arguments.all)
    if not nodes and arguments.format != "json":
        hidden = "." if arguments.all else ", and --all shows the abandoned ones."
        say(f"No branches; `otelreplay fork` makes one{hidden}")
        return 0
    rows = [
        (msgspec.structs.asdict(node.branch) if node.branch else {"name": node.name, "parent": None})
        | {"is_default": node.is_default, "depth": node.depth, "totals": node.totals, "verdict": node.verdict}
        | {"measure": node.measure, "gone": node.gone}
        for node in nodes
    ]
    emit(arguments.format, rows, lambda width: tree_text(nodes, width))
    return 0


def _switch(arguments: Namespace) -> int:
    from otelreplay.branches import tree
    from otelreplay.reports.terminal import line
    from otelreplay.settings import load_settings

    name = arguments.name
    tree.switch(name, load_settings(store=arguments.store))
    message = f"'{name}' is now the default where no run is named, unless CI is set."
    emit(
        arguments.format,
        {"default": name},
        lambda _: [line(message if name else "No branch is the default now.")],
    )
    return 0


def _abandon(arguments: Namespace) -> int:
    from otelreplay.branches import tree
    from otelreplay.reports.terminal import line
    from otelreplay.settings import load_settings

    runs = tree.abandon(arguments.names, arguments.reason, load_settings(store=arguments.store))
    lines = [line(f"Abandoned '{run.name}'; `otelreplay branch list --all` still shows it.") for run in runs]
    emit(arguments.format, {"abandoned": [run.name for run in runs]}, lambda _: lines)
    return 0
