"""Turns parsed flags into settings."""

import os
from argparse import Namespace

from otelreplay.model.errors import OtelreplayError
from otelreplay.settings import Settings, load_settings
from otelreplay.store.opening import open_store
from otelreplay.store.root import StoreRoot


def store_of(arguments: Namespace) -> StoreRoot:
    return open_store(load_settings(store=arguments.store).store)


def judging_settings(arguments: Namespace) -> Settings:
    budgets = dict(budget.partition("=")[::2] for budget in arguments.budget) if arguments.budget else None
    flags = {name: getattr(arguments, name) for name in ("store", "level", "threshold", "scorer")}
    return load_settings(**flags, effects=arguments.effect, budgets=budgets)


def named_or_default(arguments: Namespace, name: str) -> str:
    """A source that was left out is the branch that was switched to, and the command says so."""
    if (given := getattr(arguments, name)) is not None:
        return str(given)
    from otelreplay.branches.tree import default_branch
    from otelreplay.cli.output import say

    if (run := default_branch(load_settings(store=arguments.store))) is None:
        why = (
            "CI is set, so no default applies"
            if os.environ.get("CI")
            else "`branch switch` has set no default"
        )
        raise OtelreplayError(f"{name.upper()} is missing, and {why}; see `{arguments.prog} --help`")
    say(f"Using '{run}' as {name.upper()}, as set by `otelreplay branch switch`.")
    return f"run:{run}"
