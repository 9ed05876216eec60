"""Decides whether a replay can stop the tools that a model's answer leads to. If not, it is refused."""

from collections.abc import Iterable

from otelreplay.model.call import Miss, live_option
from otelreplay.playback.plan import Policy
from otelreplay.playback.tool_runs import FRAMEWORK, FUNCTION, ToolRun


class Holds:
    """The means that a replay has to stop a tool. This class has none, as is true outside the agent."""

    # These word a refusal: what the program lacks, and how to let a replay stop the tool.
    lack = "the app has no function of that name"
    fix = "name its function in the setting `tools` or put @otelreplay.tool on it"

    def can_intercept(self) -> bool:
        return False

    def is_declared(self, name: str) -> bool:
        """The decorator or the setting `tools` marks a function of this name."""
        return False

    def is_in_framework(self, name: str) -> bool:
        """A framework whose adapter works has a tool or a handoff of this name."""
        return False

    def has_adapter(self, package: str) -> bool:
        return False

    def is_broken(self, package: str | None) -> bool:
        """The adapter for this package, or for any if it is `None`, did not find what it patches."""
        return False

    def take_function(self, name: str, qualified_name: str | None) -> bool:
        """Makes sure that the app's function of this name is intercepted. False if there is none."""
        return False


def refusal(runs: Iterable[ToolRun], policy: Policy, holds: Holds) -> Miss | None:
    """Returns a miss for the first of the tools that would run although the policy does not allow it."""
    for run in runs:
        name = run.asked_as or run.name
        is_allowed = policy.is_live("tool", name) or policy.is_live("tool", run.name)
        if not is_allowed and (why := _why_not_held(run, holds)):
            return Miss(
                f"the tool {name} would run for real, so the replay stopped before the model asked for it",
                (why,),
                f"{holds.fix}, and record again; or let it run with",
                live_option("tool", name),
            )
    return None


def _why_not_held(run: ToolRun, holds: Holds) -> str | None:
    hold = run.hold or ""
    package = hold.removeprefix(FRAMEWORK) if hold.startswith(FRAMEWORK) else None
    if not holds.can_intercept():
        return "the recording shows that it ran, and this replay intercepts only model calls"
    if holds.is_declared(run.name) or (package and holds.has_adapter(package)):
        return None
    if package and holds.is_broken(package):
        return f"this version of {package} has moved the function through which otelreplay intercepts it"
    if run.evidence == "call" and not hold and not holds.is_broken(None):
        return None  # what intercepted it was loaded later or in another process, so it cannot be checked
    if holds.is_in_framework(run.name):
        return None
    if run.evidence in ("span", "result"):  # a function of that name, if there is one, was not what ran
        return "the recording shows that it ran without being intercepted"
    if holds.take_function(run.name, hold.removeprefix(FUNCTION) if hold.startswith(FUNCTION) else None):
        return None
    return f"the recording shows that it ran, and {holds.lack}"
