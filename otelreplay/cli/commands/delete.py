"""`otelreplay delete` deletes runs and stored comparisons."""

from argparse import Namespace

from otelreplay.cli.arguments import Parser
from otelreplay.cli.options import store_of
from otelreplay.cli.output import emit


def add(root: Parser) -> None:
    root.command("delete", _run, "delete runs or comparisons", add_flags=_add_flags)


def _add_flags(parser: Parser) -> None:
    parser.add_argument("names", nargs="+", metavar="RUN|COMPARISON")


def _run(arguments: Namespace) -> int:
    from otelreplay.reports.terminal import line
    from otelreplay.store.sql import history

    store_root = store_of(arguments)
    # Every name is resolved first, so that a wrong one stops the command before it deletes anything.
    is_comparison = {name: history.names_comparison(store_root, name) for name in arguments.names}
    runs = [
        store_root.existing_run(name.removeprefix("run:")) for name, yes in is_comparison.items() if not yes
    ]
    comparisons = sorted({history.resolve_id(store_root, name) for name, yes in is_comparison.items() if yes})
    for run in runs:
        run.delete()
    for comparison_id in comparisons:
        history.delete_comparison(store_root, comparison_id)
    deleted = [f"run '{run.name}'" for run in runs] + [f"comparison {name}" for name in comparisons]
    data = {"runs": [run.name for run in runs], "comparisons": comparisons}
    emit(arguments.format, data, lambda _: [line(f"Deleted {what}.") for what in deleted])
    return 0
