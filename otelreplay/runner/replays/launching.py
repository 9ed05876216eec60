"""How a session's command gets its answers. By default, otelreplay loads inside its Python processes."""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext

from otelreplay.model.call import Call
from otelreplay.model.step import Trial
from otelreplay.runner.process import loading
from otelreplay.runner.replays.languages import check_replayable
from otelreplay.runner.replays.replay_stats import HOW_TO_HOLD
from otelreplay.runner.sessions import Session


class Launcher:
    how_to_hold = HOW_TO_HOLD  # the advice for a tool that a replay cannot stop
    not_reached = loading.NOT_LOADED  # the reason why a replay that saw nothing of the command cannot pass

    def check(self, command: Sequence[str], trials: list[Trial], calls: list[Call]) -> None:
        """Refuses a command whose calls could not be answered from this recording."""
        check_replayable(command, trials, calls)

    def around(self, session: Session, command: Sequence[str]) -> AbstractContextManager[Sequence[str]]:
        """Gives the command to run in the block. What it did is in the session once the block has ended."""
        return nullcontext(command)
