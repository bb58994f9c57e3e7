"""What a change to the store did."""

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum

from slotstream.errors import BadEvent
from slotstream.events import Row
from slotstream.utterance import Utterance

MAX_BATCH = 1000


class Outcome(StrEnum):
    ADDED = "added"
    HELD_OUT = "held_out"
    CORRECTED = "corrected"
    DELETED = "deleted"
    DUPLICATE = "duplicate"
    STALE = "superseded"
    SKIPPED = "skipped"
    REJECTED = "rejected"
    SUSPECT = "suspect"


@dataclass
class Receipt:
    """`rejected` and `unseen` hold no more than one batch of the daemon's, however many rows there were."""

    outcomes: Counter[Outcome] = field(default_factory=Counter)
    rejected: list[tuple[Row, BadEvent]] = field(default_factory=list)
    unseen: list[Utterance] = field(default_factory=list)
    """Examples whose texts no model has learned."""
    erased: list[str] = field(default_factory=list)
    """The texts of the revisions that were removed."""
    pin_keys: set[int] = field(default_factory=set)
    """The texts whose exact answers may have changed."""
    retracted: int = 0
    """Revisions that had been trusted, and are suspects now."""
