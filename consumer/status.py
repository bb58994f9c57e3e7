"""What a state folder holds and serves."""

from dataclasses import asdict, dataclass, fields
from itertools import takewhile
from pathlib import Path
from typing import Any, Protocol

from consumer.store import history, rejections
from consumer.store.database import open_for_reading
from consumer.store.examples import Examples
from consumer.store.records import (
    NAME,
    POLICY,
    PRUNED_REJECTIONS,
    SAVINGS,
    SERVED,
    SETTINGS,
    TOTALS,
    kafka_cursors,
)
from policy.decision import Kind
from slotstream.checkpoints import Checkpoints
from slotstream.taggers import Recipe

_REFUSALS_SHOWN, _REJECTIONS_SHOWN = 10, 5
_NOTHING_SERVED: dict[str, Any] = {
    **dict.fromkeys(["version", "anchor", "before_live_fell", "published_at"]),
    **dict.fromkeys(field.name for field in fields(Recipe)),
    **dict.fromkeys(["reservoir_f1", "reservoir_f1_interval", "cross_validation_f1"]),
    "held": False,
    "pins": 0,
    "slots": {},
}


class Reports(Protocol):
    """What the HTTP API and the metrics tell of a model."""

    state: Path

    def status(self) -> dict[str, Any]: ...

    def history(self, last: int) -> list[dict[str, Any]]: ...


@dataclass
class FolderReports:
    """A daemon gives its model's `name`, which it may not have been able to store yet."""

    state: Path
    name: str | None = None

    def status(self) -> dict[str, Any]:
        return read_status(self.state) | ({"name": self.name} if self.name else {})

    def history(self, last: int) -> list[dict[str, Any]]:
        with open_for_reading(self.state) as store:
            return [entry.to_dict() for entry in history.read(store, last)]


def read_status(state: Path) -> dict[str, Any]:
    with open_for_reading(state) as store, store.transaction():
        settings, policy, served = SETTINGS.read(store), POLICY.read(store), SERVED.read(store)
        recent = history.read(store, last=min(policy.refusals or 1, _REFUSALS_SHOWN) + 1)
        refused = [offsets for entry in recent if entry.is_refusal for offsets in entry.offsets]
        examples, rejected = Examples(store), rejections.count_by_code(store)
        totals = TOTALS.read(store)
        shown = asdict(served) if served else _NOTHING_SERVED
        return {
            "name": NAME.read(store) or state.resolve().name,
            **{name: shown[name] for name in _NOTHING_SERVED},
            "kept_versions": Checkpoints(state).versions(),
            "waiting_offsets": examples.offsets_after(served.position) if served and served.held else [],
            "lost_events": sum(cursor.lost for cursor in kafka_cursors(store)),
            "examples": totals.examples,
            "stale": totals.stale,
            "held_out": examples.count_held_out(),
            "rejected": sum(rejected.values()) + PRUNED_REJECTIONS.read(store),
            "rejected_by_code": rejected,
            "latest_rejections": rejections.latest_reasons(store, _REJECTIONS_SHOWN),
            "policy": settings.name if settings else None,
            "epsilon": settings.epsilon if settings else None,
            "recent": settings.recent if settings else None,
            "reference_f1": policy.reference,
            "live_f1": _live_f1(recent),
            "refusals": policy.refusals,
            "refused_offsets": refused if policy.refusals else [],
            "suspect_offsets": examples.suspect_offsets(),
            "estimated_saved_seconds": max(0, round(SAVINGS.read(store).saved)),
            "decisions": history.totals(store),
        }


def _live_f1(recent: list[history.Entry]) -> float | None:
    since_forgetting = takewhile(lambda entry: entry.kind != Kind.FORGET, reversed(recent))
    return next((entry.live_f1 for entry in since_forgetting if entry.live_f1 is not None), None)
