"""What a state folder holds and serves."""

from dataclasses import asdict, dataclass, fields
from itertools import takewhile
from pathlib import Path
from typing import Any, Protocol

from consumer.store import daily, history, rejections
from consumer.store.database import open_for_reading
from consumer.store.entry_counts import ENTRY_COUNTS, count_held
from consumer.store.examples import Examples
from consumer.store.records import (
    LIST_GUARD,
    NAME,
    POLICY,
    PRUNED_REJECTIONS,
    SAVINGS,
    SERVED,
    SETTINGS,
    TOTALS,
    kafka_cursors,
)
from consumer.store.suspect_counts import count_suspects
from policy.decision import Kind, Reason
from policy.settings import LEAST_SPANS
from slotstream.checkpoints import Checkpoints
from slotstream.taggers import Recipe

_DECISIONS_SEARCHED, _REJECTIONS_SHOWN = 10, 5
_OF_EVENTS = Reason.SUSPECT, Reason.LIST_HELD
_NOTHING_SERVED: dict[str, Any] = {
    **dict.fromkeys(["version", "anchor", "before_live_fell", "published_at"]),
    **dict.fromkeys(field.name for field in fields(Recipe) if field.name != "edition"),
    **dict.fromkeys(["reservoir_f1", "reservoir_f1_interval", "cross_validation_f1"]),
    "held": False,
    "pins": 0,
    "test_examples": 0,
    "intents": {},
    **dict.fromkeys(["reservoir_intent_accuracy", "test_f1", "test_intent_accuracy"]),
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
        recent, suspects = history.read(store, last=_DECISIONS_SEARCHED), count_suspects(store)
        examples, rejected = Examples(store), rejections.count_by_code(store)
        totals, cursors = TOTALS.read(store), kafka_cursors(store)
        shown = asdict(served) if served else _NOTHING_SERVED
        return {
            "name": NAME.read(store) or state.resolve().name,
            **{name: shown[name] for name in _NOTHING_SERVED},
            **ENTRY_COUNTS.read(store)._asdict(),
            "held_entries": (held := count_held(store)),
            "entries_held_because": LIST_GUARD.read(store).why if held else None,
            "kept_versions": Checkpoints(state).versions(),
            "waiting_offsets": examples.offsets_after(served.position) if served and served.held else [],
            "lost_events": sum(cursor.lost for cursor in cursors),
            "truncations": sum(cursor.truncations for cursor in cursors),
            "examples": totals.examples + suspects.new_examples,
            "stale": totals.stale,
            "held_out": examples.count_held_out(),
            "rejected": sum(rejected.values()) + PRUNED_REJECTIONS.read(store),
            "rejected_by_code": rejected,
            "latest_rejections": rejections.latest_reasons(store, _REJECTIONS_SHOWN),
            "policy": settings.name if settings else None,
            "epsilon": settings.epsilon if settings else None,
            "recent": settings.recent if settings else None,
            "reference_f1": policy.reference,
            "reference_intent_accuracy": policy.intent_reference,
            "live_f1": _live(recent, "live_f1"),
            "live_intent_accuracy": _live(recent, "live_intent_accuracy"),
            "a_week_ago": next(iter(daily.read(store, last=1, days_ago=7)), None),
            "refusals": policy.refusals,
            "refused_because": next(
                (e.detail for e in recent[::-1] if e.is_refusal and e.reason not in _OF_EVENTS), None
            )
            if policy.refusals
            else None,
            "refused_offsets": [],  # A refusal blames no range. Readers of this JSON may expect the name.
            "suspects": suspects.events,
            "suspect_labellers": suspects.labellers,
            "suspect_offsets": suspects.runs,
            "estimated_saved_seconds": max(0, round(SAVINGS.read(store).saved)),
            "decisions": history.totals(store),
        }


def _live(recent: list[history.Entry], name: str) -> float | None:
    current = takewhile(lambda entry: entry.kind not in (Kind.FORGET, Kind.ACCEPT), reversed(recent))
    return next((score for entry in current if (score := getattr(entry, name)) is not None), None)


def worst(labels: dict[str, Any], count: int) -> dict[str, Any]:
    """Of a status's `slots` or `intents`, leaving out those with too few in the reservoir to judge."""
    judged = [name for name, score in labels.items() if score["support"] >= LEAST_SPANS]
    return {name: labels[name] for name in sorted(judged, key=lambda name: labels[name]["f1"])[:count]}
