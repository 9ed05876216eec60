"""A plan holds a replay's recordings and says which calls may go live. Each of its processes reads it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, get_args

import msgspec
from msgspec import Struct

from otelreplay.model.call import Answer, Call
from otelreplay.model.errors import OtelreplayError, did_you_mean
from otelreplay.model.globs import matches
from otelreplay.model.rewrite import Rewrite
from otelreplay.model.step import Step
from otelreplay.playback.tool_runs import ToolRun
from otelreplay.settings import Settings

Mode = Literal["locked", "selective", "full"]


class Recorded(Struct, kw_only=True, eq=False):
    """A recorded call and its trial. A call that is known only from a trace has a `step` and no answer."""

    call: Call
    case: str = ""
    named: bool = False
    trial: str = ""
    clocks: list[tuple[int, int]] = []  # the periods that count as "now"; the trial's own is first
    utc_offsets: list[int] = []  # the time zones that it was recorded in
    may_hide_data: bool = False  # the first release redacted it, and took some ordinary data for secrets
    is_first_release: bool = False  # the first release recorded it; that is never true of a trace
    given: list[str] = []  # the ids in the case's input, which are data
    beneath: list[str] = []  # the tools in whose bodies it was made
    lanes: dict[str, str] = {}  # batch -> the member that holds the call; members have no order
    step: Step | None = None
    leads_to: list[ToolRun] = []  # the tools that ran on a model's answer


class Policy(Struct, frozen=True):
    mode: Mode = "locked"
    live: tuple[str, ...] = ()
    strict_order: bool = False

    def is_live(self, kind: str, name: str) -> bool:
        if self.mode == "full" or ("tools" if kind == "tool" else "model") in self.live:
            return True
        return kind == "tool" and any(matches(name, glob) for glob in self.tools)

    def may_go_live(self, kind: str, name: str) -> bool:
        return self.is_live(kind, name) or (self.mode == "selective" and kind != "tool")

    def reaches(self, recorded: Recorded) -> bool:
        """Tells whether a replay can reach a recorded call. It cannot inside a tool that does not run."""
        return all(self.is_live("tool", name) for name in recorded.beneath)

    @property
    def tools(self) -> list[str]:
        return [what.removeprefix("tool:") for what in self.live if what.startswith("tool:")]


def checked_policy(mode: str, live: str | Sequence[str], strict_order: bool) -> Policy:
    if mode not in (modes := get_args(Mode)):
        raise OtelreplayError(f"no mode {mode!r}; use one of {', '.join(modes)}")
    parts = (live,) if isinstance(live, str) else tuple(live)
    for part in parts:
        if part not in ("model", "tools") and not (str(part).startswith("tool:") and part != "tool:"):
            hint = did_you_mean(str(part), ("model", "tools")) or "; use model, tools or tool:NAME"
            raise OtelreplayError(f"{part!r} cannot go live{hint}")
    return Policy(mode, parts, strict_order)  # type: ignore[arg-type]


class Edit(Struct, kw_only=True):
    """A change to a request that matching ignores, so that the baseline answers the changed request."""

    cause: int
    examples: list[tuple[Recorded, Recorded, list[str]]]  # baseline, candidate, the facets that it changed
    targets: list[str]  # the baseline's calls that may answer
    last_resort: bool = False  # true if its cause is not being undone


class Overrides(Struct, kw_only=True):
    """How a rerun or a fork departs from its recording. Calls are named by their ids."""

    edits: list[Edit] = []
    live: list[str] = []  # these run again, although they are recorded
    at: str | None = None  # the fork point; before it, nothing else goes live
    said: Step | None = None  # the model's answer at the fork point
    returned: Answer | None = None  # the tool's answer at the fork point
    rewrites: list[Rewrite] = []  # applied to live model requests; the last one wins


class Plan(Struct):
    policy: Policy
    settings: Settings
    recordings: list[Recorded]  # in the order in which they started
    overrides: Overrides | None = None


def save_plan(plan: Plan, folder: str) -> None:
    (Path(folder) / "plan.json").write_bytes(msgspec.json.encode(plan))


def load_plan(folder: str) -> Plan:
    return msgspec.json.decode((Path(folder) / "plan.json").read_bytes(), type=Plan)


class Used:
    """Tracks the used recordings. An empty file for each one tells the replay's other processes."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._known: set[str] = set()

    def __contains__(self, recorded: Recorded) -> bool:
        return recorded.call.id in self._known

    def anywhere(self, recorded: Recorded) -> bool:
        return recorded in self or os.path.exists(self._path(recorded))

    def take(self, recorded: Recorded) -> bool:
        """Marks a recording as used. Returns false if another process took it first."""
        self._known.add(recorded.call.id)
        try:
            os.close(os.open(self._path(recorded), os.O_CREAT | os.O_EXCL | os.O_WRONLY, 0o600))
        except FileExistsError:
            return False
        except OSError:
            pass  # only this process then knows, but the comparison still sees a repeated call
        return True

    def _path(self, recorded: Recorded) -> str:
        return os.path.join(self._folder, recorded.call.id.encode().hex()[:200])
