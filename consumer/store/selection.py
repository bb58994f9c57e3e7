"""Which examples and rejections `forget` removes."""

import json
from dataclasses import dataclass, replace
from typing import Any, Self

from consumer.store.database import LISTED, Store

Condition = tuple[str, *tuple[Any, ...]]
"""SQL, then its parameters."""


@dataclass(frozen=True)
class Selection:
    """Every part that is given must hold. Both ends of a range count."""

    keys: list[str] | None = None
    sources: list[str] | None = None
    first_offset: int | None = None
    last_offset: int | None = None
    since: float | None = None
    until: float | None = None
    newest_example: int | None = None
    newest_rejection: int | None = None

    def as_of_now(self, store: Store) -> Self:
        """Leave out whatever arrives while the user is asked to confirm. An id goes in any version."""
        if self.keys is not None:
            return self
        example, rejection = (
            store.value(f"SELECT max(id) FROM {name}") or 0 for name in ("examples", "rejections")
        )
        return replace(self, newest_example=example, newest_rejection=rejection)

    def examples(self) -> Condition:
        return self._condition(self.newest_example)

    def rejections(self) -> Condition:
        return self._condition(self.newest_rejection)

    def counts(self, store: Store) -> dict[str, int]:
        tables = {"examples": self.examples(), "rejections": self.rejections()}
        return {
            table: store.value(f"SELECT count(*) FROM {table} WHERE {condition}", *parameters)
            for table, (condition, *parameters) in tables.items()
        }

    def _condition(self, newest: int | None) -> Condition:
        parts = {
            f"key IN {LISTED}": None if self.keys is None else json.dumps(self.keys),
            f"source IN {LISTED}": None if self.sources is None else json.dumps(self.sources),
            "offset >= ?": self.first_offset,
            "offset <= ?": self.last_offset,
            "stored_at >= ?": self.since,
            "stored_at <= ?": self.until,
            "id <= ?": newest,
        }
        given = {sql: value for sql, value in parts.items() if value is not None}
        return " AND ".join(given), *given.values()


def known_sources(store: Store) -> list[str]:
    return [
        name for (name,) in store.execute("SELECT source FROM examples UNION SELECT source FROM rejections")
    ]
