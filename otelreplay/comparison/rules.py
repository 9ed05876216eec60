"""The settings of one comparison, with its masks and tolerances compiled."""

from dataclasses import dataclass, field

from msgspec.structs import asdict

from otelreplay.comparison.diff.deltas import Delta
from otelreplay.content.masking.masks import Masks
from otelreplay.content.paths import PathRule
from otelreplay.content.values import digest
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.globs import matches
from otelreplay.settings import Settings

_NOT_ATTRIBUTING = ("store", "level", "effects", "threshold", "scorer", "budgets")


@dataclass
class Rules:
    settings: Settings
    case_glob: str | None = None
    known_prompts: set[bytes] = field(default_factory=set)  # every system prompt in the baseline

    def __post_init__(self) -> None:
        self.level = self.settings.level
        self.masks = Masks(self.settings)
        self.tolerances = [(PathRule(path), amount) for path, amount in self.settings.tolerances.items()]
        if self.level == "effects" and not self.settings.effects:
            raise OtelreplayError(
                "level 'effects' needs the tools that change things; add --effect 'cancel_*'"
            )

    @property
    def attribution_key(self) -> str:
        """A hash of the settings that can change how two trials are aligned or attributed."""
        return digest(asdict(self.settings) | dict.fromkeys(_NOT_ATTRIBUTING)).hex()[:16]

    def is_effect(self, tool: str) -> bool:
        return any(matches(tool, pattern) for pattern in self.settings.effects)

    def tolerates(self, step: str, delta: Delta) -> bool:
        old, new = _number(delta.old), _number(delta.new)
        if old is None or new is None:
            return False
        return any(
            rule.matches(step, delta.path) and abs(new - old) <= allowance(amount, old) * (1 + 1e-9)
            for rule, amount in self.tolerances
        )


def allowance(amount: float | str, baseline: float) -> float:
    """Returns the allowed difference, from an absolute amount or a share of the baseline such as "5%"."""
    if isinstance(amount, str) and amount.endswith("%"):
        return abs(baseline) * float(amount[:-1]) / 100
    return float(amount)


def _number(value: object) -> float | None:
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        return float(value)
    except (ValueError, OverflowError):
        return None
