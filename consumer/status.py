"""What a state folder holds and serves."""

from dataclasses import asdict, dataclass, fields
from itertools import takewhile
from pathlib import Path
from typing import Any, Protocol

from consumer import history
from consumer.examples import Examples
from consumer.store import open_for_reading
from policy.decision import Kind
from slotstream.checkpoints import Checkpoints
from slotstream.taggers import Recipe

_REFUSALS_SHOWN = 10
_NOTHING_SERVED: dict[str, Any] = {
    **dict.fromkeys(["version", "anchor", "before_live_fell", "published_at"]),
    **dict.fromkeys(field.name for field in fields(Recipe)),
    **dict.fromkeys(["reservoir_f1", "reservoir_f1_interval", "cross_validation_f1"]),
    "held": False,
    "slots": {},
}


class Reports(Protocol):
    """What the HTTP API and the metrics tell of a model."""

    state: Path

    def status(self) -> dict[str, Any]: ...

    def history(self, last: int) -> list[dict[str, Any]]: ...


@dataclass
class FolderReports:
    state: Path

    def status(self) -> dict[str, Any]:
        return read_status(self.state)

    def history(self, last: int) -> list[dict[str, Any]]:
        with open_for_reading(self.state) as store:
            return [entry.to_dict() for entry in history.read(store, last)]


def read_status(state: Path) -> dict[str, Any]:
    with open_for_reading(state) as store, store.transaction():
        settings, memory = store.note("settings") or {}, store.note("policy") or {}
        recent = history.read(store, last=min(memory.get("refusals") or 1, _REFUSALS_SHOWN) + 1)
        refused = [offsets for entry in recent if entry.is_refusal for offsets in entry.offsets]
        rejections = dict(store.execute("SELECT code, count(*) FROM rejections GROUP BY code"))
        latest = store.execute("SELECT source, offset, code, reason FROM rejections ORDER BY id DESC LIMIT 5")
        note = store.note("served")
        served = _NOTHING_SERVED | (note | asdict(Recipe.stored_in(note)) if note else {})
        position, _ = served.pop("position", 0), served.pop("abandoned", None)
        lost = "SELECT total(json_extract(value, '$.lost')) FROM notes WHERE name LIKE 'kafka:%'"
        return {
            "name": store.note("name") or state.resolve().name,
            **served,
            "kept_versions": Checkpoints(state).versions(),
            "waiting_offsets": Examples(store).offsets_after(position) if served["held"] else [],
            "lost_events": round(store.value(lost)),
            "examples": (store.note("census") or {}).get("examples", 0),
            "held_out": store.value("SELECT count(*) FROM examples WHERE held_out"),
            "rejected": sum(rejections.values()) + (store.note("pruned_rejections") or 0),
            "rejected_by_code": rejections,
            "latest_rejections": [
                dict(zip(("source", "offset", "code", "reason"), row, strict=True)) for row in latest
            ],
            "policy": settings.get("name"),
            "epsilon": settings.get("epsilon"),
            "reference_f1": memory.get("reference"),
            "live_f1": _live_f1(recent),
            "refusals": memory.get("refusals", 0),
            "refused_offsets": refused if memory.get("refusals") else [],
            "suspect_offsets": Examples(store).suspect_offsets(),
            "estimated_saved_seconds": max(0, round((store.note("savings") or {}).get("saved", 0))),
            "decisions": history.totals(store),
        }


def _live_f1(recent: list[history.Entry]) -> float | None:
    since_forgetting = takewhile(lambda entry: entry.kind != Kind.FORGET, reversed(recent))
    return next((entry.live_f1 for entry in since_forgetting if entry.live_f1 is not None), None)
