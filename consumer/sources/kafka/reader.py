"""Fetch the records that follow a place, and move the place past those that became rows."""

from hashlib import blake2b
from typing import Any

from kafka import TopicPartition

from consumer.sources.kafka.place import Place
from consumer.sources.unwrapping import Unwrapper
from slotstream.broker import Topic
from slotstream.events import Row
from slotstream.kafka_clients import Consumer

_SCHEMA_HEADER = "__value_schema_id"


class Reader:
    """It is in no consumer group, so it needs no coordinator. After any error, make a new one."""

    def __init__(self, topic: Topic, place: Place, numbers: list[int], unwrapper: Unwrapper) -> None:
        self._place, self._unwrapper = place, unwrapper
        self._consumer = Consumer(
            **topic.client_settings(),
            enable_auto_commit=False,
            auto_offset_reset="none",  # The only choice that tells us when our place is gone.
            isolation_level="read_committed",
            reconnect_backoff_max_ms=2000,
            metrics_enabled=False,
        )
        self._consumer.start_at({TopicPartition(topic.name, each): place.position(each) for each in numbers})

    @property
    def is_checked(self) -> bool:
        """Whether every leader has answered a fetch, and so has agreed that our place is in its log."""
        return all(self._consumer.highwater(each) is not None for each in self._consumer.assignment())

    def read_into(self, rows: list[Row], limit: int, seconds: float) -> None:
        """If it raises, the place is just past the rows that were added."""
        fetched = self._consumer.poll(timeout_ms=seconds * 1000, max_records=limit)
        positions = self._consumer.positions()
        for (topic, number), records in fetched.items():
            source = f"{topic}[{number}]"
            for record in records:
                key = None if record.key is None else blake2b(record.key, digest_size=16).digest()
                row = self._unwrapper.row(source, record.offset, _value_of(record), key)
                rows.append(row.at(record.timestamp / 1000 if record.timestamp > 0 else None))
                self._place.move(number, record.offset + 1, record.leader_epoch)
        for (_, number), position in positions.items():
            self._place.move(number, position.offset, position.leader_epoch)

    def close(self) -> None:
        self._consumer.close(autocommit=False)


def _value_of(record: Any) -> bytes | None:
    """Newer clients put the registry's frame in a header. Before the value, it stays with a rejection."""
    value: bytes | None = record.value
    if record.headers and value is not None:
        return (dict(record.headers).get(_SCHEMA_HEADER) or b"") + value
    return value
