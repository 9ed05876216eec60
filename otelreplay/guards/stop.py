"""The reason for which a guard stopped an agent."""

from dataclasses import dataclass

from otelreplay.playback.errors import GuardError


@dataclass(frozen=True)
class Stop:
    rule: str
    problem: str
    fix: str | None = None
    error_type: type[GuardError] = GuardError

    @property
    def message(self) -> str:
        """Recordings hold this text and replays compare it, so its wording must not change."""
        return f"{self.problem}; {self.fix}" if self.fix else self.problem

    def error(self) -> GuardError:
        """Each refusal gets a new error, because threads must not share a traceback."""
        return self.error_type(self.message, self.rule)
