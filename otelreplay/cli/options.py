"""Turns parsed flags into settings, a store or the name of a source."""

from __future__ import annotations

import os
from argparse import Namespace
from typing import TYPE_CHECKING

from otelreplay.cli.output import say
from otelreplay.model.errors import OtelreplayError

if TYPE_CHECKING:
    from otelreplay.settings import Settings
    from otelreplay.store.root import StoreRoot


def store_of(arguments: Namespace) -> StoreRoot:
    from otelreplay.settings import load_settings
    from otelreplay.store.opening import open_store

    return open_store(load_settings(store=arguments.store).store)


def judging_settings(arguments: Namespace) -> Settings:
    from otelreplay.settings import load_settings

    budgets = dict(budget.partition("=")[::2] for budget in arguments.budget) if arguments.budget else None
    flags = {name: getattr(arguments, name) for name in ("store", "level", "threshold", "scorer")}
    return load_settings(**flags, effects=arguments.effect, budgets=budgets)


def named_or_default(arguments: Namespace, name: str) -> str:
    """Returns the named source. If it was left out, this announces and returns the default branch."""
    from otelreplay.settings import load_settings

    if (given := getattr(arguments, name)) is not None:
        return str(given)
    from otelreplay.branches.tree import default_branch

    if (run := default_branch(load_settings(store=arguments.store))) is None:
        why = (
            "CI is set, so no default applies"
            if os.environ.get("CI")
            else "`branch switch` has set no default"
        )
        raise OtelreplayError(f"{name.upper()} is missing, and {why}", fix=f"see `{arguments.prog} --help`")
    say(f"Using '{run}' as {name.upper()}, as set by `otelreplay branch switch`.")
    return f"run:{run}"
