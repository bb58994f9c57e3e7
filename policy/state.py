"""What the policy carries from batch to batch, and across restarts."""

from dataclasses import dataclass, field
from enum import StrEnum

from policy.decision import Reason


class Due(StrEnum):
    """Why a retrain is due, whatever the scores say. Each outranks those above it."""

    ASKED = "asked"
    """By `slotstream retrain`."""
    REQUIRED = "required"
    """By `train`, by a change of settings, or because the model is lost or has too many labels."""
    FORGETTING = "forgetting"
    """The served model has learned examples that `forget` removed, or a merge that was undone."""

    @property
    def faces_guard(self) -> bool:
        """Otherwise the served model is no longer wanted, and the new one replaces it at any score."""
        return self is Due.ASKED

    @property
    def reason(self) -> Reason:
        return Reason.ASKED if self.faces_guard else Reason.REQUESTED

    def or_stronger(self, other: "Due | None") -> "Due":
        return max(self, other or self, key=list(Due).index)


@dataclass(frozen=True)
class PolicyState:
    """A position counts changes to the training data."""

    reference: float | None = None
    """The F1 that a loss is measured from."""
    intent_reference: float | None = None
    shortfalls: dict[str, float] = field(default_factory=dict)
    """By score, how far the anchor is below the best that it has been."""
    judged_by: list[str] = field(default_factory=list)
    """The scores that there has been evidence for."""
    trained_on: int = 0
    """How many examples the last retrain read."""
    trained_at: int = 0
    """The position at which it read them."""
    batches: int = 0
    """Since the last retrain began."""
    refusals: int = 0
    """Updates refused since one was published."""
    live_down_for: int = 0
    """New utterances for which a live score has been down."""
    setbacks: int = 0
    """Retrains in a row that failed or did not help."""
    wait_until: int = 0
    """The position before which a fall in F1 starts no retrain."""
    failed: bool = False
    due: Due | None = None
    clean_from: int = 0
    """The first version that knows nothing of what was forgotten."""

    @property
    def skips_guard(self) -> bool:
        """Whether a retrain is due whose model is served at any score."""
        return self.due is not None and not self.due.faces_guard

    @property
    def live_is_down(self) -> bool:
        return self.live_down_for > 0
