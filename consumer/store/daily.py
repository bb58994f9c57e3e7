"""The served model's scores at the end of each day, so that this week can be set against the last."""

import json
from datetime import UTC, datetime
from typing import Any

from consumer.store.database import Store
from consumer.store.records import Served

_KEPT = ("version", "reservoir_f1", "reservoir_intent_accuracy", "test_f1", "test_intent_accuracy")


def note(store: Store, served: Served) -> None:
    scores = json.dumps({name: getattr(served, name) for name in _KEPT})
    store.execute("REPLACE INTO daily_scores VALUES (?, ?)", (datetime.now(UTC).date().isoformat(), scores))


def read(store: Store, last: int | None = None, *, days_ago: int = 0) -> list[dict[str, Any]]:
    """Oldest first. A day on which nothing was decided has no row."""
    query = "SELECT day, scores FROM daily_scores WHERE day <= date('now', ?) ORDER BY day DESC LIMIT ?"
    rows = store.execute(query, (f"-{days_ago} days", last or -1)).fetchall() if store.format >= 3 else []
    return [{"day": day, **json.loads(scores)} for day, scores in reversed(rows)]
