"""The errors that a replay and a guard raise in the agent."""


class TrajectoryDivergenceError(AssertionError):
    """The agent left its recording. The message says where, and how the nearest recorded call differs."""


class GuardError(RuntimeError):  # LangGraph's retry policy leaves a RuntimeError alone
    """A guard stopped the agent. `rule` is repeats, cycles, errors, steps, tokens, cost or price."""

    def __init__(self, message: str, rule: str = "") -> None:
        super().__init__(message, rule)
        self.rule = rule

    def __str__(self) -> str:
        return str(self.args[0])


class Stuck(BaseException):
    """Stops an agent that swallows a refusal and retries forever. `except Exception` does not catch it."""
