"""The numbers behind a policy, and the named policies."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

POLICY_NAMES = "default, paper, always, never or every:N"
LEAST_UTTERANCES, LEAST_SPANS = 30, 20
"""What a score must rest on to count as evidence."""


@dataclass(frozen=True)
class Settings:
    name: str = "default"
    epsilon: float = 2.0
    """F1 points that may be lost before an update is refused and a retrain starts."""
    reservoir: int = 500
    rehearsal: float = 4.0
    """Old examples replayed for each new one."""
    growth: float = 4.0
    """Retrain once changes have grown the data by this factor, which keeps the total cost linear."""
    recent: int | None = None
    """Train and judge on only this many of the newest examples."""
    batch: int = 100
    seed: int = 0
    out_of_scope_share: float = 0.05
    """Of the texts that are in scope, the most that may be flagged as out of it."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"default|paper|always|never|every:[1-9][0-9]*", self.name):
            raise ValueError(f"unknown policy {self.name!r}; choose {POLICY_NAMES}")
        for name in ("epsilon", "rehearsal", "growth"):
            if not math.isfinite(getattr(self, name)):
                raise ValueError(f"{name} must be a finite number")

    @classmethod
    def named(cls, name: str, **chosen: Any) -> "Settings":
        """A named policy's own defaults, overridden by each chosen value that is not None.

        >>> Settings.named("paper", epsilon=None).epsilon
        5.0
        """
        defaults = replace(cls(name), **_OWN_DEFAULTS.get(name, {}))
        return replace(defaults, **{key: value for key, value in chosen.items() if value is not None})

    def changed(self, choice: Mapping[str, Any]) -> "Settings":
        """Another policy brings its own defaults, but leaves what the user chose. `recent=0` means none.

        >>> later = Settings.named("always", epsilon=1, recent=50).changed({"name": "default", "recent": 0})
        >>> later.epsilon, later.reservoir, later.recent
        (1, 500, None)
        """
        usual = asdict(Settings.named(self.name))
        chosen = {key: value for key, value in asdict(self).items() if value != usual[key]}
        chosen |= {key: value for key, value in choice.items() if value is not None}
        return Settings.named(
            chosen.pop("name", self.name), **chosen | {"recent": chosen.get("recent") or None}
        )

    @property
    def holds_out(self) -> bool:
        """The paper trains on its reservoir. Every other policy keeps it out of all training."""
        return self.name != "paper"

    @property
    def period(self) -> int | None:
        """Batches between retrains, for the policies that retrain on a schedule."""
        kind, _, batches = self.name.partition(":")
        return {"always": 1, "every": int(batches or 0)}.get(kind)


_OWN_DEFAULTS: dict[str, dict[str, Any]] = {
    "paper": {"epsilon": 5.0, "reservoir": 100, "rehearsal": 0.0},
    "always": {"reservoir": 0},
}
