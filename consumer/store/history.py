"""Every decision, as it is stored and shown."""

import json
from collections import Counter
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, Self

from consumer.store.database import Store
from consumer.store.records import DECISIONS, SAVINGS, Savings
from policy.decision import EXPLANATIONS, Decision, Kind, Reason

MOST_KEPT = 100_000
_AS_DECIDED = (
    *("reference_f1", "anchor_f1", "live_f1", "test_f1", "detail"),
    *("intent_accuracy", "reference_intent_accuracy", "live_intent_accuracy", "test_intent_accuracy"),
)


@dataclass(frozen=True)
class Entry:
    """F1 is in points, or None without evidence."""

    time: str
    kind: str
    reason: str
    published: bool
    version: int | None
    """The version being served after this decision."""
    examples: int
    f1: float | None
    """The judged model on the reservoir, whether or not it was published."""
    f1_low: float | None
    f1_high: float | None
    reference_f1: float | None
    anchor_f1: float | None
    live_f1: float | None
    seconds: float
    """The time that the update or the retrain took."""
    offsets: list[dict[str, Any]] = field(default_factory=list)
    """Where the batch came from."""
    error: str | None = None
    intent_accuracy: float | None = None
    reference_intent_accuracy: float | None = None
    live_intent_accuracy: float | None = None
    test_f1: float | None = None
    test_intent_accuracy: float | None = None
    detail: str | None = None
    """What it was about, in the user's own labels."""

    @classmethod
    def of(cls, decision: Decision, **facts: Any) -> Self:
        value, low, high = decision.f1 or (None, None, None)
        return cls(
            time=datetime.now(UTC).isoformat(timespec="milliseconds"),
            kind=decision.kind.value,
            reason=decision.reason.value,
            published=decision.publish,
            f1=value,
            f1_low=low,
            f1_high=high,
            **{name: getattr(decision, name) for name in _AS_DECIDED},
            **facts,
        )

    @property
    def explanation(self) -> str:
        words = EXPLANATIONS[Kind(self.kind), Reason(self.reason)]
        if self.error:
            return f"{words}: {self.error}"
        if not self.is_refusal:
            return f"{words}: {self.detail}" if self.detail else words
        if self.detail and self.reason in (Reason.WORSE, Reason.SUSPECT):
            return f"update refused: {self.detail}"
        return f"update refused: {self.detail}; {words}" if self.detail else f"update refused; {words}"

    @property
    def is_refusal(self) -> bool:
        return not self.published and self.kind in (Kind.INCREMENTAL, Kind.RETRAIN)

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"explanation": self.explanation}


def append(store: Store, entry: Entry) -> None:
    newest = store.execute("INSERT INTO decisions (entry) VALUES (?)", [json.dumps(asdict(entry))]).lastrowid
    store.execute("DELETE FROM decisions WHERE id <= ? - ?", (newest, MOST_KEPT))
    DECISIONS.write(store, Counter(totals(store)) + Counter([entry.kind]))
    SAVINGS.write(store, _savings_after(entry, SAVINGS.read(store)))


def _savings_after(entry: Entry, before: Savings) -> Savings:
    """An estimate: each batch would have cost what the last retrain did, less all that we spent."""
    is_retrain = entry.kind in (Kind.SWAP, Kind.DISCARD)
    if is_retrain and not before.retrain:  # The first training is paid for under any policy.
        return Savings(retrain=0 if entry.error else entry.seconds)
    return Savings(
        retrain=entry.seconds if is_retrain and not entry.error else before.retrain,
        saved=before.saved + (before.retrain if entry.offsets else 0) - entry.seconds,
    )


def totals(store: Store) -> dict[str, int]:
    counted = DECISIONS.read(store)
    return {kind.value: counted.get(kind, 0) for kind in Kind}


def newest(store: Store) -> int:
    """The number of the last decision, for `read` to go on after."""
    return int(store.value("SELECT coalesce(max(id), 0) FROM decisions"))


def has_made(store: Store, time: str) -> bool:
    """Whether a decision of that very time is this store's, as far as pruning lets it tell."""
    made_at = "json_extract(entry, '$.time')"
    if store.value(f"SELECT 1 FROM decisions WHERE {made_at} = ? ORDER BY id DESC LIMIT 1", time):
        return True
    return bool(store.value(f"SELECT id > 1 AND {made_at} > ? FROM decisions ORDER BY id LIMIT 1", time))


def read(store: Store, last: int | None = None, *, after: int = 0) -> list[Entry]:
    """Oldest first."""
    rows = store.execute(
        "SELECT entry FROM decisions WHERE id > ? ORDER BY id DESC LIMIT ?", (after, last or -1)
    )
    return [Entry(**json.loads(entry)) for (entry,) in reversed(rows.fetchall())]
